"""Training and finding models, the same in a remote and in a local federation."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Unpack

from veilboost.connection import Connection
from veilboost.datasets import Dataset, Names, Tables
from veilboost.errors import InputError, error_for, translated
from veilboost.model import Model
from veilboost.options import CommonKeywords
from veilboost.progress import Progress
from veilboost.services import api
from veilboost.services.names import party_of

DEFAULT_HOLDOUT = 0.2


class TrainKeywords(CommonKeywords, total=False):
    """With those that Python and each command take in forms of their own."""

    label_party: str | None
    continue_from: Model | str | None
    evals: Sequence[Tables]
    id: Names
    label: Names
    holdout_by: str | None


class Federation(Connection):
    """Use `RemoteFederation` or `LocalFederation`, as a context manager or followed by `close`."""

    def train(
        self,
        tables: Tables,
        params: Mapping[str, Any] | None = None,
        *,
        progress: Progress = True,
        **options: Unpack[TrainKeywords],
    ) -> Model:
        """Train on the rows that all parties have, and return the model.

        `params` has XGBoost's names. The first party holds the label unless `label_party` names another.
        `rounds` are added to the model `continue_from`, if there is one. `replace` deletes an older model
        called `name` once the new one exists. `holdout` is a share of the rows to validate on. Each of
        `evals` gives other tables for per-round metrics, and a party that it omits brings its training table.
        In a local federation, `id` names every party's ID column, and `label` and `holdout_by` are columns of
        the label party. `progress` may be a function that takes each `Job`.
        """
        return self.model(self.wait(self.submit(tables, params, **options), progress).id)

    def estimate(
        self, tables: Tables, params: Mapping[str, Any] | None = None, **options: Unpack[TrainKeywords]
    ) -> api.Job:
        """Match the rows but train nothing. The job has `rows`, and an `estimate` of memory and traffic."""
        return self.wait(self._submit(tables, params, options, dry_run=True), progress=False)

    def submit(
        self, tables: Tables, params: Mapping[str, Any] | None = None, **options: Unpack[TrainKeywords]
    ) -> api.Job:
        """Queue what `train` does, and return at once."""
        return self._submit(tables, params, options, dry_run=False)

    @translated()
    def model(self, name: str | None = None) -> Model:
        """A stored model, by name, NAME@VERSION or ID. Without one, the newest."""
        if name is not None:
            return Model(self, self.coordinator.model(name))
        for model in self.models():
            return model
        raise error_for("not_found", "there is no model yet; train one first")

    @translated()
    def models(self) -> list[Model]:
        """Newest first."""
        return [Model(self, info) for info in self.coordinator.models()]

    @translated()
    def promote(self, model: Model | str) -> Model:
        """Move a name to this version, if every party has approved it. A name alone means its newest."""
        return Model(self, self.coordinator.promote(model if isinstance(model, str) else model.id))

    @translated()
    def rollback(self, name: str) -> Model:
        """Move a name back to the version that held it before, and return that version."""
        return Model(self, self.coordinator.rollback(name))

    def private_params(self, params: dict[str, Any], settings: dict[str, dict[str, Any]], label: str) -> None:
        """Move the parameters that belong in a party's own config from `params` to its `settings`."""

    @translated()
    def _submit(
        self, tables: Tables, params: Mapping[str, Any] | None, options: TrainKeywords, dry_run: bool
    ) -> api.Job:
        if unknown := options.keys() - TrainKeywords.__annotations__.keys():
            raise InputError(f"{min(unknown)!r} is not an option; XGBoost's parameters go in `params`")
        if not isinstance(tables, Mapping) or not tables:
            raise InputError("give a dict with one table for each party, by the party's name")
        given = dict(params or {})
        if (rounds := options.get("rounds")) is not None and given.setdefault("rounds", rounds) != rounds:
            raise InputError("`rounds` is set twice, to different values")
        base = options.get("continue_from")
        base = self.model(base) if isinstance(base, str) else base
        label_party = options.get("label_party") or (base.label_party if base else next(iter(tables)))

        shared = {"id": options["id"]} if "id" in options else {}
        settings: dict[str, dict[str, Any]] = {party: dict(shared) for party in (*tables, label_party)}
        for setting in ("label", "holdout_by"):
            if column := options.get(setting):
                settings[label_party][setting] = column
        self.private_params(given, settings, label_party)
        evals = options.get("evals") or ()
        if not all(isinstance(other, Mapping) and other.keys() <= tables.keys() for other in evals):
            raise InputError(f"each evaluation set gives tables by party, among {', '.join(tables)}")
        passed = options.keys() & api.TrainRequest.model_fields.keys()
        fields = {name: value for name, value in options.items() if name in passed and value is not None}
        fields |= {"model": options.get("name"), "continue_from": base.id if base else None}
        fields |= {"label_party": label_party, "params": given, "dry_run": dry_run}
        own = settings[label_party] | Dataset.of(tables.get(label_party, "")).settings
        if fields.get("holdout") is None and "holdout_by" in own:
            fields["holdout"] = DEFAULT_HOLDOUT

        def request(datasets: Sequence[str], evaluations: Sequence[Sequence[str]]) -> api.TrainRequest:
            return api.TrainRequest.model_validate(
                fields | {"datasets": datasets, "evaluations": evaluations}
            )

        # The request is checked before any table is copied or any server started.
        unnamed = [f"{party}/unnamed" for party in tables]
        request(unnamed, [unnamed] * len(evals))
        with ExitStack() as offers:
            datasets = offers.enter_context(self.offer(tables, settings, base.info.datasets if base else ()))
            evaluations = []
            for other in evals:
                sources = (*datasets, *offers.enter_context(self.offer(other, {}, datasets)))
                evaluations.append(list({party_of(source): source for source in sources}.values()))
            return self.coordinator.train(request(datasets, evaluations))

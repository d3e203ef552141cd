"""Training and finding models, the same in a remote and in a local federation."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypedDict, Unpack

from veilboost.boosting.params import OWNERS_SETTINGS
from veilboost.connection import Connection
from veilboost.datasets import Dataset, Names, Tables
from veilboost.errors import InputError, error_for, translated
from veilboost.model import Model
from veilboost.options import CommonKeywords
from veilboost.progress import Progress
from veilboost.services import api
from veilboost.services.comparison import METRICS_FILE, SideBySide, side_by_side
from veilboost.services.cross_validation import CV_FILE, CrossValidation
from veilboost.services.names import party_of
from veilboost.services.options import JoinOptions
from veilboost.services.screening import SCREENING_FILE, Screening

DEFAULT_HOLDOUT = 0.2
DEFAULT_FOLDS = 5


class JoinKeywords(TypedDict, total=False):
    label_party: str | None
    id: Names
    label: Names
    include: Names | None
    exclude: Names | None


class ScreenKeywords(JoinKeywords, total=False):
    join: str | None
    max_bin: int | None
    request_key: str | None


class TrainKeywords(CommonKeywords, JoinKeywords, total=False):
    """With those that Python and each command take in forms of their own."""

    continue_from: Model | str | None
    evals: Sequence[Tables]
    holdout_by: str | None
    param_sets: Iterable[Mapping[str, Any]]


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
        the label party. `include` and `exclude` choose columns as PARTY.ALIAS, which `screen` lists.
        `progress` may be a function that takes each `Job`.
        """
        if options.get("folds"):
            raise InputError("folds make no model; call `cv`, and then `train` with its `best_params`")
        return self.model(self.wait(self.submit(tables, params, **options), progress).id)

    def cv(
        self,
        tables: Tables,
        params: Mapping[str, Any] | None = None,
        *,
        progress: Progress = True,
        **options: Unpack[TrainKeywords],
    ) -> CrossValidation:
        """Cross-validate on `folds` folds, 5 by default, as `xgboost.cv` does. No model is kept.

        Each of `param_sets` changes some of `params`, and all are tried in this one job. The rows of a
        `holdout` are set aside, for `train` to be judged on. The other options are as in `train`.
        """
        if options.get("folds") is None:
            options["folds"] = DEFAULT_FOLDS
        found = self.cv_result(self.wait(self.submit(tables, params, **options), progress))
        found.private_params = {
            name: value for name, value in (params or {}).items() if name in OWNERS_SETTINGS
        }
        return found

    def cv_result(self, job: api.Job | str) -> CrossValidation:
        """The sets that a job has done so far. It needs the label party's config or `release_scores`."""
        return CrossValidation.model_validate_json(self.read(job, CV_FILE))

    def estimate(
        self, tables: Tables, params: Mapping[str, Any] | None = None, **options: Unpack[TrainKeywords]
    ) -> api.Job:
        """Match the rows but train nothing. The job has `rows`, and an `estimate` of memory and traffic."""
        return self.wait(self._submit(tables, params, options, dry_run=True), progress=False)

    def submit(
        self, tables: Tables, params: Mapping[str, Any] | None = None, **options: Unpack[TrainKeywords]
    ) -> api.Job:
        """Queue what `train` or `cv` does, and return at once."""
        return self._submit(tables, params, options, dry_run=False)

    def screen(
        self, tables: Tables, *, progress: Progress = True, **options: Unpack[ScreenKeywords]
    ) -> Screening:
        """Each column's information value, AUC and missing share, for a label with two values.

        A column gets at most `max_bin` bins, 10 by default. The other options are as in `train`. The job
        waits until each partner has approved it, or has `allow_screening`.
        """
        job = self.submit_screening(tables, **options)
        found = self.screening(job, progress=progress)
        self.fetched(job)
        return found

    @translated()
    def submit_screening(self, tables: Tables, **options: Unpack[ScreenKeywords]) -> api.Job:
        """Queue what `screen` does, and return at once."""
        _check_tables(tables)
        fields = {name: value for name, value in options.items() if value is not None}
        settings = _settings(tables, options.get("label_party") or next(iter(tables)), fields)
        fields = {name: value for name, value in fields.items() if name not in ("id", "label")}
        request = api.ScreenRequest.model_validate(fields | {"datasets": _unnamed(tables)})
        self._check_hidden(request)
        with self.offer(tables, settings, ()) as datasets:
            return self.coordinator.screen(request.model_copy(update={"datasets": datasets}))

    def screening(self, job: api.Job | str, *, progress: Progress = False) -> Screening:
        """Wait for a screening job. Its result needs the label party's config, or its `release_scores`."""
        return Screening.model_validate_json(self.read(self.wait(job, progress), SCREENING_FILE))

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
    def compare(self, *models: Model | str) -> SideBySide:
        """Settings and held-out metrics. Those need the label party's config, or its `release_scores`."""
        return side_by_side(
            [one if isinstance(one, str) else one.id for one in models],
            self.coordinator.model,
            lambda model: self.owners.get(model.label_party, self.coordinator).download(
                model.id, METRICS_FILE
            ),
        )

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

    def _check_hidden(self, request: JoinOptions) -> None:
        """Refuse a request that would show the names of the caller's own columns."""

    @translated()
    def _submit(
        self, tables: Tables, params: Mapping[str, Any] | None, options: TrainKeywords, dry_run: bool
    ) -> api.Job:
        if unknown := options.keys() - TrainKeywords.__annotations__.keys():
            raise InputError(f"{min(unknown)!r} is not an option; XGBoost's parameters go in `params`")
        _check_tables(tables)
        given = dict(params or {})
        if (rounds := options.get("rounds")) is not None and given.setdefault("rounds", rounds) != rounds:
            raise InputError("`rounds` is set twice, to different values")
        base = options.get("continue_from")
        base = self.model(base) if isinstance(base, str) else base
        label_party = options.get("label_party") or (base.label_party if base else next(iter(tables)))

        settings = _settings(tables, label_party, options)
        self.private_params(given, settings, label_party)
        evals = options.get("evals") or ()
        if not all(isinstance(other, Mapping) and other.keys() <= tables.keys() for other in evals):
            raise InputError(f"each evaluation set gives tables by party, among {', '.join(tables)}")
        passed = options.keys() & api.TrainRequest.model_fields.keys()
        fields = {name: value for name, value in options.items() if name in passed and value is not None}
        fields |= {"model": options.get("name"), "continue_from": base.id if base else None}
        fields |= {"label_party": label_party, "params": given, "dry_run": dry_run}
        fields["param_sets"] = list(options.get("param_sets") or ())
        own = settings[label_party] | Dataset.of(tables.get(label_party, "")).settings
        implied = fields.get("partner_gains") or own.keys() & {"holdout_by", "segment_by"}
        if implied and fields.get("holdout") is None and not fields.get("folds"):
            fields["holdout"] = DEFAULT_HOLDOUT

        def request(datasets: Sequence[str], evaluations: Sequence[Sequence[str]]) -> api.TrainRequest:
            return api.TrainRequest.model_validate(
                fields | {"datasets": datasets, "evaluations": evaluations}
            )

        # The request is checked before any table is copied or any server started.
        self._check_hidden(request(_unnamed(tables), [_unnamed(tables)] * len(evals)))
        with ExitStack() as offers:
            like = base.info.datasets if base else ()
            datasets = offers.enter_context(self.offer(tables, settings, like, filtered=True))
            evaluations = []
            for other in evals:
                sources = (*datasets, *offers.enter_context(self.offer(other, {}, datasets)))
                evaluations.append(list({party_of(source): source for source in sources}.values()))
            return self.coordinator.train(request(datasets, evaluations))


def _check_tables(tables: object) -> None:
    if not isinstance(tables, Mapping) or not tables:
        raise InputError("give a dict with one table for each party, by the party's name")


def _unnamed(tables: Tables) -> list[str]:
    return [f"{party}/unnamed" for party in tables]


def _settings(tables: Tables, label_party: str, options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """By party, the options that are settings of a local data set."""
    shared = {"id": options["id"]} if "id" in options else {}
    settings = {party: dict(shared) for party in (*tables, label_party)}
    settings[label_party] |= {name: options[name] for name in ("label", "holdout_by") if options.get(name)}
    return settings

"""A trained model, whose parts stay with the parties."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, TypedDict, overload

from pydantic import TypeAdapter
from pydantic_core import from_json

from veilboost.boosting.disclosure.codebook import Code, CodeOptions, code_columns
from veilboost.boosting.params import Params
from veilboost.connection import Connection
from veilboost.datasets import Dataset, File, Tables
from veilboost.errors import InputError, NotFoundError, RefusedError, translated
from veilboost.frames import Library, choose_library, own_ids, score_frame
from veilboost.outputs import check_output
from veilboost.people import Rows, id_texts, records
from veilboost.progress import Progress, describe_rows
from veilboost.services import api
from veilboost.services.names import party_of
from veilboost.services.options import WithCodes

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from veilboost.party.validation.result import Validation


Codes: TypeAlias = bool | Mapping[str, int | str]
_CODES = TypeAdapter[CodeOptions | None](WithCodes)


class Importance(TypedDict):
    """Total gain for each party, and for each column of the parties that the caller owns."""

    parties: dict[str, float]
    columns: dict[str, dict[str, float]]


class Model:
    def __init__(self, federation: Connection, info: api.ModelInfo) -> None:
        self.federation, self.info = federation, info
        self.id: str = info.id
        self.name: str = info.name
        self.version: int = info.version
        self.params: Params = info.params
        self.rounds: int = info.rounds
        self.label_party: str = info.label_party
        self.parties: tuple[str, ...] = tuple(map(party_of, info.datasets))

    def __repr__(self) -> str:
        about = f"{self.params.objective}, {self.rounds} rounds, {describe_rows(self.info)}"
        return f"<Model {self.name}: {about} of {', '.join(self.parties)}>"

    @property
    @translated()
    def job(self) -> api.Job:
        """The job that trained it, with each round's time, traffic and metrics.

        Once that job is deleted, the label party's owner still gets its settings and metrics.
        """
        try:
            return self.federation.job(self.id)
        except NotFoundError:
            if self.label_party not in self.federation.owners:
                raise
        own = self.federation.owners[self.label_party].job(self.id)
        trees = [api.Round(seconds=0, bytes=0, rounds=0, metrics=metrics) for metrics in own.history]
        known = {
            "rows": self.info.rows,
            "rounds_done": self.rounds,
            "rounds_kept": self.rounds,
            "trees": trees,
        }
        return api.Job.model_validate(dict(own) | known | {"metrics": trees[-1].metrics if trees else {}})

    @property
    def classes(self) -> tuple[str, ...]:
        """Known to the label party's owner only. Of two classes, the score is that of the second."""
        self._check_owner("the classes")
        return self.own_part(self.label_party).classes

    @property
    def validation(self) -> "Validation":
        """Its metrics on the held-out rows, beside those of a model on the label party's columns alone."""
        from veilboost.party.validation.result import Validation

        self._check_holdout()
        return Validation.model_validate_json(self.federation.read(self.id, "validation.json"))

    @translated()
    def metrics(self) -> dict[str, float]:
        """The last round's, and for the label party's owner the evaluation sets' AUC and KS, if asked for."""
        owner = self.federation.owners.get(self.label_party)
        return self.job.metrics | dict(owner.job(self.id).summary.get("metrics", {}) if owner else {})

    def save_report(self, path: File) -> None:
        """Write the validation as one HTML file, with its curves."""
        self._check_holdout()
        self.federation.download(self.id, path, "report.html")

    @translated()
    def importance(self, *, progress: Progress = False) -> Importance:
        """Total gains, if all parties allow it."""
        federation = self.federation
        job = federation.wait(federation.coordinator.importance(api.DiscloseRequest(model=self.id)), progress)
        columns = {
            party: from_json(b"".join(owner.download(job.id, "importance.json")))["columns"]
            for party, owner in federation.owners.items()
            if party in self.parties
        }
        federation.fetched(job)
        return Importance(parties=job.gains, columns=columns)

    @translated()
    def export(self, path: File, *, progress: Progress = False) -> None:
        """Write a plain XGBoost JSON model with features named PARTY.COLUMN, if all parties allow it."""
        self._check_owner("an exported model")
        federation = self.federation
        check_output(path, configs=federation.configs)
        job = federation.wait(federation.coordinator.export(api.DiscloseRequest(model=self.id)), progress)
        federation.download(job, path, "model.json")
        federation.fetched(job)

    def split_counts(self) -> dict[str, dict[str, int]]:
        """How often each column splits, for the parties that this caller owns.

        An owner learns that only through importance, which this runs if it has not run yet.
        """
        owned = [party for party in self.parties if party in self.federation.owners]
        if owned and not any(self.own_part(party).split_counts for party in owned):
            self.importance()
        return {party: self.own_part(party).split_counts for party in owned}

    @overload
    def predict(
        self,
        tables: Tables,
        *,
        frame: Literal["pandas"],
        reasons: bool = False,
        codes: Codes = False,
        progress: Progress = False,
    ) -> "pd.DataFrame": ...
    @overload
    def predict(
        self,
        tables: Tables,
        *,
        frame: Literal["polars"],
        reasons: bool = False,
        codes: Codes = False,
        progress: Progress = False,
    ) -> "pl.DataFrame": ...
    @overload
    def predict(
        self,
        tables: Tables,
        *,
        frame: None = None,
        reasons: bool = False,
        codes: Codes = False,
        progress: Progress = False,
    ) -> Any: ...
    def predict(
        self,
        tables: Tables,
        *,
        frame: Library | None = None,
        reasons: bool = False,
        codes: Codes = False,
        progress: Progress = False,
    ) -> Any:
        """Score each row of the label party's table, in its order. A row that a partner lacks has no score.

        The result is keyed by ID. It is the kind of frame that the label party gave, or else `frame`.
        `reasons` adds each party's contribution to the margin, if all parties allow it.
        `codes` adds the top adverse codes. It is True, or options such as `{"top": 2, "adverse": "low"}`.
        """
        self._check_parties(tables)
        source = Dataset.of(tables[self.label_party]).source
        library = choose_library(frame, source)
        job = self.score(tables, reasons=reasons, codes=codes, progress=progress)
        sheet = from_json(self.federation.read(job, "scores.json"), cache_strings=False)
        self.federation.fetched(job)
        ids = own_ids(source, sheet["id_column"])
        if ids is None or len(ids) != len(sheet["ids"]):
            ids = sheet["ids"]
        return score_frame(library, sheet["id_column"], ids, sheet["scores"], _code_texts(sheet))

    @translated()
    def predict_to_csv(
        self,
        tables: Tables,
        path: File,
        *,
        reasons: bool = False,
        codes: Codes = False,
        progress: Progress = False,
    ) -> api.Job:
        """Like `predict`, into a file."""
        check_output(path, tables, self.federation.configs)
        job = self.score(tables, reasons=reasons, codes=codes, progress=progress)
        self.federation.download(job, path)
        self.federation.fetched(job)
        return job

    def score(
        self, tables: Tables, *, reasons: bool = False, codes: Codes = False, progress: Progress = False
    ) -> api.Job:
        """Like `predict`, but the scores stay at the label party, for its owner to download."""
        return self.federation.wait(self.submit(tables, reasons=reasons, codes=codes), progress)

    @translated()
    def submit(
        self, tables: Tables, *, reasons: bool = False, codes: Codes = False, request_key: str | None = None
    ) -> api.Job:
        """Queue what `score` does, and return at once."""
        self._check_parties(tables)
        with self.federation.offer(tables, {}, self.info.datasets) as datasets:
            request = api.ScoreRequest(
                model=self.id,
                datasets=datasets,
                reasons=reasons,
                codes=_CODES.validate_python(codes),
                request_key=request_key,
            )
            return self.federation.coordinator.score(request)

    @translated()
    def online(self, tables: Tables, *, reasons: bool = False, codes: Codes = False) -> "OnlineScorer":
        """For scoring a few people at a time. Lookups of `rows` need no table of the label party."""
        self._check_parties({self.label_party, *tables})
        return OnlineScorer(self, tables, reasons, codes)

    @translated()
    def delete(self) -> None:
        """Each party keeps its part for 30 days, in which its owner can restore it."""
        self.federation.coordinator.delete_model(self.id)

    def _check_owner(self, what: str) -> None:
        if self.label_party not in self.federation.owners:
            raise RefusedError(f"only {self.label_party} can read {what}; use its config", "refused")

    def _check_holdout(self) -> None:
        if self.info.holdout is None:
            raise InputError(f"the model {self.name} held out no rows; train one with a holdout, such as 0.2")
        self._check_owner("the validation")

    def _check_parties(self, tables: Iterable[str]) -> None:
        if set(tables) != set(self.parties):
            raise InputError(
                f"the model needs one table from each of {', '.join(self.parties)}, and no other"
            )

    @translated()
    def own_part(self, party: str) -> api.OwnModel:
        """What a party that this caller owns records of its part."""
        for own in self.federation.owners[party].models():
            if own.id == self.id:
                return own
        raise InputError(f"{party} no longer holds a part of the model {self.name}", "not_found", party)


class OnlineScorer:
    def __init__(self, model: Model, tables: Tables, reasons: bool, codes: Codes) -> None:
        self._model, self._reasons, self._codes = model, reasons, codes
        self._offer = ExitStack()
        self._datasets = self._offer.enter_context(model.federation.offer(tables, {}, model.info.datasets))

    @translated()
    def lookup(
        self, ids: Iterable[str | int | Sequence[str | int]] | str | int = (), *, rows: Rows = ()
    ) -> list[api.ScoredRow]:
        """Score up to 1,000 people, in their order. A partner's outage raises.

        `ids` are looked up in the label party's table. Or else `rows` bring its columns, each with its ID.
        """
        federation = self._model.federation
        caller = federation.owners.get(self._model.label_party, federation.coordinator)
        request = api.LookupRequest(
            model=self._model.id,
            datasets=self._datasets,
            ids=id_texts(ids),
            rows=records(rows),
            reasons=self._reasons,
            codes=_CODES.validate_python(self._codes),
        )
        return caller.lookup(request).rows

    def close(self) -> None:
        self._offer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _code_texts(sheet: Mapping[str, Any]) -> dict[str, list[str | None]]:
    """The columns of codes, as in the CSV file."""
    columns = {}
    for place, positions in enumerate(sheet.get("code_positions", ())):
        for field, name in zip(Code._fields, code_columns(place), strict=True):
            cells = [*(code[field] for code in sheet["codes"]), None]  # the last is for position -1
            columns[name] = [cells[position] for position in positions]
    return columns

"""Each kind of job, as every party is asked to agree to it."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from veilboost.boosting.disclosure.codebook import CodeOptions, CodesPlan
from veilboost.boosting.params import ALIASES, MAX_SCREENING_BINS, Params
from veilboost.boosting.plans import MAX_EVALUATIONS, MAX_FOLDS, MAX_PARAM_SETS, MAX_PARTIES
from veilboost.services.errors import explain
from veilboost.services.names import Name, Source, party_of, split_column

_MAX_FIELDS = 100
_MAX_ALIASES = 4096
_FOLDS_OF_ONE_JOB = 1 + MAX_EVALUATIONS  # Any training job may judge by as many sets of rows.
# They decide the bins, the folds, or what the metrics mean.
_COMMON_TO_SETS = (
    "max_bin",
    "max_cat_to_onehot",
    "seed",
    "objective",
    "num_class",
    "tweedie_variance_power",
    "eval_metric",
)

Use = Literal["train", "score"]
Join = Literal["inner", "left"]
# Each is a setting of a party's policy, but for `approved_model`, which an owner gives to one model.
# Approving a job gives it `allow_screening` too.
Consent = Literal[
    "approved_model",
    "release_scores",
    "allow_metrics",
    "allow_export",
    "allow_importance",
    "allow_reason_codes",
    "allow_adverse_codes",
    "allow_screening",
]


class Request(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _check_size(cls, given: Any) -> Any:
        return at_most(_MAX_FIELDS, "fields")(given) if isinstance(given, dict) else given


def at_most(limit: int, what: str) -> Callable[[Any], Any]:
    """Refuses a long list before any of its items is looked at."""

    def check(given: Any) -> Any:
        if isinstance(given, list | tuple | dict) and len(given) > limit:
            raise ValueError(f"give at most {limit:,} {what}, not {len(given):,}")
        return given

    return check


def _several(sources: tuple[str, ...]) -> tuple[str, ...]:
    if len(sources) < 2:
        raise ValueError(f"a job has 2 to {MAX_PARTIES} parties, not {len(sources)}")
    return sources


def _distinct_parties(sources: tuple[str, ...]) -> tuple[str, ...]:
    if len({party_of(source) for source in sources}) < len(sources):
        raise ValueError("a party appears twice; give one data set for each party")
    return sources


SomeSources = Annotated[
    tuple[Source, ...],
    BeforeValidator(at_most(MAX_PARTIES, "parties")),
    AfterValidator(_distinct_parties),
    Field(description="One PARTY/DATASET for each party.", examples=[["bank/customers", "telco/usage"]]),
]
Sources = Annotated[SomeSources, AfterValidator(_several)]
Holdout = Annotated[
    float | None,
    Field(gt=0, lt=1, description="The share of the rows to validate on, and not train on."),
]
WithReasons = Annotated[
    bool, Field(description="Add each party's contribution to the scores, if all allow it.")
]
WithCodes = Annotated[
    CodeOptions | None,
    BeforeValidator(
        lambda given: ({} if given else None) if isinstance(given, bool) else given,
        json_schema_input_type=CodeOptions | bool | None,
    ),
    Field(description="Add each score's top adverse codes, if all allow it. `true` takes the defaults."),
]


class EvaluationSet(Request):
    """Other rows on which each round's metrics are computed. A bare list of data sets will do."""

    datasets: Sources

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, given: Any) -> Any:
        return {"datasets": given} if isinstance(given, list | tuple) else given


Evaluations = Annotated[
    tuple[EvaluationSet, ...], BeforeValidator(at_most(MAX_EVALUATIONS, "evaluation sets"))
]
Aliases = Annotated[
    tuple[Annotated[str, Field(max_length=200)], ...],
    BeforeValidator(at_most(_MAX_ALIASES, "aliases")),
    BeforeValidator(lambda given: (given,) if isinstance(given, str) else given),
]


class JoinOptions(Request):
    """The rows and columns that a job learns from."""

    datasets: Sources
    join: Join = Field(
        default="inner",
        description="With `left`, all the label party's rows take part, with missing values where a partner "
        "lacks the person.",
    )
    include: Aliases = Field(default=(), description="As PARTY.ALIAS. A party named here brings no others.")
    exclude: Aliases = Field(default=(), description="As PARTY.ALIAS: columns to leave out.")

    @property
    def parties(self) -> list[str]:
        return [party_of(source) for source in self.datasets]

    def aliases_of(self, party: str) -> tuple[list[str], list[str]]:
        """Those that the job includes, and those that it excludes."""
        named = [[split_column(text, self.parties) for text in one] for one in (self.include, self.exclude)]
        included, excluded = ([one[1] for one in found if one and one[0] == party] for found in named)
        return included, excluded

    @model_validator(mode="after")
    def _check_aliases(self) -> Self:
        for text in (*self.include, *self.exclude):
            if not split_column(text, self.parties):
                raise ValueError(
                    f"{text!r} names no party; write PARTY.ALIAS, with one of {', '.join(self.parties)}"
                )
        return self


class ScreenOptions(JoinOptions):
    max_bin: int = Field(default=10, ge=2, le=MAX_SCREENING_BINS, description="Most bins for a column.")


def _changed(params: Params, changes: Mapping[str, Any]) -> Params:
    names = {ALIASES.get(name, name) for name in changes}
    kept = {name: value for name, value in params.model_dump().items() if name not in names}
    return Params.model_validate({**kept, **changes})


class TrainOptions(JoinOptions):
    """What a request to train passes on to the parties."""

    params: Params = Params.model_validate({})
    holdout: Holdout = None
    evaluations: Evaluations = ()
    dry_run: bool = Field(default=False, description="Only count the rows and estimate the cost.")
    partner_gains: bool = Field(
        default=False, description="Also train without each partner in turn, and compare on the hold-out."
    )
    folds: int | None = Field(
        default=None, ge=2, le=MAX_FOLDS, description="Cross-validate on this many folds, and keep no model."
    )
    param_sets: Annotated[
        tuple[dict[str, Any], ...], BeforeValidator(at_most(MAX_PARAM_SETS, "parameter sets"))
    ] = Field(default=(), description="To try on the folds. Each changes some of `params`.")

    @property
    def makes_model(self) -> bool:
        return not (self.dry_run or self.folds)

    @property
    def changes(self) -> tuple[dict[str, Any], ...]:
        """Each set that is tried on the folds. Without `param_sets`, that is `params` as they are."""
        return (self.param_sets or ({},)) if self.folds else ()

    @property
    def tried(self) -> tuple[Params, ...]:
        return tuple(_changed(self.params, changes) for changes in self.changes)

    @field_validator("param_sets")
    @classmethod
    def _resolve_sets(
        cls, sets: tuple[dict[str, Any], ...], info: ValidationInfo
    ) -> tuple[dict[str, Any], ...]:
        """To each parameter's own name and type."""
        resolved, params = [], info.data.get("params")
        for number, changes in enumerate(sets if params else (), 1):
            try:
                own = _changed(info.data["params"], changes)
            except ValidationError as error:
                raise ValueError(f"set {number}: {explain(error)}") from None
            for name in _COMMON_TO_SETS:
                if getattr(own, name) != getattr(params, name):
                    raise ValueError(
                        f"set {number} changes {name}, but a job's sets share their bins, folds and metrics; "
                        "set it for the whole job, and start a job for each value"
                    )
            names = {ALIASES.get(name, name) for name in changes}
            resolved.append({name: value for name, value in own.model_dump().items() if name in names})
        return tuple(resolved)

    @model_validator(mode="after")
    def _check_judging(self) -> Self:
        if self.param_sets and not self.folds:
            raise ValueError("parameter sets are compared by cross-validation; give `folds`, such as 5")
        if self.folds and (self.evaluations or self.partner_gains):
            raise ValueError("evaluation sets and partner_gains judge a model, and folds make none; drop one")
        if self.partner_gains and not self.holdout:
            raise ValueError("partner_gains needs rows to judge by; give a `holdout`, such as 0.2")
        return self

    @model_validator(mode="after")
    def _check_evaluations(self) -> Self:
        for other in self.evaluations:
            if set(map(party_of, other.datasets)) != set(map(party_of, self.datasets)):
                raise ValueError(
                    "an evaluation set needs one data set from each party of the job, and no other"
                )
        return self


class DataUse(NamedTuple):
    datasets: tuple[str, ...]
    use: Use


class Spec(Request):
    """It is the same in every attempt, and it is what an owner approves."""

    id: Name
    datasets: Sources
    label_party: Name
    model: Name = Field(description="The name of the model that the job makes or uses.")
    asked_by: str | None = Field(default=None, description="The name of the token that asked for it.")

    @property
    @abstractmethod
    def consents(self) -> list[Consent]:
        """What the parties must have agreed to, for what the job opens."""

    @property
    @abstractmethod
    def uses(self) -> list[DataUse]:
        """The data sets that the job reads. A party hands it no others."""

    @property
    def charge(self) -> int:
        """How many jobs it counts as, in each party's `max_jobs`."""
        return 1

    @model_validator(mode="after")
    def _check_label_party(self) -> Self:
        if self.label_party not in self.parties:
            raise ValueError(f"the label party {self.label_party!r} has no data set in this job")
        return self

    @property
    def parties(self) -> list[str]:
        return [party_of(source) for source in self.datasets]

    @property
    def partners(self) -> list[str]:
        return [party for party in self.parties if party != self.label_party]

    @property
    def label_index(self) -> int:
        return self.parties.index(self.label_party)

    @property
    def named(self) -> dict[str, Any]:
        """How a line of a log names the job."""
        return {"job": self.id, "asked_by": self.asked_by}

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


class TrainSpec(Spec, TrainOptions):
    kind: Literal["train"] = "train"
    base: Name | None = Field(default=None, description="The ID of the stored model that it goes on from.")

    @property
    def consents(self) -> list[Consent]:
        judged = self.holdout or self.evaluations or self.folds
        return ["allow_metrics"] if judged or self.params.eval_metric else []

    @property
    def charge(self) -> int:
        return 1 if self.dry_run else self.full_charge

    @property
    def full_charge(self) -> int:
        """As many as the plain jobs that would open as many metrics."""
        if self.folds:
            return len(self.changes) * -(-self.folds // _FOLDS_OF_ONE_JOB)
        return len(self.parties) if self.partner_gains and len(self.partners) > 1 else 1

    @model_validator(mode="after")
    def _check_base(self) -> Self:
        if self.folds and self.base:
            raise ValueError("the stored model may have been trained on the folds; drop `continue_from`")
        if self.partner_gains and self.base:
            raise ValueError("partner_gains compares models that are trained alike; drop `continue_from`")
        return self

    @property
    def uses(self) -> list[DataUse]:
        evaluated = (DataUse(other.datasets, "score") for other in self.evaluations)
        return [DataUse(self.datasets, "train"), *evaluated]


class ScreenSpec(Spec, ScreenOptions):
    kind: Literal["screen"] = "screen"
    model: Literal[""] = ""
    base: None = None

    @property
    def consents(self) -> list[Consent]:
        return ["allow_screening"]

    @property
    def uses(self) -> list[DataUse]:
        return [DataUse(self.datasets, "train")]


class ModelSpec(Spec):
    base: Name = Field(description="The ID of the stored model that it uses.")
    version: int = Field(default=1, description="That model's version.")
    join: Join = Field(default="inner", description="That of the model.")


class ScoringSpec(ModelSpec):
    reasons: WithReasons = False
    codes: WithCodes = None

    @property
    def consents(self) -> list[Consent]:
        needed: dict[Consent, bool] = {
            "allow_reason_codes": self.reasons,
            "allow_adverse_codes": bool(self.codes),
            "approved_model": True,
        }
        return [consent for consent, applies in needed.items() if applies]

    def codes_plan(self, slots: Sequence[int]) -> CodesPlan:
        assert self.codes
        return CodesPlan(
            options=self.codes,
            amounts=self.reasons,
            parties=tuple(self.parties),
            label_party=self.label_index,
            slots=tuple(slots),
        )

    @property
    def uses(self) -> list[DataUse]:
        return [DataUse(self.datasets, "score")]


class ScoreSpec(ScoringSpec):
    kind: Literal["score"] = "score"


class LookupSpec(ScoringSpec):
    kind: Literal["lookup"] = "lookup"
    released: bool = Field(default=False, description="Whether IDs and scores pass through the coordinator.")
    by_rows: bool = Field(default=False, description="Whether requests bring the label party's columns.")

    @property
    def consents(self) -> list[Consent]:
        return ["release_scores", *super().consents] if self.released else super().consents


class ImportanceSpec(ModelSpec):
    kind: Literal["importance"] = "importance"

    @property
    def consents(self) -> list[Consent]:
        return ["allow_importance"]

    @property
    def uses(self) -> list[DataUse]:
        return []


class ExportSpec(ModelSpec):
    kind: Literal["export"] = "export"

    @property
    def consents(self) -> list[Consent]:
        return ["allow_export", "approved_model"]

    @property
    def uses(self) -> list[DataUse]:
        return []


QueuedSpec = TrainSpec | ScreenSpec | ScoreSpec | ImportanceSpec | ExportSpec
JobSpec = QueuedSpec | LookupSpec

_FORMAT_1 = "id kind datasets label_party model base params holdout evaluations dry_run reasons released"


def from_format_1(record: Mapping[str, Any]) -> JobSpec:
    """Format 1 stored every kind's fields for each job, empty where they did not apply."""
    fields = {name: record[name] for name in _FORMAT_1.split() if record.get(name)}
    return TypeAdapter[JobSpec](Annotated[JobSpec, Field(discriminator="kind")]).validate_python(fields)

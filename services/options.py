"""The options of a job, which a request and the spec that follows from it share."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from veilboost.boosting.disclosure.codebook import CodeOptions
from veilboost.boosting.params import ALIASES, MAX_SCREENING_BINS, Params
from veilboost.boosting.plans import MAX_EVALUATIONS, MAX_FOLDS, MAX_PARAM_SETS, MAX_PARTIES
from veilboost.services.errors import explain
from veilboost.services.names import Source, party_of, split_column

_MAX_FIELDS = 100
_MAX_ALIASES = 4096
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

Join = Literal["inner", "left"]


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

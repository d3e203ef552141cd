"""A party's config file: its data sets, and the policy that it enforces whatever the coordinator asks."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from veilboost.party.codes import Alias, Codes
from veilboost.party.tables.config import DatasetConfig, Texts
from veilboost.services.config import ApiConfig, Section
from veilboost.services.memory import memory_bytes
from veilboost.services.names import Address, Name
from veilboost.services.specs import Use

UNLIMITED = 10**15
EVERYONE: Literal["*"] = "*"

Parties = tuple[Literal["*"] | Name, ...]


class SharedDataset(DatasetConfig):
    partners: Parties = Field(
        default=(), description='The parties that it may be joined with, or ["*"] for all. Default: nobody.'
    )
    leaders: Parties | None = Field(
        default=None,
        description="The partners whose jobs it serves. Default: none if it has a label, and else all.",
    )
    uses: tuple[Use, ...] = Field(default=("train", "score"), description="What it may be used for.")
    codes: Codes = Field(default={}, description="Adverse codes, each with its `columns` and its `text`.")
    aliases: dict[str, Alias] = Field(
        default={}, description="By column: what screening and other members' jobs call it."
    )
    accept: Texts = Field(default=(), description="Columns to score even if they look broken.")

    def is_open_to(self, party: str) -> bool:
        return party in self.partners or EVERYONE in self.partners

    def may_be_led_by(self, partner: str) -> bool:
        if self.leaders is None:
            return not self.label
        return partner in self.leaders or EVERYONE in self.leaders


class Policy(Section):
    min_common_rows: int = Field(
        default=100, ge=1, description="Refuse to train on fewer rows, and tell nobody how many there were."
    )
    min_metric_rows: int = Field(default=100, ge=1, description="Refuse to open a metric of fewer rows.")
    max_jobs: int = Field(default=100, ge=0, description="Jobs allowed within any budget_days.")
    max_scored_rows: int = Field(default=10_000_000, ge=0, description="Scored rows within any budget_days.")
    budget_days: float = Field(default=1, gt=0, le=36500, description="The period of both budgets.")
    max_memory_gib: float | None = Field(
        default=None, gt=0, description="Refuse a job that needs more. Default: all there is.", examples=[16]
    )
    approve_models: bool = Field(
        default=True, description="A partner's model scores nobody until this party's owner approves it."
    )
    approve_jobs: bool = Field(
        default=False, description="Hold each job until this party's owner approves it."
    )
    withhold_labels: bool = Field(
        default=True, description="A column that one data set calls a label is a feature of none."
    )
    release_scores: bool = Field(
        default=False,
        description="As label party, let IDs, scores and metrics pass through the coordinator's API.",
    )
    allow_metrics: bool = Field(
        default=True, description="Let the label party see rounded metrics, of a model that is not approved."
    )
    allow_screening: bool = Field(
        default=False, description="Let partners screen this party's columns without approving each such job."
    )
    allow_export: bool = Field(
        default=False, description="Let the label party assemble a plain model, with this party's splits."
    )
    allow_importance: bool = Field(default=False, description="Let total gains be opened.")
    allow_reason_codes: bool = Field(
        default=False, description="Let the label party see each party's contribution to a score."
    )
    allow_adverse_codes: bool = Field(
        default=False,
        description="Let the label party see the codes of the factors that count most against a person.",
    )
    hide_column_names: bool = Field(
        default=True,
        description="In screening and adverse codes, a column goes by an alias and not its name.",
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_retired(cls, given: Any) -> Any:
        """Release 0.1 wrote `min_trees` into every config. `approve_models` has taken its place."""
        return {k: v for k, v in given.items() if k != "min_trees"} if isinstance(given, dict) else given

    @classmethod
    def open(cls) -> Self:
        """For a federation in which one person holds all the files."""
        return cls(
            min_common_rows=1,
            min_metric_rows=1,
            max_jobs=UNLIMITED,
            max_scored_rows=UNLIMITED,
            approve_models=False,
            withhold_labels=False,
            release_scores=True,
            allow_screening=True,
            allow_export=True,
            allow_importance=True,
            allow_reason_codes=True,
            allow_adverse_codes=True,
            hide_column_names=False,
        )

    @property
    def max_memory_bytes(self) -> int:
        return int(self.max_memory_gib * 2**30) if self.max_memory_gib else memory_bytes()


class PartyConfig(ApiConfig):
    role: Literal["party"] = "party"
    grpc: Address | None = Field(
        default=None,
        description="The scoring endpoint over gRPC. Always under TLS, and needs one of this party's tokens.",
        examples=["127.0.0.1:7444"],
    )
    rest: Address | None = Field(
        default=None,
        description="The same endpoint over REST. It uses HTTPS except on loopback.",
        examples=["127.0.0.1:8081"],
    )
    policy: Policy = Field(default=Policy(), description="Changes to the policy and data sets hold at once.")
    datasets: dict[Name, SharedDataset] = Field(
        default={},
        description="One table for each data set that jobs may use, such as:\n"
        '[datasets.customers]\npath = "customers.csv"\nid = "customer_id"\nlabel = "defaulted"\n'
        'partners = ["telco"]\nuses = ["train"]',
    )

    def withheld_from(self, dataset: DatasetConfig) -> list[str]:
        """The other data sets' labels. They go by name, so that a copy of a file does not give one away."""
        labels = {name for other in self.datasets.values() for name in other.label}
        return sorted(labels - set(dataset.label)) if self.policy.withhold_labels else []

    def resolved(self, folder: Path) -> Self:
        datasets = {name: dataset.relative_to(folder) for name, dataset in self.datasets.items()}
        return super().resolved(folder).model_copy(update={"datasets": datasets})

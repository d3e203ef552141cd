"""What a hold-out showed. It stays with the label party, as validation.json."""

from typing import Literal

from pydantic import BaseModel, Field

from veilboost.services.comparison import HeldOutMetrics, Table, aligned

Points = list[tuple[float, float]]


class Curves(BaseModel):
    """Of one model. The learning curves have a value for each round."""

    roc: Points = Field(description="False and true positive rates. Empty unless the labels are classes.")
    calibration: Points = Field(description="Mean score and mean label, in tenths of the rows by score.")
    train: list[float]
    holdout: list[float]


class Band(BaseModel):
    """Of the held-out rows by the joint model's score. Rows count by their weights."""

    goods: float
    bads: float = Field(description="The rows of the positive class.")
    mean_score: float | None


class Rows(BaseModel):
    """What the label party knows by itself of some rows."""

    name: str
    rows: int
    mean_label: float | None = Field(description="Unless there are several labels, or over two classes.")


class Period(Rows):
    span: str | None = Field(description="Of the `holdout_by` column.")


class Segment(Rows):
    joint: dict[str, float] = Field(description="Of score, top_fifth, auc, logloss and rmse, those it has.")
    alone: dict[str, float]


class Source(BaseModel):
    """One party's part in the job."""

    party: str
    dataset: str
    rows: int = Field(description="In its table.")
    people: int | None = Field(description="Those of them that took part.")
    coverage: float | None = Field(description="Their share of the label party's.")
    fingerprint: str = Field(description="Of the label party's table. A partner gives only a commitment.")
    job_approved: bool = Field(description="By its owner, and not only by its policy.")
    approves_models: bool = Field(description="Whether the model needs its owner's approval to score.")


class Validation(HeldOutMetrics):
    """The fields with defaults are empty in what release 0.1 stored."""

    version: Literal[1] = 1
    label_party: str
    trained_rows: int
    held_out_rows: int
    held_out_by: str | None = Field(description="The column whose greatest values were held out, if any.")
    learning_metric: str
    joint: Curves
    alone: Curves
    notes: list[str]
    gains: list[Band] = Field(default=[], description="From the highest scores down.")
    periods: list[Period] = Field(default=[], description="The training rows, and the held-out ones.")
    segmented_by: str | None = None
    segments: list[Segment] = Field(default=[], description="Of the held-out rows.")
    sources: list[Source] = Field(default=[], description="One for each party.")

    @property
    def headline(self) -> str:
        first = next(iter(self.metrics.values()))
        conclusion = {
            "better": "The partners' columns help",
            "worse": "The joint model does worse",
        }.get(first.verdict or "", "The difference is within chance")
        return (
            f"{conclusion}: {first.title} is {first.show(first.joint)} together and "
            f"{first.show(first.alone)} for {self.label_party} alone, "
            f"on {self.held_out_rows:,} held-out rows."
        )

    def table(self) -> Table:
        header = ["Metric", "Together", f"{self.label_party} alone", "Difference", "95% interval"]
        return [header, *(one.cells() for one in self.metrics.values())]

    def partner_table(self) -> Table:
        """The metrics that have an interval, for each of `partners`."""
        rows = [
            [partner, *one.cells(), one.verdict]
            for partner, metrics in self.partners.items()
            for one in metrics.values()
            if one.verdict
        ]
        return [
            ["Partner", "Metric", "Together", "Without it", "Difference", "95% interval", "With it"],
            *rows,
        ]

    def __repr__(self) -> str:
        partners = ["", *aligned(self.partner_table())] if self.partners else []
        return "\n".join([self.headline, *aligned(self.table()), *partners, *self.notes])

    __str__ = __repr__

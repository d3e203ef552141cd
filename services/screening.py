"""What a screening job leaves at the label party."""

from typing import Literal

from pydantic import BaseModel, Field

from veilboost.services.comparison import aligned

SCREENING_FILE = "screening.json"


class ScreenedColumn(BaseModel):
    party: str
    alias: str = Field(description="PARTY.ALIAS, as a job's `include` and `exclude` take it.")
    name: str | None = Field(description="Of the label party's own columns.")
    information_value: float | None
    auc: float | None = Field(description="Of scoring each row by the share of positives in its bin.")
    missing: float = Field(description="The share of the rows that have no value.")

    def cells(self) -> list[str]:
        """Names come from other people, so each stays on its line."""
        alias, name = (" ".join(text.splitlines()) for text in (self.alias, self.name or ""))
        figures = ("" if one is None else f"{one:.3f}" for one in (self.information_value, self.auc))
        return [alias, *figures, f"{self.missing:.1%}", name]


class Screening(BaseModel):
    version: Literal[1] = 1
    job: str
    rows: int
    columns: list[ScreenedColumn] = Field(description="The highest information value comes first.")
    notes: list[str]

    def weak(self, below: float = 0.02) -> list[str]:
        """The aliases of the columns with a lower information value, for a job's `exclude`."""
        return [
            column.alias
            for column in self.columns
            if column.information_value is not None and column.information_value < below
        ]

    def __repr__(self) -> str:
        header = ["ALIAS", "INFORMATION VALUE", "AUC", "MISSING", "NAME"]
        return "\n".join([*aligned([header, *(column.cells() for column in self.columns)]), *self.notes])

    __str__ = __repr__

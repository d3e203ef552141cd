"""What a screening job leaves at the label party."""

from typing import Literal

from pydantic import BaseModel, Field

SCREENING_FILE = "screening.json"


class ScreenedColumn(BaseModel):
    party: str
    alias: str = Field(description="PARTY.ALIAS, as a job's `include` and `exclude` take it.")
    name: str | None = Field(description="Of the label party's own columns.")
    information_value: float | None
    auc: float | None = Field(description="Of scoring each row by the share of positives in its bin.")
    missing: float = Field(description="The share of the rows that have no value.")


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

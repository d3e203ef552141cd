"""How a caller says which table each party brings."""

from collections.abc import Mapping, Sequence
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypedDict, Union, Unpack

from veilboost.party.tables.config import place

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

File: TypeAlias = str | PathLike[str]
Frame: TypeAlias = Union["pd.DataFrame", "pl.DataFrame"]
Source: TypeAlias = Union[File, Sequence[File], Frame, "pl.LazyFrame"]
Names: TypeAlias = str | Sequence[str]


class Settings(TypedDict, total=False):
    """The settings of a data set in a party's config."""

    query: str
    options: Mapping[str, str | Mapping[str, File]]
    refresh_seconds: float
    sheet: str
    where: str
    id: Names
    match: Mapping[str, Names]
    label: Names
    positive: str | int | bool
    weight: str
    scale_pos_weight: float
    base_margin: Names
    holdout_by: str
    segment_by: str
    monotone_constraints: Mapping[str, int]
    interaction_constraints: Mapping[str, int | Sequence[int]]
    include: Names
    exclude: Names
    categories: Names
    missing: Names
    missing_in: Mapping[str, str | float | Sequence[str | float]]
    codes: Mapping[str, Mapping[str, Names]]
    accept: Names
    aliases: Mapping[str, str]
    delimiter: str
    decimal: str
    date_format: str
    century_start: int
    encoding: str


class Dataset:
    """A frame, files or an address for a party of a local federation, with the settings to read them by."""

    def __init__(self, source: Source, **settings: Unpack[Settings]) -> None:
        self.source = source
        self.settings: dict[str, object] = dict(settings)

    @property
    def path(self) -> list[Path | str]:
        """Its files, or its address. Empty for a frame."""
        given = self.source if isinstance(self.source, list | tuple) else [self.source]
        places = (place(expanduser(one)) for one in given if isinstance(one, str | PathLike))
        return [one.absolute() if isinstance(one, Path) else one for one in places]

    @property
    def files(self) -> list[Path]:
        return [one for one in self.path if isinstance(one, Path)]

    @classmethod
    def of(cls, table: "Source | Dataset") -> "Dataset":
        return table if isinstance(table, Dataset) else cls(table)


# By party. A remote party's table is the name of a data set in its config.
Tables: TypeAlias = Mapping[str, Source | Dataset]

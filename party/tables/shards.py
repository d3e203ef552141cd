"""One file of a data set, as a source of rows for DuckDB.

In SQL a file's columns are called c0, c1, ... and its path is a parameter, so no text of the owner's is
ever part of a query.
"""

import glob
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import cached_property
from math import inf
from pathlib import Path
from typing import NamedTuple

import duckdb

from veilboost.boosting.data import PLAIN, Convention, Notation
from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.files import UNREADABLE, File
from veilboost.party.tables.parsing import DATE, MARKS, ORDERS, Parsed, is_sign, parse
from veilboost.party.tables.text import MISSING_WORDS, listed, name_positions, normalise, shown

MISSING_COLUMN = "a missing column"
MALFORMED = "a malformed file"
SAMPLE_ROWS = 200


class Scan(NamedTuple):
    """What all the files of a data set are read with. `trained` holds a model's notations, by column."""

    database: duckdb.DuckDBPyConnection
    config: DatasetConfig
    trained: dict[str, Notation]
    max_bytes: float | None = None


class Shard(ABC):
    """`names` lists the file's own columns, and then those that its folders add."""

    # Whether 1.234 is a fraction if nothing else tells. Semicolons hint at a region where it is not.
    assumes_point = True

    def __init__(self, scan: Scan, file: File, names: list[str]) -> None:
        (self.database, self.config, self._trained, _), self.file, self._width = scan, file, len(names)
        self._partition = {name: value for name, value in file.partition.items() if name not in names}
        self.names = [*names, *self._partition]
        self._exact: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            self._exact.setdefault(name, []).append(index)

    def positions(self, name: str) -> list[int]:
        return self._exact.get(name) or name_positions(name, self.names)

    def spelt(self, names: Iterable[str]) -> set[str]:
        """The file's own spelling of those of the columns that it has."""
        return {self.names[index] for name in names for index in self.positions(name)}

    def position(self, name: str, purpose: str) -> int:
        """`purpose` tells the owner why the column is wanted, should it not be there."""
        found = self.positions(name)
        if len(found) == 1:
            return found[0]
        if found:
            raise OwnDataError(
                MALFORMED,
                f"{self.file} has {len(found)} columns called {shown(name)}. Rename all but one, "
                "or list the name in `exclude`.",
            )
        nearest = get_close_matches(name, self.names, n=1)
        hint = f"The nearest is {shown(nearest[0])}" if nearest else f"It has {listed(self.names)}"
        raise OwnDataError(MISSING_COLUMN, f"{self.file} has no column {shown(name)}, {purpose}. {hint}.")

    @cached_property
    def samples(self) -> list[tuple[dict[str, Parsed], Convention | None]]:
        """For each column: what its first filled cells mean, and the convention that alone reads them all."""
        rows = [[*row, *self._partition.values()] for row in self._first_rows()]
        missing, found = {*MISSING_WORDS, *map(str.lower, self.config.missing)}, []
        for index in range(len(self.names)):
            cells = {normalise(row[index] or "") for row in rows}
            sample = {cell: parse(cell) for cell in cells if cell.lower() not in missing}
            units = {unit for unit, _, _ in sample.values()}
            first, second = (all(cell[way] != inf for cell in sample.values()) for way in (1, 2))
            telling = first != second and (
                units == {DATE} or all(not unit or is_sign(unit) for unit in units)
            )
            found.append((sample, (ORDERS if DATE in units else MARKS)[second] if telling else None))
        return found

    @cached_property
    def hints(self) -> set[Convention | None]:
        """A column that is written as in training says nothing about the others, which may differ from it."""
        shown_by = zip(self.names, self.samples, strict=True)
        return {own for name, (_, own) in shown_by if own != self._trained.get(name, PLAIN).convention}

    def text(self, position: int, is_id: bool = False) -> str:
        """SQL for the cell as text."""
        return f"c{position}"

    def typed(self, position: int) -> tuple[str, str] | None:
        """SQL for the cell as a DOUBLE, and its unit, if the file itself declares that it is one."""
        return None

    def is_single(self, position: int) -> bool:
        """Whether the file declares the column to hold 32-bit floats."""
        return False

    @abstractmethod
    def places(self, rows: Collection[int]) -> dict[int, str]:
        """Where the owner finds these rows in the file."""

    @abstractmethod
    def _first_rows(self) -> list[list[str]]: ...


class FileShard(Shard):
    @abstractmethod
    def count(self, most: int) -> int:
        """The rows, or slightly more, found without loading them. It may stop once it is past `most`."""

    @abstractmethod
    def insert(self, table: str, expressions: list[str]) -> int:
        """Append the expressions over each row that is not blank, in file order. Returns how many."""

    def _insert(self, table: str, expressions: list[str], source: str, *values: object) -> int:
        added = "".join(f", ?::VARCHAR AS c{self._width + index}" for index in range(len(self._partition)))
        (count,) = self.database.execute(
            f"INSERT INTO {table} SELECT {', '.join(expressions)} "
            f"FROM (SELECT *{added} FROM {source} AS file({self._columns})) WHERE {self._filled()}",
            [*self._partition.values(), *values],
        ).fetchall()[0]
        return int(count)

    @property
    def _columns(self) -> str:
        return ", ".join(f"c{index}" for index in range(self._width))

    def _filled(self) -> str:
        """SQL for whether a row is not blank."""
        key = trimmed(f"c{self.position(self.config.id[0], 'the ID')}::VARCHAR")
        cells = ", ".join(f"c{index}::VARCHAR" for index in range(self._width))
        return f"CASE WHEN {key} != '' THEN true ELSE trim(concat({cells}), getvariable('padding')) != '' END"


def trimmed(cell: str) -> str:
    # Trimming by a set of characters is slow, and nearly every cell begins and ends in visible ASCII.
    bare = f"unicode({cell}) BETWEEN 33 AND 126 AND unicode(right({cell}, 1)) BETWEEN 33 AND 126"
    return f"CASE WHEN {bare} THEN {cell} ELSE trim(trim({cell}), getvariable('padding')) END"


def unreadable(file: File, error: Exception) -> OwnDataError:
    return OwnDataError(UNREADABLE, f"Cannot read {file}: {reason(error)}.")


def reason(error: Exception) -> str:
    """DuckDB's message, without its class and without the query."""
    return str(error).splitlines()[0].partition(": ")[2]


def only(path: Path) -> str:
    """DuckDB takes every path for a pattern or an address. This one matches the one local file."""
    return glob.escape(str(path.absolute()))

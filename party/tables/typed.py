"""Rows whose source declares the type of each column."""

from collections.abc import Collection

import duckdb

from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables.files import File
from veilboost.party.tables.parsing import DATE, DAY
from veilboost.party.tables.shards import MALFORMED, SAMPLE_ROWS, FileShard, Scan, unreadable
from veilboost.party.tables.text import shown

# Kinds beside DuckDB's own types: a number of any length that arrives as text, and a driver's private type.
NUMERIC, OPAQUE = "NUMERIC", "OPAQUE"

# Floats hold every whole number up to these, and have merged neighbouring IDs beyond them.
_EXACT_UP_TO = {"FLOAT": 2**24, "DOUBLE": 2**53}
# DuckDB stores 360 days as a year, which it then counts as 365.25.
_INTERVAL = "({0} - to_years(year({0})::INTEGER) + to_days(360 * year({0})::INTEGER))"


class TypedShard(FileShard):
    """`source` is SQL for its rows, and `values` are the parameters of that."""

    def __init__(
        self, scan: Scan, file: File, names: list[str], kinds: list[str], source: str, values: list[str]
    ) -> None:
        super().__init__(scan, file, names)
        self._source, self._values = source, values
        # For each column: SQL for its value, with {} for the cell, and the kind of that value.
        self._cells = [(_INTERVAL if kind == "INTERVAL" else "{}", kind) for kind in kinds]
        self._cells += [("{}", "VARCHAR")] * (len(self.names) - len(kinds))

    def text(self, position: int, is_id: bool = False) -> str:
        cell, kind = self._cell(position)
        if not is_id or (kind not in _EXACT_UP_TO and not kind.startswith(("DECIMAL", NUMERIC))):
            return f"({cell})::VARCHAR"
        refusal = "error('its IDs are floating-point numbers too large to be exact. Store them as text')"
        return (
            f"CASE WHEN isnan({cell}::DOUBLE) THEN '' "
            f"WHEN abs({cell}::DOUBLE) >= {_EXACT_UP_TO.get(kind, '1e39')} "
            f"THEN {refusal} ELSE regexp_replace({cell}::VARCHAR, '[.]0+$', '') END"
        )

    def typed(self, position: int) -> tuple[str, str] | None:
        cell, kind = self._cell(position)
        if kind.startswith(("DATE", "TIMESTAMP")):
            return days(cell), DATE
        if kind.startswith(("FLOAT", "DOUBLE", "DECIMAL", NUMERIC)) or kind.endswith(("INT", "INTEGER")):
            return f"({cell})::DOUBLE", ""
        return (f"epoch({cell}) / 86400", DAY) if kind == "INTERVAL" else None

    def is_single(self, position: int) -> bool:
        return self._cells[position][1] == "FLOAT"

    def insert(self, table: str, expressions: list[str]) -> int:
        return self._insert(table, expressions, self._source, *self._values)

    def places(self, rows: Collection[int]) -> dict[int, str]:
        return {row: f"row {row + 1:,} of {self.file}" for row in rows}

    def _first_rows(self) -> list[list[str]]:
        # Of typed columns only whole numbers are in doubt: they may be dates in the owner's format.
        cells = [
            f"left({self.text(index)}, 200)" if kind.endswith(("VARCHAR", "INT", "INTEGER")) else "''"
            for index, (_, kind) in enumerate(self._cells[: self._width])
        ]
        query = f"SELECT {', '.join(cells)} FROM {self._source} AS file({self._columns}) LIMIT {SAMPLE_ROWS}"
        try:
            return list(map(list, self.database.execute(query, self._values).fetchall()))
        except duckdb.Error as error:
            raise unreadable(self.file, error) from error

    def _cell(self, position: int) -> tuple[str, str]:
        template, kind = self._cells[position]
        if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION")):
            raise OwnDataError(
                MALFORMED,
                f"Column {shown(self.names[position])} of {self.file} holds lists or records. "
                "Flatten it, or list it in `exclude`.",
            )
        if kind == OPAQUE:
            raise OwnDataError(
                MALFORMED,
                f"Column {shown(self.names[position])} of {self.file} has a type of the database's own. "
                "Cast it to text or a number, or list it in `exclude`.",
            )
        return template.format(f"c{position}"), kind


def days(timestamp: str) -> str:
    """SQL for the days since `parsing.DAY_ZERO`."""
    return f"(epoch({timestamp}) / 86400 + 25569)"

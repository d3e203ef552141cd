"""A Parquet file, with the types that pandas and Polars add to the format."""

import base64
import json
import struct
from collections.abc import Collection
from contextlib import suppress

import duckdb

from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables.files import File
from veilboost.party.tables.parsing import DATE, DAY
from veilboost.party.tables.shards import MALFORMED, SAMPLE_ROWS, FileShard, Scan, only, unreadable
from veilboost.party.tables.text import name_positions, normalise, shown

_SOURCE = "read_parquet(?, hive_partitioning = false)"
# Floats hold every whole number up to these, and have merged neighbouring IDs beyond them.
_EXACT_UP_TO = {"FLOAT": 2**24, "DOUBLE": 2**53}
_PERIODS = {"D": "days", "M": "months", "Q-DEC": "quarters", "Y-DEC": "years", "A-DEC": "years"}
# DuckDB stores 360 days as a year, which it then counts as 365.25.
_INTERVAL = "({0} - to_years(year({0})::INTEGER) + to_days(360 * year({0})::INTEGER))"
_INT128 = "unhex(array_to_string(list_reverse(regexp_extract_all(hex({}), '..')), ''))::BIT::HUGEINT"


class ParquetShard(FileShard):
    def __init__(self, scan: Scan, file: File) -> None:
        (database, config, trained), path = scan, [only(file.path)]
        try:
            schema = database.execute(f"DESCRIBE SELECT * FROM {_SOURCE}", path).fetchall()
            notes = dict(database.execute("SELECT key, value FROM parquet_kv_metadata(?)", path).fetchall())
        except duckdb.Error as error:
            raise unreadable(file, error) from error
        # pandas stores the row numbers of a filtered frame under this name. They are no feature.
        names = [
            "" if name == "__index_level_0__" not in config.id else normalise(name) for name, *_ in schema
        ]
        super().__init__(scan, file, names)
        # A model of format 1 was trained on each column as Parquet alone describes it.
        raw = [name for name, notation in trained.items() if notation.unit is None]
        added, skipped = _added_types(notes), {index for name in raw for index in name_positions(name, names)}
        self._cells = [(f"c{index}", "VARCHAR") for index in range(len(self.names))]
        for index, (name, kind, *_) in enumerate(schema):
            plain = _INTERVAL if kind == "INTERVAL" else "{}", kind
            template, kind = ("{}", kind) if index in skipped else added.get((name, kind), plain)
            self._cells[index] = template.format(f"c{index}"), kind

    def text(self, position: int, is_id: bool = False) -> str:
        cell, kind = self._cell(position)
        if not is_id or (kind not in _EXACT_UP_TO and not kind.startswith("DECIMAL")):
            return f"({cell})::VARCHAR"
        refusal = "error('its IDs are floating-point numbers too large to be exact. Store them as text')"
        return (
            f"CASE WHEN isnan({cell}) THEN '' WHEN abs({cell}) >= {_EXACT_UP_TO.get(kind, '1e39')} "
            f"THEN {refusal} ELSE regexp_replace({cell}::VARCHAR, '[.]0+$', '') END"
        )

    def typed(self, position: int) -> tuple[str, str] | None:
        cell, kind = self._cell(position)
        if kind.startswith(("DATE", "TIMESTAMP")):
            return days(cell), DATE
        if kind.startswith(("FLOAT", "DOUBLE", "DECIMAL")) or kind.endswith(("INT", "INTEGER")):
            return f"({cell})::DOUBLE", ""
        return (f"epoch({cell}) / 86400", DAY) if kind == "INTERVAL" else None

    def is_single(self, position: int) -> bool:
        return self._cells[position][1] == "FLOAT"

    def count(self, most: int) -> int:
        query = "SELECT num_rows FROM parquet_file_metadata(?)"
        return int(self.database.execute(query, [only(self.file.path)]).fetchall()[0][0])

    def insert(self, table: str, expressions: list[str]) -> int:
        return self._insert(table, expressions, _SOURCE, only(self.file.path))

    def places(self, rows: Collection[int]) -> dict[int, str]:
        return {row: f"row {row + 1:,} of {self.file.path}" for row in rows}

    def _first_rows(self) -> list[list[str]]:
        # Of typed columns only whole numbers are in doubt: they may be dates in the owner's format.
        own = self._cells[: self._width]
        cells = [
            f"left({cell}::VARCHAR, 200)" if kind.endswith(("VARCHAR", "INT", "INTEGER")) else "''"
            for cell, kind in own
        ]
        source = f"{_SOURCE} AS file({', '.join(f'c{index}' for index in range(self._width))})"
        query = f"SELECT {', '.join(cells)} FROM {source} LIMIT {SAMPLE_ROWS}"
        try:
            return list(map(list, self.database.execute(query, [only(self.file.path)]).fetchall()))
        except duckdb.Error as error:
            raise unreadable(self.file, error) from error

    def _cell(self, position: int) -> tuple[str, str]:
        cell, kind = self._cells[position]
        if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION")):
            raise OwnDataError(
                MALFORMED,
                f"Column {shown(self.names[position])} of {self.file.path} holds lists or records. "
                "Flatten it, or list it in `exclude`.",
            )
        return cell, kind


def days(timestamp: str) -> str:
    """SQL for the days since `parsing.DAY_ZERO`."""
    return f"(epoch({timestamp}) / 86400 + 25569)"


def _added_types(notes: dict[bytes, bytes]) -> dict[tuple[str, str], tuple[str, str]]:
    """By a column's name and type in Parquet: SQL for the value that it stands for, and that value's type."""
    added = {}
    with suppress(KeyError, ValueError, TypeError):
        for column in json.loads(notes[b"pandas"])["columns"]:
            if step := _PERIODS.get(column["numpy_type"].removeprefix("period[").removesuffix("]")):
                added[column["field_name"], "BIGINT"] = (
                    f"(DATE '1970-01-01' + to_{step}({{}}::INTEGER))",
                    "DATE",
                )
    with suppress(KeyError, ValueError, IndexError, struct.error):
        # Arrow's schema is a FlatBuffer behind 8 bytes of framing. See Message.fbs and Schema.fbs.
        data = base64.b64decode(notes[b"ARROW:schema"])[8:]

        def number(form: str, at: int) -> int:
            return int(struct.unpack_from(form, data, at)[0])

        def follow(at: int) -> int:
            return at + number("<I", at)

        def slot(table: int, index: int) -> int:
            layout, entry = table - number("<i", table), 4 + 2 * index
            offset = number("<H", layout + entry) if entry < number("<H", layout) else 0
            return offset and table + offset

        fields = follow(slot(follow(slot(follow(0), 2)), 1))
        for field in (follow(fields + 4 + 4 * index) for index in range(number("<I", fields))):
            text, kind = follow(slot(field, 0)), number("B", slot(field, 2))
            name, first = (
                data[text + 4 : text + 4 + number("<I", text)].decode(),
                slot(follow(slot(field, 3)), 0),
            )
            if kind == 18:  # A duration, in seconds, or in milli-, micro- or nanoseconds.
                scale = ("* 1000000", "* 1000", "", "// 1000")[number("<h", first) if first else 1]
                added[name, "BIGINT"] = f"to_microseconds({{}} {scale})", "INTERVAL"
            elif kind == 2:  # An integer that Parquet holds as bytes has 128 bits, the lowest first.
                added[name, "BLOB"] = _INT128, "HUGEINT"
    return added

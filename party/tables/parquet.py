"""A Parquet file, with the types that pandas and Polars add to the format."""

import base64
import json
import struct
from contextlib import suppress

import duckdb

from veilboost.party.tables.files import File
from veilboost.party.tables.shards import Scan, only, unreadable
from veilboost.party.tables.text import name_positions, normalise
from veilboost.party.tables.typed import TypedShard

_SOURCE = "read_parquet(?, hive_partitioning = false)"
_PERIODS = {"D": "days", "M": "months", "Q-DEC": "quarters", "Y-DEC": "years", "A-DEC": "years"}
_INT128 = "unhex(array_to_string(list_reverse(regexp_extract_all(hex({}), '..')), ''))::BIT::HUGEINT"


class ParquetShard(TypedShard):
    def __init__(self, scan: Scan, file: File) -> None:
        (database, config, trained, _), path = scan, [only(file.path)]
        try:
            schema = database.execute(f"DESCRIBE SELECT * FROM {_SOURCE}", path).fetchall()
            notes = dict(database.execute("SELECT key, value FROM parquet_kv_metadata(?)", path).fetchall())
        except duckdb.Error as error:
            raise unreadable(file, error) from error
        # pandas stores the row numbers of a filtered frame under this name. They are no feature.
        names = [
            "" if name == "__index_level_0__" not in config.id else normalise(name) for name, *_ in schema
        ]
        super().__init__(scan, file, names, [kind for _, kind, *_ in schema], _SOURCE, path)
        # A model of format 1 was trained on each column as Parquet alone describes it.
        raw = [name for name, notation in trained.items() if notation.unit is None]
        added, skipped = _added_types(notes), {index for name in raw for index in name_positions(name, names)}
        for index, (name, kind, *_) in enumerate(schema):
            if index in skipped:
                self._cells[index] = "{}", kind
            elif (name, kind) in added:
                self._cells[index] = added[name, kind]

    def count(self, most: int) -> int:
        query = "SELECT num_rows FROM parquet_file_metadata(?)"
        return int(self.database.execute(query, [only(self.file.path)]).fetchall()[0][0])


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

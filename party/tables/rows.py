"""The rows of a request, read by the same rules as a file."""

import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from veilboost.boosting.data import Column, Floats
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.features import Feature, category_codes
from veilboost.party.tables.assembly import assemble
from veilboost.party.tables.cells import Cells, Distinct, new_database
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.files import File, Version
from veilboost.party.tables.ids import trim
from veilboost.party.tables.numeric import LARGEST, finish, fits
from veilboost.party.tables.problems import check_column
from veilboost.party.tables.selection import ColumnRequest, select
from veilboost.party.tables.shards import MALFORMED, MISSING_COLUMN, SAMPLE_ROWS, Scan, Shard
from veilboost.party.tables.table import Table
from veilboost.party.tables.text import normalise, shown
from veilboost.party.tables.text_column import TextColumn

_REQUEST = File(Path("the request"), "text")
# Only dates need DuckDB, and a connection takes longer to open than a lookup may.
_database, _database_lock = cache(new_database), threading.Lock()


def read_rows(config: DatasetConfig, rows: Sequence[Mapping[str, Any]], features: Sequence[Feature]) -> Table:
    """IDs may repeat. A JSON number is read as a number in Parquet is, and null is missing."""
    needed = [*config.key_columns, *config.base_margin, *(feature.name for feature in features)]
    scan = Scan(_database(), config, {one.name: one.notation for one in features})
    shard = _RowsShard(scan, rows, needed)
    cells = _RowsCells(shard)
    columns = {one: _read(one, cells, shard) for one in select([shard], features, False, False, ())}
    keys = {name: shard.texts(shard.position(name, "an ID")) for name in config.key_columns}
    table, faults = assemble(
        cells, Version([]), {name: list(map(trim, keys[name])) for name in keys}, columns
    )
    if faults:
        raise faults[0]
    return table


def stack(tables: Sequence[Table]) -> Table:
    """One table of several requests. Each was read alone, so that none bears on how another is read."""

    def column(parts: Sequence[Column]) -> Column:
        if parts[0].categories is None:
            return replace(parts[0], values=np.concatenate([part.values for part in parts]))
        names = tuple(dict.fromkeys(name for part in parts for name in part.categories or ()))
        lookups = (np.append(category_codes(part.categories or (), names), np.nan) for part in parts)
        codes = (np.nan_to_num(part.values, nan=-1).astype(np.intp) for part in parts)
        values = np.concatenate([lookup[own] for lookup, own in zip(lookups, codes, strict=True)])
        return replace(parts[0], values=values.astype(np.float32), categories=names)

    return replace(
        tables[0],
        ids=np.concatenate([table.ids for table in tables]),
        digests=np.concatenate([table.digests for table in tables]),
        first_digests=np.concatenate([table.first_digests for table in tables]),
        matches={name: np.concatenate([one.matches[name] for one in tables]) for name in tables[0].matches},
        columns=list(map(column, zip(*(table.columns for table in tables), strict=True))),
        margins=list(map(column, zip(*(table.margins for table in tables), strict=True))),
    )


def _read(request: ColumnRequest, cells: "_RowsCells", shard: "_RowsShard") -> Column:
    (position,), notation = request.positions, request.notation
    values = shard.values(position)
    plain = not request.categorical and notation.kind != "date" and fits("", notation.unit)
    typed = [plain and type(value) in (int, float) and abs(value) <= LARGEST for value in values]
    numbers = np.array([value if own else np.nan for value, own in zip(values, typed, strict=True)], float)
    column = finish(request, numbers, notation, [shard])
    texts = ["" if own or value is None else str(value) for value, own in zip(values, typed, strict=True)]
    assert column
    if request.categorical or (any(texts) and notation.kind != "empty"):
        cells.texts = list(map(normalise, texts))
        parsed = TextColumn(request, cells, "").read()
        column = replace(parsed, values=np.where(typed, column.values, parsed.values))
    check_column(column, request.role, cells)
    return column


class _RowsShard(Shard):
    def __init__(self, scan: Scan, rows: Sequence[Mapping[str, Any]], needed: list[str]) -> None:
        self._keys, self.rows = list(rows[0]) if rows else list(dict.fromkeys(needed)), rows
        super().__init__(scan, _REQUEST, list(map(normalise, self._keys)))

    def values(self, position: int) -> list[Any]:
        key = self._keys[position]
        for number, row in enumerate(self.rows, 1):
            if key not in row:
                problem = (
                    f"has no column {shown(key)}. Give every row the same columns, with null for missing"
                )
                raise OwnDataError(MISSING_COLUMN, f"Row {number:,} of the request {problem}.")
            if isinstance(row[key], dict | list):
                raise OwnDataError(
                    MALFORMED, f"Column {shown(key)} of row {number:,} must hold a single value."
                )
        return [row[key] for row in self.rows]

    def texts(self, position: int) -> list[str]:
        return ["" if value is None else str(value) for value in self.values(position)]

    def places(self, rows: Collection[int]) -> dict[int, str]:
        return {row: f"row {row + 1:,} of the request" for row in rows}

    def _first_rows(self) -> list[list[str]]:
        rows = ([row.get(key) for key in self._keys] for row in self.rows[:SAMPLE_ROWS])
        return [[value if isinstance(value, str) else "" for value in row] for row in rows]


class _RowsCells(Cells):
    """It holds one column at a time, in `texts`."""

    def __init__(self, shard: _RowsShard) -> None:
        super().__init__([shard])
        self.counts, self.texts = [len(shard.rows)], list[str]()

    def distinct(self, column: str) -> Distinct:
        codes = {text: code for code, text in enumerate(sorted(set(self.texts)))}
        self._texts = list(codes)
        return Distinct(self._texts, np.array([codes[text] for text in self.texts], np.intp))

    def _over_texts(self, expression: str, source: str = "texts", **values: object) -> Floats:
        if not values and not any(":" in text for text in self._texts):
            return np.full(len(self._texts), np.inf)  # The grammar reads such dates too.
        with _database_lock:
            source = "(SELECT unnest($texts::VARCHAR[]) AS text)"
            return super()._over_texts(expression, source, texts=self._texts, **values)

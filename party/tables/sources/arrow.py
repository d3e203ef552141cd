"""A stream of Arrow batches, taken into DuckDB whole, since it can be read only once."""

import secrets
from collections.abc import Collection
from typing import Any

from veilboost.boosting.plans import MAX_ROWS
from veilboost.party.tables.files import File
from veilboost.party.tables.shards import Scan
from veilboost.party.tables.text import normalise
from veilboost.party.tables.typed import NUMERIC, OPAQUE, TypedShard

# PostgreSQL's driver turns `infinity` and `-infinity` alike into a day long before the year 1.
_FINITE = (
    "CASE WHEN {0} < '0001-01-01 (BC)' THEN error('column %d has an infinite date. Replace it') ELSE {0} END"
)


class ArrowShard(TypedShard):
    """`names` take the place of the stream's own. `first_row` is what the owner calls its first row."""

    def __init__(
        self, scan: Scan, file: File, batches: Any, names: list[str] | None = None, first_row: int = 1
    ) -> None:
        from arro3.core import RecordBatchReader

        database, table = scan.database, f"rows_{secrets.token_hex(8)}"
        stream = RecordBatchReader.from_arrow(batches)
        # DuckDB would rename the second column of one name, and a label could pass for a feature.
        fields = [stream.schema.field(index) for index in range(len(stream.schema))]
        names = names or [field.name for field in fields]
        columns = ", ".join(f"c{index}" for index in range(len(fields)))
        database.register("batches", stream.__arrow_c_stream__())
        query = f"CREATE TABLE {table} AS FROM batches AS given({columns}) LIMIT {MAX_ROWS + 1}"
        database.execute(query).fetchall()
        database.unregister("batches")
        kinds = [kind for _, kind, *_ in database.execute(f"DESCRIBE {table}").fetchall()]
        super().__init__(scan, file, list(map(normalise, names)), kinds, table, [])
        self._first_row, self._blank = first_row, list[int]()
        for index, (field, kind) in enumerate(zip(fields, kinds, strict=True)):
            declared = field.metadata_str.get("POSTGRESQL:type")
            if field.metadata_str.get("ADBC:postgresql:typname") == "numeric" and kind == "VARCHAR":
                self._cells[index] = "{}", NUMERIC
            elif declared == "money" or field.metadata_str.get("ARROW:extension:name") == "arrow.opaque":
                self._cells[index] = "{}", OPAQUE
            elif declared and kind.startswith(("DATE", "TIMESTAMP")):
                self._cells[index] = _FINITE % (index + 1), kind

    def count(self, most: int) -> int:
        return int(self.database.execute(f"SELECT count(*) FROM {self._source}").fetchall()[0][0])

    def digest(self) -> object:
        """Changes with any name or cell, but not with the order of rows."""
        query = f"SELECT count(*), sum(hash({self._columns})) FROM {self._source}"
        return self.names, self.database.execute(query).fetchall()

    def insert(self, table: str, expressions: list[str]) -> int:
        if (count := super().insert(table, expressions)) < self.count(MAX_ROWS):
            query = f"SELECT rowid FROM {self._source} WHERE NOT {self._filled()}"
            self._blank = [row for (row,) in self.database.execute(query).fetchall()]
        return count

    def places(self, rows: Collection[int]) -> dict[int, str]:
        def place(row: int) -> str:
            for blank in self._blank:
                row += blank <= row
            return f"row {row + self._first_row:,} of {self.file}"

        return {row: place(row) for row in rows}

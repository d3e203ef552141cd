"""Delta tables, Excel sheets and SAS files."""

import logging
from math import inf

from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables.cells import TOO_LARGE
from veilboost.party.tables.delimited import HEADER_LINES
from veilboost.party.tables.files import File
from veilboost.party.tables.selection import INVALID
from veilboost.party.tables.shards import MISSING_COLUMN, Scan
from veilboost.party.tables.sources.access import reading
from veilboost.party.tables.sources.arrow import ArrowShard
from veilboost.party.tables.sources.buckets import STORE_OPTIONS
from veilboost.party.tables.text import listed, name_positions, normalise, shown

_SAS_CELL_BYTES = 56  # Each is a Python object at first.
_SAS_PERIODS = ["MONYY", "YYMM", "YYMMN", "YYMON", "YYQ"]  # Formats of dates that the library does not know.


def delta(scan: Scan, file: File) -> ArrowShard:
    with reading(scan.config, file, "delta") as options:
        from deltalake import DeltaTable

        return ArrowShard(scan, file, DeltaTable(str(file), storage_options=STORE_OPTIONS | options).scan())


def excel(scan: Scan, file: File) -> ArrowShard:
    config = scan.config
    with reading(config, file, "excel"):
        from arro3.core import Table
        from fastexcel import read_excel

        logging.getLogger("fastexcel").setLevel(logging.ERROR)  # It warns of each empty column.
        book = read_excel(file.path)
        sheets = book.sheet_names
        found = (
            name_positions(config.sheet, list(map(normalise, sheets))) if config.sheet else range(len(sheets))
        )
        if len(found) != 1:
            raise OwnDataError(INVALID, f"{file} has the sheets {listed(sheets)}. Name one in `sheet`.")
        top = book.load_sheet(found[0], header_row=None, skip_rows=0, n_rows=HEADER_LINES, dtypes="string")
        columns = [column.to_pylist() for column in Table.from_arrow(top).columns] if top.height else []
        for number, row in enumerate(zip(*columns, strict=True)):
            if name_positions(config.id[0], names := [normalise(cell or "") for cell in row]):
                rows = book.load_sheet(found[0], header_row=number, schema_sample_rows=None)
                left = top.selected_columns[0].absolute_index  # A title may stand beside the table's columns.
                names = [names[column.absolute_index - left] for column in rows.selected_columns]
                return ArrowShard(scan, file, rows, names, number + 2)
    raise OwnDataError(
        MISSING_COLUMN, f"{file} has no ID column {shown(config.id[0])}. Name it in the `id` setting."
    )


def sas(scan: Scan, file: File) -> ArrowShard:
    with reading(scan.config, file, "sas"):
        import polars
        from pyreadstat import read_sas7bdat

        header = read_sas7bdat(file.path, metadataonly=True, output_format="dict")[1]
        if (header.number_rows or 0) * len(header.column_names) * _SAS_CELL_BYTES > (scan.max_bytes or inf):
            remedy = "Raise `max_memory_gib`, or export fewer rows or columns"
            raise OwnDataError(TOO_LARGE, f"{file} does not fit in memory. {remedy}.")
        frame, _ = read_sas7bdat(file.path, output_format="polars", extra_date_formats=_SAS_PERIODS)
        return ArrowShard(scan, file, frame.cast({polars.Null: polars.Float64}))

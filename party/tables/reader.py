"""From a data set's files to a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from veilboost.boosting.data import Column
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.features import Feature
from veilboost.boosting.plans import MAX_ROWS
from veilboost.party.tables.assembly import assemble
from veilboost.party.tables.cells import TOO_LARGE, Cells, connect
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.delimited import TextShard, find_layout
from veilboost.party.tables.files import Version, find_files, read_settled, refuse_table_formats
from veilboost.party.tables.ids import trim
from veilboost.party.tables.numeric import finish, quick
from veilboost.party.tables.parquet import ParquetShard
from veilboost.party.tables.problems import check_column, repeats
from veilboost.party.tables.selection import ColumnRequest, select
from veilboost.party.tables.shards import MALFORMED, FileShard, Scan, trimmed
from veilboost.party.tables.table import Table
from veilboost.party.tables.text_column import TextColumn

# What reading takes at its peak, for each cell of an ID and for each other cell.
_ID_BYTES, _CELL_BYTES = 180, 8


@dataclass
class Inspection:
    """As much of a data set as could be read, and all that is wrong with it."""

    table: Table
    names: list[str]
    columns: dict[ColumnRequest, Column | None]
    problems: list[OwnDataError]


def read_table(
    config: DatasetConfig,
    features: Sequence[Feature] | None = None,
    *,
    labelled: bool = False,
    earlier: Sequence[Feature] = (),
    withheld: Sequence[str] = (),
    max_bytes: float | None = None,
) -> Table:
    """Read a data set for training or, given a model's features, for scoring. Raises OwnDataError.

    Scoring reads those columns alone, each as training did, and the label and weight only if `labelled`.
    Training that goes on from a model reads its `earlier` features so too. A `withheld` column is no feature.
    """
    found = inspect(config, features or earlier, features is None, labelled, withheld, max_bytes)
    if found.problems:
        raise found.problems[0]
    return found.table


def inspect(
    config: DatasetConfig,
    known: Sequence[Feature],
    training: bool,
    labelled: bool,
    withheld: Sequence[str],
    max_bytes: float | None,
) -> Inspection:
    """Raises OwnDataError only for what stops the reading, and collects the problems with single columns."""

    def read(version: Version) -> Inspection:
        refuse_table_formats(version.files, config)
        with connect(config, max_bytes) as database:
            shards = _open(Scan(database, config, {one.name: one.notation for one in known}), version)
            requests = select(shards, known, training, labelled or training, withheld)
            _check_size(shards, len(requests), max_bytes)
            cells = Cells(shards)
            keys, columns, problems = _load(cells, requests)
        table, faults = assemble(cells, version, keys, columns)
        return Inspection(table, shards[0].names, columns, [*(faults or repeats(table, cells)), *problems])

    return read_settled(config, read)


def column_names(config: DatasetConfig) -> list[str]:
    """The names in the header of the first file."""
    with connect(config) as database:
        return list(filter(None, _open(Scan(database, config, {}), find_files(config))[0].names))


def _open(scan: Scan, version: Version) -> list[FileShard]:
    shards: list[FileShard] = []
    for file in version.files:
        if file.is_parquet:
            shards.append(ParquetShard(scan, file))
        elif layout := find_layout(file, scan.config):
            shards.append(TextShard(scan, file, layout))
        elif file.path in scan.config.path or (not shards and file is version.files[-1]):
            raise OwnDataError(MALFORMED, f"{file.path} is empty. Export it again.")
    return shards


def _check_size(shards: Sequence[FileShard], columns: int, max_bytes: float | None) -> None:
    row_bytes = _ID_BYTES * len(shards[0].config.key_columns) + _CELL_BYTES * columns
    most, rows = min(MAX_ROWS, int((max_bytes or 2**62) / row_bytes)), 0
    for shard in shards:
        if (rows := rows + shard.count(most - rows)) > MAX_ROWS:
            raise OwnDataError(TOO_LARGE, f"A data set may have {MAX_ROWS:,} rows. Export fewer.")
        if rows > most:
            raise OwnDataError(
                TOO_LARGE,
                f"{most:,} rows of these {columns:,} columns fit in memory, and the data set has more. "
                "Raise `max_memory_gib`, or name fewer rows or columns.",
            )


def _load(
    cells: Cells, requests: Sequence[ColumnRequest]
) -> tuple[dict[str, list[str]], dict[ColumnRequest, Column | None], list[OwnDataError]]:
    """Plain numbers are converted as the files stream by. If a late cell is none, they are read again."""
    shards = cells.shards

    def as_text(request: ColumnRequest) -> tuple[str, list[str]]:
        return "VARCHAR", [trimmed(one.text(at)) for one, at in zip(shards, request.positions, strict=True)]

    def as_id(name: str) -> tuple[str, list[str]]:
        return "VARCHAR", [f"coalesce({one.text(one.position(name, 'an ID'), True)}, '')" for one in shards]

    keys = cells.config.key_columns
    plain = {request: found for request in requests if (found := quick(request, shards))}
    wanted = [plain[request][:2] if request in plain else as_text(request) for request in requests]
    loaded = cells.load([*wanted, *map(as_id, keys)])
    if not sum(cells.counts):
        raise OwnDataError("no rows", f"{shards[0].file.path} has a header but no rows. Export it again.")
    stored, problems = dict(zip(requests, loaded, strict=False)), []
    columns: dict[ColumnRequest, Column | None] = dict.fromkeys(requests)
    for request, (_, _, notation) in plain.items():
        columns[request] = finish(request, cells.fetch(stored[request]), notation, shards)
    if again := [request for request in plain if columns[request] is None]:
        stored.update(zip(again, cells.load(list(map(as_text, again))), strict=True))
    for request in requests:
        try:
            columns[request] = column = columns[request] or TextColumn(request, cells, stored[request]).read()
            check_column(column, request.role, cells)
        except OwnDataError as problem:
            problems.append(problem)
    ids = [list(map(trim, cells.fetch(column))) for column in loaded[len(requests) :]]
    return dict(zip(keys, ids, strict=True)), columns, problems

"""From a data set's source to a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from veilboost.boosting.data import Column
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.features import Feature
from veilboost.boosting.plans import MAX_ROWS
from veilboost.party.tables.assembly import assemble
from veilboost.party.tables.cells import TOO_LARGE, Cells, connect
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.files import Version
from veilboost.party.tables.filters import matching_rows
from veilboost.party.tables.loading import load
from veilboost.party.tables.problems import repeats
from veilboost.party.tables.selection import ColumnRequest, select
from veilboost.party.tables.shards import FileShard, Scan
from veilboost.party.tables.sources.opening import open_shards, read_version
from veilboost.party.tables.table import Table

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
    notations = {one.name: one.notation for one in known}

    def read(version: Version) -> Inspection:
        with connect(config, max_bytes) as database:
            shards = open_shards(Scan(database, config, notations, max_bytes), version)
            requests = select(shards, known, training, labelled or training, withheld)
            _check_size(shards, len(requests), max_bytes)
            cells = Cells(shards)
            if config.where:
                cells.keep(matching_rows(cells, config.where))
            keys, columns, problems = load(cells, requests, config.key_columns)
        table, faults = assemble(cells, version, keys, columns)
        return Inspection(table, shards[0].names, columns, [*(faults or repeats(table, cells)), *problems])

    return read_version(config, read)


def column_names(config: DatasetConfig) -> list[str]:
    """The names in the header of the first file."""

    def read(version: Version) -> list[str]:
        with connect(config) as database:
            return list(filter(None, open_shards(Scan(database, config, {}), version)[0].names))

    return read_version(config, read)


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

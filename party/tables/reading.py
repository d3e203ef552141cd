"""From a data set's files to a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column
from veilboost.boosting.errors import DataError
from veilboost.boosting.labels import UNUSABLE_MARGINS, UNUSABLE_WEIGHTS
from veilboost.party.tables.cells import Cells, Stored, connect
from veilboost.party.tables.columns import Kind, TextColumn, finish_numbers, notation
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.delimited import MALFORMED
from veilboost.party.tables.files import find_files
from veilboost.party.tables.readings import trimmed
from veilboost.party.tables.selection import (
    Request,
    Role,
    extra_requests,
    feature_requests,
    scoring_requests,
    target_requests,
    withheld_names,
)
from veilboost.party.tables.shards import Shard, TextShard, open_shard
from veilboost.party.tables.table import Table
from veilboost.party.tables.tags import digest_ids
from veilboost.party.tables.text import normalise, shown

if TYPE_CHECKING:
    from veilboost.boosting.features import Feature

_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass
class Reading:
    """As much of a data set as could be read, and all that is wrong with it."""

    table: Table
    shards: Sequence[Shard]
    requests: Sequence[Request]
    columns: dict[Request, tuple[Column, Kind]]
    repeated_ids: int
    problems: list[DataError]


def read_table(
    config: DatasetConfig,
    features: Sequence["Feature"] | None = None,
    *,
    labelled: bool = False,
    extra: Sequence[str] = (),
    withheld: Sequence[str] = (),
    max_bytes: float | None = None,
) -> Table:
    """Read a data set for training or, given a model's features, for scoring. Raises DataError.

    Scoring reads those columns alone, each as the kind that it had in training, and the label and weight
    only if `labelled`. The columns named in `extra` are no features: they come in full precision, in that
    order, as the table's `extras`. The columns named in `withheld` are never features.
    """
    reading = read_leniently(config, features, labelled, extra, withheld, max_bytes)
    if reading.problems:
        raise reading.problems[0]
    return reading.table


def read_leniently(
    config: DatasetConfig,
    features: Sequence["Feature"] | None = None,
    labelled: bool = False,
    extra: Sequence[str] = (),
    withheld: Sequence[str] = (),
    max_bytes: float | None = None,
) -> Reading:
    """Raises DataError only for what stops the reading, and collects the problems with single cells."""
    with connect(config) as database:
        shards = [open_shard(database, file, config) for file in find_files(config)]
        requests = target_requests(shards[0], config, labelled or features is None)
        requests += extra_requests(shards[0], extra)
        asked = config.include if features is None else [one.name for one in features]
        barred = withheld_names(shards[0], withheld, asked)
        if max_bytes:
            database.execute(f"SET memory_limit = '{max(int(max_bytes), 1 << 28)}B'")
        if features is None:
            requests += feature_requests(shards, config, barred | {one.name for one in requests})
        else:
            requests += scoring_requests(features)
        cells = Cells(database, shards)
        stored_ids, stored = _load(cells, requests, config)
        problems = []
        columns: dict[Request, tuple[Column, Kind]] = {}
        for request, held in stored.items():
            try:
                columns[request] = (
                    TextColumn(request, held, cells, config).read() if isinstance(held, Stored) else held
                )
                _check_cells(request, columns[request][0], cells)
            except DataError as problem:
                problems.append(problem)
        ids = list(map(normalise, stored_ids.fetch("coalesce(cell, '')")))

    def having(role: Role) -> list[Column]:
        own = [one for one in requests if one.role is role and one in columns]
        return [replace(columns[one][0], monotone=one.monotone, groups=one.groups) for one in own]

    id_name = shards[0].names[shards[0].position(config.id, "the ID")]
    weights = next(iter(having(Role.WEIGHT)), None)
    table = Table(
        config,
        id_name,
        np.array(ids, "T"),
        digest_ids(ids),
        having(Role.FEATURE),
        having(Role.LABEL),
        weights,
        having(Role.MARGIN),
        having(Role.EXTRA),
    )
    repeated = table.repeated()
    problems[:0] = _id_problems(table, repeated, cells)
    return Reading(table, shards, requests, columns, len(repeated), problems)


def _load(
    cells: Cells, requests: Sequence[Request], config: DatasetConfig
) -> tuple[Stored, dict[Request, Stored | tuple[Column, Kind]]]:
    """The IDs, and each column either finished or as text.

    Columns that begin with plain numbers are converted as the files stream by. Only if a later cell does not
    fit are they read a second time, as text.
    """
    places = {
        one: [(shard, shard.position(one.name, one.purpose)) for shard in cells.shards] for one in requests
    }

    def as_text(request: Request) -> tuple[str, list[str]]:
        return "VARCHAR", [trimmed(shard.text(position)) for shard, position in places[request]]

    def as_numbers(request: Request) -> tuple[str, list[str]] | None:
        numbers = [shard.number(position) for shard, position in places[request]]
        in_doubt = request.had_comma and any(
            isinstance(one, TextShard) and not one.mark for one in cells.shards
        )
        if request.categorical or in_doubt or None in numbers:
            return None
        if request.role is Role.FEATURE and not config.missing:
            return "FLOAT", [f"coalesce(try_cast({number} AS FLOAT), 'inf')" for number in numbers]
        return "DOUBLE", list(map(str, numbers))

    quick = {request: as_numbers(request) for request in requests}
    id_column = "VARCHAR", [shard.id_text(shard.position(config.id, "the ID")) for shard in cells.shards]
    ids, *loaded = cells.load([id_column, *(quick[request] or as_text(request) for request in requests)])
    if not sum(cells.counts):
        raise DataError("no rows", f"{cells.shards[0].file.path} has a header but no rows. Export it again.")
    held: dict[Request, Stored | tuple[Column, Kind]] = dict(zip(requests, loaded, strict=True))
    again = []
    for request, stored in zip(requests, loaded, strict=True):
        if quick[request] is None:
            continue
        if (column := finish_numbers(request, stored.fetch(), config)) is None:
            again.append(request)
        else:
            shard, position = places[request][0]
            kind: Kind = "date" if shard.is_date(position) else "number"
            held[request] = replace(column, notation=notation(kind, False, cells)), kind
    if again:
        held.update(zip(again, cells.load(list(map(as_text, again))), strict=True))
    return ids, held


def _check_cells(request: Request, column: Column, cells: Cells) -> None:
    def refuse(wrong: NDArray[np.bool_], kind: str, fault: str, remedy: str) -> None:
        if wrong.any():
            where = _first_of(np.flatnonzero(wrong), cells)
            raise DataError(
                kind, f"The {request.role.value} {shown(column.name)} is {fault} in {where}. {remedy}."
            )

    if request.role is Role.LABEL:
        remedy = "Fill it in, or leave such rows out of the training data"
        if column.categories is not None:
            remedy += ". If a word such as NA or None is a class, list the column in `categories`"
        refuse(np.isnan(column.values), "a missing label", "missing", remedy)
    elif request.role is Role.MARGIN:
        refuse(np.isnan(column.values), UNUSABLE_MARGINS, "missing", "Give each row one")
    elif request.role is Role.WEIGHT:
        refuse(
            ~(column.values >= 0),
            UNUSABLE_WEIGHTS,
            "missing or negative",
            "Give each row a weight of 0 or more",
        )


def _id_problems(table: Table, repeated: NDArray[np.intp], cells: Cells) -> Iterator[DataError]:
    if len(blank := np.flatnonzero(table.ids == "")):
        yield DataError(
            "a missing ID",
            f"The ID {shown(table.id_name)} is blank in {_first_of(blank, cells)}. "
            "Fill it in, or remove such rows.",
        )
    if len(repeated):
        text = table.ids[repeated[0]]
        rows = np.flatnonzero(table.ids == text)
        more = f" and {len(rows) - 5:,} more rows" if len(rows) > 5 else ""
        others = f" In all, {len(repeated):,} IDs are repeated." if len(repeated) > 1 else ""
        yield DataError(
            "repeated IDs",
            f"The ID {shown(text)} stands in {', '.join(cells.places(rows[:5].tolist()))}{more}.{others} "
            "Keep one row for each ID, or name another column in the `id` setting.",
        )
    for last in np.unique(np.cumsum(cells.counts)) - 1:
        if last >= 0 and table.ids[last].lower().rstrip(":") in _TOTALS:
            yield DataError(MALFORMED, f"A row of totals stands in {cells.place(last)}. Remove it.")


def _first_of(rows: NDArray[np.intp], cells: Cells) -> str:
    return cells.place(int(rows[0])) + (f" ({len(rows):,} rows in all)" if len(rows) > 1 else "")

"""From the cells of a data set to its columns, and the texts of its IDs."""

from collections.abc import Sequence

from veilboost.boosting.data import Column
from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables.cells import Cells
from veilboost.party.tables.ids import trim
from veilboost.party.tables.numeric import finish, quick
from veilboost.party.tables.problems import check_column
from veilboost.party.tables.selection import ColumnRequest
from veilboost.party.tables.shards import trimmed
from veilboost.party.tables.text_column import TextColumn


def load(
    cells: Cells, requests: Sequence[ColumnRequest], keys: Sequence[str] = ()
) -> tuple[dict[str, list[str]], dict[ColumnRequest, Column | None], list[OwnDataError]]:
    """Plain numbers are converted as the files stream by. If a late cell is none, they are read again."""
    shards = cells.shards

    def as_text(request: ColumnRequest) -> tuple[str, list[str]]:
        return "VARCHAR", [trimmed(one.text(at)) for one, at in zip(shards, request.positions, strict=True)]

    def as_id(name: str) -> tuple[str, list[str]]:
        return "VARCHAR", [f"coalesce({one.text(one.position(name, 'an ID'), True)}, '')" for one in shards]

    plain = {request: found for request in requests if (found := quick(request, shards))}
    wanted = [plain[request][:2] if request in plain else as_text(request) for request in requests]
    loaded = cells.load([*wanted, *map(as_id, keys)])
    if not sum(cells.counts):
        raise OwnDataError("no rows", f"{shards[0].file} has a header but no rows. Export it again.")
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

"""What makes a table unusable although its cells can be read."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.labels import UNUSABLE_MARGINS, UNUSABLE_WEIGHTS
from veilboost.boosting.long_arrays import block_rows, blocks, first_rows
from veilboost.party.tables.cells import Cells
from veilboost.party.tables.ids import JOINT, is_rounded
from veilboost.party.tables.selection import INVALID, Role
from veilboost.party.tables.shards import MALFORMED
from veilboost.party.tables.table import Table
from veilboost.party.tables.text import MISSING_WORDS, name_positions, shown

UNUSABLE_HOLDOUT = "an unusable hold-out"

_TOTALS = ("total", "totals", "grand total", "sum")
_WORDS = "|".join(map(re.escape, (*MISSING_WORDS, "undefined", "unknown", "missing", "blank")))
_MARKER = re.compile(rf"[\W_]*|[(\[<]?({_WORDS})[)\]>]?|#[a-z/0]+[!?]", re.IGNORECASE)
_SPREADSHEET_DIGITS = 15


def check_column(column: Column, role: Role, cells: Cells) -> None:
    name, text = shown(column.name), column.categories is not None

    def refuse(
        wrong: Callable[[NDArray[Any]], NDArray[np.bool_]], kind: str, fault: str, remedy: str
    ) -> None:
        if len(rows := first_rows(map(wrong, blocks(column.values)))):
            where = cells.first_of(rows)
            raise OwnDataError(kind, f"The {role.value} {name} is {fault} in {where}. {remedy}.")

    if role is Role.LABEL:
        remedy = "Fill it in, or leave such rows out with `where`"
        remedy += ". If a word such as NA or None is a class, list the column in `categories`" * text
        refuse(np.isnan, "a missing label", "missing", remedy)
    elif role is Role.MARGIN:
        refuse(np.isnan, UNUSABLE_MARGINS, "missing", "Give each row one")
    elif role is Role.WEIGHT:
        refuse(lambda some: ~(some >= 0), UNUSABLE_WEIGHTS, "missing or negative", "Give each row 0 or more")
    elif role is Role.HOLDOUT:
        if column.categories not in (None, ("false", "true")):
            problem = "holds text, which has no order. Name dates, numbers, or a flag that is 1 or true"
            raise OwnDataError(UNUSABLE_HOLDOUT, f"The `holdout_by` column {name} {problem}.")
        refuse(np.isnan, UNUSABLE_HOLDOUT, "missing", "Fill it in, or name another column")
    elif column.monotone and text:
        problem = "holds categories, which have no order to keep. Remove it from `monotone_constraints`"
        raise OwnDataError(INVALID, f"Column {name} {problem}.")


def repeats(table: Table, cells: Cells) -> Iterator[OwnDataError]:
    if len(repeated := table.repeated()):
        digest, rows, count = table.digests[repeated[:1]], list[int](), 0
        for number, some in enumerate(blocks(table.digests)):
            found = number * block_rows() + np.flatnonzero(some == digest)
            rows, count = rows + found[:5].tolist(), count + len(found)
        more = f" and {count - 5:,} more rows" if count > 5 else ""
        total = "In all," if len(table) <= block_rows() else "At least"
        others = f" {total} {len(repeated):,} IDs are repeated." if len(repeated) > 1 else ""
        yield OwnDataError(
            "repeated IDs",
            f"The ID {shown(table.ids[rows[0]])} stands in {', '.join(cells.places(rows[:5]))}{more}."
            f"{others} Keep one row for each ID, or name other columns in the `id` setting.",
        )
    for last, text in zip(lasts := cells.last_rows(), table.ids[lasts], strict=True):
        if text.lower().rstrip(":") in _TOTALS:
            yield OwnDataError(MALFORMED, f"A row of totals stands in {cells.first_of([last])}. Remove it.")


def check_ids(name: str, ids: NDArray[Any], cells: Cells, start: int, required: bool) -> list[int]:
    """Refuse a block of damaged IDs, from row `start`. Returns those that have none, if not `required`."""
    config = cells.config
    as_written = any(name_positions(one, [name]) for one in config.categories)

    def refuse(rows: list[int], kind: str, cause: str) -> None:
        if rows:
            what = shown(ids[rows[0]]) if ids[rows[0]] else "blank"
            cause += ". If it is a real ID, list its column in `categories`" * (what != "blank")
            raise OwnDataError(
                kind, f"The ID {shown(name)} is {what} in {cells.first_of(np.add(rows, start))}. {cause}."
            )

    # NumPy overlooks a NUL at the very end, hence the added digit.
    rows = np.flatnonzero(~np.strings.isalnum(np.strings.add(ids, "0")) | np.strings.isalpha(ids))
    odd = [] if as_written else list(zip(rows.tolist(), ids[rows].tolist(), strict=True))
    # A value such as 0 or 999 may mean missing in the other columns, and still be somebody's number.
    words = ["", *(word for word in config.missing if not (word.isdigit() or as_written))]
    words += [word for key, own in config.missing_in.items() if name_positions(key, [name]) for word in own]
    marked = {row for word in words for row in np.flatnonzero(ids == word).tolist()}
    blank = sorted(marked | {row for row, text in odd if _MARKER.fullmatch(text)})
    cause = "A blank or a marker for missing is no ID. Fill it in, or remove such rows"
    refuse(blank * required, "a missing ID", cause)
    refuse([row for row, text in odd if JOINT in text], "damaged IDs", "Export it without its NUL character")

    spare = np.strings.str_len(ids) - _SPREADSHEET_DIGITS
    long = np.flatnonzero((spare > 0) & np.strings.isdigit(ids) & (not as_written))
    zeroed = long[np.strings.str_len(np.strings.rstrip(ids[long], "0")) <= _SPREADSHEET_DIGITS]
    # By chance a tenth of 16-digit IDs end in 0. A third of many do not.
    damaged = zeroed.tolist() if 3 * len(zeroed) >= len(long) and spare[zeroed].sum() >= 24 else []
    cause = "A spreadsheet or a float has rounded its last digits. Export the IDs again, as text"
    refuse(damaged or [row for row, text in odd if is_rounded(text)], "rounded IDs", cause)
    return blank

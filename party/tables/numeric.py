"""Columns of numbers or dates: their convention, their unit, and the quick way to read plain ones."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column, Convention, Notation
from veilboost.party.tables.parsing import DATE, DAY, MARKS, ORDERS, is_currency, parse
from veilboost.party.tables.selection import ColumnRequest, Role
from veilboost.party.tables.shards import Shard

LARGEST = float(np.finfo(np.float32).max)


def preferred(
    request: ColumnRequest, pair: Sequence[Convention], own: Convention | None, shards: Sequence[Shard]
) -> list[Convention]:
    """The owner's convention, or the column's `own`, or else those that training and the files suggest."""
    config = shards[0].config
    order = re.match(r"[^Yy]*?%-?(?:(d)|m)\W?%-?[dm]", config.date_format or "")
    given = config.decimal if pair == MARKS else ORDERS[not order[1]] if order else None
    if settled := given or own:
        return [settled]
    hints = [one for one in pair if any(one in shard.hints for shard in shards)]
    return [one for one in pair if hints == [one] or one == request.notation.convention]


def fits(unit: str, expected: str | None) -> bool:
    """A currency sign may be left out, since that changes no number. No other unit may."""
    if expected is None:
        return unit == DAY or fits(unit, "")
    return unit == expected or ("" in (unit, expected) and is_currency(unit + expected))


def finish(
    request: ColumnRequest, values: NDArray[Any], notation: Notation, shards: Sequence[Shard]
) -> Column | None:
    """The column, with the owner's values for missing applied. None if a cell is unreadable or too large."""
    single = any(one.is_single(at) for one, at in zip(shards, request.positions, strict=True))
    for word in request.missing:
        unit, *codes = parse(word)
        if unit in ([DATE] if notation.kind == "date" else ["", notation.unit]) and min(codes) < np.inf:
            second = notation.convention == ORDERS[1] or (notation.convention == "," and "," in word)
            code = codes[second] if codes[second] < np.inf else min(codes)
            # A day stands for all its times, and a number also for its nearest 32-bit float.
            same = (np.floor(values) if unit == DATE and ":" not in word else values) == code
            if unit != DATE and abs(code) < LARGEST and (code % 1 or single):
                same |= values == float(np.float32(code))
            values = np.where(same, np.nan, values)
    if (np.abs(values) > LARGEST).any():
        return None
    blank = np.isnan(values)
    if blank.all():
        notation = replace(notation, kind="empty")
    elif notation.unit == "" and notation.kind == "number" and (blank | (values == 0) | (values == 1)).all():
        notation = replace(notation, kind="flag")
    return request.column(values, notation)


def quick(request: ColumnRequest, shards: Sequence[Shard]) -> tuple[str, list[str], Notation] | None:
    """The SQL type and expressions of a column that is likely to need no parsing, and its notation."""
    trained = request.notation
    if request.trained and trained.kind == "empty":  # No split reads it, so its cells may be anything.
        return "FLOAT", ["'nan'"] * len(shards), trained
    example = datetime(2024, 11, 23).strftime(shards[0].config.date_format or trained.date_format or "")
    expressions, found = [], []
    for shard, position in zip(shards, request.positions, strict=True):
        typed, (sample, own) = shard.typed(position), shard.samples[position]
        if request.categorical or any(unit for unit, _, _ in sample.values()):
            return None
        if not parse(example)[0] and 2 * sum(len(cell) == len(example) for cell in sample) > len(sample):
            return None  # They may be dates in the owner's format.
        likely = [] if typed else preferred(request, MARKS, own, [shard])
        mark = likely[0] if len(likely) == 1 else None
        cast = _cast(shard.text(position), "." if not likely and shard.assumes_point else mark)
        expressions.append(f"coalesce({typed[0]}, 'nan')" if typed else cast)
        found.append((typed[1] if typed else "", mark))
    (unit, *others), marks = {unit for unit, _ in found}, {mark for _, mark in found} - {None}
    if others or (request.trained and not fits(unit, DATE if trained.kind == "date" else trained.unit)):
        return None
    mark = marks.pop() if len(marks) == 1 else None
    notation = Notation("date") if unit == DATE else Notation("number", unit, mark)
    if request.role is Role.FEATURE and not request.missing:
        return "FLOAT", [f"coalesce(try_cast({one} AS FLOAT), 'inf')" for one in expressions], notation
    return "DOUBLE", expressions, notation


def _cast(cell: str, mark: Convention | None) -> str:
    """NaN for a missing cell, and infinity for one that needs parsing. With no mark, any fraction does."""
    # The cast alone would take the code 2020_01 for a number.
    plain = f"NOT contains({cell}, '_')" + ("" if mark == "." else f" AND NOT contains({cell}, '.')")
    text = f"replace({cell}, ',', '.')" if mark == "," else cell
    missing = f"{cell} IS NULL OR list_contains(getvariable('missing'), lower(trim({cell})))"
    otherwise = f"CASE WHEN {missing} THEN 'nan'::DOUBLE ELSE 'inf'::DOUBLE END"
    return f"coalesce(CASE WHEN {plain} THEN try_cast({text} AS DOUBLE) END, {otherwise})"

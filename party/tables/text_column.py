"""From a column of text to numbers, dates or categories.

The kind follows from the whole column, or from training. A column of numbers or dates must be read as such
in full, in one unit and under one convention: one decimal mark, or one order of day and month.
"""

import re
from collections import Counter
from dataclasses import replace
from datetime import date

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column, Floats, Notation
from veilboost.boosting.errors import OwnDataError
from veilboost.mpc.stopping import check_stop
from veilboost.party.tables.categories import FLAGS, read_categories
from veilboost.party.tables.cells import Cells
from veilboost.party.tables.numeric import LARGEST, finish, fits, preferred
from veilboost.party.tables.parsing import DATE, DAY, DAY_ZERO, MARKS, ORDERS, TEXT, YEAR, is_sign, parse
from veilboost.party.tables.selection import ColumnRequest, Role
from veilboost.party.tables.text import MISSING_WORDS, shown

Mask = NDArray[np.bool_]

_AMBIGUOUS = "a column that can be read in two ways"
# More values than this are measurements. Fewer, such as 4G and 5G, are as well read as categories.
_MANY = 16


class TextColumn:
    """Its arrays have an entry for each distinct cell, which is parsed once."""

    def __init__(self, request: ColumnRequest, cells: Cells, stored: str) -> None:
        self._request, self._cells, self._distinct = request, cells, cells.distinct(stored)
        self._format = cells.config.date_format or request.notation.date_format
        self._century = cells.config.century_start or request.notation.century_start

    def read(self) -> Column:
        request = self._request
        if request.categorical:
            return read_categories(request, self._distinct)
        self._parse()
        if request.trained:
            return self._dates() if request.notation.kind == "date" else self._numbers()
        may_be_dates = request.role in (Role.FEATURE, Role.HOLDOUT, Role.FILTER) and self._filled.any()
        if may_be_dates and self._prevail(self._like_dates()):
            return self._dates()
        classes = request.role is Role.LABEL and self._filled.sum() == 2 and any(self._units[self._filled])
        if request.categorical is None and (classes or not self._prevail(self._like_numbers())):
            return read_categories(request, self._distinct)
        return self._numbers()

    def _parse(self) -> None:
        texts, missing = self._distinct.texts, {*MISSING_WORDS, *self._request.missing}
        if self._request.notation.kind == "flag":
            texts = [FLAGS.get(text.lower(), text) for text in texts]
        self._filled = np.array([text.lower() not in missing for text in texts])
        dated = self._request.notation.kind == "date" or not self._request.trained
        self._days = self._cells.days(self._format, self._century) if dated else np.full(len(texts), np.inf)
        self._units, self._values = np.full(len(texts), DATE, object), np.full((len(texts), 2), np.inf)
        # What fits the owner's format may still be a number, such as 20240131.
        timed = (self._days < np.inf) & [":" in text for text in texts]
        waiting = np.flatnonzero(self._filled & ~timed)
        for some in np.split(waiting, range(1 << 14, len(waiting), 1 << 14)) if len(waiting) else ():
            check_stop()
            self._units[some], *values = zip(*(parse(texts[index]) for index in some.tolist()), strict=True)
            self._values[some] = np.transpose(values)

    def _prevail(self, some: Mask) -> bool:
        """Half the rows, or nearly all the distinct cells, whatever marker stands in most rows."""
        counts, others = self._distinct.counts, self._filled & ~some
        return bool(counts[some].sum() >= counts[others].sum() or some.sum() >= 4 * others.sum())

    def _like_dates(self) -> Mask:
        dates, texts = (self._units == DATE) | (self._days < np.inf), self._distinct.texts
        # Twelve words beside a year are the months of some language.
        worded = np.flatnonzero(self._filled & (self._units != "") & (self._days == np.inf)).tolist()
        yearly = [index for index in worded if re.search(YEAR, texts[index])]
        if len(yearly) > _MANY and len({re.sub(r"[\d\W]", "", texts[index]) for index in yearly}) == 12:
            dates[yearly] = True
        return np.asarray(dates & self._filled)

    def _like_numbers(self) -> Mask:
        numbers = np.zeros_like(self._filled)
        for unit, count in Counter(self._units[self._filled].tolist()).most_common(8):
            own = self._filled & (self._units == unit)
            # A word before whole numbers, as in "Zone 12", makes a name.
            named = unit.endswith(" ") and not np.modf(self._values[own].min(axis=1))[0].any()
            timed = unit == DAY and re.search("day.*:", self._distinct.texts[own.argmax()])
            if unit not in (TEXT, DATE) and (
                not unit or is_sign(unit) or timed or (count > _MANY and not named)
            ):
                numbers |= own
        return numbers

    def _numbers(self) -> Column:
        units, rows = self._units, Counter[str]()
        zero = (units == "") & (self._values[:, 0] == 0)  # It needs no unit.
        some = self._filled & (units != TEXT) & (units != DATE) & ~zero
        for name, count in zip(units[some].tolist(), self._distinct.counts[some].tolist(), strict=True):
            rows[name] += count
        ranked = [name for name, _ in rows.most_common()]
        unit = self._request.notation.unit if self._request.trained else next(iter(ranked), "")
        unit = unit or next((name for name in ranked if name and fits(name, unit)), "")
        usable = zero | (units == unit) | (units == ("" if fits("", unit) else unit))
        return self._settle(np.where(usable[:, None], self._values, np.inf), Notation(unit=unit))

    def _dates(self) -> Column:
        if "%y" in (self._format or "") and not self._century and self._request.notation.unit is not None:
            # Left alone, two digits fall in 1969 to 2068, which puts older births in the future.
            start, stop = ((date(year, 1, 1) - DAY_ZERO).days for year in (date.today().year + 2, 2069))
            late = self._filled & (start <= self._days) & (self._days < stop) & np.isinf(self._values[:, 0])
            if late.any():
                remedy = "Set `century_start` to the earliest year that two digits stand for, such as 1930"
                raise self._error(_AMBIGUOUS, late, f"whose century is in doubt. {remedy}")
        values = np.where((self._units == DATE)[:, None], self._values, np.inf)
        values = np.where((self._days < np.inf)[:, None], self._days[:, None], values)
        return self._settle(values, Notation("date", "", None, self._format, self._century))

    def _settle(self, values: Floats, notation: Notation) -> Column:
        """Choose between the two values of each cell."""
        request, cells, pair = self._request, self._cells, ORDERS if notation.kind == "date" else MARKS
        values = np.where(self._filled[:, None], values, np.nan)
        misses = self._distinct.counts @ np.isinf(values)
        own = pair[int(misses.argmin())] if misses[0] != misses[1] else None
        likely = preferred(request, pair, own, cells.shards)
        notation = replace(notation, convention=likely[0] if len(likely) == 1 else None)
        chosen = values[:, int(notation.convention == pair[1])]
        if (column := finish(request, chosen, notation, cells.shards)) is None:
            raise self._stray(np.abs(chosen) > LARGEST, notation)
        column = self._distinct.by_row(column)
        if notation.convention or not (differing := (values[:, 0] != values[:, 1]) & self._filled).any():
            return column
        if pair == ORDERS:
            doubt = "whose day may come first or second. Set `date_format`, such as %d/%m/%Y or %m/%d/%Y"
            raise self._error(_AMBIGUOUS, differing, doubt)
        commas = any("," in self._distinct.texts[index] for index in np.flatnonzero(differing))
        if likely or commas or not all(shard.assumes_point for shard in cells.shards):
            point, comma = values[self._distinct.first(differing)[1]]
            doubt = f"which is {point:.15g} with a decimal point and {comma:.15g} with a decimal comma"
            raise self._error(_AMBIGUOUS, differing, f'{doubt}. Set `decimal` to "." or ","')
        return column

    def _stray(self, wrong: Mask, notation: Notation) -> OwnDataError:
        request, dates = self._request, notation.kind == "date"
        unit = (request.notation if request.trained else notation).unit
        kind = "dates" if dates else f"numbers in {shown(unit.strip())}" if unit else "numbers"
        rest = f"held {kind} in training. Write it so" if request.trained else f"holds {kind}. Correct it"
        rest += ", or set `date_format`, such as %d/%m/%y" * dates
        rest += ". If it stands for no value, list it in `missing` or `missing_in`"
        rest += ". If the values have no order, list the column in `categories`" * (
            request.categorical is None
        )
        return self._error("a cell that does not fit its column", wrong, f"but the column {rest}")

    def _error(self, kind: str, wrong: Mask, rest: str) -> OwnDataError:
        rows, code = self._distinct.first(wrong)
        cell, name = shown(self._distinct.texts[code]), shown(self._request.name)
        return OwnDataError(kind, f"Column {name} has {cell} in {self._cells.first_of(rows)}, {rest}.")

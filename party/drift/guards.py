"""Telling a grossly broken column from drift, a small batch or a segment."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from veilboost.boosting.data import Column
from veilboost.party.drift.profiles import FEWEST_ROWS, Profile, sample, sizes_of

_BLANK_SHARE = 0.99
_FACTOR = 30  # Well under 100, since drift and chance come on top of a change of unit.
_SEGMENT_STABILITY = 1.0
_SEGMENT_SHARE = 0.02  # Of training's rows. Fewer blanks than this are accidents, and no kind of person.


class Breakage(NamedTuple):
    column: str
    kind: str
    detail: str
    had_such_rows: bool  # Training did, so a segment could look like this.


def broken_columns(columns: Sequence[Column], profiles: Mapping[str, Profile]) -> list[Breakage]:
    """Both the columns and the profiles are of whole tables, so the answer is the same whoever matched."""
    known = [column for column in columns if column.name in profiles]
    found = {one.name: _breakage(sample(one), profiles[one.name]) for one in known}
    broken = [one for one in found.values() if one]

    def shows_segment(column: Column) -> bool:
        profile = profiles[column.name]
        if found[column.name] or column.notation.kind == "date":  # Dates move on by themselves.
            return False
        return profile.stability(profile.bins(sample(column))) > _SEGMENT_STABILITY

    if any(one.had_such_rows for one in broken) and any(map(shows_segment, known)):
        return [one for one in broken if not one.had_such_rows]
    return broken


def _breakage(column: Column, profile: Profile) -> Breakage | None:
    rows, (blanks, *filled) = sum(profile.counts), profile.counts
    if min(rows, len(column.values)) < FEWEST_ROWS or 2 * blanks > rows or np.count_nonzero(filled) < 2:
        return None
    if (blank := np.isnan(column.values).mean()) >= _BLANK_SHARE:
        detail = f"is blank in {blank:.0%} of the rows, against {blanks / rows:.0%} in training"
        return Breakage(column.name, "blank", detail, blanks >= _SEGMENT_SHARE * rows)
    if profile.sizes and (sizes := sizes_of(column.values)):
        ratios, typical = np.divide(sizes, profile.sizes), sizes[1]
        if ratios.min() >= _FACTOR or ratios.max() <= 1 / _FACTOR:
            detail = f"has a typical size of {typical:.4g}, against {profile.sizes[1]:.4g} in training"
            in_range = max(profile.low, -profile.high) <= typical <= max(profile.high, -profile.low)
            return Breakage(column.name, "larger" if ratios[1] > 1 else "smaller", detail, in_range)
    return None

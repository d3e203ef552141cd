"""One party's candidate splits: local quantile bins, in the order in which XGBoost tries them.

A column with n bins numbers them 0 to n - 1, and missing values get bin n. Bin i holds the numbers x with
cuts[i - 1] <= x < cuts[i].
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.features import OTHER_CATEGORY, Feature, feature_values
from veilboost.boosting.long_arrays import blocks
from veilboost.boosting.params import Params
from veilboost.boosting.plans import CANDIDATE_STEP, MAX_CANDIDATES
from veilboost.boosting.splits import Splits
from veilboost.mpc.native import kernel
from veilboost.mpc.stopping import check_stop
from veilboost.mpc.subset_sums import Subsets

MAX_CATEGORIES = 1024
_FREQUENT_ROWS = 5
_RARE_KEPT = 4096
_FINEST_GRID = 1 << 15


@dataclass(frozen=True)
class Binned:
    columns: Sequence[Column]
    features: tuple[Feature, ...]
    values: NDArray[np.float32]
    candidates: Splits
    left_rows: Subsets  # The rows that each candidate sends left.
    padded_count: int  # The one fact about the columns that other members learn.
    partitions: dict[int, int]  # For each feature that is partitioned, the first candidate of its block.


def partition_width(params: Params) -> int:
    """A column that is partitioned takes an aligned block of twice this many candidates."""
    return -(-2 * params.max_bin // CANDIDATE_STEP) * CANDIDATE_STEP // 2


def candidate_step(params: Params) -> int:
    """Each party's padded number of candidates is a multiple of this."""
    return 2 * partition_width(params) if params.max_cat_to_onehot else CANDIDATE_STEP


def bin_columns(
    columns: Sequence[Column], params: Params, whole: Sequence[Column] | None = None, left_join: bool = False
) -> Binned:
    """The result depends on the rows, not on their order.

    `whole` is the table that the rows were taken from. The public count follows from it alone, so that it
    says nothing about who takes part. After a `left_join`, any column may lack values.
    """
    whole = columns if whole is None else whole
    padded_count = _padded_count(whole, params, left_join)
    rows = len(columns[0].values) if columns else 0
    features = tuple(
        _describe(column, source, min(_count_named(column, params), _count_named(source, params)))
        for column, source in zip(columns, whole, strict=True)
    )
    values = feature_values(features, columns, rows)
    bins = np.empty(values.shape, np.uint16)
    bin_counts = np.empty(len(features), np.int64)
    splits, runs = [Splits.none((0,), features)], [np.empty((0, 4), np.int64)]
    partitions: dict[int, int] = {}
    count, step = 0, candidate_step(params)
    for number, feature in enumerate(features):
        check_stop()
        if feature.categories is None:
            proposal = _cut_numbers(values[number], bins[number], params.max_bin, columns[number].monotone)
        else:
            kept = len(feature.categories)
            has_missing = _bin_categories(values[number], bins[number], kept)
            if _is_partitioned(kept, params):
                partitions[number] = count + -count % step
                proposal = _category_block(kept, step // 2, padding=-count % step)
            else:
                proposal = _single_out_categories(kept, has_missing)
        count += len(proposal.runs)
        bin_counts[number] = proposal.bins + 1
        splits.append(proposal.as_splits(number, features))
        runs.append(proposal.runs)
    candidates = Splits.combine(np.concatenate, splits)
    assert count <= padded_count
    left_rows = Subsets(bins, bin_counts, candidates.feature.astype(np.int64), np.concatenate(runs))
    return Binned(columns, features, values, candidates, left_rows, padded_count, partitions)


def _is_partitioned(categories: int, params: Params) -> bool:
    return params.max_cat_to_onehot is not None and categories >= params.max_cat_to_onehot


def _padded_count(columns: Sequence[Column], params: Params, left_join: bool) -> int:
    """The most candidates that any choice of the rows can give, rounded up."""
    count, step = 0, candidate_step(params)
    for column in columns:
        check_stop()
        has_missing = left_join or any(np.isnan(some).any() for some in blocks(column.values))
        if column.categories is None:
            cuts = max(_count_distinct(column.values, params.max_bin) - 1, 0)
            count += 2 * cuts + 1 + abs(column.monotone) if has_missing else cuts
        elif _is_partitioned(kept := _count_named(column, params), params):
            count += -count % step + step
        else:
            count += kept * (1 + has_missing)
    if (padded := max(1, -(-count // step)) * step) > MAX_CANDIDATES:
        remedy = "lower max_bin or exclude columns"
        raise OwnDataError(
            f"too many candidate splits (the limit is {MAX_CANDIDATES:,}; {remedy})",
            f"the columns give {count:,} candidate splits and the limit is {MAX_CANDIDATES:,}; {remedy}",
        )
    return padded


def _count_distinct(values: NDArray[np.floating], most: int) -> int:
    """Up to `most`, which the first rows often reach."""
    found = values[:0]
    for some in chain([values[: 16 * most]], blocks(values)):
        if len(found := np.union1d(found, some[~np.isnan(some)])) >= most:
            return most
    return len(found)


@dataclass(frozen=True)
class _Proposal:
    """One column's candidates. Each sends two runs of bins left."""

    bins: int
    runs: NDArray[np.int64]
    threshold: NDArray[np.float32] | float
    missing_left: NDArray[np.bool_]
    category: NDArray[np.int64] | None = None  # The one that each sends right, or -1 for none.

    def as_splits(self, number: int, features: Sequence[Feature]) -> Splits:
        splits = Splits.none((len(self.runs),), features)
        splits.feature[:], splits.threshold[:], splits.missing_left[:] = (
            number,
            self.threshold,
            self.missing_left,
        )
        if self.category is not None:
            rows = np.flatnonzero(self.category >= 0)
            splits.right_categories[rows, self.category[rows] // 8] = 1 << self.category[rows] % 8
        return splits


def _cut_numbers(
    values: NDArray[np.float32], bins: NDArray[np.uint16], max_bin: int, monotone: int
) -> _Proposal:
    """Cuts ascending with missing values right, present against missing, then descending with them left.

    A constraint allows only one order of the children, so its column ends with missing against present.
    """
    ordered = np.sort(values)
    present = ordered[: np.searchsorted(ordered, np.float32(np.nan))]
    cuts = _quantile_cuts(present, max_bin)
    _assign_bins(values, cuts, bins)
    count = len(cuts) + 1
    stops, thresholds = np.arange(1, count), cuts
    if 0 < len(present) < len(values):
        largest = float(present[-1])
        beyond = np.float32(min(largest + abs(largest) + 1e-5, float(np.finfo(np.float32).max)))
        stops = np.concatenate([stops, [count], stops[::-1]])
        thresholds = np.concatenate([cuts, [beyond if beyond > largest else np.float32(np.inf)], cuts[::-1]])
        if monotone:
            least = float(present[0])
            below = min(max(least - abs(least) - 1e-5, float(np.finfo(np.float32).min)), least)
            stops, thresholds = np.append(stops, 0), np.append(thresholds, np.float32(below))
    missing_left = np.arange(len(stops)) >= count
    runs = np.stack([np.zeros_like(stops), stops, np.full_like(stops, count), count + missing_left], axis=1)
    return _Proposal(count, runs, thresholds, missing_left)


def _quantile_cuts(ordered: NDArray[np.float32], max_bin: int) -> NDArray[np.float32]:
    """A bin for each value if they fit, or else quantiles that lie closer together towards both ends.

    Of 32 bins, the outermost then hold 0.24% of the rows, which keeps a heavy tail apart. Quantiles that fall
    on one frequent value make it a single bin, so the grid is refined until the other values use up the rest.
    """
    starts = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    if len(starts) <= max_bin:
        return ordered[starts[: max_bin - 1]]
    best, cells = starts[:0], max_bin
    while len(best) < max_bin - 1 and cells < _FINEST_GRID:
        ranks = len(ordered) * np.sin(np.arange(1, cells) * (np.pi / 2 / cells)) ** 2
        above = np.searchsorted(starts, np.ceil(ranks).astype(starts.dtype)).clip(1, len(starts) - 1)
        nearest = np.unique(starts[above - (2 * ranks < starts[above - 1] + starts[above])])
        if len(nearest) >= max_bin:
            break
        best, cells = nearest, cells + 1 + cells // 32
    return ordered[best]


def _category_counts(column: Column) -> NDArray[np.intp]:
    counts = np.zeros(len(column.categories or ()), np.intp)
    for some in blocks(column.values):
        counts += np.bincount(some[~np.isnan(some)].astype(np.intp), minlength=len(counts))
    return counts


def _count_named(column: Column, params: Params) -> int:
    """Splits can name `max_bin` categories, and more that are not rare. A partition has no room for more."""
    if column.categories is None:
        return 0
    counts = _category_counts(column)
    frequent = 0 if params.max_cat_to_onehot else int((counts >= _FREQUENT_ROWS).sum())
    return min(int((counts > 0).sum()), max(params.max_bin, min(frequent, MAX_CATEGORIES)))


def _describe(column: Column, whole: Column, most: int) -> Feature:
    """Only the most frequent categories can be named by a split."""
    names = column.categories
    if names is None:
        return Feature(column.name, notation=column.notation)
    counts = _category_counts(column)
    seen = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    listed = seen if len(seen) <= most + _RARE_KEPT else seen[:most]
    kept, rare = (tuple(names[code] for code in np.sort(codes)) for codes in (listed[:most], listed[most:]))
    # Good and Turing's estimate: new values are about as common as those that occurred once.
    rows = _category_counts(whole)
    familiar = rows[listed][rows[listed] > 1].sum() / max(rows.sum(), 1)
    return Feature(column.name, kept, rare, column.notation, float(1 - familiar))


def _bin_categories(values: NDArray[np.float32], bins: NDArray[np.uint16], kept: int) -> bool:
    """The categories that were not kept share the last bin. Returns whether any value is missing."""
    missing = np.isnan(values)
    bins[:] = np.where(missing, kept + 1, np.where(values == OTHER_CATEGORY, kept, values))
    return bool(missing.any())


def _single_out_categories(kept: int, has_missing: bool) -> _Proposal:
    """One category goes right, first with missing values left and then with them right."""
    directions = [True, False] if has_missing else [True]
    category = np.repeat(np.arange(kept), len(directions))
    missing_left = np.tile(directions, kept)
    runs = np.stack([np.zeros_like(category), category, category + 1, kept + 1 + missing_left], axis=1)
    return _Proposal(kept + 1, runs, np.nan, missing_left, category)


def _category_block(kept: int, width: int, padding: int) -> _Proposal:
    """Not candidates yet: each category alone, and in the second half the missing values. See `partition`."""
    runs = np.zeros((padding + 2 * width, 4), np.int64)
    runs[padding : padding + kept, :2] = np.arange(kept)[:, None] + [0, 1]
    runs[padding + width, :2] = kept + 1, kept + 2
    place = np.arange(len(runs)) - padding
    return _Proposal(kept + 1, runs, np.nan, place != width, np.where(place < kept, place, -1))


@kernel
def _assign_bins(values: NDArray[np.float32], cuts: NDArray[np.float32], bins: NDArray[np.uint16]) -> None:
    # Counting the cuts passed is vectorised, and faster than a binary search for up to 256 of them.
    for start in range(0, len(values), 1024):
        some, their_bins = values[start : start + 1024], bins[start : start + 1024]
        for i in range(len(some)):
            their_bins[i] = len(cuts) + 1 if np.isnan(some[i]) else 0
        for cut in cuts:
            for i in range(len(some)):
                their_bins[i] += some[i] >= cut

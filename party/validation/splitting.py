"""Which rows to hold out, and each row's fold. The choice is the label party's secret, and outlasts a job."""

import hashlib
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column, Floats, Targets
from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables import Table
from veilboost.party.tables.problems import UNUSABLE_HOLDOUT as UNUSABLE_HOLDOUT
from veilboost.services.tags import keyed_tags, sort_order


def at_random(
    table: Table, rows: NDArray[np.intp], targets: Targets, share: float, seed: int
) -> NDArray[np.bool_]:
    """That share of each class."""
    held_out = _places(table, rows, _classes(targets), seed) < round(share * len(rows))
    if held_out.all() or not held_out.any():
        raise OwnDataError(
            UNUSABLE_HOLDOUT,
            f"holdout={share:g} of {len(rows):,} common rows leaves none on one side; choose another share",
        )
    return held_out


def into_folds(table: Table, rows: NDArray[np.intp], targets: Targets, count: int, seed: int) -> Targets:
    """Each fold has its share of each class, or a range of the `holdout_by` column if no hold-out used that.

    Rows that are held out are in no fold, and weigh nothing.
    """
    kept, folds, by = np.ones(len(rows), np.bool_), np.full(len(rows), -1), next(iter(table.extras), None)
    if targets.held_out is not None:
        kept, by = ~targets.held_out, None
        targets = replace(targets, weights=targets.sample_weights * kept, held_out=None)
    if by:
        folds = _ranges(by.values[rows], table.persons[rows], count)
    else:
        folds[kept] = _places(table, rows[kept], _classes(targets)[kept], seed) * count // kept.sum()
    if not np.bincount(folds[kept], targets.sample_weights[kept], count).all():
        cause = (
            f"the `holdout_by` column {by.name!r} has too few values" if by else "too few people have weight"
        )
        raise OwnDataError("unusable folds", f"One of {count} folds would be empty: {cause}. Ask for fewer.")
    return replace(targets, folds=folds)


def _ranges(values: NDArray[np.floating], persons: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    """A person goes by their greatest value, and equal values stay together. Just enough are a fold each."""
    greatest = np.full(persons.max() + 1, -np.inf)
    np.maximum.at(greatest, persons, values)
    _, rank, sizes = np.unique(greatest[persons], return_inverse=True, return_counts=True)
    middles = 2 * sizes.cumsum() - sizes
    return rank if len(sizes) == count else middles[rank] * count // (2 * len(values))


def _classes(targets: Targets) -> NDArray[np.intp]:
    return np.asarray(targets.labels[0] * bool(targets.classes), np.intp)


def _places(table: Table, rows: NDArray[np.intp], row_classes: NDArray[np.intp], seed: int) -> Floats:
    """Where the middle of each row's person falls, in a random order that spreads each class evenly.

    It follows from the IDs, the labels and the seed, and not from other columns. Partners know the seed and
    many of the IDs, so the labels are what keeps the order from them.
    """
    labels = table.labels[0].values[sort_order(table.digests)]
    tags = keyed_tags(hashlib.sha256(b"holdout %d " % seed + labels.tobytes()).digest(), table.digests)
    heads, persons, counts = np.unique(table.persons[rows], return_inverse=True, return_counts=True)
    classes = np.zeros(len(heads), np.intp)
    np.maximum.at(classes, persons, row_classes)
    order, sizes = np.lexsort((np.argsort(sort_order(tags))[heads], classes)), np.bincount(classes)
    # How far down its own class each person stands, from 0 to 1.
    depth = (np.arange(len(heads)) - (sizes.cumsum() - sizes).repeat(sizes) + 0.5) / sizes.repeat(sizes)
    order = order[np.argsort(depth, kind="stable")]
    places = np.zeros(len(heads))
    places[order] = counts[order].cumsum() - counts[order] / 2
    return places[persons]


def by_column(column: Column, rows: NDArray[np.intp], share: float) -> NDArray[np.bool_]:
    """The rows with the greatest values, as near to that share as is possible without parting equal ones."""
    values = column.values[rows]
    if values.min() == values.max():
        problem = "has one value in all common rows. Name another column"
        raise OwnDataError(UNUSABLE_HOLDOUT, f"The `holdout_by` column {column.name!r} {problem}.")
    distinct, counts = np.unique(values, return_counts=True)
    greater = len(rows) - counts.cumsum()[:-1]
    return np.asarray(values > distinct[np.abs(greater - share * len(rows)).argmin()])

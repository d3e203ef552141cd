"""Which of the common rows to hold out. The choice is the label party's secret, and outlasts a job."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column, Targets
from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables import Table
from veilboost.party.tables.problems import UNUSABLE_HOLDOUT as UNUSABLE_HOLDOUT
from veilboost.services.tags import keyed_tags, sort_order


def at_random(
    table: Table, rows: NDArray[np.intp], targets: Targets, share: float, seed: int
) -> NDArray[np.bool_]:
    """That share of each class. It follows from the IDs, the labels and the seed, and not from other columns.

    A person's rows stay together. Partners know the seed and many of the IDs, so the labels are what keeps
    the choice from them.
    """
    labels = table.labels[0].values[sort_order(table.digests)]
    tags = keyed_tags(hashlib.sha256(b"holdout %d " % seed + labels.tobytes()).digest(), table.digests)
    heads, persons, counts = np.unique(table.persons[rows], return_inverse=True, return_counts=True)
    classes = np.zeros(len(heads), np.intp)
    if targets.classes:
        np.maximum.at(classes, persons, targets.labels[0].astype(np.intp))
    order, sizes = np.lexsort((np.argsort(sort_order(tags))[heads], classes)), np.bincount(classes)
    # How far down its own class each person stands, from 0 to 1.
    depth = (np.arange(len(heads)) - (sizes.cumsum() - sizes).repeat(sizes) + 0.5) / sizes.repeat(sizes)
    order = order[np.argsort(depth, kind="stable")]
    held_out = np.zeros(len(heads), np.bool_)
    held_out[order] = counts[order].cumsum() - counts[order] / 2 < round(share * len(rows))
    if held_out.all() or not held_out.any():
        raise OwnDataError(
            UNUSABLE_HOLDOUT,
            f"holdout={share:g} of {len(rows):,} common rows leaves none on one side; choose another share",
        )
    return held_out[persons]


def by_column(column: Column, rows: NDArray[np.intp], share: float) -> NDArray[np.bool_]:
    """The rows with the greatest values, as near to that share as is possible without parting equal ones."""
    values = column.values[rows]
    if values.min() == values.max():
        problem = "has one value in all common rows. Name another column"
        raise OwnDataError(UNUSABLE_HOLDOUT, f"The `holdout_by` column {column.name!r} {problem}.")
    distinct, counts = np.unique(values, return_counts=True)
    greater = len(rows) - counts.cumsum()[:-1]
    return np.asarray(values > distinct[np.abs(greater - share * len(rows)).argmin()])

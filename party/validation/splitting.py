"""Which of the common rows to hold out. The choice is the label party's secret, and outlasts a job."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column, Targets
from veilboost.boosting.errors import DataError
from veilboost.party.tables import Table
from veilboost.party.tables.problems import UNUSABLE_HOLDOUT as UNUSABLE_HOLDOUT
from veilboost.services.tags import keyed_tags, sort_order


def at_random(
    table: Table, rows: NDArray[np.intp], targets: Targets, share: float, seed: int
) -> NDArray[np.bool_]:
    """That share of each class. It follows from the IDs, the labels and the seed, and not from other columns.

    Partners know the seed and many of the IDs, so the labels are what keeps the choice from them.
    """
    count = round(share * len(rows))
    if not 0 < count < len(rows):
        raise DataError(
            UNUSABLE_HOLDOUT,
            f"holdout={share:g} of {len(rows):,} common rows leaves none on one side; choose another share",
        )
    labels = table.labels[0].values[sort_order(table.digests)]
    tags = keyed_tags(hashlib.sha256(b"holdout %d " % seed + labels.tobytes()).digest(), table.digests)
    draws = np.argsort(sort_order(tags))[rows]
    classes = targets.labels[0].astype(np.intp) if targets.classes else np.zeros(len(rows), np.intp)
    order, sizes = np.lexsort((draws, classes)), np.bincount(classes)
    # How far down its own class each row stands, from 0 to 1.
    depth = (np.arange(len(rows)) - (sizes.cumsum() - sizes).repeat(sizes) + 0.5) / sizes.repeat(sizes)
    held_out = np.zeros(len(rows), np.bool_)
    held_out[order[np.argsort(depth, kind="stable")[:count]]] = True
    return held_out


def by_column(column: Column, rows: NDArray[np.intp], share: float) -> NDArray[np.bool_]:
    """The rows with the greatest values, as near to that share as is possible without parting equal ones."""
    values = column.values[rows]
    if values.min() == values.max():
        problem = "has one value in all common rows. Name another column"
        raise DataError(UNUSABLE_HOLDOUT, f"The `holdout_by` column {column.name!r} {problem}.")
    distinct, counts = np.unique(values, return_counts=True)
    greater = len(rows) - counts.cumsum()[:-1]
    return np.asarray(values > distinct[np.abs(greater - share * len(rows)).argmin()])

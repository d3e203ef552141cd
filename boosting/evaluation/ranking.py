"""Where each row stands among the scores, by weight, on shares. Equal scores stand together."""

import numpy as np

from veilboost.boosting.blocks import Blocks
from veilboost.boosting.data import Floats
from veilboost.boosting.evaluation.rounding import POINT
from veilboost.boosting.evaluation.samples import Sample
from veilboost.boosting.objectives.base import Objective
from veilboost.boosting.precision import MARGIN_POINT
from veilboost.mpc.rings import WIDE
from veilboost.mpc.shared import Shared, minimum
from veilboost.mpc.sorting import Sorting, carry_forward

SHARE_POINT = 40
_LARGEST_OFFSET = 2.0**28


class Ranking:
    """Of keys (outputs, rows). Those within `tolerance` of their neighbours count as equal.

    `weights` (columns, outputs, rows) are the label party's. The first column is the rows' weight. For AUC
    and KS the second is the weight among the positives less that among the negatives.
    """

    def __init__(self, keys: Shared, weights: Floats, tolerance: float) -> None:
        session, self._in_use = keys.session, weights[-1].any(axis=1)
        columns = Shared.input(session, weights, SHARE_POINT).shifted(SHARE_POINT - keys.point)
        self._sorting = Sorting(Shared.concatenate([keys[None], columns]))
        keys, self._weights = (
            self._sorting.table[0],
            self._sorting.table[1:].shifted(keys.point - SHARE_POINT),
        )
        totals = self._weights.rearranged(lambda shares: shares.cumsum(axis=2))
        tied = ~(keys - keys.rearranged(lambda shares: np.roll(shares, 1, axis=1)) > tolerance)
        follows = tied.rearranged(lambda flags: (flags * (np.arange(keys.shape[1]) > 0)).ravel())
        leads = follows.rearranged(lambda flags: np.roll(flags, -1)[::-1])
        below, through = session.together(
            lambda: carry_forward((totals - self._weights).reshape(len(weights), -1), follows),
            lambda: carry_forward(totals.reshape(len(weights), -1)[:, ::-1], leads)[:, ::-1],
        )
        self._through = through.reshape(*weights.shape)
        self._middle = (below + through).shifted(-1).reshape(*weights.shape)

    def places(self) -> Shared:
        """For each row as it came: each column's sum over lower keys, and half that over equal ones."""
        return self._sorting.undo(self._middle)

    def auc(self) -> Shared:
        """(outputs,) at POINT: by how much the positives' mean place exceeds the negatives', plus a half.

        It is 0 for an output without weights in the classes.
        """
        contrast, place = self._middle.session.together(self._weights[1].widened, self._middle[0].widened)
        half = Shared.input(place.session, self._in_use / 2, POINT, WIDE)
        return (contrast * place).sum(1).rounded(POINT) + half

    def ks(self) -> Shared:
        """(outputs,) at POINT: the largest gap between the two classes' distributions."""
        least = minimum(self._through[1], -self._through[1])
        while (count := least.shape[1]) > 1:
            least = minimum(least[:, : (count + 1) // 2], least[:, count // 2 :])
        return -least[:, 0].widened().at(POINT)

    def metric(self, name: str) -> Shared:
        return {"auc": self.auc, "ks": self.ks}[name]()


def rank(objective: Objective, margin: Shared, sample: Sample, *more_weights: Floats) -> Ranking:
    """By the true scores. Keys get what the shared margins lack of the first ones, and stay below 2^30."""
    session, offset = margin.session, sample.truth.offset
    blocks = Blocks(session, margin.shape[1], 16 * len(margin))
    keys = blocks.map(lambda block: objective.ranking_keys(margin[:, blocks.rows[block]]), 16 * len(margin))
    centred = (offset - np.median(offset, axis=1, keepdims=True)) / sample.truth.scale
    lacking = Shared.input(session, centred.clip(-_LARGEST_OFFSET, _LARGEST_OFFSET), MARGIN_POINT)
    weights = np.stack([np.broadcast_to(sample.weights, margin.shape), *more_weights])
    return Ranking(Shared.concatenate(keys, axis=1) + lacking, weights, objective.tie_tolerance)


def rank_classes(objective: Objective, margin: Shared, sample: Sample) -> Ranking:
    negatives, positives = sample.by_class()
    return rank(objective, margin, sample, positives - negatives)

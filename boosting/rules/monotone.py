"""Monotone constraints. Which columns have one, and in which direction, stays with their owner.

As in XGBoost, a constrained split must put its children's weights in order, and the middle of the two then
limits every weight below either child.
"""

import numpy as np

from veilboost.boosting.context import Choice, Context, Rule, children_sums
from veilboost.boosting.histograms import Level, interleave
from veilboost.boosting.precision import WEIGHT_POINT
from veilboost.boosting.weights import NodeFitter
from veilboost.mpc.bits import Bits
from veilboost.mpc.rings import NARROW
from veilboost.mpc.shared import Shared

_DIRECTIONS = np.array([[1], [-1]])


class Monotone(Rule):
    def __init__(self, context: Context, fitter: NodeFitter) -> None:
        self._context, self._fitter, step = context, fitter, fitter.penalties.max_step
        directions = np.array([column.monotone for column in context.binned.columns])
        self._directions = context.by_feature(directions == _DIRECTIONS)
        # For each depth so far, (2, nodes): the least and the greatest weight.
        self.limits = [Shared.stack([-step, step])]

    def in_order(self, left: Shared, right: Shared) -> Bits:
        """From every candidate's child weights (nodes, candidates)."""
        wrong = (Shared.stack([right - left, left - right]) < 0) & self._directions[:, None]
        return ~(wrong[0] ^ wrong[1])

    def allows(self, falls: Bits) -> Bits:
        """From whether each candidate's left weight is the greater. Equal weights gain nothing either way."""
        rising, falling = self._directions[0], self._directions[1]
        return ~((falls & (rising ^ falling)[None]) ^ falling[None])

    def observe(self, level: Level, choice: Choice) -> None:
        limits = self.limits[-1]
        if len(self.limits) == self._context.plan.params.max_depth:
            # Leaves are in order, so the middle between two of them would move neither.
            self.limits.append(interleave(limits, limits, axis=1))
            return
        sums, rising_falling = self._context.session.together(
            lambda: children_sums(level, choice)[:, 0], lambda: choice.of_winners(self._directions)
        )
        fit = self._fitter.fit(sums, limits[..., None])
        middle = fit.weight.sum(1).shifted(-1).rounded(WEIGHT_POINT, NARROW)
        # Rising moves the left child's greatest weight and the right child's least. Falling mirrors it.
        moves = Shared.stack([middle - limits] * 2) * Bits.stack([rising_falling[::-1], rising_falling])
        self.limits.append(interleave(limits + moves[0], limits + moves[1], axis=1))

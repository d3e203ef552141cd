"""Weighted sums of shared values, where one party keeps the same private weights for many sums.

Once:      the owner publishes C - U, where U is uniform and known to the dealer.
Each sum:  the parties open x - a, and the dealer shares U·a. Then C·x = C·(x - a) + (C - U)·a + U·a.
"""

import numpy as np

from veilboost.mpc.native import kernel, plus, times
from veilboost.mpc.rings import Elements
from veilboost.mpc.session import Source
from veilboost.mpc.shared import Shared


class Weighing:
    """`weights` (sets, vectors, rows) is the owner's input, and zero at the others. One round."""

    _kept: Elements  # U at the dealer, C at the owner, and C - U at the other parties.

    def __init__(self, owner: int, weights: Shared) -> None:
        session, self._ring, self._point = weights.session, weights.ring, weights.point
        self._owns = session.index == owner
        session.draw(self._draw_weight_mask, owner, weights.shape)
        self._hidden = session.publish(owner, self._ring, self._ring.subtract(weights.elements, self._kept))
        if session.index is not None:
            self._kept = weights.elements if self._owns else self._hidden

    def _draw_weight_mask(self, source: Source, owner: int, shape: tuple[int, ...]) -> None:
        self._kept = source.owned(owner, self._ring, shape)

    def _draw_mask(self, source: Source) -> tuple[Elements, Elements]:
        a = source.uniform(self._ring, self._kept.shape[1:])
        return a, source.derived(self._ring, self._kept.shape[:2], lambda: _dot(self._kept, a))

    def sums(self, x: Shared) -> Shared:
        """(sets, vectors), for x (vectors, rows) in the weights' ring. Exact. One round; opens x - a."""
        session, ring = x.session, self._ring
        a, sums = session.draw(self._draw_mask)
        (opened,) = session.open(ring, ring.subtract(x.elements, a))
        sums = ring.add(sums, _dot(self._hidden, a))
        return x.holding(
            ring.add(sums, _dot(self._kept, opened)) if self._owns else sums, x.point + self._point
        )


@kernel
def _dot(weights: Elements, x: Elements) -> Elements:
    sums = np.zeros(weights.shape[:2], x.dtype)
    for number in range(len(weights)):
        for vector in range(len(x)):
            total = sums[number, vector]
            for i in range(x.shape[1]):
                total = plus(total, times(weights[number, vector, i], x[vector, i]))
            sums[number, vector] = total
    return sums

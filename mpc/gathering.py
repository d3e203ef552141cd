"""Picking out the rows that one party chooses, so that the others learn only how many there are.

Once:        the owner and the dealer draw a permutation ρ. The owner publishes a uniform word for each place,
             arranged so that the least words mark the places to which ρ sends its rows.
Each array:  the parties open x - a, and the dealer shares ρ(a). The owner adds ρ(x - a).

The dealer never sees the words, and the other parties never see ρ.
"""

import numpy as np
from numpy.typing import NDArray

from veilboost.mpc.rings import NARROW, Elements, Ring, Shape
from veilboost.mpc.session import Session, Source
from veilboost.mpc.shared import Shared


class Gathering:
    """The owner marks `count` rows in `chosen`. `rows` tells it their new order. One round."""

    _order: NDArray[np.intp]

    def __init__(self, session: Session, owner: int, chosen: NDArray[np.bool_], count: int) -> None:
        self._session, self._owns = session, session.index == owner
        session.draw(self._draw_order, owner, len(chosen))
        words = NARROW.zeros(chosen.shape)
        if self._owns:
            drawn, marked = session.secret.uniform(NARROW, chosen.shape), chosen[self._order]
            least = np.zeros_like(chosen)
            least[np.argsort(drawn)[:count]] = True
            words[marked], words[~marked] = drawn[least], drawn[~least]
        self._places = np.argsort(session.publish(owner, NARROW, words), kind="stable")[:count]
        self.rows = self._order[self._places]

    def _draw_order(self, source: Source, owner: int, rows: int) -> None:
        self._order = np.argsort(source.owned(owner, NARROW, (rows,)), kind="stable")

    def _draw_mask(self, source: Source, ring: Ring, shape: Shape) -> tuple[Elements, Elements]:
        a = source.uniform(ring, shape)
        return a, source.derived(ring, shape, lambda: a.take(self._order, axis=-1))

    def of(self, x: Shared) -> Shared:
        """The chosen rows, along the last axis. Exact. One round; opens x - a."""
        a, permuted = self._session.draw(self._draw_mask, x.ring, x.shape)
        (opened,) = self._session.open(x.ring, x.ring.subtract(x.elements, a))
        picked = permuted.take(self._places, axis=-1)
        return x.holding(x.ring.add(picked, opened.take(self.rows, axis=-1)) if self._owns else picked)

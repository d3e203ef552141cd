"""Products with a shared matrix that is masked and opened once, however many follow."""

import numpy as np

from veilboost.mpc.rings import NARROW, Elements, Shape
from veilboost.mpc.session import Mask, Source
from veilboost.mpc.shared import Shared


class SharedMatrix:
    """Numbers (outputs, inputs) mod 2^64. One round; opens them less a mask."""

    def __init__(self, numbers: Shared) -> None:
        assert numbers.ring is NARROW
        self._session, self._point, self._mask = numbers.session, numbers.point, Mask(NARROW, numbers.shape)
        (self._opened,) = self._session.open(NARROW, numbers.elements - self._session.draw(self._mask.draw))

    def times(self, vectors: Shared) -> Shared:
        """Vectors (count, inputs) give (outputs, count). Exact. One round; opens them less a fresh mask."""
        session = self._session
        mask, products = session.draw(self._draw_triple, vectors.shape)
        (opened,) = session.open(NARROW, vectors.elements - mask)
        if session.index is not None:
            products += _product(self._opened, vectors.elements) + _product(self._mask.value, opened)
        return Shared(session, products, self._point + vectors.point)

    def _draw_triple(self, source: Source, shape: Shape) -> tuple[Elements, Elements]:
        mask, result = source.uniform(NARROW, shape), (self._mask.shape[0], shape[0])
        return mask, source.derived(NARROW, result, lambda: _product(self._mask.value, mask))


def _product(matrix: Elements, vectors: Elements) -> Elements:
    return np.asarray(np.einsum("oi,ci->oc", matrix, vectors, order="C"))

"""Several polynomials in the same shared x and y, with shared coefficients, from one opening of each."""

import numpy as np

from veilboost.mpc.native import kernel, plus, times
from veilboost.mpc.rings import Elements, Ring, Shape
from veilboost.mpc.session import Source
from veilboost.mpc.shared import Shared

Coefficients = tuple[Shared, Shared]


def _masks(source: Source, ring: Ring, forms: int, shape: Shape) -> tuple[Elements, ...]:
    """Masks for the values, the coefficients and the curvature, and the products that they need."""
    _, rows, count = shape
    r, m, n = (source.uniform(ring, size) for size in (shape, (forms, 2, rows), (rows, 1)))
    rr = source.derived(ring, (rows, count), lambda: ring.multiply(r[1], r[1]))
    nr = source.derived(ring, (rows, count), lambda: ring.multiply(r[1], n))

    def whole() -> Elements:
        products = _linear(m, r)
        products[-1] = ring.add(products[-1], ring.multiply(rr, n))
        return products

    return r, m, n, rr, nr, source.derived(ring, (forms, rows, count), whole)


def evaluate_forms(values: Shared, coefficients: list[Coefficients], curvature: Shared) -> list[Shared]:
    """p·x + q·y for each pair of coefficients (p, q), and for the last pair that plus curvature·y².

    `values` (2, rows, count) holds x and y, and the rest are (rows, 1). The curvature's point is that of the
    last pair less that of the values. Exact over the whole ring. One round; opens each input less a mask.
    """
    session, ring, x = values.session, values.ring, values.elements
    pairs = [Shared.stack(pair) for pair in coefficients]
    assert curvature.point + values.point == pairs[-1].point
    factors = np.stack([pair.elements[..., 0] for pair in pairs])
    r, m, n, rr, nr, products = session.draw(_masks, ring, len(pairs), x.shape)
    c, d, e = session.open(ring, *map(ring.subtract, (x, factors, curvature.elements), (r, m, n)))
    forms = ring.add(products, ring.add(_linear(d, x), _linear(m, c)))
    # With y = c + r, y² is c·(y + r) + r², and n·y² is c·(c·n + 2·n·r) + n·r².
    square = ring.add(ring.multiply(c[1], ring.add(x[1], r[1])), rr)
    by_mask = ring.multiply(c[1], ring.add(ring.multiply(c[1], n), ring.add(nr, nr)))
    forms[-1] = ring.add(forms[-1], ring.add(ring.multiply(square, e), by_mask))
    return [values.holding(form, values.point + pair.point) for form, pair in zip(forms, pairs, strict=True)]


@kernel
def _linear(factors: Elements, values: Elements) -> Elements:
    _, rows, count = values.shape
    forms = np.empty((len(factors), rows, count), values.dtype)
    for form in range(len(factors)):
        for row in range(rows):
            alpha, beta = factors[form, 0, row], factors[form, 1, row]
            for i in range(count):
                forms[form, row, i] = plus(times(alpha, values[0, row, i]), times(beta, values[1, row, i]))
    return forms

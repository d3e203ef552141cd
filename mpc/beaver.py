"""Exact products in one round: any bilinear map, squares, and a bit times a value."""

from collections.abc import Callable
from functools import partial

import numpy as np

from veilboost.mpc.native import kernel, minus, plus, times
from veilboost.mpc.rings import BINARY, Elements, Operation, Ring, Shape, Words, unpack
from veilboost.mpc.session import Mask, Session, Source


def _triple(
    source: Source, ring: Ring, product: Operation, left: Shape, right: Shape, result: Shape
) -> tuple[Elements, Elements, Elements]:
    a, b = source.uniform(ring, left), source.uniform(ring, right)
    return a, b, source.derived(ring, result, lambda: product(a, b))


def bilinear(
    session: Session, ring: Ring, product: Operation, x: Elements, y: Elements, shape: Shape
) -> Elements:
    """`product(x, y)`, of the given shape, for a map linear in each argument. Opens x - a and y - b."""
    a, b, ab = session.draw(_triple, ring, product, x.shape, y.shape, shape)
    d, e = session.open(ring, ring.subtract(x, a), ring.subtract(y, b))
    return ring.add(ring.add(ab, product(a, e)), product(d, ring.add(b, e) if session.leads else b))


def _square_pair(source: Source, ring: Ring, shape: Shape) -> tuple[Elements, Elements]:
    a = source.uniform(ring, shape)
    return a, source.derived(ring, shape, lambda: ring.multiply(a, a))


def square(session: Session, ring: Ring, x: Elements) -> Elements:
    """Opens x - a."""
    a, aa = session.draw(_square_pair, ring, x.shape)
    (d,) = session.open(ring, ring.subtract(x, a))
    twice = ring.add(a, a)
    return ring.add(aa, ring.multiply(d, ring.add(twice, d) if session.leads else twice))


def _as_numbers(source: Source, ring: Ring, packed: Words, count: int) -> Elements:
    return source.derived(ring, (len(packed), count), lambda: ring.encode(unpack(packed, count)))


def _random_bits(source: Source, ring: Ring, shape: Shape, count: int) -> tuple[Words, Elements]:
    packed = source.uniform(BINARY, shape)
    return packed, _as_numbers(source, ring, packed, count)


def bits_to_numbers(session: Session, ring: Ring, bits: Words, count: int) -> Elements:
    """XOR-shared packed bits (rows, words) as additive shares (rows, count). Opens bits xor r."""
    packed, r = session.draw(_random_bits, ring, bits.shape, count)
    flipped = unpack(session.open(BINARY, bits ^ packed)[0], count).view(np.int8)
    signed = ring.multiply(r, ring.encode(1 - 2 * flipped))
    return ring.add(signed, ring.encode(flipped)) if session.leads else signed


class Factor:
    """Values (k, count) that bits multiply, as public values plus a shared mask that the dealer knows.

    The mask is a call, so that the dealer finds the new one when it replays a step. Unless `is_open`,
    `masked` is still a share, and is opened along with the first bits.
    """

    def __init__(
        self,
        session: Session,
        ring: Ring,
        masked: Elements,
        mask: Callable[[], Elements],
        is_open: bool = True,
    ) -> None:
        self._session, self._ring = session, ring
        self._masked, self._mask, self._is_open = masked, mask, is_open

    @staticmethod
    def of(session: Session, ring: Ring, x: Elements) -> "Factor":
        mask = Mask(ring, x.shape)
        return Factor(session, ring, ring.subtract(x, session.draw(mask.draw)), lambda: mask.value, False)

    def combined(self, linear: Operation, other: "Factor") -> "Factor":
        """Apply a linear function to the values of two factors that are open. Local."""
        assert self._is_open
        assert other._is_open
        one, two = self._mask, other._mask
        return Factor(
            self._session, self._ring, linear(self._masked, other._masked), lambda: linear(one(), two())
        )

    def _open(self) -> None:
        (self._masked,) = self._session.open(self._ring, self._masked)
        self._is_open = True

    def times(self, bits: Words) -> Elements:
        """Each row of packed bits times each row of values: (rows, k, count). One round; opens bits xor r."""
        session, ring, bit_mask = self._session, self._ring, Mask(BINARY, bits.shape)
        open_bits = partial(session.open, BINARY, bits ^ session.draw(bit_mask.draw))
        (flipped,) = open_bits() if self._is_open else session.together(open_bits, self._open)[0]
        r, products = session.draw(_bit_products, ring, self._masked.shape, bit_mask, self._mask)
        if session.index is not None:
            x = ring.add(self._mask(), self._masked) if session.leads else self._mask()
            _finish_products(unpack(flipped, r.shape[1]), r, self._masked, x, products)
        return products


def _bit_products(
    source: Source, ring: Ring, shape: Shape, bits: Mask, mask: Callable[[], Elements]
) -> tuple[Elements, Elements]:
    r = _as_numbers(source, ring, bits.value, shape[1])
    return r, source.derived(ring, (len(r), *shape), lambda: ring.multiply(r[:, None], mask()))


@kernel
def _finish_products(flipped: Elements, r: Elements, d: Elements, x: Elements, products: Elements) -> None:
    """Turn shares of r·a into shares of r·x, or of (1 - r)·x where the bit differs from r."""
    for row in range(products.shape[0]):
        for k in range(products.shape[1]):
            for i in range(products.shape[2]):
                product = plus(products[row, k, i], times(r[row, i], d[k, i]))
                other = minus(x[k, i], product)
                products[row, k, i] = other if flipped[row, i] else product

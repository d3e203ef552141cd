"""Exact products in one round: any bilinear map, squares, and a bit times a value."""

from collections.abc import Callable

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
    """Values (k, count) that bits multiply. They are masked and opened once, however many bits follow."""

    def __init__(self, session: Session, ring: Ring, x: Elements) -> None:
        self._session = session
        self._mask = Mask(ring, x.shape)
        self._masked = ring.subtract(x, session.draw(self._mask.draw))
        self._is_open = False

    def _opened(self) -> Elements:
        if not self._is_open:
            (self._masked,) = self._session.open(self._mask.ring, self._masked)
            self._is_open = True
        return self._masked

    def times(self, bits: Words) -> Elements:
        return times_bits(self._session, bits, self._mask, self._opened)


def times_bits(session: Session, bits: Words, mask: Mask, masked: Callable[[], Elements]) -> Elements:
    """Each row of packed bits times each row of values: (rows, k, count). One round; opens bits xor r.

    `masked` gives the public values less their mask, and may open them in the same round.
    """
    bit_mask = Mask(BINARY, bits.shape)
    hidden = bits ^ session.draw(bit_mask.draw)
    flipped, d = session.together(lambda: session.open(BINARY, hidden)[0], masked)
    r, products = session.draw(_bit_products, bit_mask, mask)
    x = mask.ring.add(mask.value, d) if session.leads else mask.value
    _finish_products(unpack(flipped, r.shape[1]), r, d, x, products)
    return products


def _bit_products(source: Source, bits: Mask, values: Mask) -> tuple[Elements, Elements]:
    ring = values.ring
    r = _as_numbers(source, ring, bits.value, values.shape[1])
    return r, source.derived(ring, (len(r), *values.shape), lambda: ring.multiply(r[:, None], values.value))


@kernel
def _finish_products(flipped: Elements, r: Elements, d: Elements, x: Elements, products: Elements) -> None:
    """Turn shares of r·a into shares of r·x, or of (1 - r)·x where the bit differs from r."""
    for row in range(products.shape[0]):
        for k in range(products.shape[1]):
            for i in range(products.shape[2]):
                product = plus(products[row, k, i], times(r[row, i], d[k, i]))
                other = minus(x[k, i], product)
                products[row, k, i] = other if flipped[row, i] else product

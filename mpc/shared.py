"""Arrays of shared fixed-point numbers."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veilboost.mpc import beaver, comparison, truncation
from veilboost.mpc.bits import Bits
from veilboost.mpc.rings import NARROW, WIDE, Elements, Ring, Shape, integers, spread
from veilboost.mpc.session import Session


class Shared:
    """One party's additive share of integers that stand for multiples of 2^-point.

    Sums, differences and public multiples are local. A product takes one round and adds its factors'
    points, so the caller rounds it. Every result is exact mod 2^bits; rounding and widening need the
    integers below 2^(bits - 2), and callers state why they are. Only the ring's bits travel, so a narrow
    ring is cheap. The default is all the bits of `elements`.
    """

    __slots__ = ("elements", "point", "ring", "session")
    __array_ufunc__ = None

    def __init__(
        self, session: Session, elements: Elements, point: int = 0, ring: Ring | None = None
    ) -> None:
        self.session = session
        self.elements = elements
        self.point = point
        self.ring: Ring = ring or integers(8 * elements.itemsize)

    @staticmethod
    def input(session: Session, values: ArrayLike, point: int, ring: Ring = NARROW) -> "Shared":
        """The sum of every party's private values, which must fit the ring. Bystanders pass zeros."""
        return Shared(
            session, ring.encode(np.rint(np.ldexp(np.asarray(values, np.float64), point))), point, ring
        )

    @staticmethod
    def public(session: Session, values: ArrayLike, point: int, ring: Ring = NARROW) -> "Shared":
        return Shared.input(session, np.multiply(values, session.leads), point, ring)

    @staticmethod
    def count(bits: Bits, ring: Ring = NARROW) -> "Shared":
        """Bits as the numbers 0 and 1. One round."""
        rows = bits.regrouped(-1).words
        numbers = beaver.bits_to_numbers(bits.session, ring, rows, bits.count)
        return Shared(bits.session, numbers.reshape(bits.shape), 0, ring)

    @staticmethod
    def stack(parts: Sequence["Shared"], axis: int = 0) -> "Shared":
        elements, point = _aligned(*parts)
        return parts[0].holding(np.stack(elements, axis), point)

    @staticmethod
    def concatenate(parts: Sequence["Shared"], axis: int = 0) -> "Shared":
        elements, point = _aligned(*parts)
        return parts[0].holding(np.concatenate(elements, axis), point)

    @property
    def shape(self) -> Shape:
        return self.elements.shape

    def __len__(self) -> int:
        return len(self.elements)

    def __iter__(self) -> Iterator["Shared"]:
        return (self[position] for position in range(len(self)))

    def holding(self, elements: Elements, point: int | None = None) -> "Shared":
        return Shared(self.session, elements, self.point if point is None else point, self.ring)

    def __getitem__(self, index: Any) -> "Shared":
        chosen = self.elements[index]
        return self.holding(chosen if chosen.ndim else np.atleast_1d(chosen))

    def reshape(self, *shape: int) -> "Shared":
        return self.holding(self.elements.reshape(shape))

    def rearranged(self, move: Callable[[Elements], Elements]) -> "Shared":
        """Apply a NumPy function that only moves or copies entries, or adds zeros."""
        return self.holding(move(self.elements))

    def broadcast(self, shape: Shape) -> "Shared":
        return self.holding(spread(self.elements, shape))

    def sum(self, axis: int) -> "Shared":
        return self.holding(np.atleast_1d(self.ring.sum(self.elements, axis)))

    def __add__(self, other: "Shared | float") -> "Shared":
        if isinstance(other, Shared):
            elements, point = _aligned(self, other)
            return self.holding(self.ring.add(*elements), point)
        if self.session.leads:
            return self.holding(self.ring.add(self.elements, self.ring.constant(self._whole(other))))
        return self

    __radd__ = __add__

    def __neg__(self) -> "Shared":
        return self * -1

    def __sub__(self, other: "Shared | float") -> "Shared":
        if isinstance(other, Shared):
            elements, point = _aligned(self, other)
            return self.holding(self.ring.subtract(*elements), point)
        return self + -other

    def __rsub__(self, other: float) -> "Shared":
        return -self + other

    def __mul__(self, other: "Shared | Bits | int | NDArray[np.integer]") -> "Shared":
        """Bits multiply along the trailing axes, which must have their shape. The rest broadcast."""
        ring = self.ring
        if isinstance(other, Shared):
            assert other.ring is ring
            shape = np.broadcast(self.elements, other.elements).shape
            product = beaver.bilinear(self.session, ring, ring.multiply, self.elements, other.elements, shape)
            return self.holding(product, self.point + other.point)
        if isinstance(other, Bits):
            assert self.shape[-len(other.shape) :] == other.shape, (self.shape, other.shape)
            flat = other.rearranged(lambda flags: flags.reshape(1, -1))
            return Multiplicand(self.reshape(-1, flat.count)).times(flat).reshape(*self.shape)
        factor = ring.constant(other) if isinstance(other, int) else ring.encode(other)
        return self.holding(ring.multiply(self.elements, factor))

    def squared(self) -> "Shared":
        return self.holding(beaver.square(self.session, self.ring, self.elements), 2 * self.point)

    def scaled(self, factor: float, precision: int) -> "Shared":
        """Times a public number, itself rounded to `precision` fractional bits. Local."""
        return (self * round(math.ldexp(factor, precision))).shifted(-precision)

    def shifted(self, exponent: int) -> "Shared":
        """Times 2^exponent, by moving the point. Free."""
        return self.holding(self.elements, self.point - exponent)

    def at(self, point: int) -> "Shared":
        """The same numbers with as many or more fractional bits. Local."""
        return (
            self
            if point == self.point
            else self.holding((self * (1 << (point - self.point))).elements, point)
        )

    def rounded(self, point: int, ring: Ring | None = None) -> "Shared":
        """To `point` fractional bits, without bias, and into `ring` if given. At most one round."""
        target = ring or self.ring
        if point >= self.point and target.bits <= self.ring.bits:
            return self.modulo(target.bits).at(point)
        shift = max(self.point - point, 0)
        result = truncation.truncate(self.session, self.ring, self.elements, shift, target)
        return Shared(self.session, result, self.point - shift, target).at(point)

    def coarse(self, point: int) -> "Shared":
        """To fewer fractional bits, within half a unit for each party. The ring loses as many. Local."""
        shift = self.point - point
        result = truncation.coarsen(self.ring, self.elements, shift)
        return Shared(self.session, result, point, integers(self.ring.bits - shift))

    def modulo(self, bits: int) -> "Shared":
        """The same numbers in a narrower ring. Local."""
        assert bits <= self.ring.bits
        return Shared(self.session, integers(bits).convert(self.elements), self.point, integers(bits))

    def widened(self, ring: Ring = WIDE) -> "Shared":
        """The same numbers in `ring`. Negative integers must be above -7/8 · 2^(bits - 2). One round."""
        if ring.bits <= self.ring.bits:
            return self.modulo(ring.bits)
        result = truncation.widen(self.session, self.ring, self.elements, ring)
        return Shared(self.session, result, self.point, ring)

    def below(self, *thresholds: float, ignore: int = 0) -> Bits:
        """Compare with public thresholds, along a new first axis. Three rounds.

        Ignoring low bits is cheaper: a number less than 2^(ignore - point) below may then count as not below.
        """
        limits = [self._whole(threshold) for threshold in thresholds]
        words = comparison.less_than(self.session, self.ring, self.elements.reshape(-1), limits, ignore)
        bits = Bits(self.session, words, self.elements.size)
        return bits if len(self.shape) == 1 else bits.rearranged(lambda flags: flags.reshape(-1, *self.shape))

    def __lt__(self, other: "Shared | float") -> Bits:
        return (self - other).below(0)[0]

    def __gt__(self, other: "Shared | float") -> Bits:
        return (-(self - other)).below(0)[0]

    def __ge__(self, other: "Shared | float") -> Bits:
        return ~(self < other)

    def clamped(self, low: float, high: float) -> "Shared":
        """The numbers brought into [low - 1/16, high + 1/16]. Those in [low, high] stay. Four rounds."""
        below = self.below(low, high + 1 / 16, ignore=self.point - 4)
        inside, counts = self.session.together(
            lambda: self * (below[0] ^ below[1]), lambda: Shared.count(below, self.ring)
        )
        return inside + counts[0].scaled(low, self.point) + (1 - counts[1]).scaled(high, self.point)

    def reveal(self, kind: str, recipient: int | None = None) -> NDArray[np.float64]:
        """Open to one party, or to all. Whoever is not told gets zeros."""
        return self.ring.decode(self.session.reveal(kind, self.ring, self.elements, recipient), self.point)

    def _whole(self, value: float) -> int:
        return round(math.ldexp(value, self.point))


def _aligned(*parts: Shared) -> tuple[list[Elements], int]:
    """The parts' elements at the finest of their points, and that point."""
    assert len({part.ring for part in parts}) == 1
    point = max([part.point for part in parts])
    return [part.at(point).elements for part in parts], point


def minimum(x: Shared, y: Shared) -> Shared:
    """Exact. Four rounds."""
    return y + (x - y) * (x < y)


class Multiplicand:
    """Numbers (k, count) that many rows of bits will multiply, at the cost of one opening for them all."""

    def __init__(self, numbers: Shared) -> None:
        self._point, self._ring = numbers.point, numbers.ring
        self._factor = beaver.Factor.of(numbers.session, numbers.ring, numbers.elements)

    def times(self, bits: Bits) -> Shared:
        """Bits (rows, count) give products (rows, k, count). One round."""
        return Shared(bits.session, self._factor.times(bits.words), self._point, self._ring)

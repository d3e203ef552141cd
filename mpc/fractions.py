"""The first of the largest fractions, with a tolerance for ties, and without dividing.

A later entry beats an earlier one if N'·D exceeds R·D', where R is the earlier N raised by the tolerance.
Each stage of the tournament opens every N and D once, under a mask. That opening yields R, as a truncation,
the cross products, as a Beaver product, and the entries that advance.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from veilboost.mpc import beaver, truncation
from veilboost.mpc.argmax import Groups, matches, tournament
from veilboost.mpc.bits import Bits
from veilboost.mpc.native import kernel, minus, times
from veilboost.mpc.rings import Elements, Ring, Shape, integers
from veilboost.mpc.session import Mask, Source
from veilboost.mpc.shared import Shared

TIE_BITS = 24  # As many as float32 has.


@dataclass(frozen=True)
class Tolerance:
    """A later fraction must exceed an earlier f by more than f / 2^TIE_BITS + `absolute` to beat it."""

    absolute: float = 0
    units: int = 0  # Added to the earlier numerator, in its last place, to cover how numerators were rounded.
    ignored_bits: int = 0  # A lead of at most 2^ignored_bits in the cross products may count as a tie.


def first_largest_fraction(numerator: Shared, denominator: Shared, tolerance: Tolerance) -> Bits:
    """One-hot bits (rows, entries) that mark the winner of each row.

    Denominators are positive. As integers, cross products and their differences must be below 2^(bits - 1) in
    size, and 2^TIE_BITS times an entry's tolerance below 2^(bits - 2).
    """
    slope = round(tolerance.absolute * 2.0 ** (TIE_BITS + numerator.point - denominator.point))
    field = Shared.stack([part.shifted(part.point) for part in (numerator, denominator)])
    return tournament(field, partial(_Fractions, tolerance=tolerance, slope=slope))


def _allowance(ring: Ring, entries: Elements, slope: int) -> Elements:
    """2^TIE_BITS times the tolerance of each seat but the last. It is linear, so it suits masks too."""
    return ring.add(entries[0, :-1], ring.multiply(entries[1, :-1], ring.constant(slope)))


def _masks(source: Source, ring: Ring, shape: Shape, slope: int, leads: Mask) -> tuple[Elements, ...]:
    """r, the parts that truncate its allowance, and their products with the denominators' masks."""
    r = source.uniform(ring, shape)
    pairs = earlier, later = matches(shape[1])
    high, top = truncation.mask_parts(source, ring, _allowance(ring, r, slope), TIE_BITS, ring)
    by_match = (len(earlier), shape[2])
    crossed = source.derived(ring, by_match, lambda: _cross(ring.add(r[0, :-1], high), r[0], r[1], pairs))
    few = integers(TIE_BITS)
    wrapped = source.derived(few, by_match, lambda: few.convert(top)[earlier] * few.convert(r[1])[later])
    leads.value = ring.subtract(r[:, :1], r[:, 1:]).reshape(leads.shape)
    return r, high, top, crossed, ring.convert(wrapped)


class _Fractions(Groups):
    """The parts are numerators and denominators."""

    def __init__(self, seated: Shared, tolerance: Tolerance, slope: int) -> None:
        super().__init__(seated)
        self._tolerance, self._slope = tolerance, slope
        _, size, groups = seated.shape
        self._leads = Mask(seated.ring, (2, (size - 1) * groups))  # Hides each entry less its group's first.
        self._opened: Elements

    def later_wins(self) -> Bits:
        """Four or five rounds; opens the entries + r."""
        session, ring, x = self.seated.session, self.seated.ring, self.seated.elements
        pairs = matches(x.shape[1])
        r, r_high, r_top, crossed, wrapped = session.draw(_masks, ring, x.shape, self._slope, self._leads)
        self._opened = c = session.open(ring, ring.add(x, r))[0]
        c_high, wrap = truncation.opened_parts(ring, _allowance(ring, c, self._slope), TIE_BITS, ring)
        c_high = ring.add(c_high, ring.constant(self._tolerance.units))
        raised = ring.add(ring.subtract(x[0, :-1], r_high), ring.multiply(wrap, r_top))
        if session.leads:
            raised = ring.add(raised, c_high)
        # Each denominator is its opened value less its mask, and the numerators times the mask go alike.
        by_opened = _cross(raised, x[0], c[1], pairs)
        by_mask = ring.subtract(_cross(ring.add(c[0, :-1], c_high), c[0], r[1], pairs), crossed)
        margins = ring.subtract(by_opened, ring.add(by_mask, ring.multiply(wrap[pairs[0]], wrapped)))
        return self.seated.holding(margins).below(0, ignore=self._tolerance.ignored_bits)[0]

    def advance(self, won: Bits) -> Shared:
        seated, c = self.seated, self._opened
        masked = seated.ring.subtract(c[:, 1:], c[:, :1]).reshape(self._leads.shape)
        bits = won[1:].rearranged(lambda flags: flags.reshape(1, -1))
        mask = self._leads
        leads = seated.holding(
            beaver.Factor(seated.session, seated.ring, masked, lambda: mask.value).times(bits.words)
        )
        return seated[:, 0] + leads.reshape(2, -1, won.count).sum(1)


@kernel
def _cross(
    raised: Elements, numerators: Elements, denominators: Elements, pairs: NDArray[np.intp]
) -> Elements:
    """For each match, a number that is negative if the later entry wins."""
    margins = np.empty((pairs.shape[1], raised.shape[1]), raised.dtype)
    for match in range(len(margins)):
        i, j = pairs[0, match], pairs[1, match]
        for group in range(margins.shape[1]):
            margins[match, group] = minus(
                times(raised[i, group], denominators[j, group]),
                times(numerators[j, group], denominators[i, group]),
            )
    return margins

"""Dropping low bits and changing rings, for any number of parties."""

from veilboost.mpc.rings import Elements, Ring, Shape
from veilboost.mpc.session import Session, Source


def _truncation_mask(
    source: Source, ring: Ring, shape: Shape, shift: int, target: Ring
) -> tuple[Elements, Elements, Elements]:
    r = source.uniform(ring, shape)
    high = source.derived(target, shape, lambda: _high_bits(ring, r, shift, target))
    return r, high, source.derived(target, shape, lambda: _high_bits(ring, r, ring.bits - 1, target))


def _high_bits(ring: Ring, x: Elements, shift: int, target: Ring) -> Elements:
    return target.convert(ring.high_bits(x, shift))


def truncate(session: Session, ring: Ring, x: Elements, shift: int, target: Ring) -> Elements:
    """x / 2^shift in the target ring, for |x| < 2^(bits - 2). One round; opens x + r.

    The result is one of the two nearest integers, at random and without bias, and exact when shift is 0.
    An offset makes x non-negative with a clear top bit, so c = x + r wrapped around exactly when the top
    bit of r is set and that of c is not.
    """
    r, r_high, r_top = session.draw(_truncation_mask, ring, x.shape, shift, target)
    offset = 1 << (ring.bits - 2)
    c = ring.add(session.open(ring, ring.add(x, r))[0], ring.constant(offset))
    could_wrap = target.subtract(_high_bits(ring, c, ring.bits - 1, target), target.constant(1))
    wrap = target.multiply(target.multiply(could_wrap, r_top), target.constant(-(1 << (ring.bits - shift))))
    result = target.subtract(wrap, r_high)
    if session.leads:
        public = target.subtract(_high_bits(ring, c, shift, target), target.constant(offset >> shift))
        result = target.add(result, public)
    return result

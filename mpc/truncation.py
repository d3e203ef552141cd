"""Dropping low bits and changing rings, for any number of parties."""

from veilboost.mpc.rings import Elements, Ring, Shape, integers
from veilboost.mpc.session import Session, Source

_TOP_BYTE = integers(8)


def mask_parts(
    source: Source, ring: Ring, r: Elements, shift: int, target: Ring
) -> tuple[Elements, Elements]:
    """The high bits of a mask, and its top bit, in as small a ring as a wrap-around needs."""
    high = source.derived(target, r.shape, lambda: target.convert(ring.high_bits(r, shift)))
    if target.bits <= ring.bits - shift:
        return high, target.zeros(r.shape)
    above = integers(target.bits - (ring.bits - shift))
    top = source.derived(above, r.shape, lambda: above.convert(ring.high_bits(r, ring.bits - 1)))
    return high, target.convert(top)


def opened_parts(ring: Ring, c: Elements, shift: int, target: Ring) -> tuple[Elements, Elements]:
    """From c = x + r, the public terms of x / 2^shift = first + second·(top bit of r) - (high bits of r).

    An offset makes x non-negative with a clear top bit, so c wrapped around exactly when the top bit of r is
    set and that of c is not.
    """
    offset = 1 << (ring.bits - 2)
    c = ring.add(c, ring.constant(offset))
    high = target.subtract(target.convert(ring.high_bits(c, shift)), target.constant(offset >> shift))
    return high, target.constant(1 << (ring.bits - shift), 0)[ring.top_bit(c)]


def _mask(source: Source, ring: Ring, shape: Shape, shift: int, target: Ring) -> tuple[Elements, ...]:
    r = source.uniform(ring, shape)
    return r, *mask_parts(source, ring, r, shift, target)


def truncate(session: Session, ring: Ring, x: Elements, shift: int, target: Ring) -> Elements:
    """x / 2^shift in the target ring, for |x| < 2^(bits - 2). One round; opens x + r.

    The result is one of the two nearest integers, at random and without bias, and exact when shift is 0.
    """
    r, r_high, r_top = session.draw(_mask, ring, x.shape, shift, target)
    c_high, wrap = opened_parts(ring, session.open(ring, ring.add(x, r))[0], shift, target)
    result = target.subtract(target.multiply(wrap, r_top), r_high)
    return target.add(result, c_high) if session.leads else result


def widen(session: Session, ring: Ring, x: Elements, target: Ring) -> Elements:
    """x in a wider ring, exactly, for -7/8 · 2^(bits - 2) < x < 2^(bits - 2). One round; opens one byte + r.

    Each share is its top byte and a rest. The rests add up as they are, without wrapping around. The top
    bytes are shares of a number at most seven below the top byte of x, and only that needs converting.
    """
    rest = ring.bits - _TOP_BYTE.bits
    top = _TOP_BYTE.convert(ring.high_bits(x, rest))
    converted = truncate(session, _TOP_BYTE, top, 0, integers(target.bits - rest))
    low = integers(rest)
    return target.add(
        target.multiply(target.convert(converted), target.constant(1 << rest)),
        target.convert(low.reduce(low.convert(x))),
    )


def coarsen(ring: Ring, x: Elements, shift: int) -> Elements:
    """x / 2^shift, for any x, in a ring of `shift` fewer bits. Local.

    Each party rounds its own share, so the result is off by at most half a unit for each party.
    """
    rounded = ring.high_bits(ring.add(x, ring.constant(1 << shift >> 1)), shift)
    return integers(ring.bits - shift).convert(rounded)

"""The exponential function, and softmax.

After c = x + r is opened, write c and r as multiples of 8 plus a rest. Then e^x is e^(8·d)·e^(c's rest)
times e^-(r's rest), where d is the difference of the multiples. If d can take n values, the dealer shares the
last factor in one of n slots, chosen by r's multiple mod n. The parties weigh each slot by the public rest.
"""

import math
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import NDArray

from veilboost.mpc.division import divide
from veilboost.mpc.native import kernel
from veilboost.mpc.rings import NARROW, WIDE, Elements, Ring, Words, integers
from veilboost.mpc.session import Source
from veilboost.mpc.shared import Shared

INPUT_POINT = 32
LOWEST, HIGHEST = -31, 23
RELATIVE_ERROR = 1e-9
ABSOLUTE_ERROR = 5e-14
SOFTMAX_POINT = 30
_REST_BITS = INPUT_POINT + 3
# All parties must get identical public factors on any machine, so no library exponential is used for them.
_E = sum(Fraction(1, math.factorial(k)) for k in range(30))


@cache
def _steps(multiples: range, point: int) -> NDArray[np.float64]:
    """e^(8·d) at position d mod n."""
    return np.roll([float(_E ** (8 * d) * 2**point) for d in multiples], multiples.start)


def _slots(source: Source, ring: Ring, count: int, slots: int, point: int) -> tuple[Words, Elements]:
    r = source.uniform(NARROW, (count,))

    def compute() -> Elements:
        only_first = np.ldexp(np.eye(slots)[0], point)
        return ring.encode(_by_slot(r, only_first, 1 / _power_of_rest(r)))

    return r, source.derived(ring, (slots, count), compute)


def power(x: Shared, multiples: range, ring: Ring, dealt_point: int, public_point: int) -> Shared:
    """e^x for a vector x with 32 fractional bits, with x / 8 between the first and last of 2^k `multiples`.

    It is the product of a dealt factor in (e^-8, 1] and a public one, each rounded to its own point. One
    round; opens x + r.
    """
    assert x.point == INPUT_POINT
    session, slots = x.session, len(multiples)
    r, dealt = session.draw(_slots, ring, len(x), slots, dealt_point)
    (c,) = session.open(integers(_REST_BITS + slots.bit_length() - 1), x.elements + r)
    factors = ring.encode(_by_slot(c, _steps(multiples, public_point), _power_of_rest(c)))
    return Shared(session, ring.multiply(dealt, factors), dealt_point + public_point, ring).sum(0)


def exponential(x: Shared, highest: float = HIGHEST) -> Shared:
    """e^min(x, highest) mod 2^128, with 90 fractional bits, for x with 32 of them and |x| < 2^30.

    Within RELATIVE_ERROR plus ABSOLUTE_ERROR; up to 1/16 past `highest`, x may count as it is. Five rounds.
    """
    assert highest <= HIGHEST
    clamped = x.reshape(-1).clamped(LOWEST, highest)
    return power(clamped, range(-4, 4), WIDE, dealt_point=42, public_point=48).reshape(*x.shape)


def shifted_exponentials(x: Shared) -> tuple[Shared, Shared]:
    """A shift near the largest x along the first axis, and e^(x - shift), whose sum is in [1/2, 2·len(x))."""
    largest = x
    while (half := len(largest) // 2) > 0:
        lead = largest[:half] - largest[half : 2 * half]
        larger = largest[:half] - lead * lead.below(0, ignore=INPUT_POINT - 4)[0]
        largest = Shared.concatenate([larger, largest[2 * half :]])
    return largest[0], exponential(x - largest, highest=1).rounded(SOFTMAX_POINT, NARROW)


def softmax(x: Shared) -> Shared:
    """Along the first axis, of up to 64 entries, within 1e-8·len(x), for x as `exponential` takes it."""
    _, powers = shifted_exponentials(x)
    inverse = divide(Shared.public(x.session, 1, SOFTMAX_POINT), powers.sum(0), 1 / 2, 2 * len(x))
    return (powers * inverse.rounded(SOFTMAX_POINT, NARROW)).rounded(SOFTMAX_POINT)


@kernel
def _power_of_rest(x: Words) -> NDArray[np.float64]:
    """e to what x has beyond a multiple of 8, as the 64th power of a short series."""
    powers = np.empty(len(x))
    for i in range(len(x)):
        rest = np.int64(x[i] & np.uint64((1 << _REST_BITS) - 1))
        power = 1.0
        for k in range(10, 0, -1):
            power = 1 + power * (rest * 2.0 ** -(INPUT_POINT + 6)) * (1 / k)
        for _ in range(6):
            power *= power
        powers[i] = power
    return powers


@kernel
def _by_slot(x: Words, steps: NDArray[np.float64], factors: NDArray[np.float64]) -> NDArray[np.float64]:
    """(slots, count): each factor times the step from the slot to x's multiple of 8, as whole numbers."""
    result = np.empty((len(steps), len(x)))
    for slot in range(len(steps)):
        for i in range(len(x)):
            difference = np.int64(x[i] >> np.uint64(_REST_BITS)) - slot
            result[slot, i] = np.rint(steps[difference & (len(steps) - 1)] * factors[i])
    return result

"""The logistic function, its derivative and its integral.

All three are smooth functions of E = e^-|x| on [0, 1], and there six waves of period 4 fit each. After
c = E + r is opened, a wave in c - r is a public combination of the dealer's shares of the same wave in r.
"""

import numpy as np
from numpy.typing import NDArray

from veilboost.mpc.bits import Bits
from veilboost.mpc.exponential import INPUT_POINT, power
from veilboost.mpc.native import kernel
from veilboost.mpc.rings import NARROW, Words, integers
from veilboost.mpc.session import Source
from veilboost.mpc.shared import Multiplicand, Shared

ERROR = 1e-7
_CLAMP = 20  # A multiple of four.
_BLUR_BITS = 5  # Within 2^-5 below zero, x may count as positive. All three formulas hold for either sign.
_POINT = 30
_FACTOR_POINT = 31
_TERMS = 6
_TILE = 256

# Minimax fits in v = E·e^(-1/32) on [0, 1]. The error counts thirty times where v is near 0, and near 1, so
# that both signs give the same answer there. Columns: 1/(1 + E) - 1/2, E/(1 + E)² and ln(1 + E). Rows: the
# constant, then cos(k·v·π/2) and then sin(k·v·π/2) for k from 1 to 6.
_FITS = np.array(
    [
        [1.48089342561, -4.08667963711, -0.09691334156],
        [-0.55080651530, 3.30589514433, -0.21656431016],
        [-0.81503384792, 2.19914494519, 0.46200034242],
        [0.45210422671, -1.75057390816, -0.16350326301],
        [-0.05969055931, 0.31602844371, 0.01058770434],
        [-0.00937259019, 0.02374096960, 0.00509630971],
        [0.00190586012, -0.00755595627, -0.00070344165],
        [-2.18793112632, 6.36647784504, 1.18046006551],
        [0.82988891181, -3.53901999989, -0.21627329530],
        [0.07524103242, 0.06301074312, -0.08275553621],
        [-0.11410805692, 0.40394851215, 0.04760482443],
        [0.02102944066, -0.09128794611, -0.00669881792],
        [-0.00051865074, 0.00333312232, 0.00004263636],
    ]
)


def sigmoid(x: Shared, integral: bool = False) -> Shared:
    """p and p(1 - p), stacked, for x with 32 fractional bits and |x| < 2^30.

    With `integral`, ln(1 + e^x) is a third. All are within ERROR. Beyond ±20, where many rows may add up,
    their bias is below 1e-8. Eight rounds; opens masked values only.
    """
    assert x.point == INPUT_POINT
    session, flat = x.session, x.reshape(-1)
    below = flat.below(-_CLAMP, 0, _CLAMP, ignore=INPUT_POINT - _BLUR_BITS)
    negative, inside = below[1], Bits.stack([below[0] ^ below[1], below[1] ^ below[2]])
    # Mod 32, a multiple of the clamp depends on only three bits of its factor.
    sides, outside = session.together(
        lambda: Multiplicand(flat.modulo(INPUT_POINT + 5)[None]).times(inside)[:, 0],
        lambda: Shared.count(~(below[0] ^ below[2]), integers(3)),
    )
    size = sides[1] - sides[0] + sides.holding(outside.elements, 0) * _CLAMP
    v = power(-size - 2.0**-_BLUR_BITS, range(-3, 1), NARROW, dealt_point=36, public_point=26)
    odd, *even = _fitted(v.coarse(_POINT), 2 + integral)
    signed, positive_part = session.together(
        lambda: odd - odd * negative * 2, lambda: flat * ~negative if integral else flat
    )
    centred, slope, *logarithm = Shared.stack([signed, *even]).widened(NARROW)
    results = [centred + 0.5, slope, *(part + positive_part for part in logarithm)]
    return Shared.stack(results).reshape(-1, *x.shape)


def _waves(source: Source, count: int) -> tuple[Words, Words]:
    r = source.uniform(NARROW, (count,))
    return r, source.derived(NARROW, (_TERMS, 2, count), lambda: _tabulate(r))


def _fitted(v: Shared, count: int) -> list[Shared]:
    """The first `count` fits, in v's own format, which wraps around at 4. One round; opens v + r."""
    r, waves = v.session.draw(_waves, len(v))
    (c,) = v.session.open(v.ring, v.elements + r)
    sums = _sum_series(c, waves, np.ldexp(_FITS[1:, :count], _FACTOR_POINT))
    fits = Shared(v.session, sums, 2 * _FACTOR_POINT)
    return [(fit + constant).coarse(_POINT) for fit, constant in zip(fits, _FITS[0, :count], strict=True)]


@kernel
def _first_waves(v: Words, waves: NDArray[np.float64]) -> None:
    """Fill rows with the cosine and sine of v·π/2, twice. All parties must agree, so no library sine."""
    for i in range(len(v)):
        # Half the angle, in [-π/2, π/2), where ten terms of each Taylor series are enough.
        half = np.float64(np.int32(v[i])) * (np.pi / 2.0**32)
        cosine = sine = 1.0
        for k in range(20, 0, -2):
            cosine = 1 - cosine * (half * half) * (1 / (k * (k - 1)))
            sine = 1 - sine * (half * half) * (1 / (k * (k + 1)))
        sine *= half
        waves[0, i] = waves[2, i] = cosine * cosine - sine * sine
        waves[1, i] = waves[3, i] = 2 * cosine * sine


@kernel
def _next_waves(waves: NDArray[np.float64]) -> None:
    """Step the first two rows to the next harmonic."""
    for i in range(_TILE):
        cosine, sine = waves[0, i], waves[1, i]
        waves[0, i] = cosine * waves[2, i] - sine * waves[3, i]
        waves[1, i] = sine * waves[2, i] + cosine * waves[3, i]


@kernel
def _whole(value: float) -> np.uint64:
    """Rounds a float below 2^51: once 1.5·2^52 is added, its low bits are the integer. This vectorises."""
    return np.uint64(np.float64(value + 1.5 * 2.0**52).view(np.uint64) - np.uint64(0x4338 << 48))


@kernel
def _tabulate(r: Words) -> Words:
    table = np.empty((_TERMS, 2, len(r)), np.uint64)
    waves = np.zeros((4, _TILE))
    for start in range(0, len(r), _TILE):
        _first_waves(r[start : start + _TILE], waves)
        for term in range(_TERMS):
            for kind in range(2):
                row = table[term, kind, start : start + _TILE]
                for i in range(len(row)):
                    row[i] = _whole(2.0**_FACTOR_POINT * waves[kind, i])
            _next_waves(waves)
    return table


@kernel
def _sum_series(c: Words, table: Words, amplitudes: NDArray[np.float64]) -> Words:
    series = np.zeros((amplitudes.shape[1], len(c)), np.uint64)
    waves = np.zeros((4, _TILE))
    for start in range(0, len(c), _TILE):
        _first_waves(c[start : start + _TILE], waves)
        for term in range(_TERMS):
            cosine, sine = table[term, 0, start : start + _TILE], table[term, 1, start : start + _TILE]
            for fit in range(len(series)):
                total = series[fit, start : start + _TILE]
                a, b = amplitudes[term, fit], amplitudes[_TERMS + term, fit]
                for i in range(len(total)):
                    total[i] += (
                        _whole(a * waves[0, i] + b * waves[1, i]) * cosine[i]
                        + _whole(a * waves[1, i] - b * waves[0, i]) * sine[i]
                    )
            _next_waves(waves)
    return series

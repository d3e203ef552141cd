"""Normalising, dividing and taking logarithms of shared numbers whose size is unknown."""

import math

import numpy as np
from numpy.typing import NDArray

from veilboost.mpc.rings import NARROW, WIDE, Ring
from veilboost.mpc.shared import Shared

QUOTIENT_POINT = 50
MAX_QUOTIENT = 2.0**22
LOG_ERROR = 1e-6
_MANY_COMPARISONS = 1 << 14
_COARSE_OCTAVES = 8
_NARROW_POINT = 30
_LOG_TERMS = 10


def _octaves(x: Shared, floor: float, ceiling: float | None) -> range:
    top = x.ring.bits - 2 if ceiling is None else math.ceil(math.log2(ceiling)) + x.point
    return range(max(math.floor(math.log2(floor)) + x.point, 0), top)


def _reached(x: Shared, exponents: range, ring: Ring, ignore: int = 0) -> Shared:
    """(exponents, x flattened): 1 where the integer behind x is at least 2^exponent."""
    reached = ~x.reshape(-1).below(
        *(math.ldexp(1, exponent - x.point) for exponent in exponents), ignore=ignore
    )
    return Shared.count(reached.rearranged(np.ravel), ring).reshape(len(exponents), -1)


def _scale(x: Shared, reached: Shared, exponents: range, top: int) -> Shared:
    """2^(top - e) as an integer, for the first exponent e that x does not reach, or 0 if it reaches none."""
    scales = 1 << (top - np.array([*exponents[1:], exponents.stop]))
    steps: NDArray[np.int64] = np.diff(scales, prepend=0)
    return (reached * steps[:, None]).sum(0).reshape(*x.shape).shifted(x.point - top)


def normaliser(x: Shared, floor: float, ring: Ring = NARROW, ceiling: float | None = None) -> Shared:
    """A power of two z with 0.49 < x·z < 1, in `ring`, for x below `ceiling` or a quarter of its ring.

    z is 0 where x is below `floor`, rounded down to a power of two. x·z has bits - 2 fractional bits. Four
    rounds, or ten for a large array, where it pays to find the size coarsely first.
    """
    exponents, top = _octaves(x, floor, ceiling), x.ring.bits - 2
    if x.elements.size * len(exponents) < _MANY_COMPARISONS or len(exponents) < 2 * _COARSE_OCTAVES:
        return _scale(x, _reached(x, exponents, ring), exponents, top)
    coarse = range(exponents.start, exponents.stop, _COARSE_OCTAVES)
    first = _scale(x, _reached(x, coarse, ring), coarse, top)
    partly = x * first.widened(x.ring)
    fine = range(top - _COARSE_OCTAVES, top)
    return first * _scale(partly, _reached(partly, fine, ring, ignore=fine.start - 6), fine, top)


def divide(numerator: Shared, denominator: Shared, floor: float, ceiling: float | None = None) -> Shared:
    """numerator / denominator mod 2^128, or 0 where the denominator is below `floor` (see `normaliser`).

    The denominator is mod 2^64 and the numerator in either ring, both with integers below 2^62; they
    broadcast. For quotients below MAX_QUOTIENT the error is at most 2^-27·|quotient| + 2^-47. The result has
    QUOTIENT_POINT fractional bits. Seventeen rounds, and more as `normaliser` takes.
    """
    session = numerator.session
    scale, top = session.together(
        lambda: normaliser(denominator, floor, NARROW, ceiling),
        lambda: numerator.rounded(numerator.point, WIDE),
    )
    top, inverse = session.together(
        lambda: (top * scale.widened()).rounded(QUOTIENT_POINT),
        lambda: _reciprocal((denominator * scale).rounded(_NARROW_POINT)),
    )
    return (top * inverse).rounded(QUOTIENT_POINT)


def _reciprocal(x: Shared) -> Shared:
    """For x in (0.49, 1), mod 2^128.

    A line gives a guess y whose error e = 1 - x·y is below 1/15, and 1/(1 - e) = (1 + e)(1 + e²)(1 + e⁴)...
    """
    inverse = (45 / 16 - x.scaled(15 / 8, 3)).rounded(_NARROW_POINT)
    error = 1 - (x * inverse).rounded(_NARROW_POINT)
    for _ in range(2):
        inverse, error = _refine(inverse, error)
    return (inverse * (1 + error)).rounded(_NARROW_POINT, WIDE)


def _refine(inverse: Shared, error: Shared) -> tuple[Shared, Shared]:
    return inverse.session.together(
        lambda: (inverse * (1 + error)).rounded(_NARROW_POINT), lambda: error.squared().rounded(_NARROW_POINT)
    )


def logarithm(x: Shared, floor: float, ceiling: float) -> Shared:
    """ln x within LOG_ERROR, with 32 fractional bits, for x mod 2^64 in [floor, ceiling). Fifteen rounds."""
    exponents = _octaves(x, floor, ceiling)
    reached = _reached(x, exponents, NARROW)
    # x·z = (3 + t)/4 with |t| <= 1, and the series of ln(1 + t/3) gains a factor of three with each term.
    powers = (((x * _scale(x, reached, exponents, 60)).shifted(2) - 3).rounded(_NARROW_POINT))[None]
    while len(powers) < _LOG_TERMS:
        higher = (powers[: _LOG_TERMS - len(powers)] * powers[-1:]).rounded(_NARROW_POINT)
        powers = Shared.concatenate([powers, higher])
    terms = np.array([round(-(2**_NARROW_POINT) / (k * (-3) ** k)) for k in range(1, _LOG_TERMS + 1)])
    series = (powers.reshape(_LOG_TERMS, -1) * terms[:, None]).sum(0).shifted(-_NARROW_POINT).rounded(32)
    doublings = reached.sum(0) + (exponents.start - x.point)
    return (series + doublings.scaled(math.log(2), 32) + math.log(3 / 4)).reshape(*x.shape)

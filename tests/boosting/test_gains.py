"""The fractions of the split search against plain arithmetic, in cases that whole jobs seldom reach."""

import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.mpc.harness import party_counts, quick, reals, run
from veilboost.boosting.clipped_gains import clipped_gains
from veilboost.boosting.gains import fractional_gains
from veilboost.boosting.histograms import Level
from veilboost.boosting.precision import MAX_LEAF, WEIGHT_POINT, Precision
from veilboost.boosting.scaling import Penalties
from veilboost.mpc.fractions import first_largest_fraction


def precision_of(exponent, parties, noise_bits=19):
    return Precision(2.0**exponent, 62 - exponent, math.ldexp(parties, noise_bits - 62 + exponent))


def winners(parties, precision, total, left, reg_lambda, least, limits=None, splits_always=False):
    """For each node, the winning candidate, or -1."""

    def protocol(total, left, penalties, limits):
        common = Level(total[:, None, :, 0], left[:, None]), Penalties(*penalties, None), precision, []
        contest = clipped_gains(*common, limits) if clips else fractional_gains(*common, splits_always)
        return first_largest_fraction(contest.numerator, contest.denominator, contest.tolerance)

    clips = limits is not None
    inputs = [reals(values, precision.point) for values in (total, left, [reg_lambda, 0, least, 1e-6])]
    return run(parties, protocol, *inputs, reals(limits if clips else [0], WEIGHT_POINT)).argmax(1) - 1


@settings(quick, max_examples=12)
@given(
    party_counts, st.sampled_from([9, 17, 25]), st.sampled_from([19, 25]), st.sampled_from([0, 1e-3, 1 / 4])
)
@example(2, 32, 19, 1 / 4)  # The largest lambda.
def test_clipped_gains_up_to_the_bounds(parties, exponent, noise_bits, reg_lambda):
    precision, random = precision_of(exponent, parties, noise_bits), np.random.default_rng(exponent)
    half, reg_lambda = precision.bound / 2, reg_lambda * precision.bound
    # The last two nodes are held as far from zero as an ancestor's weight can be.
    furthest = half / (half + reg_lambda)
    limits = [(-MAX_LEAF, MAX_LEAF), (-0.3, 0.2), (0.1, MAX_LEAF), (-0.5, -0.2), (0.05, 1)]
    limits = np.array([*limits, (furthest, MAX_LEAF), (-MAX_LEAF, -furthest)]).T[..., None]
    left = np.stack([random.uniform(-1, 1, (7, 32)) / 2, random.uniform(0.01, 0.99, (7, 32))]) * half
    total = np.stack([random.uniform(-1, 1, (7, 1)) / 2, np.ones((7, 1))]) * half
    # In this node every child is held at the least weight, so no split gains anything.
    left[0, 4], total[0, 4] = abs(left[0, 4]), half / 2

    def value(sums):
        weight = np.clip(-sums[0] / (sums[1] + reg_lambda), *limits)
        return -2 * sums[0] * weight - (sums[1] + reg_lambda) * weight**2

    gains = value(left) + value(total - left) - value(total)
    found = winners(parties, precision, total, left, reg_lambda, precision.noise, limits)
    assert (found == np.where(gains.max(axis=1) > 1e-6, gains.argmax(axis=1), -1)).all()


@pytest.mark.parametrize("parties", [2, 8])
@pytest.mark.parametrize(("least", "reg_lambda"), [(1, 1), (1, 0), (0, 0), (0, 100), (0.25, 100)])
def test_one_comparison_checks_the_weights_of_both_children(parties, least, reg_lambda):
    precision = precision_of(12, parties)
    exact, short = max(least, 0.01), least * 0.999
    children = np.array(
        [(exact, exact), (exact, 900), (900, exact), (short, 900), (900, short), (short, short)]
    )
    left = np.stack([np.ones(6), children[:, 0]])[..., None]
    total = np.stack([np.zeros(6), children.sum(axis=1)])[..., None]
    threshold = max(least * (1 - 2**-20) - precision.noise, precision.noise)
    found = winners(parties, precision, total, left, reg_lambda, threshold, splits_always=True)
    assert found.tolist() == [0, 0, 0, -1, -1, -1]

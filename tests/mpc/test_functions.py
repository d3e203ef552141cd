from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from tests.mpc.harness import numbers, party_counts, quick, reals, run
from veilboost.mpc import exponential, sigmoid
from veilboost.mpc.division import LOG_ERROR, MAX_QUOTIENT, divide, logarithm, normaliser
from veilboost.mpc.rings import WIDE

positive = st.lists(
    st.integers(0, 61).flatmap(lambda size: st.integers(1 << size, (2 << size) - 1)), max_size=40
)


@quick
@given(party_counts, positive)
def test_normaliser_is_the_right_power_of_two(parties, values):
    x = [-5, 0, 15, 16, (1 << 62) - 1, *values]
    z = run(parties, lambda x: normaliser(x, 16 / 2**40), numbers(x, point=40))
    assert z.tolist() == [2.0 ** (40 - value.bit_length()) if value >= 16 else 0 for value in x]


@quick
@given(party_counts, positive, st.floats(-1, 1), st.integers(0, 22))
def test_division_is_precise_at_every_size(parties, values, fraction, size):
    bottom = [1, 2, 3, (1 << 62) - 1, *values]
    assert 2**size <= MAX_QUOTIENT
    top = [max(min(int(value * fraction * 2**size), (1 << 62) - 1), 1 - (1 << 62)) for value in bottom]
    quotient = run(
        parties,
        lambda x, y: divide(x, y, 2**-30),
        numbers([*top, 7], point=30),
        numbers([*bottom, 0], point=30),
    )
    expected = np.array([x / y for x, y in zip(top, bottom, strict=True)] + [0])
    assert (abs(quotient - expected) <= 2**-27 * abs(expected) + 2**-47).all()


@quick
@given(party_counts, st.lists(st.floats(-20, 20), max_size=300))
def test_sigmoid_its_slope_and_its_integral(parties, values):
    edges = np.array([0, 2**-32, 0.01, 1 / 32, 19.9, 20, 20.03, 20.1, 24, 32, 48, 64, 1000, 2**30 - 1])
    x = np.ldexp(np.rint(np.ldexp([*edges, *-edges, *np.linspace(-21, 21, 1000), *values], 32)), -32)
    found = run(parties, lambda x: sigmoid.sigmoid(x, integral=True), reals(x, 32))
    errors = found - [expit(x), expit(x) * expit(-x), np.logaddexp(0, x)]
    assert abs(errors).max() < sigmoid.ERROR
    assert all(abs(errors[:, tail].mean(axis=1)).max() < 1e-8 for tail in (x > 20, x < -20))


@pytest.mark.parametrize("margin", [0, -0.02, 0.7, -3])
def test_equal_margins_get_gradients_that_agree_far_better_than_float32(margin):
    """Or candidates that tie in XGBoost would not tie here."""
    assert run(2, sigmoid.sigmoid, reals(np.full(2000, margin), 32)).std(axis=1).max() < 2**-28


def test_a_large_array_is_normalised_and_divided_in_two_stages():
    x = [value for size in range(4, 62) for value in (1 << size, (2 << size) - 1, 127 << size >> 6) * 3]
    z, quotient = run(2, lambda x: (normaliser(x, 16, WIDE), divide(-x, x, 16)), numbers([0, 15, *x]))
    assert z[:2].tolist() == quotient[:2].tolist() == [0, 0]
    assert (np.frexp(z[2:])[0] == 0.5).all()
    assert all(0.49 < value * Fraction(scale) < 1 for value, scale in zip(x, z[2:], strict=True))
    assert abs(quotient[2:] + 1).max() < 2**-27


@quick
@given(party_counts, st.lists(st.floats(-40, exponential.HIGHEST), max_size=100))
def test_exponential(parties, values):
    x = np.ldexp(
        np.rint(np.ldexp([-(2**30) + 1, *np.linspace(-32, exponential.HIGHEST, 221), *values], 32)), -32
    )
    result = run(parties, exponential.exponential, reals([*x, 24, 2**30 - 1], 32))
    expected = np.exp([*x, exponential.HIGHEST, exponential.HIGHEST])
    assert (
        abs(result - expected) <= exponential.RELATIVE_ERROR * expected + exponential.ABSOLUTE_ERROR
    ).all()


@quick
@given(party_counts, st.sampled_from([2, 3, 7, 64]), st.sampled_from([0, 0.05, 3, 2**28]))
def test_softmax(parties, classes, spread):
    x = np.random.default_rng(classes).uniform(-spread, spread, (classes, 30))
    assert abs(run(parties, exponential.softmax, reals(x, 32)) - softmax(x, axis=0)).max() < 1e-8 * classes


@quick
@given(party_counts, st.lists(st.floats(0.5, 127.9), max_size=100))
def test_logarithm(parties, values):
    x = np.array([0.5, 1 - 2**-30, 1, 2, 128 - 2**-30, *values])
    assert abs(run(parties, lambda x: logarithm(x, 0.5, 128), reals(x, 30)) - np.log(x)).max() < LOG_ERROR

from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.mpc.harness import flags, numbers, party_counts, quick, rings, run, within
from veilboost.mpc.argmax import _winners, first_largest, matches, pick
from veilboost.mpc.fractions import Tolerance, first_largest_fraction
from veilboost.mpc.rings import WIDE, integers


@quick
@given(party_counts, rings, st.data())
def test_sign_is_exact_over_the_whole_ring(parties, ring, data):
    half = 1 << (ring.bits - 1)
    powers = [sign << exponent for exponent in range(ring.bits - 1) for sign in (1, -1)]
    x = np.array([*data.draw(within(half)), -half, *powers], dtype=object)
    assert (run(parties, lambda x: x < 0, numbers(x, ring)) == (x < 0)).all()


@quick
@given(party_counts, rings, st.sampled_from([1, 200]), st.data())
def test_ignoring_low_bits_errs_only_just_below_a_threshold(parties, ring, copies, data):
    ignore = data.draw(st.integers(0, ring.bits - 4))
    limit = (1 << (ring.bits - 1)) - (1 << ignore) - 100
    near = [threshold + step for threshold in (-100, 0, 7) for step in (0, 1, -1 - (1 << ignore))]
    x = np.array(data.draw(within(limit)) + near * copies, dtype=object)
    below = run(parties, lambda x: x.below(-100, 0, 7, ignore=ignore), numbers(x, ring))
    for threshold, bits in zip((-100, 0, 7), below, strict=True):
        assert not bits[x >= threshold].any()
        assert bits[x < threshold - (1 << ignore)].all()


@quick
@given(party_counts, rings, st.integers(1, 3), st.integers(1, 300))
def test_tournament_finds_the_first_largest(parties, ring, rows, entries):
    values = np.random.default_rng(entries).integers(-3, 4, (rows, entries)).astype(object) << (ring.bits - 4)
    assert (run(parties, first_largest, numbers(values, ring)) == one_hot(values)).all()


@quick
@given(party_counts, st.integers(1, 3), st.integers(1, 300), st.sampled_from([70, 101, 128]), st.booleans())
def test_tournament_finds_the_first_largest_fraction(parties, rows, entries, bits, at_the_top):
    random = np.random.default_rng(entries)
    # Few distinct values make ties routine. The shifts take cross products to both ends of the range.
    numerator = random.integers(0, 4, (rows, entries)).astype(object) << (bits - 26 if at_the_top else 6)
    denominator = random.integers(1, 4, (rows, entries)).astype(object) << 21 * at_the_top
    inputs = (numbers(part, integers(bits)) for part in (numerator, denominator))
    won = run(parties, partial(first_largest_fraction, tolerance=Tolerance()), *inputs)
    assert (won == one_hot(np.frompyfunc(Fraction, 2, 1)(numerator, denominator))).all()


@pytest.mark.parametrize(
    ("tolerance", "allowed"), [(Tolerance(), 1 << 30), (Tolerance(absolute=2.0**32), 5 << 30)]
)
def test_a_lead_within_the_tolerance_is_a_tie(tolerance, allowed):
    values = np.array([[0, allowed - 2, -9], [0, allowed + 2, -9]] * 50, dtype=object) + (1 << 54)
    denominators = np.array([[3, 1000, 7]] * 100, dtype=object)
    inputs = numbers(values * denominators, WIDE), numbers(denominators, WIDE)
    won = run(3, partial(first_largest_fraction, tolerance=tolerance), *inputs)
    assert won.argmax(1).tolist() == [0, 1] * 50


@pytest.mark.parametrize("size", [2, 3, 4, 5, 7, 8, 36])
def test_a_group_of_any_size_is_won_by_its_first_entry_that_no_later_one_beats(size):
    """Within a tolerance, matches need not be transitive. The last group has an empty seat."""
    random, (earlier, later) = np.random.default_rng(size), matches(size)
    later_wins, taken = random.random((len(later), 70)) < 2 / size, np.ones((size, 70), bool)
    taken[-1, -1] = False
    beaten = np.array([(later_wins & taken[later])[earlier == seat].any(0) for seat in range(size)])
    won = run(3, lambda bits: _winners(bits, taken), flags(later_wins))
    assert (one_hot(~beaten.T) == won.T).all()


def test_a_large_field_plays_in_pairs_first():
    gains = np.random.default_rng(0).permutation(40_000).reshape(2, -1)
    assert (run(2, first_largest, numbers(gains)) == one_hot(gains)).all()


@quick
@given(party_counts, st.integers(1, 200), within(1 << 63))
def test_the_marked_entry_is_picked(parties, entries, values):
    random = np.random.default_rng(entries)
    values = random.choice(np.array(values, dtype=object), (2, 3, entries))
    won = np.arange(entries) == np.array([[-1], [entries - 1], [random.integers(entries)]])
    assert (run(parties, pick, numbers(values), flags(won)) == (values * won).sum(2)).all()


def one_hot(values):
    return np.arange(values.shape[1]) == np.argmax(values, axis=1)[:, None]

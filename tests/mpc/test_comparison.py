from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.mpc.harness import numbers, party_counts, quick, rings, run, within
from veilboost.mpc.argmax import IGNORED_BITS, first_largest
from veilboost.mpc.rings import WIDE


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
@given(party_counts, st.integers(1, 3), st.integers(1, 300), st.booleans(), st.sampled_from([30, 79]))
def test_tournament_finds_the_first_largest(parties, rows, entries, fractions, size):
    random = np.random.default_rng(entries)
    # Few distinct values make ties routine. The shifts take cross products to both ends of the range.
    numerator = random.integers(-3, 4, (rows, entries)).astype(object) << size
    denominator = random.integers(1, 4, (rows, entries)).astype(object) << (size - 36 if size > 36 else 0)
    assert size > IGNORED_BITS
    inputs = [numerator, numerator, denominator][: 2 + fractions]
    won = run(parties, first_largest, *(numbers(values, WIDE) for values in inputs))
    values = np.frompyfunc(Fraction, 2, 1)(numerator, denominator) if fractions else numerator
    assert (won == np.eye(entries, dtype=bool)[np.argmax(values, axis=1)]).all()


def test_a_lead_within_the_tolerance_is_a_tie():
    gains = np.array([[100, 104, 90], [100, 106, 90]], dtype=object) << 40
    won = run(3, first_largest, numbers(gains, WIDE), numbers(gains + (5 << 40), WIDE))
    assert won.argmax(1).tolist() == [0, 1]


def test_a_large_field_plays_in_pairs_first():
    gains = np.random.default_rng(0).permutation(40_000).reshape(2, -1).astype(object) << 40
    won = run(2, first_largest, numbers(gains, WIDE), numbers(gains, WIDE))
    assert np.argwhere(won).tolist() == [[row, gains[row].argmax()] for row in range(2)]

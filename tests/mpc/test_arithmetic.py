import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.mpc.harness import flags, numbers, party_counts, quick, rings, run, within, wrap
from veilboost.mpc.forms import evaluate_forms
from veilboost.mpc.rings import NARROW, WIDE, integers
from veilboost.mpc.shared import Multiplicand, Shared


@quick
@given(party_counts, rings, st.data())
def test_products_are_exact_over_the_whole_ring(parties, ring, data):
    x = np.array(data.draw(within(1 << (ring.bits - 1))), dtype=object)
    y = x[::-1]
    product, square, outer = run(
        parties, lambda x, y: (x * y, x.squared(), x[:3, None] * y), numbers(x, ring), numbers(y, ring)
    )
    assert (product == wrap(x * y, ring)).all()
    assert (square == wrap(x * x, ring)).all()
    assert (outer == wrap(x[:3, None] * y, ring)).all()


@quick
@given(party_counts, rings, st.data())
def test_forms_are_exact_over_the_whole_ring(parties, ring, data):
    edges = np.array(data.draw(within(1 << (ring.bits - 1))), dtype=object)
    random = np.random.default_rng(len(edges))
    (x, y), (a, b, c, d, e) = values, factors = (
        random.choice(edges, (2, 3, 9)),
        random.choice(edges, (5, 3, 1)),
    )
    linear, quadratic = run(
        parties,
        lambda values, k: tuple(evaluate_forms(values, [(k[0], k[1]), (k[2], k[3])], k[4])),
        numbers(values, ring),
        numbers(factors, ring),
    )
    assert (linear == wrap(a * x + b * y, ring)).all()
    assert (quadratic == wrap(c * x + d * y + e * y * y, ring)).all()


@quick
@given(party_counts, rings, rings, st.data())
def test_truncation_gives_a_neighbouring_integer(parties, ring, target, data):
    shift = data.draw(st.integers(0, ring.bits - 2))
    x = np.array(data.draw(within(1 << (ring.bits - 2))), dtype=object)
    result = run(parties, lambda x: x.rounded(0, target), numbers(x, ring, shift))
    floor, ceiling = x >> shift, -(-x >> shift)
    assert ((result == wrap(floor, target)) | (result == wrap(ceiling, target))).all()


@quick
@given(party_counts, rings, rings, st.data())
def test_widening_is_exact(parties, ring, target, data):
    quarter = 1 << (ring.bits - 2)
    x = np.array([*data.draw(within(quarter * 7 // 8)), quarter - 1] * 20, dtype=object)
    assert (run(parties, lambda x: x.widened(target), numbers(x, ring)) == wrap(x, target)).all()


@quick
@given(party_counts, rings, st.data())
def test_coarsening_errs_by_half_a_unit_for_each_party(parties, ring, data):
    shift = data.draw(st.integers(0, ring.bits - 5))
    x = np.array(data.draw(within(1 << (ring.bits - 1))), dtype=object)
    result = run(parties, lambda x: x.coarse(0), numbers(x, ring, shift))
    assert (abs(wrap((result << shift) - x, ring)) <= parties << shift >> 1).all()


@pytest.mark.parametrize("parties", [2, 3, 5])
def test_rounded_products_have_no_bias(parties):
    count = 100_000
    x, y = np.random.default_rng(parties).integers(-(1 << 25), 1 << 25, (2, count))
    result = run(parties, lambda x, y: (x * y).rounded(0), numbers(x, point=8), numbers(y, point=8))
    errors = result.astype(float) - x * y / 2**16
    # Each error has a variance of at most 1/4.
    assert abs(errors.mean()) < 5 * 0.5 / np.sqrt(count)


@quick
@given(party_counts, rings, st.data())
def test_bits_select_and_count(parties, ring, data):
    x = np.array(data.draw(within(1 << (ring.bits - 1))), dtype=object)
    bits = np.random.default_rng(len(x)).integers(0, 2, (3, len(x)))

    def protocol(x, bits):
        reused = Multiplicand(Shared.stack([x, -x]))
        return reused.times(bits[:1]), reused.times(bits[1:]), Shared.count(bits, ring)

    first, second, counted = run(parties, protocol, numbers(x, ring), flags(bits))
    expected = bits.astype(object)[:, None] * np.array([x, -x])
    assert (np.concatenate([first, second]) == expected).all()
    assert (counted == bits).all()


@quick
@given(party_counts, st.integers(1, 40), st.integers(1, 130))
def test_and_and_or_of_many_bits(parties, inputs, count):
    bits = np.random.default_rng(count).random((inputs, count)) < 0.5 ** (1 / inputs)
    every, some = run(parties, lambda bits: (bits.all(), (~bits).any()), flags(bits))
    assert (every == bits.all(0)).all()
    assert (some == (~bits).any(0)).all()


@pytest.mark.parametrize("ring", [NARROW, WIDE, integers(55), integers(70)])
def test_signed_numbers_survive_encoding(ring):
    values = np.array([0, 1, -1, 2**52, -(2**52), -12345])
    assert (ring.decode(ring.encode(values), 4) == values / 16).all()

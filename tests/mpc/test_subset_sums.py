from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.mpc.harness import flags, numbers, party_counts, quick, run
from veilboost.mpc import lattice
from veilboost.mpc.lattice import SCHEMES, Lattice
from veilboost.mpc.randomness import Generator, new_seed
from veilboost.mpc.rings import NARROW
from veilboost.mpc.subset_sums import ROW_ALIGNMENT, PrivateSubsets, Subsets

every_scheme = pytest.mark.parametrize("scheme", SCHEMES, ids=str)


def random_subsets(seed, rows):
    random = np.random.default_rng(seed)
    buckets = random.integers(0, 9, (2, rows)).astype(np.uint16)
    grouping, runs = random.integers(0, 2, 6), np.sort(random.integers(0, 10, (6, 4)))
    a, b, c, d = runs.T[:, :, None]
    inside = ((a <= buckets[grouping]) & (buckets[grouping] < b)) | (
        (c <= buckets[grouping]) & (buckets[grouping] < d)
    )
    return Subsets(buckets, np.array([9, 9]), grouping, runs), np.vstack([inside, np.zeros((2, rows), bool)])


@every_scheme
@pytest.mark.parametrize(("parties", "rows"), [(2, 1), (2, 4096), (3, 4097), (8, 2 * 4096 + 77)])
def test_sums_are_right_to_within_the_noise(scheme, parties, rows):
    subsets, matrices = zip(*(random_subsets(party, rows) for party in range(parties)), strict=True)
    limit = (1 << scheme.sent_bits - 2) // rows
    values = np.random.default_rng(rows).integers(-limit, limit, (3, rows))
    values[0] = limit - 1

    def protocol(values):
        own = subsets[values.session.index or 0]
        summation = PrivateSubsets(values.session, scheme, [8] * parties, rows, own).summation(3, 0)
        for start in reversed(range(0, rows, ROW_ALIGNMENT)):
            summation.add(start, values[:, start : start + ROW_ALIGNMENT].modulo(scheme.sent_bits))
        return summation.result()

    matrix = np.vstack(matrices)
    errors = (run(parties, protocol, numbers(values)) - values @ matrix.T).astype(float)
    deviations = np.array([scheme.deviation(parties, count) for count in matrix.sum(1)])
    assert (abs(errors) <= 6 * deviations).all()
    assert errors.any()


@settings(quick, max_examples=8)
@given(party_counts, st.sampled_from(SCHEMES), st.integers(1, 4200))
def test_summed_values_serve_as_factors_exactly_over_the_whole_ring(parties, scheme, rows):
    random, half = np.random.default_rng(rows), 1 << scheme.sent_bits - 1
    values, bits = random.integers(-half, half, (2, rows)), random.integers(0, 2, (3, rows))
    values[:, 0], bits[:, 0] = (-half, half - 1), (1, 1, 0)

    def protocol(values, bits):
        subsets = PrivateSubsets(values.session, scheme, [8] * parties, rows, random_subsets(0, rows)[0])
        summation, blocks = subsets.summation(2, 0, as_factors=True), range(0, rows, ROW_ALIGNMENT)
        for start in blocks:
            summation.add(start, values[:, start : start + ROW_ALIGNMENT])
        words = np.split(bits.words, [ROW_ALIGNMENT // 64], axis=1)
        products = [summation.factors[start].times(some) for start, some in zip(blocks, words, strict=False)]
        return values.holding(np.concatenate(products, axis=2))

    assert (run(parties, protocol, numbers(values, scheme.ring), flags(bits)) == bits[:, None] * values).all()


@every_scheme
def test_a_scheme_is_inside_the_published_bounds_for_128_bits(scheme):
    assert scheme.modulus_bits <= {2048: 53, 4096: 106}[scheme.degree]


@every_scheme
def test_the_mask_is_a_negacyclic_product_plus_small_noise_and_then_rounded(scheme):
    degree, seed, noise_seed = scheme.degree, new_seed(), new_seed()
    secret = lattice.ternary(Generator(new_seed()), 1, degree)
    limbs = Generator(seed).uniform(NARROW, (degree,)).view(np.int32).astype(np.int64)
    a = (limbs[::2] + (limbs[1::2] << 32)).view(np.uint64)
    full = np.append(np.convolve(a, secret[0]), np.uint64(0))
    noise = np.bitwise_count(Generator(noise_seed).uniform(NARROW, (degree,)) >> 22).astype(np.int64) - 21
    samples = (full[:degree] - full[degree:] + noise.view(np.uint64)).astype(object) % 2**scheme.modulus_bits
    rounded = [round(Fraction(sample, 2**scheme.dropped_bits)) % 2**scheme.sent_bits for sample in samples]

    public = Lattice(scheme, seed, degree)
    zeros = np.zeros((1, degree), np.uint64)
    masked = public.encrypt(zeros, 0, public.transform(secret.view(np.int64)), Generator(noise_seed))
    assert scheme.ring.reduce(masked[0]).tolist() == rounded
    assert noise.std() == pytest.approx(np.sqrt(10.5), rel=6 / np.sqrt(2 * degree))
    assert set(secret.view(np.int64).ravel()) == {-1, 0, 1}


@pytest.mark.parametrize("scheme", SCHEMES[:2], ids=str)
def test_row_sums_are_exact_when_one_bucket_holds_over_a_million_rows(scheme):
    degree, seed = scheme.degree, new_seed()
    blocks = 1_200_000 // degree
    limbs = Generator(seed).uniform(NARROW, (blocks, degree)).view(np.int32).astype(np.int64)
    a = (limbs[:, ::2] + (limbs[:, 1::2] << 32)).view(np.uint64).sum(0)
    # Column j of a negacyclic matrix holds the last j coefficients negated.
    expected = a.sum(keepdims=True) - 2 * np.append(np.uint64(0), np.cumsum(a[:0:-1]))
    sums = Lattice(scheme, seed, blocks * degree).sum_rows(np.zeros(blocks * degree, np.uint16), 1)
    assert (sums[0] == expected).all()

"""Tests of words that should be independent and uniform.

Each single comparison raises a false alarm with a probability below ALPHA, by a tail bound that holds at
any sample size. They are counted, so that the bound for a whole run of the suite holds too.
"""

import math

import numpy as np

ALPHA = 1e-17
SUITE_ALPHA = 1e-6
_LIMIT = math.log(2 / ALPHA)
_BITS_OF_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.int64)
_SCALES = (1, 16, 24, 32, 40)

comparisons = 0


class Leak(AssertionError):
    pass


def require(condition, message):
    if not condition:
        raise Leak(message)


def _spend(count):
    global comparisons
    comparisons += count
    assert comparisons * ALPHA < SUITE_ALPHA, "too many comparisons for the stated false-alarm rate"


def improbable(counts, trials, chance):
    """Chernoff's bound on both tails of a binomial: trials · KL(observed, chance) > ln(2 / ALPHA)."""
    counts = np.atleast_1d(counts).astype(float)
    _spend(counts.size)
    rest = trials - counts
    divergence = counts * np.log(np.maximum(counts, 1) / (trials * chance))
    divergence += rest * (np.log1p(-np.minimum(counts, trials - 1) / trials) - math.log1p(-chance))
    return bool((divergence > _LIMIT).any())


def _sizes(words):
    """Distances from zero in the ring."""
    return np.minimum(words, -words)


def check_uniform(words, what):
    if not (count := len(words)):
        return
    _spend(count)
    require(words.all(), f"{what}: not uniform, a word is zero")
    octets = np.ascontiguousarray(words).view(np.uint8).reshape(count, 8)
    histograms = np.array([np.bincount(column, minlength=256) for column in octets.T])
    require(not improbable(histograms @ _BITS_OF_BYTE, count, 1 / 2), f"{what}: not uniform, a bit is biased")
    require(not improbable(histograms, count, 1 / 256), f"{what}: not uniform, a byte is biased")
    check_not_small(words, 64, what)


def check_not_small(elements, bits, what):
    """As many elements lie near zero in the ring of so many bits as chance gives."""
    sizes = _sizes(elements << np.uint64(64 - bits)) >> np.uint64(64 - bits)
    small = sizes[sizes < 1 << max(_SCALES)]
    for scale in (scale for scale in _SCALES if scale + 1 < bits):
        near, chance = (small < 1 << scale).sum(), (2 ** (scale + 1) - 1) / 2**bits
        require(not improbable(near, len(elements), chance), f"{what}: not uniform, too small")


def check_distinct(words, what):
    """No more words are equal or close, up to sign, than chance gives. Noise hides no repeated mask."""
    sizes = np.sort(_sizes(words))
    gaps = np.diff(sizes)
    gaps = gaps[gaps < 1 << max(_SCALES)]
    for scale in _SCALES:
        # A word has at most this chance of landing near an earlier one, which closes at most two gaps.
        chance = len(words) * 2.0 ** (scale + 2) / 2**64
        near = -(-(gaps < 1 << scale).sum() // 2)
        if near > len(words) * chance:
            require(not improbable(near, len(words), chance), f"{what}: {near} or more words are used twice")


def standardised(vectors):
    """Each vector that varies, centred and of length 1. Missing values count as a vector of their own."""
    vectors = np.vstack([np.nan_to_num(vectors), np.isnan(vectors)]).astype(float)
    vectors /= np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-300)
    vectors = np.round(vectors - vectors.mean(axis=1, keepdims=True), 4)  # drops the protocol's own noise
    lengths = np.linalg.norm(vectors, axis=1)
    return (vectors[lengths > 0] / lengths[lengths > 0, None]).astype(np.float32)


def check_uncorrelated(bits, vectors, what):
    """Hoeffding's bound on each of `bits` (planes, rows) against each standardised vector."""
    scores = 2 * (bits.astype(np.float32) @ vectors.T) - vectors.sum(axis=1)
    _spend(scores.size)
    worst = np.abs(scores).max(initial=0)
    require(worst <= math.sqrt(2 * _LIMIT), f"{what}: correlated, at {worst:.0f} standard deviations")

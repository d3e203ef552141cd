"""Random choices that follow from a job's `seed`, so that a job can be repeated or resumed.

They pick rows, columns and dropped trees, and never reach a mask. An owner mixes in a digest of its private
data, so that the others cannot work out its choices from the public seed.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Floats


def uniform(shape: tuple[int, ...], *key: object) -> Floats:
    """Numbers in [0, 1) that depend on the key alone."""
    words = np.frombuffer(hashlib.shake_128(repr(key).encode()).digest(4 * math.prod(shape)), "<u4")
    return np.ldexp(words.astype(np.float64), -32).reshape(shape)


def narrow_down(available: NDArray[np.bool_], share: float, *key: object) -> NDArray[np.bool_]:
    """Keep that share of the flags set in each row, and at least one. Fractions are rounded at random."""
    if share == 1 or not available.size:
        return available
    draws = uniform((len(available), available.shape[1] + 1), *key)
    count = np.maximum(np.floor(available.sum(axis=1) * share + draws[:, 0]), 1)
    ranks = np.where(available, draws[:, 1:], 1).argsort(axis=1, kind="stable").argsort(axis=1)
    return np.asarray(available & (ranks < count[:, None]))


def private_key(names: Sequence[str], thresholds: NDArray[np.float32]) -> str:
    """Adding 0 makes -0 into 0. Which of them a column's cut is depends on the order of the rows."""
    return hashlib.sha256(repr(list(names)).encode() + (thresholds + 0).tobytes()).hexdigest()

"""The one source of every mask: AES-256 in counter mode."""

import math
import secrets

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from veilboost.mpc.rings import Elements, Ring, Shape, Words

SEED_WORDS = 4
_PIECE_WORDS = 1 << 13
_ZEROS = memoryview(bytes(8 * _PIECE_WORDS))


def new_seed() -> Words:
    return np.frombuffer(secrets.token_bytes(8 * SEED_WORDS), np.uint64)


class Generator:
    """Expands a seed into a stream in which no word is handed out twice."""

    def __init__(self, seed: Words) -> None:
        self._cipher = Cipher(algorithms.AES(seed.tobytes()), modes.CTR(bytes(16))).encryptor()
        self._spare: Words = np.empty(0, np.uint64)

    def uniform(self, ring: Ring, shape: Shape) -> Elements:
        """Small arrays are cut from a larger piece of the stream, as each call of the cipher has a cost."""
        count = math.prod(shape) * ring.words
        if count > _PIECE_WORDS // 8:
            return ring.from_words(self._next(count), shape)
        if count > len(self._spare):
            self._spare = self._next(_PIECE_WORDS)
        words, self._spare = self._spare[:count], self._spare[count:]
        return ring.from_words(words, shape)

    def _next(self, count: int) -> Words:
        words = np.empty(count, np.uint64)
        target = words.data.cast("B")
        for start in range(0, len(target), len(_ZEROS)):
            piece = target[start : start + len(_ZEROS)]
            self._cipher.update_into(_ZEROS[: len(piece)], piece)
        return words

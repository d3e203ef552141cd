"""Keyed tags, which let the coordinator match IDs without seeing one.

A tag is AES-256 under the job's key of a 128-bit BLAKE2s digest of the ID: a pseudorandom function of the
ID as long as digests do not collide. Digests need no key, so a table computes them once for all its jobs.
"""

from collections.abc import Iterable
from hashlib import blake2s
from itertools import islice

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from veilboost.mpc.stopping import check_stop
from veilboost.services.tags import TAG, TAG_BYTES, Tags, positions, sort_order

KEY_BYTES = 32


def digest_ids(ids: Iterable[str]) -> Tags:
    """The digests of canonical IDs. Anyone can test a guess against one, so they never leave the party."""
    empty = blake2s(digest_size=TAG_BYTES)
    digests = bytearray()
    remaining = iter(ids)
    while batch := list(islice(remaining, 1 << 16)):
        check_stop()
        for text in batch:
            state = empty.copy()
            state.update(text.encode(errors="surrogatepass"))
            digests += state.digest()
    return np.frombuffer(digests, TAG)


class TaggedIds:
    """One party's IDs under one key. `tags` is sorted, so it says nothing of the order of the file."""

    def __init__(self, key: bytes, digests: Tags) -> None:
        # Each block is one distinct digest, so ECB is exactly one call of the block cipher per ID.
        cipher = Cipher(algorithms.AES256(key), modes.ECB()).encryptor()
        tags = np.frombuffer(cipher.update(digests.tobytes()), TAG)
        self._order = sort_order(tags)
        self.tags: Tags = tags[self._order]

    def rows(self, common: Tags) -> NDArray[np.intp]:
        """The position among the digests of each common tag. Raises ValueError for a tag that is not ours."""
        found = positions(common, self.tags)
        if np.any(found < 0):
            raise ValueError("the list of common tags holds one that this party did not send")
        return self._order[found]

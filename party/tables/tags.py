"""The digests of IDs, from which `services.tags` makes a job's tags."""

from collections.abc import Iterable
from hashlib import blake2s
from itertools import islice

import numpy as np

from veilboost.mpc.stopping import check_stop
from veilboost.services.tags import TAG, TAG_BYTES, Tags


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


BLANK = digest_ids([""])

"""Runs a protocol on freshly shared inputs and adds the parties' results back up, as exact integers."""

from functools import reduce

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from veilboost.mpc.bits import Bits
from veilboost.mpc.memory import run_in_memory
from veilboost.mpc.randomness import Generator, new_seed
from veilboost.mpc.rings import NARROW, WIDE, integers, unpack
from veilboost.mpc.shared import Shared

quick = settings(max_examples=20, deadline=None, derandomize=True, database=None)
party_counts = st.sampled_from([2, 3, 4, 8])
rings = st.sampled_from([NARROW, WIDE, *map(integers, (13, 42, 63, 65, 101))])


def within(limit):
    """Lists of integers with |x| < limit that always include the edges."""
    edges = [0, 1, -1, limit - 1, 1 - limit]
    return st.lists(st.integers(1 - limit, limit - 1), max_size=70).map(lambda values: edges + values)


def numbers(values, ring=NARROW, point=0):
    values = np.array(values, dtype=object)

    def share(parties):
        generator = Generator(new_seed())
        shares = [generator.uniform(ring, values.shape) for _ in range(parties - 1)]
        whole = ring.constant(*map(int, values.ravel())).reshape(values.shape)
        shares.append(reduce(ring.subtract, shares, whole))
        return lambda session: Shared(session, shares[session.index or 0].copy(), point, ring)

    return share


def reals(values, point, ring=NARROW):
    return numbers(np.frompyfunc(round, 1, 1)(np.ldexp(np.asarray(values, float), point)), ring, point)


def flags(values):
    def share(parties):
        shares = np.random.default_rng(0).integers(0, 2, (parties, *np.shape(values)), dtype=np.uint8)
        shares[0] ^= np.bitwise_xor.reduce(shares) ^ np.asarray(values, np.uint8)
        return lambda session: Bits.input(session, shares[session.index or 0])

    return share


def run(parties, protocol, *inputs):
    shared = [share(parties) for share in inputs]

    def program(session):
        return protocol(*(take(session) for take in shared))

    return combine(run_in_memory(parties, program, program))


def combine(shares):
    first = shares[0]
    if isinstance(first, tuple):
        return tuple(combine(parts) for parts in zip(*shares, strict=True))
    if isinstance(first, Bits):
        return unpack(np.bitwise_xor.reduce([share.words for share in shares]), first.count).astype(bool)
    total = reduce(first.ring.add, (share.elements for share in shares))
    values = np.array(
        [int.from_bytes(element.tobytes(), "little") for element in total.ravel()], dtype=object
    )
    values = wrap(values.reshape(total.shape), first.ring)
    return values if first.point == 0 else np.ldexp(values.astype(float), -first.point)


def wrap(value, ring):
    half = 1 << (ring.bits - 1)
    return (value + half) % (2 * half) - half

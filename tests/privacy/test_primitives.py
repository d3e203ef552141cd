"""The transcript of each building block alone, on zeros, which show any mask that is short or missing."""

import secrets
from functools import partial

import numpy as np
import pytest

from tests.mpc.harness import numbers, run
from tests.privacy import checks
from tests.privacy.statistics import Leak, improbable, require
from tests.privacy.test_options import record
from tests.wrapped import wrapping
from veilboost.mpc.argmax import first_largest, pick
from veilboost.mpc.exponential import exponential
from veilboost.mpc.forms import evaluate_forms
from veilboost.mpc.fractions import Tolerance, first_largest_fraction
from veilboost.mpc.lookup import untabulate
from veilboost.mpc.rings import NARROW, WIDE, integers
from veilboost.mpc.shared import Shared
from veilboost.mpc.sigmoid import sigmoid

SHAPE = (2, 3, 200)
TOLERANCE = Tolerance(1e-6, units=2, ignored_bits=20)
# For each: the protocol, and the ring and point of its input.
PROTOCOLS = {
    "widening": (lambda x: x.widened(integers(99)), integers(43), 0),
    "rounding": (lambda x: x.rounded(3, WIDE), integers(77), 20),
    "comparison": (lambda x: x.below(*range(4), ignore=13), integers(101), 0),
    "forms": (lambda x: evaluate_forms(x, [(x[0, :, :1], x[1, :, :1])], x[0, :, 1:2])[0], integers(83), 0),
    "fractions": (lambda x: first_largest_fraction(x[0], x[1] + 1, TOLERANCE), integers(101), 10),
    "largest": (lambda x: pick(x, first_largest(x[0])), NARROW, 0),
    "conversion": (lambda x: untabulate(x.session, x.elements.ravel(), 48), NARROW, 0),
    "sigmoid": (partial(sigmoid, integral=True), NARROW, 32),
    "exponential": (exponential, NARROW, 32),
}


def check(parties, protocol, ring, point):
    zeros = partial(run, parties, protocol, in_the_clear(np.zeros(SHAPE), ring, point))
    key = secrets.token_hex(16)
    base, _ = record(zeros, key, None)
    for honest in range(parties):
        twin, _ = record(zeros, key, honest)
        checks.check_shares_uniform(twin, honest)
        checks.check_opened_uniform(twin, honest)
        checks.check_masks_unknown_and_fresh(base, twin, honest)
        for step in checks.shares(*twin.sessions, honest):
            ones = np.unpackbits(step.octets, axis=1, count=step.bits, bitorder="little").sum(axis=0)
            require(not improbable(ones, len(step.octets), 1 / 2), f"a bit at {step.site} is not uniform")
    values = np.random.default_rng(0).integers(0, 1 << 36, SHAPE)
    other, _ = record(lambda: run(parties, protocol, numbers(values, ring, point)))
    checks.check_nothing_else_travels(other)
    checks.check_outputs(other, 0, allowed={})
    checks.check_same_traffic(base, other)


def in_the_clear(values, ring, point):
    """Shares with no randomness of their own."""
    return lambda parties: lambda session: Shared.public(session, values, point, ring)


@pytest.mark.parametrize("parties", [2, 4])
@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_building_block_opens_only_fresh_masks(name, parties):
    check(parties, *PROTOCOLS[name])


def test_a_mask_that_misses_the_top_bit_of_a_narrow_ring_is_found():
    def uniform(original, self, ring, shape):
        return integers(ring.bits - 1).reduce(original(self, ring, shape))

    with wrapping("veilboost.mpc.session:Source.uniform", uniform), pytest.raises(Leak, match="not uniform"):
        check(2, *PROTOCOLS["forms"])

"""`make test` leaves out the long cases. `VEILBOOST_TESTS=all make test` runs them too, as CI does."""

import os

import pytest

FULL = os.environ.get("VEILBOOST_TESTS") == "all"

long = pytest.mark.skipif(not FULL, reason="it takes long; set VEILBOOST_TESTS=all")


def sampled(cases):
    """Every third case, and the others as long ones."""
    return [
        pytest.param(*(case if isinstance(case, tuple) else [case]), marks=[long] * bool(number % 3))
        for number, case in enumerate(cases)
    ]

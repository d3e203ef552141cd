"""`make test` leaves out the long cases. `VEILBOOST_TESTS=all make test` runs them too, as CI does."""

import os

import pytest

FULL = os.environ.get("VEILBOOST_TESTS") == "all"

long = pytest.mark.skipif(not FULL, reason="it takes long; set VEILBOOST_TESTS=all")

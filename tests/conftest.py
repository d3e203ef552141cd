"""Fixtures that several areas share. Servers start once for the whole session."""

import pytest

import veilboost
from tests.servers import cluster, trained  # noqa: F401


def pytest_collection_modifyitems(items):
    """The files that take longest, or mostly wait, go first. Otherwise one worker ends alone with them."""
    slow = ("tests/test_", "tests/faults/", "tests/upgrade/", "tests/privacy/")
    items.sort(key=lambda item: not item.nodeid.startswith(slow))


@pytest.fixture(scope="session")
def federation():
    """A local federation. It restarts for a party that it has not seen, so keep to bank, telco and shop."""
    with veilboost.LocalFederation() as running:
        yield running


@pytest.fixture(autouse=True)
def _no_outside_federation(monkeypatch):
    """A developer's own settings must not point a test at a real coordinator."""
    for name in ("CONFIG", "COORDINATOR", "CARD", "TOKEN", "TOKEN_FILE"):
        monkeypatch.delenv(f"VEILBOOST_{name}", raising=False)

import pytest

from tests.boosting import measuring
from veilboost.boosting import costs


@pytest.fixture(scope="module", autouse=True)
def compiled():
    """Loading the kernels is no part of a job's memory."""
    measuring.training(300, 1, max_depth=2, needs={"monotone": True})
    measuring.training(300, 1, max_depth=2)
    measuring.scoring(300, 2, 2, 32)
    measuring.scoring(1, 2, 2, 32)


def assert_follows(estimate, memory, traffic):
    assert memory <= estimate.party_memory_bytes - costs._BUFFER_BYTES <= 3 * memory + (8 << 20)
    assert estimate.traffic_bytes == pytest.approx(traffic, rel=0.3)


@pytest.mark.parametrize(
    ("rows", "columns", "more"),
    [
        (30_000, 1, {}),
        (30_000, 1, {"subsample": 0.3}),
        (300, 15, {"max_depth": 4}),
        (5000, 3, {"parties": 3, "needs": {"monotone": True}}),
    ],
)
def test_training_costs_what_was_estimated(rows, columns, more):
    plan, *measured = measuring.training(rows, columns, **more)
    assert_follows(costs.estimate_training(plan), *measured)


@pytest.mark.parametrize(("rows", "depth", "candidates"), [(8, 5, 320), (3000, 5, 320), (500, 4, 9600)])
def test_scoring_costs_what_was_estimated(rows, depth, candidates):
    plan, *measured = measuring.scoring(rows, 100, depth, candidates)
    assert_follows(costs.estimate_scoring(plan, 2), *measured)

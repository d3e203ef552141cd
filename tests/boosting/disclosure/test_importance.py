import numpy as np
import pytest

from tests.boosting.disclosure.support import exported, importance, trained
from tests.boosting.oracle import make_data, train_shared, train_xgboost
from veilboost.boosting.disclosure import nodes
from veilboost.mpc.memory import run_in_memory
from veilboost.mpc.rings import NARROW, WIDE
from veilboost.mpc.shared import Shared


def assert_gains(parts, booster):
    """xgboost adds gains in float32, and an owner's fractions have 20 bits."""
    found = importance(parts)
    gains = booster.get_score(importance_type="total_gain")
    names = booster.feature_names or [f"f{j}" for j in range(6)]
    expected = np.array([gains.get(name, 0) for name in names])
    columns = {name: gain for own in found for name, gain in own.columns.items()}
    close = {"rtol": 1e-4, "atol": expected.sum() * 2.0**-20}
    np.testing.assert_allclose([columns[f"c{j}"] for j in range(6)], expected, **close)
    splits = booster.get_score(importance_type="weight")
    counts = {name: count for own in found for name, count in own.split_counts.items()}
    copies = parts[0].shape.leaf_size  # XGBoost has a tree for each output
    assert [counts[f"c{j}"] * copies for j in range(6)] == [splits.get(name, 0) for name in names]
    for part, own in zip(parts, found, strict=True):
        assert set(own.columns) == {feature.name for feature in part.features}
        np.testing.assert_allclose(own.parties, expected.reshape(len(parts), -1).sum(1), **close)


@pytest.mark.parametrize(
    "case",
    [
        "binary",
        "softprob",
        "tweedie",
        "targets",
        "alpha",
        "max_delta_step",
        "no lambda",
        "lossguide",
        "weights",
    ],
)
def test_total_gain_is_that_of_xgboost(case):
    data, params, parts = trained(case)
    assert_gains(parts, train_xgboost(data, params))


@pytest.mark.parametrize("case", ["vector leaves", "oblivious", "post-pruning", "dart"])
def test_it_agrees_with_the_exported_model(case):
    _, params, parts = trained(case)
    assert_gains(parts, exported(parts, params))


def test_a_root_gains_the_same_layer_by_layer():
    data, params, parts = trained("layers")
    layered, whole = exported(parts, params), train_xgboost(data, {"rounds": 1, "min_child_weight": 3})
    gains = [booster.trees_to_dataframe()["Gain"][0] for booster in (layered, whole)]
    assert gains[0] == pytest.approx(gains[1], rel=1e-4)


def test_trees_of_other_scales_and_many_batches(monkeypatch):
    monkeypatch.setattr(nodes, "NODES_AT_ONCE", 16)
    params = {"rounds": 2, "max_depth": 3}
    data = make_data(rows=1400, targets=2)
    data = data.but(labels=data.labels * [1e9, 3e9])
    first, second = data[:300], data[300:].but(weights=np.full(1100, 5.0))
    parts = train_shared(
        second, params | {"rounds": 3}, start=train_shared(first, params), inherited_rounds=2
    )
    assert_gains(parts, train_xgboost(second, params | {"rounds": 1}, xgb_model=train_xgboost(first, params)))


def test_a_party_without_splits_gets_zeros_and_a_repeat_tells_nothing_new():
    data = make_data(rows=5000)
    data.table[:, 3:] = 1
    parts = train_shared(data, {"rounds": 2, "max_depth": 2})
    first, again = importance(parts), importance(parts)
    assert first == again
    assert first[1].parties[0] > 0
    assert (first[1].parties[1], set(first[1].columns.values())) == (0, {0})


@pytest.mark.parametrize("ring", [NARROW, WIDE])
def test_rounding_is_to_the_nearest(ring):
    values = (
        np.r_[np.random.default_rng(0).integers(-(2**20), 2**20, 500), 127, 128, 129, -127, -128, -129]
        / 2**10
    )

    def run(session):
        return nodes.nearest(Shared.public(session, values, 10, ring), 2).reveal("test")

    np.testing.assert_array_equal(run_in_memory(3, run, run)[0], np.floor(values * 4 + 0.5) / 4)

"""Parameters and labels of extreme sizes, against xgboost."""

import numpy as np
import pytest

from tests.boosting.oracle import (
    TOLERANCE,
    assert_close,
    assert_same_scores,
    make_data,
    score,
    train_shared,
    train_xgboost,
)
from tests.extent import long
from veilboost.boosting.errors import OwnDataError


@pytest.mark.parametrize(("labels", "size"), [(3, 1), (8, 30), (3, 1e4)])
def test_a_huge_gamma_against_the_summed_gain_of_vector_leaves(labels, size):
    data = make_data(rows=1000, targets=labels)
    data = data.but(labels=size * (data.table[:, :1] // 6 + data.labels / 100))
    params = {"rounds": 1, "max_depth": 2, "gamma": 1e9, "multi_strategy": "multi_output_tree"}
    assert_same_scores(data, params)


def test_a_huge_gamma_in_rounds_added_for_far_larger_labels():
    data, params = make_data(rows=500), {"rounds": 1, "max_depth": 2}
    later, added = data.but(labels=data.labels * 200), params | {"gamma": 1e9}
    parts = train_shared(later, added | {"rounds": 2}, start=train_shared(data, params), inherited_rounds=1)
    booster = train_xgboost(later, added, xgb_model=train_xgboost(data, params))
    assert_close(score(parts, later), booster.predict(later.matrix()), later, params)


def spanning(params, decades, seed):
    data, random = make_data(params, seed, rows=600), np.random.default_rng(seed)
    labels = 10 ** (data.table[:, 0] / 11 * decades) * random.gamma(2, 0.5, 600)
    present = random.random(600) < 0.8
    return data.but(labels=np.float32(labels * present).astype(float))


@pytest.mark.parametrize(("power", "decades"), [(1.5, 8), pytest.param(1.1, 4, marks=long)])
def test_each_tweedie_score_is_right_over_many_decades_of_labels(power, decades):
    params = {"objective": "reg:tweedie", "tweedie_variance_power": power, "rounds": 20, "max_depth": 3}
    data = spanning(params, decades, seed=3)
    expected = train_xgboost(data, params).predict(data.matrix())
    assert score(train_shared(data, params), data) == pytest.approx(expected, rel=TOLERANCE)


@pytest.mark.parametrize(
    "params", [{"objective": "count:poisson"}, {"objective": "reg:tweedie", "tweedie_variance_power": 1.3}]
)
def test_labels_whose_span_the_sums_cannot_resolve_are_refused(params):
    with pytest.raises(OwnDataError) as caught:
        train_shared(spanning(params, 8, seed=6), params)
    assert "too wide a span" in caught.value.detail

"""Parameters and labels of extreme sizes, against xgboost."""

import pytest

from tests.boosting.oracle import (
    assert_close,
    assert_same_scores,
    make_data,
    score,
    train_shared,
    train_xgboost,
)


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

import itertools
import random

import numpy as np
import pytest
from sklearn.metrics import log_loss

from tests.boosting.options import DETERMINISTIC, RANDOM, build
from tests.boosting.oracle import (
    TOLERANCE,
    Data,
    assert_close,
    assert_same_scores,
    make_data,
    score,
    train_shared,
    train_xgboost,
)
from veilboost.boosting.errors import OwnDataError, RangeError
from veilboost.boosting.memory import score_in_memory

REFUSED = {("vector leaves", "monotone"), ("vector leaves", "partition")}
NOT_IN_XGBOOST = {("vector leaves", "interactions"), ("vector leaves", "one-hot")}
PAIRS = [
    (a, b)
    for a, b in itertools.combinations(DETERMINISTIC, 2)
    if not DETERMINISTIC[a].keys() & DETERMINISTIC[b].keys() and (a, b) not in REFUSED | NOT_IN_XGBOOST
]
# XGBoost credits a clipped weight differently in each of these.
CLIPPED = [("alpha", "max_delta_step"), ("alpha", "monotone"), ("vector leaves", "max_delta_step")]


@pytest.mark.parametrize("name", DETERMINISTIC)
def test_alone(name):
    assert_same_scores(*build(DETERMINISTIC[name], seed=1), parties=3)


@pytest.mark.parametrize("pair", CLIPPED + random.Random(0).sample(PAIRS, 30), ids=" + ".join)
def test_in_pairs(pair):
    assert_same_scores(*build(DETERMINISTIC[pair[0]] | DETERMINISTIC[pair[1]]))


@pytest.mark.parametrize("pair", sorted(REFUSED), ids=" + ".join)
def test_a_pair_that_cannot_work_is_refused_by_name(pair):
    with pytest.raises(ValueError, match=r"multi_output_tree and (monotone_constraints|max_cat_to_onehot)"):
        train_shared(*build(DETERMINISTIC[pair[0]] | DETERMINISTIC[pair[1]]))


@pytest.mark.parametrize("name", ["poisson", "gamma objective", "tweedie"])
@pytest.mark.parametrize("size", [1e-3, 1e9])
def test_log_links_at_any_size_of_label(name, size):
    data, params = build(DETERMINISTIC[name])
    assert_same_scores(data.but(labels=data.labels * size), params | {"min_child_weight": 0.01})


def test_targets_of_very_different_sizes():
    data, params = build(DETERMINISTIC["targets"])
    data = data.but(labels=data.labels * [1, 1e9])
    assert_same_scores(data, params)
    with pytest.raises(OwnDataError, match="different sizes"):
        train_shared(data, params | {"multi_strategy": "multi_output_tree"})


def test_a_tie_between_splits_that_limits_make_worse_than_nothing_goes_to_the_first():
    more = {"max_depth": 4, "rounds": 1, "min_child_weight": 0, "lambda": 0, "gamma": 1e-3}
    assert_same_scores(*build(DETERMINISTIC["monotone"] | DETERMINISTIC["softprob"] | more, 131, 500))


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("effect", [3, -3])
def test_missing_values_of_a_constrained_column_may_score_above_or_below_all_others(direction, effect):
    data = make_data(rows=300, columns=2, missing=0.2)
    data.labels[np.isnan(data.table[:, 1])] += effect
    params = {"rounds": 1, "max_depth": 2, "monotone_constraints": (0, direction)}
    assert_same_scores(data, params, new_rows=np.array([[0, -1], [0, 99]]))


def test_softmax_names_its_scores_by_class():
    data, params = build(DETERMINISTIC["softprob"])
    parts = train_shared(data, params | {"objective": "multi:softmax", "rounds": 1})
    assert score_in_memory(parts, data.tables(2)).names == ("score_0", "score_1", "score_2")


def test_gradients_that_explode_fail_the_job():
    data, params = build(DETERMINISTIC["gamma objective"])
    data.labels[data.table[:, 0] < 3] *= 1e-3
    with pytest.raises(RangeError, match="max_delta_step"):
        train_shared(data, params | {"eta": 1, "lambda": 0, "min_child_weight": 0})


def test_a_model_with_a_base_margin_needs_one_to_score():
    data, params = build(DETERMINISTIC["base margin"])
    with pytest.raises(OwnDataError, match="column is missing"):
        score(train_shared(data, params), data.but(base_margin=None))


@pytest.mark.parametrize("direction", [1, -1])
def test_sweeping_a_constrained_partner_column_never_moves_the_score_the_wrong_way(direction):
    data = make_data({"objective": "binary:logistic"}, missing=0.05)
    params = {"objective": "binary:logistic", "rounds": 6, "max_depth": 4}
    sweep = data.table[:150, None].repeat(12, axis=1)
    sweep[:, :, 5] = np.arange(12)
    steps = [
        direction
        * np.diff(score(train_shared(data, params | more), Data(sweep.reshape(-1, 6), None)).reshape(-1, 12))
        for more in ({}, {"monotone_constraints": (0, 0, 0, 0, 0, direction)})
    ]
    assert steps[0].min() < 0
    assert steps[1].min() == 0
    assert steps[1].max() > 0


@pytest.mark.parametrize("name", ["binary", "gamma", "poisson", "one-hot", "partition"])
def test_continuing_on_other_rows(name):
    data, params = build(DETERMINISTIC[name], rows=1600)
    early, late = data[:800], data[800:]
    late.labels[:] *= 1 if name == "binary" else 20
    parts = train_shared(late, params | {"rounds": 5}, start=train_shared(early, params), inherited_rounds=3)
    booster = train_xgboost(late, params | {"rounds": 2}, xgb_model=train_xgboost(early, params))
    assert_close(score(parts, late), booster.predict(late.matrix()), late, params)


def test_continuing_where_the_categories_have_changed():
    data, params = build(DETERMINISTIC["one-hot"], rows=1600)
    early, late = data[:800], data[800:]
    early, late = early[early.table[:, 1] < 9], late[late.table[:, 1] > 3]
    start = train_shared(early, params)
    parts = train_shared(late, params | {"rounds": 4}, start=start, inherited_rounds=3)
    assert (score([part.first_rounds(3) for part in parts], data) == score(start, data)).all()


@pytest.mark.parametrize("name", RANDOM)
def test_random_options_are_as_accurate_as_xgboost(name):
    data, params = build(RANDOM[name] | {"objective": "binary:logistic", "rounds": 6}, rows=4000)
    train, test = data[:1500], data[1500:]
    theirs = [
        log_loss(test.labels, train_xgboost(train, params | {"seed": seed}).predict(test.matrix()))
        for seed in range(40)
    ]
    ours = score(train_shared(train, params), test)
    assert abs(log_loss(test.labels, ours) - np.mean(theirs)) < 4 * np.std(theirs)
    plain = train_xgboost(train, {key: value for key, value in params.items() if key not in RANDOM[name]})
    assert abs(ours - plain.predict(test.matrix())).max() > 100 * TOLERANCE


def test_dart_that_drops_every_tree_equals_xgboost():
    assert_same_scores(*build({"booster": "dart", "rate_drop": 1, **DETERMINISTIC["softprob"]}))


@pytest.mark.parametrize("name", ["forest", "dart"])
def test_a_seed_repeats_its_model_in_any_row_order_and_after_a_resume(name):
    data, params = build(RANDOM[name] | {"rounds": 5})
    whole = train_shared(data, params)
    order = np.random.default_rng(0).permutation(800)
    resumed = train_shared(
        data[order].but(keys=order), params, start=[part.first_rounds(3) for part in whole]
    )
    assert abs(score(resumed, data) - score(whole, data)).max() < TOLERANCE / 100
    assert abs(score(train_shared(data, params | {"seed": 1}), data) - score(whole, data)).max() > 0.01

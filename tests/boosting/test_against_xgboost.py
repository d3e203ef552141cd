import numpy as np
import pytest

from tests.boosting.disclosure.support import exported
from tests.boosting.oracle import TOLERANCE, assert_same_scores, make_data, public, score, train_shared
from veilboost.boosting.errors import RangeError
from veilboost.boosting.memory import train_in_memory

LOGISTIC = {"objective": "binary:logistic", "rounds": 4, "max_depth": 4}
SQUARED = {"objective": "reg:squarederror", "rounds": 4, "max_depth": 4}
both = pytest.mark.parametrize("params", [LOGISTIC, SQUARED], ids=["logistic", "squared"])


@both
@pytest.mark.parametrize("parties", [2, 3, 5])
@pytest.mark.parametrize("reg_lambda", [1, 0])
def test_same_scores(params, parties, reg_lambda):
    assert_same_scores(make_data(params, parties), params | {"lambda": reg_lambda}, parties)


@both
@pytest.mark.parametrize(
    "setting",
    [
        {"gamma": 3},
        {"gamma": 1e6},
        {"min_child_weight": 40},
        {"min_child_weight": 1e6, "base_score": 0.9},
        {"min_child_weight": 0, "lambda": 0, "rounds": 2},
        {"lambda": 1e5, "base_score": 0.2},
        {"eta": 1, "max_depth": 1},
        {"max_depth": 8, "rounds": 1, "base_score": 0.5},
    ],
    ids=str,
)
def test_parameters(params, setting):
    assert_same_scores(make_data(params), params | setting)


@pytest.mark.parametrize("parties", [2, 3, 5])
def test_labels_in_the_billions(parties):
    data = make_data(seed=1)
    assert_same_scores(data.but(labels=5e9 + 1e9 * data.labels), SQUARED, parties)


@pytest.mark.parametrize("size", [1e-3, 1e-6, 1e-20])
def test_tiny_labels(size):
    data = make_data(seed=2)
    assert_same_scores(data.but(labels=size * data.labels), SQUARED)


def test_one_outlier_leaves_the_other_rows_precise():
    data = make_data(seed=3)
    data.labels[7] = 1e4
    assert_same_scores(data, SQUARED)


def test_constant_labels():
    data = make_data().but(labels=np.full(1500, 7.5))
    assert (score(train_shared(data, SQUARED), data) == 7.5).all()


@both
def test_many_blocks_of_rows_with_eight_parties(params):
    assert_same_scores(make_data(params, rows=17_000, columns=8), params | {"rounds": 2, "max_depth": 2}, 8)


@both
def test_rows_between_and_beyond_the_training_values(params):
    new_rows = np.random.default_rng(0).uniform(-5, 70, (500, 2)).astype(np.float32)
    new_rows[::7, 0] = np.nan
    data = make_data(params, rows=300, columns=2, levels=30)
    assert_same_scores(data, params | {"min_child_weight": 5}, new_rows=new_rows)


@both
def test_missing_values_learn_a_direction(params):
    assert_same_scores(make_data(params, missing=0.2), params, 3)


@both
@pytest.mark.parametrize("missing", [0, 0.2])
def test_categories_and_unseen_ones(params, missing):
    data = make_data(params, missing=missing).but(categorical=(0, 2, 5))
    new_rows = data.table[:200].copy()
    new_rows[::2, 0], new_rows[::3, 5] = 20, np.nan
    assert_same_scores(data, params | {"min_child_weight": 5}, new_rows=new_rows)


@both
@pytest.mark.parametrize("unit", [1, 1e-5, 1e6])
def test_sample_weights(params, unit):
    weights = np.random.default_rng(0).lognormal(size=1500) * unit
    weights[::9] = 0
    assert_same_scores(
        make_data(params).but(weights=weights), params | {"lambda": unit, "min_child_weight": unit}
    )


def test_scale_pos_weight():
    assert_same_scores(make_data(LOGISTIC), LOGISTIC | {"scale_pos_weight": 3.5})


def test_a_party_with_only_constant_and_empty_columns_wins_no_split():
    data = make_data(LOGISTIC)
    data.table[:, 3:5], data.table[:, 5] = 4, np.nan
    assert not assert_same_scores(data, LOGISTIC)[1].used_features


def test_a_label_party_needs_no_columns():
    data = make_data(LOGISTIC, columns=1)
    parts = train_in_memory([[], *data.tables(1)], data.targets(LOGISTIC), public(LOGISTIC))
    assert [len(part.used_features) for part in parts] == [0, 1]


def test_roots_and_first_tree_can_be_kept_to_the_label_party():
    data = make_data()
    data = data.but(labels=data.table[:, 5] + data.table[:, 0] / 4.0)

    def partners_splits(option):
        params = SQUARED | {option: "label_party", "max_depth": 2}
        nodes = exported(train_shared(data, params), params).trees_to_dataframe()
        owned = nodes.assign(partner=nodes.Feature.str.startswith("telco")).query("Node < 3")
        return owned.pivot(index="Tree", columns="Node", values="partner").to_numpy(bool)

    partner = partners_splits("root_split")
    assert not partner[:, 0].any()
    assert partner[:, 1:3].all()
    partner = partners_splits("first_tree")
    assert not partner[0].any()
    assert partner[1:, 0].all()


@both
def test_resuming_reaches_the_same_scores(params):
    data = make_data(params)
    whole = train_shared(data, params)
    shuffled = data[np.random.default_rng(0).permutation(1500)]
    resumed = train_shared(shuffled, params, start=[part.first_rounds(2) for part in whole])
    assert abs(score(resumed, data) - score(whole, data)).max() < TOLERANCE / 100


def test_a_leaf_past_its_bound_fails_the_job():
    with pytest.raises(RangeError, match="lambda"):
        train_shared(make_data(LOGISTIC), LOGISTIC | {"lambda": 0, "min_child_weight": 0, "base_score": 2e-6})

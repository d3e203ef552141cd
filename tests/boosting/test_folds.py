"""Cross-validation on shares, against xgboost.cv on the same folds."""

from unittest.mock import Mock

import numpy as np
import pytest
import xgboost

from tests.boosting.folding import cross_validated
from tests.boosting.options import DETERMINISTIC, OWN, RANDOM, build
from tests.boosting.oracle import train_shared
from tests.extent import FULL, long
from veilboost.boosting import plans, training
from veilboost.boosting.evaluation.rounding import STEP

ROWS = 400
FOLDS = np.random.default_rng(0).choice(3, ROWS, p=[0.5, 0.3, 0.2])
BINARY = DETERMINISTIC["binary"]


def xgboost_cv(data, params):
    params = {"nthread": 1, "max_cat_to_onehot": 1000} | params
    rounds, patience = params.pop("rounds"), params.pop("early_stopping_rounds", None)
    if "interaction_constraints" in params:
        params["interaction_constraints"] = str(params["interaction_constraints"])
    folds = [(np.flatnonzero(fold != FOLDS), np.flatnonzero(fold == FOLDS)) for fold in range(3)]
    table = xgboost.cv(
        params, data.matrix(), rounds, folds=folds, early_stopping_rounds=patience, as_pandas=False
    )
    return {key.replace("@1.3", ""): values for key, values in table.items()}


def assert_same(data, sets, parties=2):
    """Each fold's value is within about half a step, and so are their mean and their spread."""
    tables = [xgboost_cv(data, params) for params in sets]
    lengths = [len(next(iter(table.values()))) for table in tables]
    grown = [
        min(length + params.get("early_stopping_rounds", 0), params["rounds"])
        for length, params in zip(lengths, sets, strict=True)
    ]
    histories = cross_validated(data, sets, FOLDS, parties, grown)
    assert list(map(len, histories)) == lengths
    for history, table in zip(histories, tables, strict=True):
        expected = {key.rpartition("-")[0].replace("test-", "holdout-") for key in table} - {"train-auc"}
        assert history[-1][0].keys() == expected
        for number, folds in enumerate(history):
            for key in folds[0]:
                values, name = [fold[key] for fold in folds], key.replace("holdout-", "test-")
                theirs = table[f"{name}-mean"][number], table[f"{name}-std"][number]
                rounding = 0.51 * STEP * np.hypot(1, max(values))
                assert (np.mean(values), np.std(values)) == pytest.approx(theirs, abs=rounding)
    return lengths


@pytest.mark.parametrize("name", DETERMINISTIC if FULL else ["missing"])
def test_each_option_gives_xgboosts_table(name):
    data, params = build(DETERMINISTIC[name] | {"rounds": 2}, rows=ROWS)
    assert_same(data, [params])


@pytest.mark.parametrize("at_once", [pytest.param(1 << 19, marks=long), 1], ids=["side by side", "in turn"])
def test_sets_that_differ_in_shape_and_precision_share_a_set_up(at_once, monkeypatch):
    monkeypatch.setattr(plans, "_ROWS_OF_FOLDS_AT_ONCE", at_once)
    monkeypatch.setattr(training, "Setup", setups := Mock(wraps=training.Setup))
    data, params = build(BINARY | {"eval_metric": ["logloss", "auc"], "max_depth": 2}, rows=ROWS)
    assert_same(data, [params, params | {"max_depth": 1, "lambda": 0, "min_child_weight": 0, "rounds": 2}], 3)
    assert setups.call_count == 4  # at each party, and at the dealer


@pytest.mark.parametrize("name", [*RANDOM, *OWN, "max_columns"] if FULL else ["subsample"])
def test_a_fold_is_a_hold_out_under_the_options_that_xgboost_draws_otherwise_or_lacks(name, monkeypatch):
    monkeypatch.setattr(plans, "_ROWS_OF_FOLDS_AT_ONCE", 1)
    data, params = build((RANDOM | OWN).get(name, {"max_columns": 2}) | {"max_depth": 2}, rows=ROWS)
    [history] = cross_validated(data, [params], FOLDS % 2)
    alone = train_shared(data.but(held_out=FOLDS == 1), params)[0].history
    assert [folds[1] for folds in history] == [pytest.approx(one, rel=STEP, abs=STEP) for one in alone]


def test_each_fold_has_its_own_first_score_and_scale():
    data, params = build({"rounds": 2, "max_depth": 2}, rows=ROWS)
    assert_same(data.but(labels=np.where(FOLDS == 2, 30 * data.labels + 100, data.labels)), [params])


@pytest.mark.parametrize(
    "case",
    [
        {"weights": True},
        pytest.param(BINARY | {"eval_metric": ["logloss", "auc"]}, marks=long),
        pytest.param(BINARY | {"eval_metric": ["auc", "logloss"]}, marks=long),
        pytest.param(DETERMINISTIC["softprob"], marks=long),
        pytest.param(DETERMINISTIC["gamma objective"], marks=long),
    ],
)
def test_it_stops_by_the_mean_where_xgboost_does_and_goes_on_with_the_next_set(case):
    data, params = build(
        case | {"rounds": 20, "eta": 1, "max_depth": 2, "early_stopping_rounds": 2}, rows=ROWS
    )
    stopped, finished = assert_same(data, [params, params | {"rounds": 2}])
    assert stopped < 18 and finished == 2

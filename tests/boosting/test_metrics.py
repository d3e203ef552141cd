from functools import partial

import numpy as np
import pytest
from sklearn.metrics import mean_tweedie_deviance

from tests.boosting.options import DETERMINISTIC, build
from tests.boosting.oracle import TOLERANCE, score, train_shared, train_xgboost
from veilboost.boosting.errors import DataError
from veilboost.boosting.evaluation.rounding import STEP
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.params import Params
from veilboost.boosting.training import declare

ROUNDING = {"rel": STEP, "abs": STEP}
CASES = {
    "squared": {"targets": 2, "base_margin": True},
    "binary": DETERMINISTIC["binary"] | {"scale_pos_weight": 2},
    "softprob": DETERMINISTIC["softprob"],
    "poisson": DETERMINISTIC["poisson"] | {"base_margin": True},
    "gamma": DETERMINISTIC["gamma objective"],
    "tweedie": DETERMINISTIC["tweedie"],
}
POWERS = {"poisson-deviance": 1, "tweedie-deviance": 1.3}


def evaluated(train, test, params):
    return train_shared(train, params, evaluations=[(test.tables(2), test.targets(params))])


@pytest.mark.parametrize("name", CASES)
def test_every_metric_of_every_round(name):
    data, params = build(CASES[name] | {"weights": True, "rounds": 2}, rows=1000)
    train, test = data[:700], data[700:]
    names = list(objective_class(params.get("objective", "reg:squarederror")).metrics(Params()))
    parts = evaluated(train, test, params | {"eval_metric": names})
    assert parts[1].history == ({}, {})
    theirs = {}
    spelled = [
        metric.replace("tweedie-nloglik", "tweedie-nloglik@1.3") for metric in names if metric not in POWERS
    ]
    sets = [(train.matrix(), "train"), (test.matrix(), "eval0")]
    train_xgboost(train, params | {"eval_metric": spelled}, evals=sets, evals_result=theirs)
    for part, metrics in theirs.items():
        for metric, values in metrics.items():
            ours = [report[f"{part}-{metric.partition('@')[0]}"] for report in parts[0].history]
            assert ours == pytest.approx(values, **ROUNDING), (part, metric)
    for metric in POWERS.keys() & names:
        expected = mean_tweedie_deviance(
            test.labels, score(parts, test), sample_weight=test.weights, power=POWERS[metric]
        )
        assert parts[0].history[-1][f"eval0-{metric}"] == pytest.approx(expected, **ROUNDING)


def test_held_out_rows_count_in_metrics_and_not_in_training():
    data, params = build(DETERMINISTIC["binary"], rows=1000)
    held_out = np.arange(1000) % 4 == 0
    parts, theirs = train_shared(data.but(held_out=held_out), params), {}
    booster = train_xgboost(
        data[~held_out], params, evals=[(data[held_out].matrix(), "holdout")], evals_result=theirs
    )
    assert abs(score(parts, data) - booster.predict(data.matrix())).max() < TOLERANCE
    ours = [report["holdout-logloss"] for report in parts[0].history]
    assert ours == pytest.approx(theirs["holdout"]["logloss"], **ROUNDING)


def test_metrics_under_dart_follow_the_reweighted_trees():
    data, params = build({"booster": "dart", "rate_drop": 0.5, "rounds": 4}, rows=1000)
    parts = evaluated(data[:700], data[700:], params)
    for name, rows in {"train": data[:700], "eval0": data[700:]}.items():
        expected = np.sqrt(np.mean((score(parts, rows) - rows.labels) ** 2))
        assert parts[0].history[-1][f"{name}-rmse"] == pytest.approx(expected, **ROUNDING)


def test_early_stopping_keeps_the_best_round():
    data, params = build({"eta": 1, "rounds": 40, "max_depth": 4}, rows=900)
    train, test = data[:600], data[600:]
    booster = train_xgboost(train, params, evals=[(test.matrix(), "eval0")], early_stopping_rounds=2)
    parts = evaluated(train, test, params | {"early_stopping_rounds": 2})
    assert parts[1].shape.rounds == booster.best_iteration + 1 < 30
    best = booster.predict(test.matrix(), iteration_range=(0, booster.best_iteration + 1))
    assert abs(score(parts, test) - best).max() < TOLERANCE


def test_what_cannot_be_computed_is_refused():
    with pytest.raises(ValueError, match="rows to judge by"):
        train_shared(*build({"early_stopping_rounds": 2}))
    with pytest.raises(ValueError, match="auc needs rows"):
        train_shared(*build({"objective": "binary:logistic", "eval_metric": "auc"}))
    with pytest.raises(ValueError, match="does not go with"):
        Params(eval_metric="logloss")


def test_weights_cannot_turn_a_metric_into_one_persons_score(monkeypatch):
    monkeypatch.setattr("veilboost.boosting.memory.declare", partial(declare, min_metric_rows=100))
    data, params = build(DETERMINISTIC["binary"] | {"rounds": 1}, rows=400)
    assert evaluated(data[:300], data[300:], params)[0].history
    with pytest.raises(DataError, match="too few rows behind a metric"):
        evaluated(data[:200], data[200:].but(weights=(np.arange(200) == 17) + 1e-6), params)

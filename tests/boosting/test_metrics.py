import numpy as np
import pytest
from sklearn.metrics import mean_tweedie_deviance, roc_auc_score

from tests.boosting.evaluation.support import validated
from tests.boosting.options import DETERMINISTIC, build
from tests.boosting.oracle import TOLERANCE, Data, score, train_shared, train_xgboost
from veilboost.boosting.evaluation.rounding import STEP
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.params import Params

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


def evaluated(train, test, params, **more):
    return train_shared(train, params, evaluations=[(test.tables(2), test.targets(params))], **more)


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


@pytest.mark.parametrize("metric", ["auc", "error"])
def test_auc_and_error_stop_where_xgboost_does(metric):
    case = DETERMINISTIC["binary"] | {"eta": 1, "rounds": 12, "max_depth": 2, "eval_metric": metric}
    (data, params), held_out, theirs = build(case, rows=600), np.arange(600) % 3 == 0, {}
    sets = [(data[held_out].matrix(), "holdout")]
    booster = train_xgboost(data[~held_out], params, evals=sets, evals_result=theirs, early_stopping_rounds=2)
    parts, findings, shown = validated(data.but(held_out=held_out), params | {"early_stopping_rounds": 2})
    kept = theirs["holdout"][metric][: booster.best_iteration + 1]
    assert 1 < parts[0].shape.rounds == len(kept) < 10
    assert [report[f"holdout-{metric}"] for report in parts[1].history] == pytest.approx(kept, **ROUNDING)
    best = booster[: len(kept)].predict(sets[0][0])
    auc = roc_auc_score(data.labels[held_out], best)
    assert findings.contest.joint.measures["auc"].value == pytest.approx(auc, **ROUNDING)
    assert set(shown) == {("range check", None), ("stopping", None), ("metrics", 1), ("best round", 1)}


@pytest.mark.parametrize("booster", [{}, {"booster": "dart", "rate_drop": 0.4}], ids=["gbtree", "dart"])
def test_a_job_that_resumes_after_its_best_round_stops_as_it_would_have(booster):
    data, params = build({"eta": 1, "rounds": 12, "max_depth": 3} | booster, rows=300)
    train, test, stopping = data[:150], data[150:], {"early_stopping_rounds": 2}
    whole = evaluated(train, test, params | stopping)
    best = 1 + np.argmin([report["eval0-rmse"] for report in whole[0].history])
    assert best < 10
    start = evaluated(train, test, params | {"rounds": best + 1})
    resumed = evaluated(train, test, params | stopping, start=start)
    assert resumed[1].shape == whole[1].shape
    assert abs(score(resumed, test) - score(whole, test)).max() < TOLERANCE


@pytest.mark.parametrize(
    ("size", "error"), [(1e4, 0.2), (1e8, 30), (1, 1e-5), (1e-2, 1e-7)], ids=lambda value: f"{value:g}"
)
def test_an_rmse_far_below_the_labels_spread(size, error):
    random = np.random.default_rng(0)
    table = random.integers(0, 2, (400, 2)).astype(np.float32)
    data = Data(table, size * (table @ [1, 2]) + random.normal(scale=error, size=400))
    params = {"rounds": 2, "max_depth": 2, "eta": 1, "lambda": 0}
    parts = evaluated(data[:200], data[200:], params)
    expected = np.sqrt(np.mean((score(parts, data[200:]) - data.labels[200:]) ** 2))
    assert expected == pytest.approx(error, rel=0.2)
    assert parts[0].history[-1]["eval0-rmse"] == pytest.approx(expected, rel=STEP)


@pytest.mark.parametrize("label", [1e6, 1e12, 1e30])
def test_a_label_far_beyond_those_of_training_overflows_nothing(label):
    data, params = build({"rounds": 1}, rows=300)
    data.labels[-1] = label
    parts = evaluated(data[:200], data[200:], params)
    assert parts[0].history[0]["eval0-rmse"] == pytest.approx(label / 10, rel=STEP)


def test_what_cannot_be_computed_is_refused():
    with pytest.raises(ValueError, match="rows to judge by"):
        train_shared(*build({"early_stopping_rounds": 2}))
    with pytest.raises(ValueError, match="auc needs rows"):
        train_shared(*build({"objective": "binary:logistic", "eval_metric": "auc"}))
    with pytest.raises(ValueError, match="does not go with"):
        Params(eval_metric="logloss")

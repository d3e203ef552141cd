"""Validation on shares, against scikit-learn on the scores of two models that xgboost trained."""

from functools import partial

import numpy as np
import pytest
import sklearn
from sklearn import metrics

from tests.boosting.evaluation.support import jackknife_reach, tenths, validated
from tests.boosting.options import DETERMINISTIC, build
from tests.boosting.oracle import train_xgboost
from tests.extent import FULL

EXACT = 1e-3
CASES = {
    "binary": DETERMINISTIC["binary"] | {"weights": True},
    "binary, barely trained": DETERMINISTIC["binary"] | {"eta": 0.001, "rounds": 1},
    "binary, base margin": DETERMINISTIC["binary"] | {"base_margin": True, "scale_pos_weight": 2},
    "binary, two labels": DETERMINISTIC["binary"] | {"targets": 2},
    "classes": DETERMINISTIC["softprob"] | {"weights": True},
    "squared": {"targets": 2, "base_margin": True, "weights": True},
    "logistic": DETERMINISTIC["logistic"],
    "poisson": DETERMINISTIC["poisson"] | {"base_margin": True},
    "gamma": DETERMINISTIC["gamma objective"],
    "tweedie": DETERMINISTIC["tweedie"],
}
POWERS = {"count:poisson": 1, "reg:gamma": 2, "reg:tweedie": 1.3}


def auc(labels, scores, sample_weight):
    """Mann and Whitney's, by every pair, for each column."""
    positives, negatives = labels.T * sample_weight, (1 - labels.T) * sample_weight
    wins = (np.sign(scores.T[:, :, None] - scores.T[:, None]) + 1) / 2
    return np.mean(
        np.einsum("ki,kij,kj->k", positives, wins, negatives) / positives.sum(1) / negatives.sum(1)
    )


def ks(labels, scores, sample_weight):
    curves = (
        metrics.roc_curve(*pair, sample_weight=sample_weight) for pair in zip(labels.T, scores.T, strict=True)
    )
    return np.mean([abs(true - false).max() for false, true, _ in curves])


def measures(objective):
    """Each takes labels and scores (rows, outputs)."""

    def mean(loss):
        return lambda labels, scores, sample_weight: np.average(
            loss(labels, scores).mean(1), weights=sample_weight
        )

    if objective == "binary:logistic":
        return {"auc": auc, "ks": ks, "logloss": mean(lambda y, p: -np.log(abs(1 - y - p)))}
    if objective == "multi:softprob":
        hits = mean(lambda y, p: (y.argmax(1) == p.argmax(1))[:, None])
        return {"accuracy": hits, "auc": auc, "logloss": mean(lambda y, p: -3 * y * np.log(p))}
    found = {
        "r2": metrics.r2_score,
        "rmse": lambda *pair, **weights: metrics.mean_squared_error(*pair, **weights) ** 0.5,
        "mae": mean(lambda y, p: abs(y - p)),
    }
    deviance = {"deviance": partial(metrics.mean_tweedie_deviance, power=POWERS.get(objective))}
    return deviance | found if objective in POWERS else found


def calibration(objective, labels, scores, weights):
    if objective == "multi:softprob":
        labels, scores = (labels.argmax(1) == scores.argmax(1))[:, None], scores.max(1, keepdims=True)
    sums = np.mean(
        [tenths(*pair, weights / weights.sum()) for pair in zip(scores.T, labels.T, strict=True)], 0
    )
    sums = sums[:, sums[0] > 0]
    return (sums[1:] / sums[0]).T, abs(sums[1] - sums[2]).sum()


@pytest.mark.parametrize("name", CASES if FULL else ["binary", "classes", "squared", "poisson"])
def test_every_figure_is_within_a_thousandth(name):
    data, params = build({"rounds": 2} | CASES[name], rows=480)
    held_out, objective = np.arange(480) % 4 == 1, params.get("objective")
    parties = 3 if name == "binary" else 2
    contest = validated(data.but(held_out=held_out), params, parties)[1].contest
    held = data[held_out]
    labels = np.eye(3)[held.labels.astype(int)] if name == "classes" else held.labels.reshape(120, -1)
    weights = np.ones(120) if held.weights is None else held.weights

    def scores_with(columns):
        own = data.but(table=data.table[:, :columns])
        return (
            train_xgboost(own[~held_out], params)
            .predict(own[held_out].matrix())
            .reshape(120, -1)
            .astype(float)
        )

    joint, alone = scores_with(6), scores_with(6 // parties)
    for judge, scores in ((contest.joint, joint), (contest.alone, alone)):
        expected = {
            key: measure(labels, scores, sample_weight=weights)
            for key, measure in measures(objective).items()
        }
        points, distance = calibration(objective, labels, scores, weights)
        expected |= {"calibration": distance} if "auc" in expected else {}
        assert {key: one.value for key, one in judge.measures.items()} == pytest.approx(expected, abs=EXACT)
        assert list(judge.measures) == list(expected)
        np.testing.assert_allclose(judge.calibration, points, rtol=0, atol=EXACT * max(1, points.max()))
    if name == "binary":
        exact = np.transpose(
            metrics.roc_curve(labels, joint, sample_weight=weights, drop_intermediate=False)[:2]
        )
        assert len(contest.joint.roc) > 8
        assert all(abs(exact - point).max(axis=1).min() < EXACT for point in contest.joint.roc)

    assert set(contest.intervals) == set(expected) - {"ks", "calibration"}
    for key, interval in contest.intervals.items():

        def difference(weights, measure=measures(objective)[key]):  # noqa: B008
            return measure(labels, joint, sample_weight=weights) - measure(
                labels, alone, sample_weight=weights
            )

        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            reach = jackknife_reach(difference, weights) * np.array([-1, 1])
        np.testing.assert_allclose(
            interval, difference(weights) + reach, atol=EXACT * max(1, expected[key]), err_msg=key
        )


@pytest.mark.parametrize("name", ["binary", "squared", "classes", "poisson"] if FULL else ["binary"])
def test_each_partners_gain_and_its_interval(name):
    data, params = build({"rounds": 2, "max_depth": 2} | CASES[name], rows=320)
    held_out, by_key = np.arange(320) % 4 == 1, measures(params.get("objective"))
    contest = validated(data.but(held_out=held_out), params, 3, partner_gains=True)[1].contest
    held = data[held_out]
    labels = np.eye(3)[held.labels.astype(int)] if name == "classes" else held.labels.reshape(80, -1)
    weights = np.ones(80) if held.weights is None else held.weights

    def scores_without(columns):
        own = data.but(table=np.delete(data.table, columns, axis=1))
        return (
            train_xgboost(own[~held_out], params)
            .predict(own[held_out].matrix())
            .reshape(80, -1)
            .astype(float)
        )

    assert contest.without.keys() == {0, 2}
    for party, columns in ((0, [2, 3]), (2, [4, 5])):
        (judge, intervals), pair = contest.without[party], (scores_without([]), scores_without(columns))
        assert intervals.keys() == by_key.keys() - {"ks"}
        for key, interval in intervals.items():

            def gain(weights, measure=by_key[key], pair=pair):
                return np.subtract(*(measure(labels, scores, sample_weight=weights) for scores in pair))

            expected = by_key[key](labels, pair[1], sample_weight=weights)
            assert judge.measures[key].value == pytest.approx(expected, abs=EXACT * max(1, expected))
            with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
                reach = jackknife_reach(gain, weights) * np.array([-1, 1])
            # Both models' figures are rounded, and the interval is wider by that.
            np.testing.assert_allclose(interval, gain(weights) + reach, atol=2 * EXACT * max(1, expected))


def test_auc_and_ks_of_evaluation_sets_and_all_that_is_opened():
    data, params = build(DETERMINISTIC["binary"] | {"eval_metric": "ks, auc", "weights": True}, rows=600)
    sets = [data[400:500], data[500:]]
    parts, findings, shown = validated(data[:400], params, evaluations=sets)
    expected = {
        f"eval{number}-{key}": measure(
            rows.labels[:, None],
            train_xgboost(data[:400], params | {"eval_metric": "auc"}).predict(rows.matrix())[:, None],
            rows.weights,
        )
        for number, rows in enumerate(sets)
        for key, measure in (("ks", ks), ("auc", auc))
    }
    assert findings.metrics == pytest.approx(expected, abs=EXACT)
    assert set(shown) == {("range check", None), ("metrics", 1)}
    assert parts[0].history == ({},) * 3


def test_the_baseline_has_every_option_of_the_job():
    """With a partner that has nothing to add, the two models are the same."""
    options = {
        "booster": "dart",
        "rate_drop": 0.5,
        "max_leaves": 5,
        "grow_policy": "lossguide",
        "subsample": 0.7,
    }
    data, params = build(options | {"categorical": (1,), "max_cat_to_onehot": 4, "max_bin": 16}, rows=400)
    data.table[:, 3:] = 0
    contest = validated(data.but(held_out=np.arange(400) < 100), params)[1].contest
    for low, high in contest.intervals.values():
        assert -EXACT < low < 0 < high < EXACT


def test_labels_of_one_value_have_no_auc_or_r2():
    data, params = build(DETERMINISTIC["binary"] | {"rounds": 1}, rows=200)
    data = data.but(held_out=(data.labels == 0) & (np.arange(200) < 100))
    for objective, lacking in (("binary:logistic", ["auc", "ks"]), ("reg:squarederror", ["r2"])):
        judge = validated(data, params | {"objective": objective})[1].contest.joint
        assert [key for key, one in judge.measures.items() if one.value is None] == lacking
        assert judge.roc == []

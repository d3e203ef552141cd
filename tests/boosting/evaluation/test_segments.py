"""The gains table and the segments' figures, against xgboost's scores."""

import numpy as np
import pytest
from sklearn import metrics

from tests.boosting.evaluation.support import tenths, validated
from tests.boosting.options import DETERMINISTIC, build
from tests.boosting.oracle import train_xgboost
from tests.extent import long
from veilboost.boosting.evaluation.curves import Gain, gains
from veilboost.boosting.evaluation.rounding import STEP
from veilboost.boosting.evaluation.samples import Sample
from veilboost.boosting.evaluation.segments import SLOTS, pool
from veilboost.boosting.metrics import Truth

EXACT = 1e-3
HELD_OUT = np.arange(500) < 300


def judged(case, segments, min_metric_rows=0, **changes):
    """The contest, the held-out rows, and xgboost's scores of them with all six columns and with three."""
    data, params = build({"rounds": 2, "max_depth": 2} | case, rows=500)
    data = data.but(**changes)
    _, findings, _ = validated(
        data.but(held_out=HELD_OUT), params, min_metric_rows=min_metric_rows, segments=segments
    )
    tables = (data.but(table=data.table[:, :columns]) for columns in (6, 3))
    scores = [train_xgboost(own[~HELD_OUT], params).predict(own[HELD_OUT].matrix()) for own in tables]
    return findings.contest, data[HELD_OUT], scores


def in_top_fifth(scores, weights):
    _, group = np.unique(scores, return_inverse=True)
    shares = np.bincount(group, weights) / weights.sum()
    return (shares.cumsum() - shares / 2 > 0.8 - 1e-8)[group]


@pytest.mark.parametrize(
    "case",
    [
        DETERMINISTIC["binary"] | {"weights": True},
        {"base_margin": True},
        pytest.param(DETERMINISTIC["softprob"], marks=long),
        pytest.param(DETERMINISTIC["poisson"] | {"weights": True}, marks=long),
    ],
    ids=["binary", "squared", "classes", "poisson"],
)
def test_each_segments_figures_are_those_of_its_rows(case):
    segments = np.random.default_rng(0).choice([7, 0, 3], 500, p=[0.5, 0.3, 0.2])
    contest, held, both = judged(case, segments)
    found, weights = contest.segments, np.ones(300) if held.weights is None else held.weights
    assert found.named == [7, 0, 3]
    for figures, scores in zip((found.joint, found.alone), both, strict=True):
        for slot, code in enumerate(found.named):
            rows = segments[HELD_OUT] == code
            pair, own = (held.labels[rows], scores[rows]), {"sample_weight": weights[rows]}
            if "auc" in contest.joint.measures:
                auc = metrics.roc_auc_score(*pair, multi_class="ovr", **own)
                expected = {"auc": auc, "logloss": metrics.log_loss(*pair, **own)}
            else:
                expected = {"rmse": metrics.root_mean_squared_error(*pair, **own)}
            if scores.ndim == 1:
                for name, values in (("score", scores), ("top_fifth", in_top_fifth(scores, weights))):
                    expected[name] = np.average(values[rows], weights=weights[rows])
            got = {name: values[slot] for name, values in figures.items()}
            assert got == pytest.approx(expected, abs=EXACT, rel=EXACT)


def test_the_gains_count_each_tenth_and_a_class_of_a_few_has_no_auc_in_its_segment():
    labels = build(DETERMINISTIC["binary"], rows=500)[0].labels
    segments = (labels == 0) & (np.arange(500) % 4 > 0)
    segments[np.flatnonzero(labels)[:3]] = True
    contest, held, (scores, _) = judged(DETERMINISTIC["binary"], segments.astype(int), min_metric_rows=40)
    assert np.isnan(contest.segments.joint["auc"][:2]).tolist() == [
        code == 1 for code in contest.segments.named
    ]
    sums = tenths(scores, held.labels, np.full(300, 1 / 300))[:, ::-1] * 300
    rows, total, bads = sums[:, sums[0] > 0]
    means, negatives, positives = np.transpose(contest.joint.gains)
    assert np.rint(positives * bads.sum()).tolist() == np.rint(bads.cumsum()).tolist()
    assert np.rint(negatives * (rows - bads).sum()).tolist() == np.rint((rows - bads).cumsum()).tolist()
    assert means == pytest.approx(total / rows, abs=EXACT)


def test_a_tenth_of_a_few_people_is_no_band_of_the_gains_table():
    roc = [(0, 0)] * 4 + [(0.3, 0.6)] * 6 + [(0.31, 0.6)] * 6 + [(1, 1)] * 5
    assert gains(roc, {8: (0.5, 0.5), 2: (0.1, 0.1)}) == [Gain(0.5, 0.3, 0.6), Gain(None, 1, 1)]


def test_a_segment_that_one_label_decides_is_pooled_and_a_heavy_person_coarsens_all():
    segments = np.arange(500) % 3
    labels = np.random.default_rng(0).normal(size=500) * np.where(segments, 30, 1)
    labels[0], weights = 150, np.where(np.arange(500) == 1, 6.0, 1)
    contest, *_ = judged({}, segments, min_metric_rows=50, labels=labels, weights=weights)
    assert (contest.sample.step, contest.segments.named) == (STEP, [1])
    cells = np.arcsinh(contest.segments.joint["top_fifth"][:2]) / (STEP * 50 * 6 / 105)
    assert cells.all() and cells == pytest.approx(np.rint(cells))


@pytest.mark.parametrize("seed", range(20))
def test_no_slot_and_no_remainder_has_too_few_people(seed):
    random = np.random.default_rng(seed)
    codes = random.choice(count := random.integers(1, 30), 1000, p=random.dirichlet(np.ones(count)))
    weights, persons = random.exponential(size=1000) * (random.random(1000) < 0.9), np.arange(1000) // 2
    least = random.choice([1, 10, 50])
    sample = Sample(Truth.blank(1, 1000), weights / weights.sum(), persons, least_rows=least)
    named, slots = pool(sample, codes)
    assert slots[weights > 0].max() < SLOTS
    for slot in np.unique(slots[weights > 0]):
        each = np.bincount(persons, weights * (slots == slot))
        assert round(each.sum() ** 2 / (each @ each)) >= least
    assert all(np.array_equal(slots == slot, codes == code) for slot, code in enumerate(named))


def test_one_person_apart_takes_the_lightest_segment_along():
    sample = Sample(Truth.blank(1, 351), np.full(351, 1 / 351), np.arange(351), least_rows=100)
    named, slots = pool(sample, np.repeat([0, 1, 2], [150, 200, 1]))
    assert (named, np.bincount(slots).tolist()) == ([1], [200, 151])

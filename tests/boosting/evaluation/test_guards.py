"""A label party that shapes its own inputs so that an aggregate would be one person's score."""

import numpy as np
import pytest

from tests.boosting.evaluation.support import validated
from tests.boosting.options import DETERMINISTIC, build
from tests.mpc.harness import reals
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.evaluation.rounding import LARGEST, POINT, STEP, Aggregate, open_rounded
from veilboost.mpc.memory import run_in_memory
from veilboost.mpc.rings import WIDE

HELD_OUT = np.arange(400) >= 200
TARGET = np.arange(400) == 217


def contest_of(data, params):
    params = params | {"rounds": 1, "max_depth": 2}
    return validated(data.but(held_out=HELD_OUT), params, min_metric_rows=100)[1].contest


def test_a_value_is_opened_as_the_nearest_point_of_a_grid_and_to_one_party():
    values = np.r_[0, 1e-12, -0.3, 0.3, 0.3 + 1e-6, 1e9, 0.99 * LARGEST, np.geomspace(1e-8, 1e8, 20)]
    shared = reals(values, POINT, WIDE)(3)

    def program(session):
        own = Aggregate(shared(session), STEP * (session.index == 2), floor=1e-9)
        return open_rounded(2, [own])[0]

    *others, told = run_in_memory(3, program, program)
    assert not np.any(others)
    cells = np.arcsinh(told / 1e-9) / STEP
    np.testing.assert_allclose(cells, np.round(np.arcsinh(values / 1e-9) / STEP), atol=1e-6)
    assert told[3] == told[4]


def test_ordinary_rows_get_the_finest_rounding_and_every_figure():
    contest = contest_of(*build(DETERMINISTIC["binary"], rows=400))
    assert (contest.sample.step, contest.sample.notes) == (STEP, [])
    assert contest.joint.measures["auc"].value and len(contest.joint.calibration) > 2


def test_all_the_weight_on_one_person_is_refused():
    data, params = build(DETERMINISTIC["binary"], rows=400)
    with pytest.raises(OwnDataError, match="too few rows behind a metric"):
        contest_of(data.but(weights=np.where(HELD_OUT, TARGET + 1e-6, 1)), params)


def test_one_persons_many_rows_count_as_one_heavy_row():
    data, params = build(DETERMINISTIC["binary"], rows=400)
    with pytest.raises(OwnDataError, match="too few rows behind a metric"):
        contest_of(data.but(persons=np.minimum(np.arange(400), 310)), params)
    labels = np.where(HELD_OUT, np.arange(400) >= 388, data.labels)
    contest = contest_of(data.but(labels=labels, persons=np.minimum(np.arange(400), 390)), params)
    assert contest.sample.step >= 5 * STEP * 0.999 and contest.joint.measures["auc"].value is None


def test_the_heaviest_weight_that_passes_gains_no_precision():
    data, params = build(DETERMINISTIC["binary"], rows=400)
    sample = contest_of(data.but(weights=1 + 13.0 * TARGET), params).sample
    assert sample.weights.max() / sample.step == pytest.approx(0.01 / STEP)


@pytest.mark.parametrize(
    ("objective", "change"),
    [
        ("reg:squarederror", lambda data: {"labels": data.labels + 1e3 * TARGET}),
        ("reg:squarederror", lambda data: {"base_margin": 1e3 * TARGET}),
        ("reg:gamma", lambda data: {"base_margin": -30.0 * TARGET}),
        ("count:poisson", lambda data: {"base_margin": 30.0 * TARGET}),
        ("binary:logistic", lambda data: {"base_margin": 100 * (2 * data.labels - 1) * (HELD_OUT & ~TARGET)}),
    ],
    ids=["label", "margin", "ratio", "exposure", "everyone else certain"],
)
def test_one_extreme_row_gets_coarse_figures_and_no_curve(objective, change):
    data, params = build({"objective": objective}, rows=400)
    contest = contest_of(data.but(**change(data)), params)
    assert contest.sample.step == pytest.approx(100 * STEP)
    assert "rounded to about 4.0%" in contest.sample.notes[0]
    assert contest.joint.calibration == []


@pytest.mark.parametrize("even", [True, False])
def test_a_bands_weight_does_not_name_the_people_in_it(even):
    data, params = build(DETERMINISTIC["binary"], rows=400)
    weights = 1 + data.labels * (0.5 if even else np.random.default_rng(0).random(400))
    judge = contest_of(data.but(weights=weights), params).joint
    bads, total = (weights * data.labels)[HELD_OUT], weights[HELD_OUT].sum()
    steps = [STEP, STEP] if even else [bads.max() / bads.sum(), 10 * bads.max() / total]
    for curve, step in zip((judge.roc, judge.calibration), steps, strict=True):
        cells = np.arcsinh([y for _, y in curve if y != 1]) / step
        assert cells.any() and cells == pytest.approx(np.rint(cells))


def test_a_class_of_a_few_people_is_not_ranked():
    data, params = build(DETERMINISTIC["binary"], rows=400)
    data = data.but(labels=np.where(HELD_OUT, np.arange(400) > 390, data.labels))
    judge = contest_of(data, params).joint
    assert (judge.measures["auc"].value, judge.measures["ks"].value, judge.roc) == (None, None, [])
    assert judge.calibration == []


def test_stopping_by_an_auc_that_does_not_exist_goes_by_the_loss_and_refuses_nothing():
    data, params = build(DETERMINISTIC["binary"], rows=400)
    data = data.but(labels=np.where(HELD_OUT, np.arange(400) > 390, data.labels), held_out=HELD_OUT)
    params |= {"rounds": 4, "max_depth": 2, "early_stopping_rounds": 2, "base_score": 0.8}
    by_auc, by_loss = (
        validated(data, params | {"eval_metric": metric}, min_metric_rows=100)[0][1].history
        for metric in ("auc", "logloss")
    )
    assert by_auc == by_loss and len(by_auc) > 1


def test_the_only_label_of_its_kind_does_not_show_that_persons_tenth():
    data, params = build({}, rows=400)
    assert (
        contest_of(data.but(labels=np.where(HELD_OUT, 1.0 + TARGET, data.labels)), params).joint.calibration
        == []
    )


def test_a_person_alone_between_two_ties_is_not_a_point_of_the_calibration_curve():
    data, params = build(DETERMINISTIC["binary"] | {"gamma": 1e6}, rows=400)
    margins = np.where(TARGET, 0.0, np.where(np.arange(400) % 2, -1, 1))
    assert len(contest_of(data.but(base_margin=margins), params).joint.calibration) == 2

"""Hold-outs on real servers, against xgboost trained on the same rows."""

import json

import numpy as np
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

from tests.browser import open_page
from tests.servers import PARAMS, People
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.params import OBJECTIVES, Params
from veilboost.party.validation.result import Validation
from veilboost.services.errors import ServiceError

MARKUP = "<b id=injected>when</b>"


def fetch(cluster, job, file):
    assert job.state == "succeeded", job.error
    return b"".join(cluster.owner("bank").download(job.id, file))


def results(cluster, job):
    """The validation, the held-out people's numbers, and their scores."""
    sheet = json.loads(fetch(cluster, job, "scores.json"))
    held = np.array([int(name.removeprefix("person-")) for name in sheet["ids"]])
    return Validation.model_validate_json(fetch(cluster, job, "validation.json")), held, sheet["scores"]


def numbers(cluster):
    """Of the people, in the order of the bank's file."""
    return np.array([int(name.removeprefix("person-")) for name in cluster.people.tables["bank"]["id"]])


def with_bank(cluster, name, columns, **settings):
    return (
        cluster.offer("bank", name, cluster.people.tables["bank"] | columns, **settings),
        *cluster.datasets[1:],
    )


def train_briefly(cluster, datasets, params=(), holdout=0.25):
    return cluster.train(datasets, {"rounds": 1, "max_depth": 1} | dict(params), holdout=holdout)


@pytest.fixture(scope="module")
def job(cluster):
    return cluster.train(cluster.datasets, holdout=0.25)


def test_both_models_are_xgboosts_on_the_other_rows(cluster, job):
    people, (validation, held, scores) = cluster.people, results(cluster, job)
    assert (validation.held_out_rows, validation.trained_rows, len(held)) == (100, 300, 100)
    assert held.tolist() == [number for number in numbers(cluster) if number in held]
    assert abs(people.labels[held].sum() - people.labels.sum() / 4) <= 1
    rest, params = np.setdiff1d(range(400), held), {"objective": PARAMS["objective"], "max_depth": 3}
    for side, name, columns in (("joint", "score", 6), ("alone", "alone", 2)):
        train, holdout = (
            xgboost.DMatrix(people.features[rows, :columns], people.labels[rows]) for rows in (rest, held)
        )
        curves = {}
        sets = [(train, "train"), (holdout, "holdout")]
        booster = xgboost.train(params, train, 3, evals=sets, evals_result=curves, verbose_eval=False)
        np.testing.assert_allclose(scores[name], booster.predict(holdout), atol=1e-5)
        for rows, curve in curves.items():
            np.testing.assert_allclose(getattr(getattr(validation, side), rows), curve["logloss"], atol=1e-5)
        auc = roc_auc_score(people.labels[held], scores[name])
        assert getattr(validation.metrics["auc"], side) == pytest.approx(auc)


def test_it_stays_with_the_label_party(cluster, job):
    assert {"report.html", "validation.json"} <= set(cluster.owner("bank").job(job.id).files)
    assert cluster.owner("telco").job(job.id).files == []
    for file in ("report.html", "validation.json"):
        with pytest.raises(ServiceError, match="can pass through the coordinator"):
            list(cluster.api.download(job.id, file))


def test_the_rows_follow_the_seed_and_labels_and_not_the_columns_or_file_order(cluster, job):
    def held_out(datasets, **params):
        return set(results(cluster, train_briefly(cluster, datasets, params))[1])

    first, bank = set(results(cluster, job)[1]), cluster.people.tables["bank"]
    backwards = {name: column[::-1] for name, column in bank.items()}
    assert held_out(with_bank(cluster, "backwards", backwards, exclude="bank_first")) == first
    assert len(held_out(cluster.datasets, seed=1) & first) < 50
    one_label_changed = {"y": np.r_[1 - bank["y"][0], bank["y"][1:]]}
    assert len(held_out(with_bank(cluster, "relabelled", one_label_changed)) & first) < 50


def test_the_latest_dates_and_the_report_in_a_browser(cluster, tmp_path):
    dates = np.datetime64("2024-12-30") + numbers(cluster) // 80
    job = train_briefly(
        cluster, with_bank(cluster, "dated", {MARKUP: dates}, holdout_by=MARKUP), holdout=0.33
    )
    validation, held, _ = results(cluster, job)
    assert sorted(held) == list(range(240, 400))
    assert "40% of the rows" in validation.notes[0]
    (model,) = (own for own in cluster.owner("bank").models() if own.id == job.id)
    assert MARKUP not in model.split_counts
    assert "injected" not in job.model_dump_json() + cluster.log("telco") + cluster.log("hub")

    report = tmp_path / "report.html"
    report.write_bytes(fetch(cluster, job, "report.html"))
    with open_page() as page:
        page.goto(report.as_uri())
        text = page.inner_text("main")
        assert validation.headline in text and MARKUP in text
        assert page.locator("figure").count() == 3
        assert page.locator("#injected").count() == 0
        assert (page.requested, page.complaints) == ([report.as_uri()], [])


@pytest.mark.parametrize("words", [(0, 1), ("False", "True")])
def test_a_flag_holds_out_its_rows_whatever_the_share(cluster, words):
    flags = np.array(words)[(numbers(cluster) < 30).astype(int)]
    job = train_briefly(
        cluster, with_bank(cluster, "flagged", {"test": flags}, holdout_by="test"), holdout=0.9
    )
    assert sorted(results(cluster, job)[1]) == list(range(30))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(["train", "test"], "holds text"), ([1, ""], "missing in 200"), ([7, 7], "one value")],
)
def test_an_unusable_column_is_named_to_its_owner_alone(cluster, cells, cause):
    job = train_briefly(cluster, with_bank(cluster, "unusable", {"part": cells * 200}, holdout_by="part"))
    assert (job.error.code, job.error.party) == ("data", "bank")
    assert cause not in job.error.message
    assert cause in cluster.owner("bank").job(job.id).error


def test_a_share_that_holds_out_nobody(cluster):
    job = train_briefly(cluster, cluster.datasets, holdout=0.001)
    assert "choose another share" in cluster.owner("bank").job(job.id).error


@pytest.mark.parametrize(
    "policy", [{"min_metric_rows": 101}, {"min_common_rows": 301}, {"max_scored_rows": 399}]
)
def test_a_partners_policy_refuses_before_the_first_tree(cluster, policy):
    with cluster.policy("telco", **policy):
        job = train_briefly(cluster, cluster.datasets)
    assert (job.error.code, job.error.party, job.rounds_done) == ("refused", "telco", 0)
    assert next(iter(policy)) in job.error.message


@pytest.mark.parametrize(
    ("objective", "metric"),
    [
        (name, metric)
        for name, metrics in ((name, list(objective_class(name).metrics(Params()))) for name in OBJECTIVES)
        for metric in metrics[:2]
        if name != "multi:softmax"
    ],
)
def test_the_two_learning_curves_measure_the_same(cluster, objective, metric):
    """With partners that have nothing to add, the model on shares and the plain one must agree."""
    people = People()
    total = people.features[numbers(cluster), :3].sum(axis=1) + 1
    labels = {"binary": total > 11, "multi": total // 8}.get(objective.partition(":")[0], total)
    columns = {"y": labels / 23 if objective == "reg:logistic" else labels, "w": 1 + numbers(cluster) % 3}
    datasets = (
        with_bank(cluster, "curves", columns, weight="w")[0],
        cluster.offer("telco", "idle", {"id": people.ids, "same": [1] * 400}),
    )
    job = train_briefly(cluster, datasets, {"objective": objective, "eval_metric": metric, "rounds": 2})
    validation = results(cluster, job)[0]
    assert validation.learning_metric == metric
    for rows in ("train", "holdout"):
        np.testing.assert_allclose(
            getattr(validation.joint, rows), getattr(validation.alone, rows), rtol=1e-5
        )
    assert validation.headline.startswith("The difference is within chance")


def test_each_model_keeps_its_best_round(cluster):
    params = {"rounds": 40, "eta": 1, "max_depth": 4, "early_stopping_rounds": 2}
    validation = results(cluster, cluster.train(cluster.datasets, params, holdout=0.25))[0]
    for side in ("joint", "alone"):
        curve = getattr(validation, side).holdout
        assert len(curve) < 38 and curve[-1] == min(curve)
        assert getattr(validation.metrics["logloss"], side) == pytest.approx(curve[-1], abs=1e-5)


def test_a_label_party_with_no_columns_has_a_constant_to_beat(cluster):
    job = train_briefly(cluster, with_bank(cluster, "bare", {}, exclude=["bank_first", "bank_second"]))
    auc = results(cluster, job)[0].metrics["auc"]
    assert (auc.alone, auc.verdict) == (0.5, "better")

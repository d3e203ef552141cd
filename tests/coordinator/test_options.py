"""Options that need more of the servers than passing parameters on."""

import json

import numpy as np
import pytest
import xgboost
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

from tests.servers import PARAMS, People
from veilboost.boosting.evaluation.rounding import STEP
from veilboost.services.api import DiscloseRequest, LookupRequest


def reference(params, train, *evaluated):
    params = PARAMS | params
    rounds, stopping = params.pop("rounds"), params.pop("early_stopping_rounds", None)
    history = {}
    booster = xgboost.train(
        params | {"tree_method": "hist", "nthread": 1},
        train,
        rounds,
        evals=[(matrix, f"eval{number}") for number, matrix in enumerate(evaluated)],
        evals_result=history,
        early_stopping_rounds=stopping,
        verbose_eval=False,
    )
    return booster, history


def matrix(people, **settings):
    return xgboost.DMatrix(people.features, people.labels, **settings)


def test_evaluation_sets_report_xgboosts_metrics_and_stop_early(cluster):
    near, far = People(rows=150, seed=3), People(rows=120, seed=4)
    others = [cluster.offer_all("near", near.tables), cluster.offer_all("far", far.tables)[::-1]]
    params = {"rounds": 200, "eta": 1, "max_depth": 2, "early_stopping_rounds": 2}
    job = cluster.train(cluster.datasets, params, evaluations=others)
    booster, history = reference(params, matrix(cluster.people), matrix(near), matrix(far))
    assert (job.error, job.evaluation_rows, job.attempts) == (None, (150, 120), 1)
    assert job.rounds_kept == cluster.api.model(job.model).rounds == booster.best_iteration + 1
    for name, metrics in history.items():
        reported = [tree.metrics[f"{name}-logloss"] for tree in job.trees]
        assert reported == pytest.approx(metrics["logloss"], abs=STEP)
    expected = booster[: job.rounds_kept].predict(matrix(cluster.people))
    scores = cluster.scores(job.model, cluster.datasets)
    assert [scores[key] for key in cluster.people.ids] == pytest.approx(expected, abs=1e-4)

    with cluster.policy("shop", min_metric_rows=121):
        error = cluster.train(cluster.datasets, evaluations=others).error
    assert (error.party, error.code) == ("shop", "refused")
    assert "120 rows behind a metric" in error.message


def test_early_stopping_needs_rows_to_judge_by(cluster):
    error = cluster.train(cluster.datasets, {"early_stopping_rounds": 2}).error
    assert error.code == "invalid"
    assert "evaluation set" in error.message


def test_three_text_classes_give_the_same_scores_after_a_restart(cluster):
    people, names = People(("bank", "shop"), seed=5), np.array(["high", "low", "middle"])
    people.labels = (people.features[:, 0] + people.features[:, 2]) // 5
    table = people.tables["bank"]
    order = [int(key.rpartition("-")[2]) for key in table["id"]]
    table["y"] = names[people.labels[order]]
    datasets, params = (
        cluster.offer_all("classes", people.tables),
        {"objective": "multi:softprob", "rounds": 2},
    )
    job = cluster.train(datasets, params)
    assert cluster.owner("bank").job(job.id).summary["classes"] == names.tolist()
    cluster.kill("bank")
    cluster.start("bank")
    sheet = json.loads(b"".join(cluster.api.download(cluster.score(job.model, datasets).id, "scores.json")))
    expected = reference(params | {"num_class": 3}, matrix(people))[0].predict(matrix(people))[order]
    assert list(sheet["scores"]) == [f"score_{name}" for name in names]
    assert pytest.approx(expected, abs=1e-4) == np.array(list(sheet["scores"].values())).T


def test_a_base_margin_counts_in_training_scoring_and_lookups(cluster):
    people = People(("bank", "shop"), seed=6)
    margins, table = np.linspace(-1, 1, 400), people.tables["bank"]
    table["exposure"] = margins[[int(key.rpartition("-")[2]) for key in table["id"]]]
    datasets = (
        cluster.offer("bank", "exposed", table, base_margin="exposure"),
        cluster.offer("shop", "exposed", people.tables["shop"]),
    )
    params, data = {"objective": "count:poisson"}, matrix(people, base_margin=margins)
    job = cluster.train(datasets, params)
    scores = cluster.scores(job.model, datasets)
    assert [scores[key] for key in people.ids] == pytest.approx(
        reference(params, data)[0].predict(data), abs=1e-4
    )
    [row] = cluster.api.lookup(LookupRequest(model=job.model, datasets=datasets, ids=["person-5"])).rows
    assert row.scores["score"] == scores["person-5"]


def test_auc_and_ks_of_evaluation_sets_go_to_the_label_party_alone(cluster):
    near = People(rows=150, seed=3)
    others, params = [cluster.offer_all("near", near.tables)], {"eval_metric": ["auc", "ks"]}
    job = cluster.train(cluster.datasets, params, evaluations=others, holdout=0.25)
    by_id = cluster.scores(job.model, others[0])
    scores = np.array([by_id[key] for key in near.ids])
    assert cluster.owner("bank").job(job.id).summary["metrics"] == pytest.approx(
        {
            "eval0-auc": roc_auc_score(near.labels, scores),
            "eval0-ks": ks_2samp(scores[near.labels == 0], scores[near.labels == 1]).statistic,
        },
        abs=STEP,
    )
    assert set(job.metrics) == {"train-logloss", "holdout-logloss", "eval0-logloss"}
    assert "metrics" not in cluster.owner("shop").job(job.id).summary


def test_an_early_stopped_model_can_be_continued_without_rows_to_judge_by(cluster):
    first = cluster.train(cluster.datasets, {"early_stopping_rounds": 1}, evaluations=[cluster.datasets])
    job = cluster.train(cluster.datasets, {"rounds": 1}, continue_from=first.model)
    assert (job.error, job.rounds_kept) == (None, first.rounds_kept + 1)


def test_one_row_batch_and_exported_scores_agree_under_a_base_score(cluster):
    people, params = cluster.people, {"base_score": 0.9}
    model = cluster.train(cluster.datasets, params).model
    batch = cluster.scores(model, cluster.datasets)
    assert batch == pytest.approx(people.xgboost_scores(params), abs=1e-4)
    (row,) = cluster.api.lookup(LookupRequest(model=model, datasets=cluster.datasets, ids=("person-7",))).rows
    assert row.scores["score"] == batch["person-7"]
    export = cluster.wait(cluster.api.export(DiscloseRequest(model=model)))
    booster = xgboost.Booster(
        model_file=bytearray().join(cluster.owner("bank").download(export.id, "model.json"))
    )
    exported = booster.predict(matrix(people, feature_names=booster.feature_names))
    assert exported == pytest.approx([batch[key] for key in people.ids], abs=1e-5)

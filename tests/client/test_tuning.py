"""Cross-validation and partners' gains on real servers, through each interface."""

import json
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import xgboost
from pydantic import ValidationError
from sklearn.metrics import roc_auc_score

import veilboost
from tests.servers import PARAMS
from veilboost.boosting.data import Column, Targets
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.evaluation.rounding import STEP
from veilboost.party.validation.splitting import into_folds
from veilboost.services.api import TrainRequest
from veilboost.services.cross_validation import CrossValidation
from veilboost.services.tags import TAG

TINY = {"rounds": 1, "max_depth": 1}
FOLDS = np.arange(400) % 7 % 3


def at_the_bank(cluster, name, **columns):
    """The cluster's data sets, with one more column at the bank, given in the order of the people."""
    table = cluster.people.tables["bank"]
    order = [int(text.removeprefix("person-")) for text in table["id"]]
    ((column, values),) = columns.items()
    return cluster.offer("bank", name, table | {column: values[order]}, holdout_by=column), *cluster.datasets[
        1:
    ]


def found(cluster, job):
    return CrossValidation.model_validate_json(b"".join(cluster.owner("bank").download(job.id, "cv.json")))


def test_the_table_is_xgboosts_and_the_job_is_estimated_and_charged_whole(cluster, at_bank):
    tables = dict(source.split("/") for source in at_the_bank(cluster, "folded", fold=FOLDS))
    params, sets = (
        PARAMS | {"rounds": 2, "eval_metric": "auc"},
        [{"max_depth": 1}, {"learning_rate": 1, "max_depth": 2}],
    )
    with veilboost.RemoteFederation() as federation:
        dry = federation.estimate(tables, params, folds=3, param_sets=sets)
        charged, models, seen = cluster.jobs_charged("telco"), len(federation.models()), []
        result = federation.cv(tables, params, folds=3, param_sets=sets, progress=seen.append)
        assert len(federation.models()) == models
    job = seen[-1]
    assert (job.rounds_done, job.rounds_asked) == (4, 4) and cluster.jobs_charged("telco") == charged + 2
    assert dry.estimate.traffic_bytes == pytest.approx(job.traffic_bytes, rel=0.3)
    assert cluster.owner("telco").job(job.id).files == []

    matrix = xgboost.DMatrix(cluster.people.features, cluster.people.labels)
    folds = [(np.flatnonzero(fold != FOLDS), np.flatnonzero(fold == FOLDS)) for fold in range(3)]
    for trial, changes in zip(result.trials, sets, strict=True):
        own = {"objective": PARAMS["objective"], "nthread": 1, **changes}
        theirs = xgboost.cv(own, matrix, 2, folds=folds, metrics=["logloss", "auc"], as_pandas=False)
        for key, values in trial.history.items():
            expected = [None, theirs[key][1]] if "auc" in key else theirs[key]
            assert values == pytest.approx(expected, abs=STEP), key
        assert trial.history.keys() == theirs.keys() - {"train-auc-mean", "train-auc-std"}
    assert result.fold_rows == tuple(np.bincount(FOLDS)) and result.metric == "test-auc"
    assert result.best_params == {"objective": PARAMS["objective"], "rounds": 2, "max_depth": 2, "eta": 1}


def test_the_commands_show_the_sets_to_the_modeller_and_to_each_owner(cluster, at_bank, cli):
    line = f"train {' '.join(cluster.datasets)} --rounds 1 --folds 2 --holdout 0.25 -p max_depth=1"
    out = cli(line, "--param-set", "eta=0.1", "--param-set", "eta=0.9,lambda=2").out
    assert "over 2 folds of 300 rows" in out and "test-rmse" in out and "Model" not in out
    assert next(line for line in out.splitlines() if line.startswith("2 *")).endswith("eta=0.9 lambda=2.0")
    shown = cli("owner show", out.split()[1], "--config", cluster.path("telco")).out
    assert "on 2 folds" in shown and "Tries: eta=0.9 lambda=2.0" in shown and "counts as 2 jobs" in shown


def test_the_best_parameters_keep_a_local_jobs_constraints(federation, frames):
    params, tables = (
        TINY | {"monotone_constraints": {"telco.telco_first": 1}},
        frames | {"bank": veilboost.Dataset(frames["bank"], label="y")},
    )
    assert federation.cv(tables, params, folds=2, progress=False).best_params == params
    with pytest.raises(veilboost.InputError, match="call `cv`"):
        federation.train(tables, params, folds=2)


def test_rest_gets_the_table_only_if_the_label_party_releases_it(cluster):
    headers = {"authorization": f"Bearer {cluster.token}"}
    with httpx.Client(
        base_url=f"http://{cluster.rest}/v1", headers=headers, trust_env=False, timeout=60
    ) as rest:
        asked = {"datasets": cluster.datasets, "params": TINY, "folds": 2}
        job = rest.post("/train?wait=true", json=asked).json()
        assert len(rest.get(f"/jobs/{job['id']}/files/cv.json").json()["scores"]) == 1
        with cluster.policy("bank", release_scores=False):
            assert rest.get(f"/jobs/{job['id']}/files/cv.json").status_code == 403


@pytest.mark.parametrize(
    ("policy", "says"),
    [
        ({"allow_metrics": False}, "allow_metrics"),
        ({"min_metric_rows": 101}, "100 rows in the smallest of its folds"),
        ({"min_common_rows": 301}, "300 rows to train on"),
        ({"max_jobs": 1}, "counts as 2 jobs"),
    ],
)
def test_a_partners_policy_holds_for_each_fold(cluster, policy, says):
    with cluster.policy("shop", **policy):
        assert says in cluster.train(cluster.datasets, TINY, folds=4, param_sets=[{}, {}]).error.message


def test_an_auc_of_too_few_people_is_withheld_and_the_loss_decides(cluster):
    rare = cluster.offer("bank", "rare", cluster.people.tables["bank"] | {"y": (np.arange(400) < 12) * 1})
    with cluster.policy("shop", min_metric_rows=100):
        job = cluster.train((rare, cluster.datasets[2]), TINY | {"eval_metric": "auc"}, folds=2)
    assert found(cluster, job).metric == "test-logloss" and "fewer folds" in found(cluster, job).notes[-1]


def test_a_resumed_job_keeps_its_finished_sets_unless_the_data_has_changed(cluster):
    def run_into_the_second_set(job):
        next(one for one in cluster.api.watch(job.id) if "set 2 of 2" in one.stage or one.ended)
        assert cluster.api.cancel(job.id).state == "cancelled"
        stored = cluster.config("bank").state / "results" / job.id / "cv.json"
        assert len(found(cluster, job).trials) == 1
        return stored.stat().st_mtime_ns, found(cluster, job).fold_rows, cluster.jobs_charged("telco")

    datasets = at_the_bank(cluster, "resumed", fold=FOLDS % 2)
    job = cluster.submit(datasets, TINY, folds=2, param_sets=[{}, {"rounds": 10_000}])
    _, rows, charged = first = run_into_the_second_set(job)
    assert run_into_the_second_set(cluster.api.resume(job.id)) == first
    at_the_bank(cluster, "resumed", fold=1 - FOLDS % 2)
    assert run_into_the_second_set(cluster.api.resume(job.id))[1:] == (rows[::-1], charged + 2)


def test_each_partners_gain_is_that_of_xgboost_without_its_columns(cluster, at_bank, cli):
    people, held = cluster.people, FOLDS == 2
    datasets, charged = at_the_bank(cluster, "gains", late=held * 1), cluster.jobs_charged("shop")
    line = "--rounds 2 -p max_depth=2 -p objective=binary:logistic --partner-gains --json"
    partners = json.loads(cli(f"train {' '.join(datasets)} {line}").out)["validation"]["partners"]
    assert cluster.jobs_charged("shop") == charged + 3 and list(partners) == ["telco", "shop"]
    for partner, columns in (("telco", [2, 3]), ("shop", [4, 5])):
        rest, params = (
            np.delete(people.features, columns, axis=1),
            {"objective": "binary:logistic", "max_depth": 2},
        )
        booster = xgboost.train(params, xgboost.DMatrix(rest[~held], people.labels[~held]), 2)
        auc, expected = (
            partners[partner]["auc"],
            roc_auc_score(people.labels[held], booster.inplace_predict(rest[held])),
        )
        assert auc["alone"] == pytest.approx(expected, abs=STEP)
        assert auc["interval"][0] < auc["joint"] - expected < auc["interval"][1]


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        ({"folds": 1}, "greater than or equal to 2"),
        ({"folds": 11}, "less than or equal to 10"),
        ({"folds": 2, "param_sets": [{}] * 51}, "at most 50 parameter sets"),
        ({"folds": 2, "param_sets": [{}, {"max_bin": 8}]}, "set 2 changes max_bin"),
        ({"folds": 2, "param_sets": [{"dept": 2}]}, "set 1: unknown parameter 'dept'"),
        ({"folds": 2, "param_sets": [{"eta": 0.1, "learning_rate": 0.2}]}, "a second time"),
        ({"folds": 2, "model": "risk"}, "keeps no model"),
        ({"folds": 2, "evaluations": [["a/b", "c/d"]]}, "folds make none"),
        ({"param_sets": [{}]}, "give `folds`"),
        ({"partner_gains": True}, "give a `holdout`"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(fields, says):
    with pytest.raises(ValidationError, match=says):
        TrainRequest(datasets=["a/b", "c/d"], **fields)


@pytest.mark.parametrize("seed", range(12))
def test_folds_keep_a_person_together_and_spread_each_class(seed):
    random, count = np.random.default_rng(seed), 2 + seed % 5
    persons = np.sort(random.integers(0, 150, 300)) if seed % 2 else np.arange(300)
    persons, by, aside = persons.searchsorted(persons), seed % 3 == 1, seed % 3 == 2
    labels = (random.random(300) < 0.2)[persons] * 1.0
    table = SimpleNamespace(
        labels=[Column("y", labels)],
        digests=np.frombuffer(random.bytes(16 * 300), TAG),
        persons=persons,
        extras=[Column("when", random.random(300))] * by,
    )
    held_out = persons % 4 == 0 if aside else None
    targets = Targets(labels[None], classes=("0", "1"), held_out=held_out)
    split = into_folds(table, np.arange(300), targets, count, seed)
    folds, kept, most = split.folds, split.folds >= 0, np.bincount(persons).max()
    assert (folds == folds[persons]).all() and np.ptp(np.bincount(folds[kept])) <= 2 * most - 1
    assert (kept == (split.sample_weights > 0)).all() and kept.all() != aside and split.held_out is None
    if not by and most == 1:
        assert np.ptp(np.bincount(folds[kept], labels[kept])) <= 2
    order = random.permutation(300)
    again = Targets(labels[None, order], classes=("0", "1"), held_out=held_out[order] if aside else None)
    assert (into_folds(table, order, again, count, seed).folds == folds[order]).all()


def test_a_column_of_too_few_values_is_named():
    table = SimpleNamespace(persons=np.arange(9), extras=[Column("late", np.arange(9) % 2.0)])
    with pytest.raises(OwnDataError) as refusal:
        into_folds(table, np.arange(9), Targets(np.zeros((1, 9))), 3, 0)
    assert "'late' has too few values" in refusal.value.detail

"""What a validator reads of one job on real servers: a left join, with segments and an approval."""

import hashlib

import numpy as np
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

from tests.browser import open_page
from tests.party.validation.test_study import MARKUP, fetch, numbers, validation_of, with_bank
from tests.servers import eventually
from veilboost.party.tables import read_table
from veilboost.party.tables.check import check_dataset

PEOPLE = np.arange(400)
HELD_OUT, KNOWN = PEOPLE >= 160, PEOPLE % 10 > 0
GROUPS = np.array([MARKUP] * 5 + [""] * 4 + ["few"] * 2 + ["fewer"])[PEOPLE % 12]


@pytest.fixture(scope="module")
def job(cluster):
    own, telco = numbers(cluster), cluster.people.tables["telco"]
    columns = {"late": HELD_OUT[own].astype(int), "group": GROUPS[own]}
    settings = {"holdout_by": "late", "segment_by": "group", "monotone_constraints": {"bank_first": 1}}
    settings["where"] = "late < 2"
    known = np.isin(telco["id"], cluster.people.ids[KNOWN])
    datasets = (
        with_bank(cluster, "grouped", columns, **settings)[0],
        cluster.offer("telco", "most", {name: cells[known] for name, cells in telco.items()}),
    )
    with cluster.policy("telco", min_metric_rows=50, approve_jobs=True, approve_models=True):
        params = {"rounds": 2, "max_depth": 2}
        job = cluster.submit(datasets, params, holdout=0.6, join="left", exclude=["bank.bank_second"])
        eventually(lambda: cluster.api.job(job.id).state == "waiting")
        cluster.owner("telco").decide(job.id, True)
        return cluster.wait(job)


def test_the_gains_and_segments_are_those_of_xgboosts_scores(cluster, job):
    features, labels = cluster.people.features[:, [0, 2, 3]].astype(float), cluster.people.labels
    features[~KNOWN, 1:] = np.nan
    params = {"objective": "binary:logistic", "max_depth": 2, "monotone_constraints": (1, 0, 0)}
    booster = xgboost.train(params, xgboost.DMatrix(features[~HELD_OUT], labels[~HELD_OUT]), 2)
    scores, labels = booster.inplace_predict(features[HELD_OUT]), labels[HELD_OUT]
    validation, groups = validation_of(cluster, job), GROUPS[HELD_OUT]

    ends = np.cumsum([band.goods + band.bads for band in validation.gains]).astype(int)
    assert len(ends) > 4 and ends[-1] == 240
    bands = np.split(labels[np.argsort(-scores)], ends[:-1])
    assert [band.bads for band in validation.gains] == [band.sum() for band in bands]

    chosen = {"(missing)": [""], MARKUP: [MARKUP], "Pooled: 'few', 'fewer'": ["few", "fewer"]}
    assert [one.name for one in validation.segments] == list(chosen)
    for one in validation.segments:
        rows = np.isin(groups, chosen[one.name])
        assert (one.rows, one.mean_label) == (rows.sum(), pytest.approx(labels[rows].mean()))
        expected = roc_auc_score(labels[rows], scores[rows]), scores[rows].mean()
        assert (one.joint["auc"], one.joint["score"]) == pytest.approx(expected, abs=1e-3)


def test_each_partys_coverage_consent_and_fingerprint(cluster, job):
    bank, telco = validation_of(cluster, job).sources
    assert (bank.rows, bank.coverage, bank.job_approved, bank.approves_models) == (400, 1, False, False)
    assert (telco.people, telco.coverage, telco.job_approved, telco.approves_models) == (360, 0.9, True, True)
    assert bank.fingerprint == check_dataset(cluster.config("bank").datasets["grouped"]).fingerprint
    secret = cluster.owner("telco").job(job.id).summary["secret"]
    theirs = check_dataset(cluster.config("telco").datasets["most"]).fingerprint
    assert telco.fingerprint == hashlib.sha256((secret + theirs).encode()).hexdigest()


def test_the_page_has_every_part_and_a_segments_name_stays_text(cluster, job, tmp_path):
    (report := tmp_path / "report.html").write_bytes(fetch(cluster, job, "report.html"))
    with open_page() as page:
        page.goto(report.as_uri())
        assert MARKUP in page.inner_text("#segments") and page.locator("#injected").count() == 0
        assert page.locator("#gains tr").last.inner_text().split()[-3:] == ["100.0%", "100.0%", "0.0%"]
        assert "90.0%" in page.inner_text("#coverage")
        assert "its owner, for this job" in page.inner_text("#approvals")
        assert page.inner_text("#features").split("\n") == ["bank_first", "number, scores only rise with it"]
        assert all(text in page.inner_text("#settings") for text in ("bank.bank_second", "late < 2"))


def test_a_segment_column_is_a_feature_only_if_it_is_included(cluster, job):
    dataset = cluster.config("bank").datasets["grouped"]
    for include, features in [((), ["bank_first", "bank_second"]), (("bank_first", "group"),) * 2]:
        table = read_table(dataset.model_copy(update={"include": include}))
        assert [column.name for column in table.columns] == list(features)
        assert [column.name for column in table.segments] == ["group"]

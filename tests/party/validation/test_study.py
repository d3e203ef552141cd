"""Hold-outs on real servers, against xgboost trained on the same rows."""

from types import SimpleNamespace

import numpy as np
import pytest
import xgboost
from sklearn.metrics import log_loss, roc_auc_score

from tests.browser import open_page
from tests.servers import PARAMS
from veilboost.boosting.evaluation.rounding import STEP
from veilboost.boosting.params import Params
from veilboost.party.tables import read_table
from veilboost.party.validation.result import Validation
from veilboost.party.validation.study import Study
from veilboost.services.errors import ServiceError

MARKUP = "<b id=injected>when</b>"


def fetch(cluster, job, file):
    assert job.state == "succeeded", job.error
    return b"".join(cluster.owner("bank").download(job.id, file))


def validation_of(cluster, job):
    return Validation.model_validate_json(fetch(cluster, job, "validation.json"))


def held_out(cluster, source, share=0.25, **params):
    """The numbers of the people whom the bank holds out. Nobody is shown them, so its own code is asked."""
    dataset, params = cluster.config("bank").datasets[source.partition("/")[2]], Params(**PARAMS | params)
    table = read_table(dataset)
    people = np.array([int(name.removeprefix("person-")) for name in table.ids])
    rows = np.flatnonzero(people < 400)
    spec = SimpleNamespace(holdout=share, params=params)
    return people[rows[Study(table, rows, table.targets(rows, params), spec).targets.held_out]]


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
    people, validation, held = (
        cluster.people,
        validation_of(cluster, job),
        held_out(cluster, cluster.datasets[0]),
    )
    assert (validation.held_out_rows, validation.trained_rows, len(held)) == (100, 300, 100)
    assert abs(people.labels[held].sum() - people.labels.sum() / 4) <= 1
    rest, params = np.setdiff1d(range(400), held), {"objective": PARAMS["objective"], "max_depth": 3}
    for side, columns in (("joint", 6), ("alone", 2)):
        train, holdout = (
            xgboost.DMatrix(people.features[rows, :columns], people.labels[rows]) for rows in (rest, held)
        )
        curves = {}
        sets = [(train, "train"), (holdout, "holdout")]
        booster = xgboost.train(params, train, 3, evals=sets, evals_result=curves, verbose_eval=False)
        for rows, curve in curves.items():
            np.testing.assert_allclose(getattr(getattr(validation, side), rows), curve["logloss"], atol=STEP)
        auc = roc_auc_score(people.labels[held], booster.predict(holdout))
        assert getattr(validation.metrics["auc"], side) == pytest.approx(auc, abs=STEP)


def test_it_stays_with_the_label_party(cluster, job):
    assert {"report.html", "validation.json", "metrics.json"} == set(cluster.owner("bank").job(job.id).files)
    assert cluster.owner("telco").job(job.id).files == []
    for file in ("report.html", "validation.json"):
        with pytest.raises(ServiceError, match="can pass through the coordinator"):
            list(cluster.api.download(job.id, file))


def test_the_rows_follow_the_seed_and_labels_and_not_the_columns_or_file_order(cluster):
    def chosen(datasets, **params):
        return set(held_out(cluster, datasets[0], **params))

    first, bank = chosen(cluster.datasets), cluster.people.tables["bank"]
    backwards = {name: column[::-1] for name, column in bank.items()}
    assert chosen(with_bank(cluster, "backwards", backwards, exclude="bank_first")) == first
    assert len(chosen(cluster.datasets, seed=1) & first) < 50
    one_label_changed = {"y": np.r_[1 - bank["y"][0], bank["y"][1:]]}
    assert len(chosen(with_bank(cluster, "relabelled", one_label_changed)) & first) < 50


def test_a_persons_rows_stay_together(cluster):
    source = with_bank(cluster, "loans", {"owner": numbers(cluster) // 4}, match={"telco": "owner"})[0]
    held = held_out(cluster, source)
    assert len(held) == 100 and len(set(held // 4)) == 25


def test_the_latest_dates_and_the_report_in_a_browser(cluster, tmp_path):
    dates = np.datetime64("2024-12-30") + numbers(cluster) // 80
    job = train_briefly(
        cluster, with_bank(cluster, "dated", {MARKUP: dates}, holdout_by=MARKUP), holdout=0.33
    )
    validation = validation_of(cluster, job)
    assert sorted(held_out(cluster, "bank/dated", 0.33)) == list(range(240, 400))
    assert "40% of the rows" in validation.notes[0]
    assert [one.span for one in validation.periods] == [
        "2024-12-30 to 2025-01-01",
        "2025-01-02 to 2025-01-03",
    ]
    assert "injected" not in job.model_dump_json() + cluster.log("telco") + cluster.log("hub")

    report = tmp_path / "report.html"
    report.write_bytes(fetch(cluster, job, "report.html"))
    with open_page() as page:
        page.goto(report.as_uri())
        text = page.inner_text("main")
        assert validation.headline in text and MARKUP in text
        assert page.locator("figure").count() == 3
        assert page.locator("#features dt").all_inner_texts() == ["bank_first", "bank_second"]
        assert page.locator("#injected").count() == 0
        assert (page.requested, page.complaints) == ([report.as_uri()], [])


@pytest.mark.parametrize("words", [(0, 1), ("False", "True")])
def test_a_flag_holds_out_its_rows_whatever_the_share(cluster, words):
    flags = np.array(words)[(numbers(cluster) < 30).astype(int)]
    source = with_bank(cluster, "flagged", {"test": flags}, holdout_by="test")[0]
    assert sorted(held_out(cluster, source, 0.9)) == list(range(30))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(["train", "test"], "holds text"), ([1, ""], "200 rows in all"), ([7, 7], "one value")],
)
def test_an_unusable_column_is_named_to_its_owner_alone(cluster, cells, cause):
    job = train_briefly(cluster, with_bank(cluster, "unusable", {"part": cells * 200}, holdout_by="part"))
    assert (job.error.code, job.error.party) == ("data", "bank")
    assert cause not in job.error.message
    assert cause in cluster.owner("bank").job(job.id).error


def test_a_share_that_holds_out_nobody(cluster):
    job = train_briefly(cluster, cluster.datasets, holdout=0.001)
    assert "choose another share" in cluster.owner("bank").job(job.id).error


@pytest.mark.parametrize("policy", [{"min_metric_rows": 101}, {"min_common_rows": 301}])
def test_a_partners_policy_refuses_before_the_first_tree(cluster, policy):
    with cluster.policy("telco", **policy):
        job = train_briefly(cluster, cluster.datasets)
    assert (job.error.code, job.error.party, job.rounds_done) == ("refused", "telco", 0)
    assert next(iter(policy)) in job.error.message


def test_a_hold_out_spends_none_of_the_budget_for_scores(cluster):
    with cluster.policy("telco", max_scored_rows=0):
        assert train_briefly(cluster, cluster.datasets).state == "succeeded"


def test_each_model_keeps_its_best_round(cluster):
    params = {"rounds": 40, "eta": 1, "max_depth": 4, "early_stopping_rounds": 2}
    validation = validation_of(cluster, cluster.train(cluster.datasets, params, holdout=0.25))
    for side in ("joint", "alone"):
        curve = getattr(validation, side).holdout
        assert len(curve) < 38 and curve[-1] == min(curve)
        assert getattr(validation.metrics["logloss"], side) == pytest.approx(curve[-1], abs=STEP)


def test_a_label_party_with_no_columns_has_a_constant_to_beat(cluster):
    job = train_briefly(cluster, with_bank(cluster, "bare", {}, exclude=["bank_first", "bank_second"]))
    auc = validation_of(cluster, job).metrics["auc"]
    assert (auc.alone, auc.verdict) == (pytest.approx(0.5), "better")


def test_beside_a_continued_model_the_own_one_has_each_jobs_parameters(cluster):
    """With the last job's alone it would hardly learn, and the partners would seem to help."""
    people, held, booster, job = cluster.people, held_out(cluster, cluster.datasets[0]), None, None
    train, holdout = (
        xgboost.DMatrix(people.features[rows, :2], people.labels[rows])
        for rows in (np.setdiff1d(range(400), held), held)
    )
    columns = {"exclude": ["telco.telco_first"]}
    for eta in (1, 0.5, 0.01):
        params = {"objective": PARAMS["objective"], "max_depth": 1, "eta": eta}
        booster = xgboost.train(params, train, 1, xgb_model=booster)
        more = {"continue_from": job and job.model, "holdout": 0.25}
        job = cluster.train(cluster.datasets[:2], params | {"rounds": 1}, **more, **columns)
        columns = {"include": ["telco.telco_first", "telco.telco_second"]}
    loss = log_loss(people.labels[held], booster.predict(holdout))
    assert validation_of(cluster, job).metrics["logloss"].alone == pytest.approx(loss, abs=1e-5)
    with pytest.raises(ServiceError, match="trained alike"):
        cluster.submit(cluster.datasets[:2], {"max_depth": 1}, partner_gains=True, **more)

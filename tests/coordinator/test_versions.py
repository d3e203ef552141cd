"""Versions under one name, with the policy that partners approve each of them."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import pytest

from tests.coordinator.test_catalog import PEOPLE, stopped
from tests.servers import HUB, Cluster, eventually
from veilboost.services.api import LookupRequest
from veilboost.services.errors import ServiceError

PERSON = "person-7"


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("versions"), ("bank", "telco")) as cluster:
        cluster.datasets = cluster.offer_all("people", PEOPLE.tables)
        yield cluster


@cache
def expected(version):
    """Version N has N rounds."""
    return pytest.approx(PEOPLE.xgboost_scores({"rounds": version})[PERSON], abs=1e-4)


def add_versions(pair, name, *versions):
    jobs = [pair.train(pair.datasets, {"rounds": n}, model=name, new_version=True) for n in versions]
    assert [job.error for job in jobs] == [None] * len(jobs)
    return jobs


def look_up(pair, model):
    answer = pair.owner("bank").lookup(LookupRequest(model=model, datasets=pair.datasets, ids=[PERSON]))
    assert answer.rows[0].scores["score"] == expected(answer.version)
    return answer


def assert_serves(pair, model, version):
    assert pair.api.model(model).version == version
    assert look_up(pair, model).version == version


@contextmanager
def looking_up(pair, model):
    """Yields a list that fills with answers. A failed lookup is raised at the end."""
    answers, done = [], threading.Event()

    def ask():
        while not done.is_set():
            answers.append(look_up(pair, model))

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask)
        try:
            yield answers
        finally:
            done.set()
            asking.result()


def test_a_name_moves_only_to_an_approved_version_and_no_lookup_fails(pair):
    first, second = add_versions(pair, "risk", 1, 2)
    telco = pair.owner("telco")
    assert [(one.reference, one.live) for one in telco.models()[:2]] == [("risk@2", False), ("risk@1", True)]
    with pair.policy("telco", approve_models=True):
        with pytest.raises(ServiceError, match="several versions; name one: risk@2, risk@1"):
            telco.decide_model("risk", True)
        telco.decide_model("risk@1", True)
        with looking_up(pair, "risk") as answers:

            def await_version(version):
                seen = len(answers)
                eventually(lambda: len(answers) > seen + 1)
                assert (answers[-1].model, answers[-1].version) == ("risk", version)

            for refused in (pair.api.promote, lambda model: look_up(pair, model)):
                with pytest.raises(ServiceError, match="`veilboost owner approve --model risk@2`"):
                    refused("risk@2")
            await_version(1)
            telco.decide_model("risk@2", True)
            assert pair.api.promote("risk").id == second.id
            await_version(2)
            assert pair.api.rollback("risk").id == first.id
            await_version(1)
    job = pair.score("risk@2", pair.datasets)
    assert (job.model, job.version, pair.owner("bank").job(job.id).version) == ("risk", 2, 2)
    assert "model promoted" in [line["event"] for line in pair.audit("telco", second.id)]


def test_rollback_retraces_promotions_and_replace_deletes_only_the_live_version(pair):
    add_versions(pair, "churn", 1, 2, 3)
    for version in (3, 2):
        pair.api.promote(f"churn@{version}")
    with pytest.raises(ServiceError, match="churn@2 holds the name"):
        pair.api.delete_model("churn")
    assert [pair.api.rollback("churn").version for _ in range(2)] == [3, 1]
    with pytest.raises(ServiceError, match="no earlier holder"):
        pair.api.rollback("churn")
    pair.train(pair.datasets, {"rounds": 4}, model="churn", replace=True)
    assert_serves(pair, "churn", 4)
    with pytest.raises(ServiceError, match="no churn@1; there are churn@2, churn@3, churn@4"):
        pair.api.model("churn@1")
    pair.owner("telco").destroy_model("churn@4")
    with pytest.raises(ServiceError, match="no version holds the name churn"):
        look_up(pair, "churn")
    assert pair.api.promote("churn@2").live
    with pytest.raises(ServiceError, match=r"choose another name$"):
        pair.submit(pair.datasets[::-1], model="churn", new_version=True)


def test_a_version_that_would_break_the_lookups_under_way_does_not_get_the_name(pair):
    add_versions(pair, "fraud", 1)
    wider = pair.offer("telco", "wider", PEOPLE.tables["telco"] | {"more": range(400)})
    pair.train((pair.datasets[0], wider), {"rounds": 1}, model="fraud", new_version=True)
    assert_serves(pair, "fraud", 1)
    with pytest.raises(ServiceError, match="lookups on bank/people, telco/people would fail with fraud@2"):
        pair.api.promote("fraud@2")
    assert_serves(pair, "fraud", 1)


def test_a_coordinator_learns_again_which_version_holds_the_name(pair, tmp_path):
    add_versions(pair, "limit", 1, 2, 3)
    with stopped(pair, HUB) as state:
        shutil.copy(state / "coordinator.db", tmp_path)
    pair.api.promote("limit@2")
    before = pair.api.models()
    with stopped(pair, HUB) as state:
        shutil.copy(tmp_path / "coordinator.db", state)
    assert_serves(pair, "limit", 2)
    with stopped(pair, "bank") as bank, stopped(pair, HUB) as state:
        (state / "coordinator.db").unlink()
        (bank / "party.db").unlink()
    eventually(lambda: pair.api.models() == before)
    eventually(lambda: "limit@2" in [one.reference for one in pair.owner("bank").models() if one.live])
    assert pair.api.rollback("limit").version == 1


def test_an_owner_sees_what_is_left_of_each_budget(pair):
    def left():
        return {budget.setting: budget.left for budget in pair.owner("telco").budgets()}

    with pair.policy("telco", max_jobs=1000, max_scored_rows=10_000):
        before = left()
        pair.score(pair.train(pair.datasets, {"rounds": 1}).id, pair.datasets)
        assert left() == {
            "max_jobs": before["max_jobs"] - 2,
            "max_scored_rows": before["max_scored_rows"] - 400,
        }

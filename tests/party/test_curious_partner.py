"""A partner with its own token, its own tables and the documented calls, against default policies."""

import json
import os

import numpy as np
import pytest

from tests.servers import HUB, PARAMS, Cluster, People, eventually
from veilboost.party.config import Policy
from veilboost.services.api import DiscloseRequest, LookupRequest, ScoreRequest, TrainRequest
from veilboost.services.callers import CoordinatorCaller
from veilboost.services.errors import ServiceError
from veilboost.services.tokens import Tokens

PEOPLE = People(("bank", "telco"))
BANK, TELCO = PEOPLE.tables.values()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """`api` calls with the bank's token, and `partner` with the telco's."""
    cluster = Cluster(tmp_path_factory.mktemp("defaults"), ("bank", "telco"), policy=Policy())
    tokens, card = Tokens(cluster.config(HUB)), cluster.cards[HUB]
    cluster.api.close()
    cluster.api = CoordinatorCaller(cluster.grpc, tokens.create("alice", ["bank"], "admin"), card)
    with cluster, CoordinatorCaller(cluster.grpc, tokens.create("tom", ["telco"], "admin"), card) as partner:
        cluster.partner, cluster.datasets = partner, cluster.offer_all("people", PEOPLE.tables)
        yield cluster


def led_by_telco(pair, bank, table, **fields):
    datasets = pair.offer("telco", "own", table), bank
    *_, job = pair.partner.watch(
        pair.partner.train(TrainRequest(datasets=datasets, params=PARAMS, **fields)).id
    )
    return job


def labelled(ids):
    return {"id": ids, "x": np.arange(len(ids)) % 5, "y": np.arange(len(ids)) % 2}


def revealed(pair, party, job):
    return {one["kind"] for line in pair.audit(party, job.id) for one in line.get("revealed", ())}


def cancelled_midway(pair, datasets):
    job = pair.submit(datasets, {"rounds": 1000, "max_depth": 1})
    next(update for update in pair.api.watch(job.id) if update.rounds_done >= 3)
    pair.api.cancel(job.id)
    eventually(lambda: all(pair.owner(party).job(job.id).state == "failed" for party in pair.parties))
    return job


def checkpoint(pair, party, job):
    return pair.config(party).state / "checkpoints" / f"{job.id}.part"


def test_a_data_set_without_partners_is_offered_to_nobody(pair):
    closed = pair.offer("bank", "closed", {"id": BANK["id"], "a": BANK["bank_first"]}, partners=[])
    assert "closed" not in [name for party in pair.partner.parties() for name in party.datasets]
    assert "`partners` in [datasets.closed]" in led_by_telco(pair, closed, labelled(PEOPLE.ids)).error.message
    assert "closed" not in led_by_telco(pair, "bank/misspelt", labelled(PEOPLE.ids)).error.message


def test_a_partner_cannot_lead_a_job_on_the_banks_labelled_data_set(pair):
    job = led_by_telco(pair, "bank/people", labelled(PEOPLE.ids[:100]))
    assert (job.error.code, job.error.party, job.rows) == ("refused", "bank", None)
    assert "`leaders` in [datasets.people]" in job.error.message
    assert revealed(pair, "bank", job) == set()
    shared = pair.offer("bank", "lent", BANK, leaders=["telco"])
    assert led_by_telco(pair, shared, labelled(PEOPLE.ids)).state == "succeeded"


@pytest.mark.parametrize("copied", [False, True])
def test_a_label_is_no_feature_of_a_second_data_set(pair, copied):
    second = pair.offer("bank", "second", BANK if copied else pair.root / "bank/people.csv", label=[])
    job = led_by_telco(pair, second, {"id": PEOPLE.ids, "x": PEOPLE.labels * 0, "y": PEOPLE.labels})
    asked = ScoreRequest(model=job.model, datasets=job.datasets)
    *_, refused = pair.partner.watch(pair.partner.score(asked).id)
    assert f"veilboost owner approve --model {job.model}" in refused.error.message
    # Even an approved model, trained on the true labels, can do no better than the bank's other columns.
    pair.owner("bank").decide_model(job.model, True)
    *_, scored = pair.partner.watch(pair.partner.score(asked).id)
    sheet = json.loads(b"".join(pair.owner("telco").download(scored.id, "scores.json")))
    scores = np.array(sheet["scores"]["score"])
    assert scores[PEOPLE.labels == 1].min() < scores[PEOPLE.labels == 0].max()


def test_only_the_label_party_reads_a_metric(pair):
    job = pair.train(pair.datasets, {"eval_metric": "logloss"}, evaluations=[pair.datasets])
    assert [set(metrics) for metrics in pair.owner("bank").job(job.id).history] == [
        {"train-logloss", "eval0-logloss"}
    ] * 3
    for seen in (job, pair.partner.job(job.id)):
        assert [seen.metrics, *(tree.metrics for tree in seen.trees)] == [{}] * 4
    assert pair.owner("telco").job(job.id).history == []
    for member in ("telco", HUB):
        files = [path for path in (pair.root / member).rglob("*") if path.is_file()]
        assert not any(b"eval0-logloss" in path.read_bytes() for path in files)
    with pair.policy("bank", release_scores=True):
        job = pair.train(pair.datasets, {"eval_metric": "logloss"})
    assert job.metrics == pair.owner("bank").job(job.id).history[-1]
    assert pair.partner.job(job.id).metrics == {}


def test_swapped_columns_cannot_be_trained_under_the_same_charge(pair):
    datasets = "bank/people", pair.offer("telco", "swapped", TELCO)
    job = cancelled_midway(pair, datasets)
    pair.offer("telco", "swapped", TELCO | {"telco_first": TELCO["telco_first"][::-1]})
    checkpoint(pair, "telco", job).unlink()
    resumed = pair.wait(pair.api.resume(job.id))
    assert (resumed.error.code, resumed.error.party) == ("data", None)
    assert "start a new job" in resumed.error.message
    assert "telco" not in resumed.error.message + pair.owner("bank").job(job.id).error


def test_going_back_to_a_played_round_costs_a_job_and_an_approval(pair):
    job = cancelled_midway(pair, pair.datasets)
    pair.owner("bank").decide(job.id, True)
    before, played = pair.jobs_charged("bank"), pair.api.job(job.id).rounds_done
    with pair.policy("bank", approve_jobs=True):
        pair.api.resume(job.id)
        next(update for update in pair.api.watch(job.id) if update.rounds_done > played + 1)
        pair.api.cancel(job.id)
        eventually(lambda: pair.owner("telco").job(job.id).state == "failed")
        assert pair.jobs_charged("bank") == before  # going on is free
        checkpoint(pair, "telco", job).unlink()
        pair.api.resume(job.id)
        eventually(lambda: pair.api.job(job.id).state == "waiting")
        pair.api.cancel(job.id)
    assert pair.jobs_charged("bank") == before + 1


def test_a_dry_run_on_guessed_ids_gives_a_count_and_no_list(pair):
    bank = pair.offer("bank", "unlabelled", {"id": BANK["id"], "a": BANK["bank_first"]})
    job = led_by_telco(
        pair, bank, labelled([f"person-{number}" for number in range(250, 5000)]), dry_run=True
    )
    assert (job.state, job.rows) == ("succeeded", 150)
    assert revealed(pair, "telco", job) == {"id tags", "number of rows", "declaration"}


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_small_match_is_not_even_counted(pair, dry_run):
    bank = pair.offer("bank", "unlabelled", {"id": BANK["id"], "a": BANK["bank_first"]})
    none, some = (
        led_by_telco(pair, bank, labelled([f"person-{first + n}" for n in range(200)]), dry_run=dry_run)
        for first in (400, 301)
    )
    assert none.error == some.error
    assert "min_common_rows (100)" in some.error.message
    assert (none.rows, none.traffic_bytes) == (some.rows, some.traffic_bytes) == (None, 0)
    assert revealed(pair, "telco", some) == {"id tags"}
    assert pair.owner("telco").job(some.id).summary == {}


def test_a_model_scores_only_while_every_partner_approves(pair):
    job, telco = pair.train(pair.datasets, model="risk"), pair.owner("telco")
    request = LookupRequest(model="risk", datasets=pair.datasets, ids=("person-1",))
    shown = telco.model("risk")
    assert (shown.asked_by, shown.datasets, shown.outputs, shown.approved) == (
        "alice",
        pair.datasets,
        1,
        False,
    )

    def assert_refused():
        refused = pair.score("risk", pair.datasets)
        assert (refused.error.party, refused.rows) == ("telco", None)
        with pytest.raises(ServiceError, match="veilboost owner approve --model risk"):
            pair.owner("bank").lookup(request)

    assert_refused()
    with pair.policy("bank", allow_export=True), pair.policy("telco", allow_export=True):
        assert "owner approve" in pair.wait(pair.api.export(DiscloseRequest(model="risk"))).error.message
    assert telco.decide_model(job.id, True).approved
    assert pair.scores("risk", pair.datasets) == pytest.approx(PEOPLE.xgboost_scores(), abs=1e-4)
    assert pair.owner("bank").lookup(request).rows[0].matched
    telco.decide_model("risk", False)
    with pair.policy("telco", approve_models=False):  # its word outweighs standing consent
        assert_refused()


def test_a_live_model_is_replaced_only_once_its_successor_is_approved(pair):
    def score():
        request = LookupRequest(model="live", datasets=pair.datasets, ids=("person-1",))
        return pair.owner("bank").lookup(request).rows[0].scores["score"]

    old = pair.train(pair.datasets, {"rounds": 1}, model="live")
    pair.owner("telco").decide_model("live", True)
    new = pair.submit(pair.datasets, model="live", replace=True)
    waiting = next(update for update in pair.api.watch(new.id) if update.state == "waiting")
    assert f"veilboost owner approve --model {new.id}" in waiting.stage
    assert pair.api.model("live").id == old.id
    assert score() == pytest.approx(PEOPLE.xgboost_scores({"rounds": 1})["person-1"], abs=1e-4)
    assert pair.owner("telco").decide_model("live@2", True).id == new.id
    assert pair.wait(new).state == "succeeded"
    assert score() == pytest.approx(PEOPLE.xgboost_scores()["person-1"], abs=1e-4)


def test_a_partner_cannot_delete_the_banks_model_and_its_owners_can_restore_it(pair):
    job = pair.train(pair.datasets, model="precious")
    pair.owner("telco").decide_model(job.id, True)
    with pytest.raises(ServiceError) as raised:
        pair.partner.delete_model("precious")
    assert raised.value.code == "refused"
    pair.api.delete_model("precious")
    for party in pair.parties:
        assert [
            line["asked_by"] for line in pair.audit(party, job.id) if line["event"] == "model deleted"
        ] == ["alice"]
        assert "precious" not in [model.name for model in pair.api.models()]
        assert pair.owner(party).restore_model("precious").deleted is None
    assert pair.scores("precious", pair.datasets) == pytest.approx(PEOPLE.xgboost_scores(), abs=1e-4)

    pair.owner("telco").destroy_model("precious")
    assert not list((pair.root / "telco").rglob(f"{job.id}*"))
    assert "precious" not in [model.name for model in pair.api.models()]


def test_every_line_about_a_job_names_who_asked(pair):
    job = pair.train(pair.datasets)
    for member in pair.cards:
        logged = [
            line for line in map(json.loads, pair.log(member).splitlines()) if line.get("job") == job.id
        ]
        audited = pair.audit(member, job.id) if member != HUB else []
        assert {line["asked_by"] for line in logged + audited} == {"alice"}


def test_a_deleted_part_is_destroyed_after_30_days(pair):
    jobs = {days: pair.train(pair.datasets, {"rounds": 1}) for days in (29, 31)}
    for days, job in jobs.items():
        pair.api.delete_model(job.id)
        path = pair.config("telco").state / "deleted" / f"{job.id}.part"
        os.utime(path, (path.stat().st_mtime - days * 86400,) * 2)
    pair.kill("telco")
    pair.start("telco")
    eventually(lambda: not path.exists())
    assert pair.owner("telco").model(jobs[29].id).deleted


@pytest.mark.parametrize(
    "asked",
    [
        {"holdout": 0.3},
        {"evaluations": [("bank/people", "telco/people")]},
        {"params": {"eval_metric": "rmse"}},
    ],
)
def test_a_partner_can_refuse_every_metric(pair, asked):
    with pair.policy("telco", allow_metrics=False):
        job = pair.train(pair.datasets, **asked)
    assert (job.error.party, job.rows) == ("telco", None)
    assert "allow_metrics" in job.error.message


def test_repeating_a_guess_does_not_change_how_many_matched(pair):
    guesses = [*PEOPLE.ids[:100], *["person-100"] * 8, *["stranger"] * 16]
    table = labelled(range(len(guesses))) | {"key": guesses}
    job = pair.train(
        (pair.offer("bank", "repeats", table, match={"telco": "key"}), "telco/people"), join="left"
    )
    assert (job.rows, job.matched) == (124, {"telco": 101})
    assert pair.owner("telco").job(job.id).summary["matched"] == 101

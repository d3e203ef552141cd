"""What a party refuses and records, on real servers."""

import json
import sqlite3
import stat
import time
from contextlib import closing

import pytest

from tests.servers import HUB, eventually
from veilboost.party.audit import broken_lines
from veilboost.services.api import LookupRequest
from veilboost.services.errors import ServiceError


@pytest.mark.parametrize(
    ("setting", "value", "code", "says"),
    [
        ("max_jobs", 0, "refused", "max_jobs"),
        ("max_memory_gib", 1e-6, "capacity", "too large"),
        ("max_memory_gib", 1e-3, "capacity", "cannot hold"),
    ],
)
def test_a_partner_enforces_its_own_limits(cluster, setting, value, code, says):
    with cluster.policy("telco", **{setting: value}):
        job = cluster.train(cluster.datasets)
    assert (job.state, job.error.code, job.error.party, job.trees) == ("failed", code, "telco", [])
    assert says in job.error.message


@pytest.mark.parametrize(
    ("settings", "says"), [({"partners": ["bank"]}, "shop"), ({"uses": ["score"]}, "uses")]
)
def test_a_data_set_is_used_only_as_its_owner_allows(cluster, settings, says):
    guarded = cluster.offer("telco", "guarded", cluster.people.tables["telco"], **settings)
    error = cluster.train(("bank/people", guarded, "shop/people")).error
    assert (error.code, error.party) == ("refused", "telco")
    assert says in error.message


def test_scored_rows_count_against_a_budget(cluster, trained):
    assert cluster.score("shared", cluster.datasets).state == "succeeded"
    with cluster.policy("shop", max_scored_rows=799):
        assert "max_scored_rows" in cluster.score("shared", cluster.datasets).error.message


def test_a_job_waits_for_its_owners_decision_and_lets_others_pass(cluster):
    with cluster.policy("telco", approve_jobs=True):
        wanted, unwanted = (cluster.submit(cluster.datasets, {"rounds": 1}) for _ in range(2))
        eventually(lambda: {cluster.api.job(job.id).state for job in (wanted, unwanted)} == {"waiting"})
        assert cluster.train(("bank/people", "shop/people"), {"rounds": 1}).state == "succeeded"
        pending = cluster.owner("telco").job(wanted.id)
        assert (pending.state, pending.datasets, pending.params) == (
            "pending",
            wanted.datasets,
            wanted.params,
        )
        cluster.owner("telco").decide(wanted.id, True)
        cluster.owner("telco").decide(unwanted.id, False)
        assert cluster.wait(wanted).state == "succeeded"
        assert "rejected" in cluster.wait(unwanted).error.message
    assert cluster.wait(cluster.api.resume(unwanted.id)).error.party == "telco"


def test_a_broken_config_refuses_jobs_until_it_is_mended(cluster):
    path = cluster.path("shop")
    good = path.read_text()
    path.write_text(good.replace("max_jobs", "max_jobz"))
    try:
        assert "config file has an error" in cluster.train(cluster.datasets).error.message
    finally:
        path.write_text(good)
    assert "max_jobz" in cluster.log("shop")


def test_the_details_of_a_data_error_stay_with_the_owner(cluster):
    repeated = cluster.offer("telco", "repeated", {"id": ["secret-id", "secret-id"], "a": [1, 2]})
    job = cluster.train(("bank/people", repeated))
    assert (job.error.code, job.error.party) == ("data", "telco")
    assert "secret-id" in cluster.owner("telco").job(job.id).error
    assert "secret-id" in cluster.log("telco")
    elsewhere = [
        job.model_dump_json(),
        cluster.log(HUB),
        cluster.log("bank"),
        str(cluster.audit("telco", job.id)),
    ]
    assert "secret-id" not in "".join(elsewhere)


def test_the_audit_log_has_the_job_and_what_it_revealed(cluster, trained):
    eventually(lambda: cluster.audit("telco", trained.id)[-1]["event"] == "model kept")
    asked, *lines = cluster.audit("telco", trained.id)
    assert asked["spec"]["params"]["rounds"] == 3
    assert asked["members"] == {party: cluster.cards[party].fingerprint for party in cluster.parties}
    recipients = {value["to"] for line in lines for value in line.get("revealed", ())}
    assert recipients == {"coordinator", "parties", "everyone"}
    assert not any(word in json.dumps(lines) for word in ("person-", "telco_first"))
    assert broken_lines(cluster.config("telco").state / "audit.jsonl") == []


def test_keys_and_state_are_private_and_logs_are_json(cluster, trained):
    for name in cluster.cards:
        config = cluster.config(name)
        for path in [config.key, config.state, *config.state.rglob("*.part"), *config.state.glob("*.db")]:
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
        assert all(json.loads(line)["member"] == name for line in cluster.log(name).splitlines())


@pytest.mark.parametrize(
    ("job", "file"), [("..", "party.db"), ("../..", "key.pem"), (None, "../../party.db")]
)
def test_a_download_cannot_leave_its_folder(cluster, trained, job, file):
    with pytest.raises(ServiceError) as raised:
        list(cluster.owner("bank").download(job or cluster.score("shared", cluster.datasets).id, file))
    assert raised.value.code in ("invalid", "not_found")


def test_resuming_with_other_ids_costs_a_job_and_an_approval(cluster):
    def listing(numbers):
        table = {
            "id": [f"person-{number}" for number in numbers],
            "a": numbers,
            "y": [n % 2 for n in numbers],
        }
        return cluster.offer("bank", "listed", table), "telco/people"

    def resumed(**policy):
        with cluster.policy("telco", min_common_rows=100, **policy):
            return cluster.wait(cluster.api.resume(job.id))

    def matchings():
        return json.dumps(cluster.audit("telco", job.id)).count("id tags")

    with cluster.policy("telco", min_common_rows=100):
        job = cluster.train(listing(range(10)))
    cluster.owner("telco").decide(job.id, True)
    assert "min_common_rows" in resumed(max_jobs=0, approve_jobs=True).error.message  # a plain retry is free
    listing(range(10, 20))
    for _ in range(2):
        assert "max_jobs" in resumed(max_jobs=0).error.message
    with cluster.policy("telco", approve_jobs=True):
        cluster.api.resume(job.id)
        eventually(lambda: cluster.api.job(job.id).state == "waiting")
        cluster.api.cancel(job.id)
    assert matchings() == 2


def test_rows_that_a_party_has_no_memory_for_cost_no_budget(cluster, trained):
    def spent():
        with closing(sqlite3.connect(cluster.config("bank").state / "party.db")) as database:
            return database.execute("SELECT total(rows) FROM spending").fetchone()

    before = spent()
    with cluster.policy("shop", max_memory_gib=0.01):
        assert cluster.score("shared", cluster.datasets).error.code == "capacity"
    assert spent() == before


def test_a_dry_run_fails_where_a_party_would_refuse(cluster):
    with cluster.policy("shop", max_memory_gib=0.01):
        job = cluster.train(cluster.datasets, dry_run=True)
    assert (job.error.code, job.error.party) == ("capacity", "shop")


def test_waiting_for_one_owner_does_not_fill_the_others_logs(cluster):
    with cluster.policy("telco", approve_jobs=True):
        job = cluster.submit(cluster.datasets, {"rounds": 1})
        eventually(lambda: cluster.api.job(job.id).state == "waiting")
        time.sleep(2.5)  # the coordinator asks again at least twice
        cluster.owner("telco").decide(job.id, True)
        assert cluster.wait(job).state == "succeeded"
    assert [line["event"] for line in cluster.audit("shop", job.id)].count("asked") <= 2


def test_lookups_can_be_rejected_while_warm_and_approved_again(cluster, trained):
    request = LookupRequest(model="shared", datasets=cluster.datasets, ids=("person-1",), reasons=True)
    assert cluster.api.lookup(request).rows[0].matched
    owner = cluster.owner("shop")
    job = next(job for job in owner.jobs() if job.kind == "lookup" and job.reasons)
    try:
        owner.decide(job.id, False)
        with pytest.raises(ServiceError, match="rejected"):
            cluster.api.lookup(request)
    finally:
        owner.decide(job.id, True)
    assert cluster.api.lookup(request).rows[0].matched
    owner.decide(job.id, False)
    owner.decide(job.id, True)
    assert cluster.api.lookup(request).rows[0].matched

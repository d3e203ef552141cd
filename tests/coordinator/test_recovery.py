"""Jobs and models when a member dies, a link is cut or a file is damaged."""

import resource
import shutil
import signal

import pytest

from tests.servers import HUB, People, eventually
from veilboost.services.errors import ServiceError

LONG = {"rounds": 12, "max_depth": 2}


def under_way(cluster, datasets=None, params=LONG):
    job = cluster.submit(datasets or cluster.datasets, params)
    return next(update for update in cluster.api.watch(job.id) if update.rounds_done >= 2)


def assert_as_xgboost(cluster, job):
    assert (job.error, job.rounds_done, len(job.trees)) == (None, 12, 12)
    scores = cluster.scores(job.model, cluster.datasets)
    assert scores == pytest.approx(cluster.people.xgboost_scores(LONG), abs=1e-4)


def attempts_of(cluster, party, job):
    return {line["attempt"] for line in cluster.audit(party, job.id) if line["event"] == "revealed"}


def test_a_cut_link_is_survived_with_a_new_attempt(cluster):
    job = under_way(cluster)
    cluster.proxies["telco"].cut()
    job = cluster.wait(job)
    assert job.attempts > 1
    assert len(attempts_of(cluster, "bank", job)) > 1
    assert_as_xgboost(cluster, job)


def test_a_dead_party_fails_jobs_by_name_and_they_resume(cluster):
    doomed = cluster.train(cluster.datasets, {"rounds": 1})
    eventually(lambda: cluster.owner("shop").job(doomed.id).state == "succeeded")
    job = under_way(cluster)
    cluster.kill("shop")
    try:
        for failed in map(cluster.wait, [job, cluster.submit(cluster.datasets)]):
            assert (failed.state, failed.error.code, failed.error.party) == ("failed", "unavailable", "shop")
            assert "shop" in failed.error.message
        assert [party.name for party in cluster.api.parties() if not party.reachable] == ["shop"]
        assert job.id not in [model.id for model in cluster.owner("bank").models()]
        cluster.api.delete_model(doomed.model)
    finally:
        cluster.start("shop")
    eventually(lambda: cluster.owner("shop").model(doomed.id).deleted)
    before = cluster.api.job(job.id).trees[0]
    job = cluster.wait(cluster.api.resume(job.id))
    assert job.trees[0] == before
    assert_as_xgboost(cluster, job)


def test_a_restarted_coordinator_carries_on(cluster):
    job = under_way(cluster)
    cluster.kill(HUB)
    cluster.start(HUB)
    assert_as_xgboost(cluster, cluster.wait(job))


def test_a_slow_party_is_waited_for(cluster):
    job, process = under_way(cluster), cluster.children["shop"].process
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(AssertionError):
        try:
            eventually(lambda: cluster.api.job(job.id).ended, seconds=3)
        finally:
            process.send_signal(signal.SIGCONT)
    job = cluster.wait(job)
    assert (job.state, job.attempts) == ("succeeded", 1)


def test_changed_data_refuses_the_resume(cluster):
    tables = People(seed=2).tables
    datasets = cluster.offer_all("changing", tables)
    job = cluster.api.cancel(under_way(cluster, datasets, {"rounds": 1000}).id)
    assert job.state == "cancelled"
    eventually(lambda: all(cluster.owner(party).job(job.id).state == "failed" for party in cluster.parties))
    tables["telco"]["telco_first"][0] += 1
    cluster.offer("telco", "changing", tables["telco"])
    error = cluster.wait(cluster.api.resume(job.id)).error
    assert (error.code, error.party) == ("data", None)
    assert "changed" in error.message
    cluster.api.delete_job(job.id)
    assert not list(cluster.root.glob(f"*/state/checkpoints/{job.id}*"))


def test_a_damaged_or_foreign_part_is_refused(cluster, trained):
    job = cluster.train(cluster.datasets)
    path = cluster.config("telco").state / "models" / f"{job.id}.part"
    eventually(path.exists)
    path.write_bytes(path.read_bytes()[:-40])
    error = cluster.score(job.model, cluster.datasets).error
    assert (error.code, error.party) == ("storage", "telco")
    assert "truncated" in error.message
    shutil.copy(path.with_stem(trained.id), path)
    assert "another model" in cluster.score(job.model, cluster.datasets).error.message
    assert cluster.score("shared", cluster.datasets).state == "succeeded"


def test_a_party_that_cannot_write_leaves_no_model_anywhere(cluster):
    checkpoints = cluster.config("shop").state / "checkpoints"
    aside = checkpoints.rename(checkpoints.with_name("aside"))
    try:
        job = cluster.train(cluster.datasets, LONG)
    finally:
        aside.rename(checkpoints)
    assert (job.error.code, job.error.party) == ("storage", "shop")
    assert not list(cluster.root.glob(f"*/state/models/{job.id}*"))
    with pytest.raises(ServiceError, match="no model"):
        cluster.api.model(job.id)
    assert_as_xgboost(cluster, cluster.wait(cluster.api.resume(job.id)))


def test_sigterm_stops_a_busy_party_cleanly_and_its_models_survive(cluster, trained):
    job, process = under_way(cluster, params={"rounds": 1000}), cluster.children["bank"].process
    process.terminate()
    try:
        assert process.wait(10) == 0
        assert '"event": "stopped"' in cluster.log("bank")
    finally:
        cluster.api.cancel(job.id)
        cluster.kill("bank")
        cluster.start("bank")
    scores = cluster.scores("shared", cluster.datasets)
    assert scores == pytest.approx(cluster.people.xgboost_scores(), abs=1e-4)


def test_a_model_that_a_party_could_not_yet_keep_survives_deleting_its_job(cluster):
    models = cluster.config("shop").state / "models"
    aside = models.rename(models.with_name("aside"))
    try:
        job = cluster.train(cluster.datasets, LONG)
        cluster.api.delete_job(job.id)
    finally:
        aside.rename(models)
    eventually((models / f"{job.id}.part").exists)
    assert_as_xgboost(cluster, job)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.parametrize("member", ["telco", HUB])
def test_a_full_disk_fails_the_job_by_name_and_it_resumes(cluster, member):
    job, pid = (
        under_way(cluster, params=LONG | {"eval_metric": "logloss"}),
        cluster.children[member].process.pid,
    )
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        error = cluster.wait(job).error
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    assert (error.code, error.party) == ("storage", member)
    job = cluster.wait(cluster.api.resume(job.id))
    assert_as_xgboost(cluster, job)
    losses = [tree.metrics["train-logloss"] for tree in job.trees]
    assert losses == sorted(set(losses), reverse=True)

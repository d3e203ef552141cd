"""What an owner does with models, and sees of its own jobs."""

import json

import pytest

import veilboost
from tests.servers import PARAMS, eventually

PEOPLE = "bank/people telco/people shop/people"
TINY = "--rounds 1 -p objective=binary:logistic -p max_depth=1"


def test_a_partner_approves_a_model_that_it_has_seen_and_withdraws_that(cli, at_bank, cluster):
    telco, lookup = cluster.path("telco"), f"lookup {PEOPLE} --model asked --id person-1"
    with cluster.policy("telco", approve_models=True):
        cli(f"train {PEOPLE} {TINY} --model asked --holdout 0.25")
        assert "veilboost owner approve --model" in cli(lookup, code=1).err
        assert "not approved" in cli("owner show --model asked -c", telco).out
        shown = cli("owner approve --model asked -c", telco).out
        for fact in ("by tests", "telco/people", "1 number", "300 rows (100 more held out)"):
            assert fact in shown
        assert "person-1" in cli(lookup).out
        cli("owner reject --model asked -c", telco)
        assert "veilboost owner approve --model" in cli(lookup, code=1).err
    assert "300 rows (100 more held out)" in cli("models show asked").out
    assert "either a job's ID or --model" in cli("owner approve", code=2).err
    cli("models delete asked")


def test_owners_restore_a_deleted_model_until_one_destroys_its_part(cli, at_bank, cluster):
    for _ in range(2):
        model = json.loads(cli(f"train {PEOPLE} {TINY} --model undone --json").out)["id"]
        cli("models delete undone")
    assert model in cli("owner models --deleted").out
    for party in cluster.parties:
        cli(f"owner restore --model {model} -c", cluster.path(party))
    eventually(lambda: model in cli("models").out)

    assert "several models" in cli("owner destroy --model undone --yes", code=2).err
    assert "--yes" in cli(f"owner destroy --model {model}", code=2).err
    assert model in cli("owner models").out
    cli(f"owner destroy --model {model} --yes")
    eventually(lambda: model not in cli("models").out)


def test_the_label_partys_user_sees_metrics_that_the_coordinator_never_has(cluster):
    tables, seen = dict.fromkeys(cluster.parties, "people"), []
    with (
        cluster.policy("bank", release_scores=False),
        veilboost.RemoteFederation(cluster.grpc, cluster.token, config=cluster.path("bank")) as remote,
    ):
        model = remote.train(tables, PARAMS | {"eval_metric": "logloss"}, progress=seen.append)
        assert cluster.api.job(model.id).metrics == {}
        assert any(job.metrics for job in seen if not job.ended)
        curve = [one.metrics["train-logloss"] for one in model.job.trees]
        assert len(curve) == 3 and curve == sorted(curve, reverse=True)
        remote.delete_job(model.id)
        assert [one.metrics["train-logloss"] for one in model.job.trees] == curve
        assert model.metrics() == {"train-logloss": pytest.approx(curve[-1])}
        model.delete()

"""What a token may see and do, by gRPC, REST and the web page."""

import json
from contextlib import ExitStack

import httpx
import pytest

from tests.servers import HUB, eventually
from veilboost.services import api
from veilboost.services.callers import CoordinatorCaller
from veilboost.services.errors import ServiceError
from veilboost.services.tokens import Tokens

TINY = {"objective": "binary:logistic", "rounds": 1, "max_depth": 1}
PAIR = ("bank/people", "telco/people")
HOLDERS = {
    "viewer": (["bank"], "viewer"),
    "scorer": (["bank"], "scorer"),
    "modeller": (["bank"], "modeller"),
    "partner": (["telco"], "admin"),
    "outsider": (["shop"], "admin"),
    "nobody": ([], "viewer"),
}


@pytest.fixture(scope="module")
def tokens(cluster):
    return {name: Tokens(cluster.config(HUB)).create(name, *rights) for name, rights in HOLDERS.items()}


@pytest.fixture(scope="module")
def callers(cluster, tokens):
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(CoordinatorCaller(cluster.grpc, token, cluster.cards[HUB]))
            for name, token in tokens.items()
        }


@pytest.fixture
def http(cluster, tokens):
    with httpx.Client(base_url=f"http://{cluster.rest}", timeout=60, trust_env=False) as client:
        yield lambda name, path, method="GET", body=None: client.request(
            method, path, json=body, headers={"Authorization": f"Bearer {tokens[name]}"}
        )


@pytest.fixture(scope="module")
def made(cluster, callers):
    """A model of the bank and the telco, with metrics, and a job that scored with it."""
    request = api.TrainRequest(
        datasets=PAIR, params=TINY | {"eval_metric": "logloss"}, model="of-two", request_key="first"
    )
    training = cluster.wait(callers["modeller"].train(request))
    scoring = cluster.wait(callers["scorer"].score(api.ScoreRequest(model="of-two", datasets=PAIR)))
    assert training.metrics and scoring.state == "succeeded"
    yield training, scoring
    cluster.api.delete_model("of-two")


def test_each_call_needs_the_label_partys_token_and_its_role(callers, http, made):
    training, scoring = (job.id for job in made)
    model = {"model": "of-two"}
    on = model | {"datasets": PAIR}
    new = {"datasets": PAIR, "params": TINY}

    def download(caller):
        return list(caller.download(scoring))

    calls = [
        ("modeller", "POST", "train", new, lambda c: c.train(api.TrainRequest(**new))),
        ("scorer", "POST", "score", on, lambda c: c.score(api.ScoreRequest(**on))),
        (
            "scorer",
            "POST",
            "lookup",
            on | {"ids": ["1"]},
            lambda c: c.lookup(api.LookupRequest(ids=[1], **on)),
        ),
        ("modeller", "POST", "importance", model, lambda c: c.importance(api.DiscloseRequest(**model))),
        ("modeller", "POST", "export", model, lambda c: c.export(api.DiscloseRequest(**model))),
        ("modeller", "POST", f"jobs/{training}/cancel", None, lambda c: c.cancel(training)),
        ("modeller", "POST", f"jobs/{training}/resume", None, lambda c: c.resume(training)),
        ("modeller", "DELETE", f"jobs/{training}", None, lambda c: c.delete_job(training)),
        ("scorer", "DELETE", f"jobs/{scoring}", None, lambda c: c.delete_job(scoring)),
        ("scorer", "GET", f"jobs/{scoring}/files/scores.csv", None, download),
        ("admin", "DELETE", "models/of-two", None, lambda c: c.delete_model("of-two")),
    ]
    roles = ["viewer", "scorer", "modeller", "admin"]
    for role, method, path, body, call in calls:
        for name in [*roles[: roles.index(role)], "partner", "nobody", "outsider"]:
            with pytest.raises(ServiceError) as refusal:
                call(callers[name])
            answer = http(name, f"/v1/{path}", method, body).json()
            assert (answer["code"], answer["message"]) == (refusal.value.code, refusal.value.message)
            if name == "outsider" and path != "train":
                assert answer["code"] == "not_found"
            else:
                assert answer["code"] == "refused" and f"--role {role}`" in answer["message"]
    assert download(callers["scorer"])
    assert callers["scorer"].lookup(api.LookupRequest(ids=["person-1"], **on)).rows[0].matched


def test_only_the_label_partys_tokens_see_metrics(callers, http, made):
    job = made[0].id
    for name in ("viewer", "partner", "nobody"):
        caller = callers[name]
        records = [caller.job(job), *caller.watch(job), *(one for one in caller.jobs() if one.id == job)]
        texts = [one.model_dump_json() for one in records]
        texts += [http(name, f"/v1/jobs{end}").text for end in ("", f"/{job}?wait=true", f"/{job}/watch")]
        assert [job in text for text in texts] == [True] * 6
        assert ["train-logloss" in text for text in texts] == [name == "viewer"] * 6
        value = f"train {made[0].metrics['train-logloss']:.5g}"
        assert (value in http(name, f"/jobs/{job}").text) == (name == "viewer")


def test_a_party_outside_a_job_cannot_tell_that_it_exists(cluster, callers, http, made):
    job, outsider = made[0].id, callers["outsider"]
    for path in ("/", "/v1/jobs", "/v1/models"):
        assert "of-two" in http("partner", path).text and "of-two" not in http("outsider", path).text
    for path, name in [("/v1/jobs/{}", job), ("/v1/jobs/{}/watch", job), ("/v1/models/{}", "of-two")]:
        real, absent = (http("outsider", path.format(one)) for one in (name, "absent"))
        assert real.status_code == 404 and real.text.replace(name, "absent") == absent.text
    assert http("outsider", f"/jobs/{job}").status_code == 404
    with pytest.raises(ServiceError, match="no job"):
        list(outsider.watch(job))
    with pytest.raises(ServiceError, match="no model"):
        outsider.train(api.TrainRequest(datasets=PAIR, continue_from="of-two"))

    cluster.offer("bank", "for-telco", cluster.people.tables["bank"], partners=["telco", "other"])
    assert "for-telco" not in http("outsider", "/v1/parties").text
    (bank,) = (party for party in callers["partner"].parties() if party.name == "bank")
    assert api.Offer(dataset="for-telco", partners=["telco"]) in bank.offers


def test_a_partner_cannot_use_the_label_partys_request_key_or_replace_its_model(cluster, callers, made):
    own = {"datasets": PAIR, "label_party": "telco", "params": TINY}
    job = callers["partner"].train(api.TrainRequest(**own, request_key="first"))
    assert cluster.wait(job).id != made[0].id
    with pytest.raises(ServiceError, match="choose another name"):
        callers["partner"].train(api.TrainRequest(**own, model="of-two", replace=True))


def test_jobs_logs_and_audit_entries_name_who_asked(cluster, made):
    for job, name in zip(made, ("modeller", "scorer"), strict=True):
        assert job.asked_by == name
        logged = [json.loads(line) for line in cluster.log(HUB).splitlines() if job.id in line]
        for lines in (logged, cluster.audit("telco", job.id)):
            assert {line["asked_by"] for line in lines} == {name}
    assert cluster.api.model("of-two").asked_by == "modeller"


def test_a_resumed_attempt_is_audited_under_whoever_resumed_it(cluster, callers):
    with cluster.policy("telco", max_jobs=0):
        job = cluster.train(PAIR, TINY)
    job = cluster.wait(callers["modeller"].resume(job.id))
    assert (job.state, job.asked_by, job.resumed_by) == ("succeeded", "tests", "modeller")
    asked = [line["asked_by"] for line in cluster.audit("telco", job.id) if line["event"] == "asked"]
    assert asked == ["tests", "modeller"]


def test_a_watch_ends_with_its_token(cluster):
    tokens = Tokens(cluster.config(HUB))
    token = tokens.create("watcher", ["bank"])
    with cluster.policy("telco", approve_jobs=True):
        job = cluster.submit(PAIR)
        eventually(lambda: cluster.api.job(job.id).state == "waiting")
        with CoordinatorCaller(cluster.grpc, token, cluster.cards[HUB]) as caller:
            updates = caller.watch(job.id)
            next(updates)
            tokens.revoke("watcher")
            with pytest.raises(ServiceError, match="live token"):
                list(updates)
        cluster.api.cancel(job.id)

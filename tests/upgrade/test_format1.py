"""What release 0.1 stored opens whole, and gives what it gave then. make_format1.py made the archive."""

import io
import json
import pickle
import re
import tarfile
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pytest
import xgboost

import veilboost
from tests.children import Child, stop_children
from tests.servers import eventually
from tests.snippets import run
from veilboost.party.config import PartyConfig
from veilboost.services.callers import OwnerCaller
from veilboost.services.children import ReservedPort
from veilboost.services.config import load_member
from veilboost.services.tokens import Tokens

PARTIES = ("bank", "telco", "shop")
PAIR, TRIO = (dict.fromkeys(PARTIES[:count], "applicants") for count in (2, 3))
ROUNDING = 1e-6  # rounding on shares is random, by far less than this in a score


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The archive, with its folder and ports changed to this test's own."""
    root, ports = tmp_path_factory.mktemp("format1"), defaultdict(ReservedPort)
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        archive.extractall(root, filter="data")
    for path in (*root.rglob("*.toml"), *root.rglob("*.card")):
        text = path.read_text().replace("/srv/veilboost", str(root))
        path.write_text(re.sub(r"127\.0\.0\.1:\d+", lambda old: ports[old[0]].address, text))
    (root / "api").write_text(ports["127.0.0.1:7443"].address)
    yield root
    for port in ports.values():
        port.close()


@pytest.fixture(scope="module")
def expected(root):
    return json.loads((root / "expected.json").read_text())


def connect(root, token):
    return veilboost.RemoteFederation((root / "api").read_text(), token, config=root / "bank/veilboost.toml")


@pytest.fixture(scope="module")
def deployment(root, expected):
    """The four servers, whose databases are still all in their -wal files, and the bank's analyst."""
    roles = dict.fromkeys(PARTIES, "party") | {"hub": "coordinator"}
    servers = [
        Child(role, root / name / "veilboost.toml", root / name / "log") for name, role in roles.items()
    ]
    try:
        for server in servers:
            server.wait_ready()
        with connect(root, expected["token"]) as federation:
            eventually(lambda: all(party.reachable for party in federation.parties()))
            with pytest.raises(veilboost.RefusedError, match="veilboost tokens update alice --party bank"):
                federation.model("risk").delete()
            assert len(federation.jobs()) == len(expected["jobs"])
            Tokens(load_member(root / "hub/veilboost.toml")).update("alice", ["bank"], "admin")
            yield federation
    finally:
        stop_children(servers)


def assert_same(frame, stored):
    stored = stored if isinstance(stored, pd.DataFrame) else pd.DataFrame(stored, dtype=float).T
    assert (list(frame.index), list(frame.columns)) == (list(stored.index), list(stored.columns))
    assert frame.to_numpy() == pytest.approx(stored.to_numpy(), abs=ROUNDING, rel=ROUNDING, nan_ok=True)


def stored_scores(expected):
    return pd.read_csv(io.StringIO(expected["results"][0][2]), index_col="id")


def test_a_config_keeps_every_policy_setting(root):
    policy = PartyConfig.load(root / "shop/veilboost.toml").policy.model_dump()
    stored = {
        "min_common_rows": 50,
        "min_metric_rows": 60,
        "max_jobs": 500,
        "max_scored_rows": 1_000_000,
        "budget_days": 7,
        "max_memory_gib": 8,
    } | dict.fromkeys(
        ["approve_jobs", "release_scores", "allow_export", "allow_importance", "allow_reason_codes"], True
    )
    assert {name: policy[name] for name in stored} == stored


def test_the_old_token_lists_the_jobs_and_models_and_the_results_are_whole(root, deployment, expected):
    with connect(root, expected["token"]) as viewer:
        jobs = {job.id: [job.kind, job.state] for job in viewer.jobs()}
        assert {job: jobs[job] for job in expected["jobs"]} == expected["jobs"]
        assert {model.name for model in viewer.models()} >= {"risk", *expected["scores"]}
    for job, file, text in expected["results"]:
        assert deployment.read(job, file).decode() == text
    risk = deployment.model("risk")
    assert (risk.rounds, risk.info.holdout, len(risk.job.trees)) == (10, 0.25, 10)
    assert risk.validation.model_dump(mode="json")["metrics"] == expected["validation"]["metrics"]
    assert deployment.compare(risk, "classes").held_out[risk.id].metrics == risk.validation.metrics
    risk.save_report(root / "report.html")
    assert "<svg" in (root / "report.html").read_text()
    assert deployment.model("classes").classes == ("A", "B", "C")


@pytest.mark.parametrize("model", ["partitions", "classes", "dart", "vectors", "monotone"])
def test_a_model_scores_as_it_did(deployment, expected, model):
    assert_same(deployment.model(model).predict(PAIR), expected["scores"][model])


def test_three_parties_score_with_reasons_once_the_owner_approves_the_job(root, deployment, expected):
    with pytest.raises(veilboost.RefusedError, match="`partners` in"):
        deployment.model("risk").predict(TRIO)
    config = root / "shop/veilboost.toml"
    config.write_text(
        re.sub(r"(?m)^\[datasets\..*", r'\g<0>\npartners = ["bank", "telco"]', config.read_text())
    )
    job = deployment.model("risk").submit(TRIO, reasons=True)
    eventually(lambda: deployment.job(job).state not in ("queued", "running"))
    run("sh", f"veilboost owner approve {job.id}", root / "shop")
    scores = deployment.read(deployment.wait(job, progress=False))
    assert_same(pd.read_csv(io.BytesIO(scores), index_col="id"), stored_scores(expected))


def test_a_model_is_looked_up_and_exported(root, deployment, expected):
    model, stored = deployment.model("monotone"), expected["scores"]["monotone"]
    with model.online(PAIR) as scorer:
        assert scorer.lookup("C22")[0].scores == pytest.approx(stored["C22"], abs=ROUNDING)
    model.export(root / "model.json")
    bank, telco = (pd.read_csv(root / f"tables/new_{party}.csv", index_col=0) for party in PAIR)
    joined = bank.add_prefix("bank.").join(telco.add_prefix("telco."), how="inner")
    booster = xgboost.Booster(model_file=root / "model.json")
    scores = booster.inplace_predict(joined[booster.feature_names])
    assert scores == pytest.approx([stored[person]["score"] for person in joined.index], abs=1e-5)


def test_a_cancelled_job_goes_on_from_its_checkpoint(root, deployment, expected):
    before = deployment.job(expected["cancelled"])
    after = deployment.wait(deployment.resume(before), progress=False)
    assert after.trees[7].seconds == before.trees[7].seconds  # it was not grown again
    with pytest.raises(veilboost.RefusedError, match="owner approve --model resumed"):
        deployment.model("resumed").predict(PAIR)
    with OwnerCaller(PartyConfig.load(root / "telco/veilboost.toml")) as owner:
        owner.decide_model("resumed", True)
    assert_same(deployment.model("resumed").predict(PAIR), expected["resumed"])


def test_an_audit_log_goes_on_unbroken(root, deployment):
    lines = (root / "bank/state/audit.jsonl").read_text().splitlines()
    deployment.model("monotone").predict(PAIR)
    assert len((root / "bank/state/audit.jsonl").read_text().splitlines()) > len(lines)
    run("sh", "veilboost owner audit", root / "bank")


def test_a_local_folder_scores_and_trains_on(root, expected):
    old, new = ({party: root / f"tables/{age}{party}.csv" for party in PAIR} for age in ("", "new_"))
    with veilboost.LocalFederation(root / "run") as federation:
        model = federation.model()
        assert_same(model.predict(new), expected["local"])
        assert federation.train(old, rounds=1, continue_from=model).rounds == 4


def test_a_pickled_estimator_predicts(root, expected):
    estimator = pickle.loads((root / "estimator.pickle").read_bytes())
    rows = pd.read_csv(root / "tables/bank.csv")[["income", "accounts", "housing"]].head(20)
    assert estimator.predict_proba(rows)[:, 1] == pytest.approx(expected["estimator"], abs=ROUNDING)

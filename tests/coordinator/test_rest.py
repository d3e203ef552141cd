"""The REST API and its tokens."""

import json
import ssl

import httpx
import pytest

from tests.servers import HUB, PARAMS
from veilboost.coordinator.config import CoordinatorConfig
from veilboost.services.api import MAX_REQUEST_BYTES
from veilboost.services.callers import CoordinatorCaller
from veilboost.services.errors import ServiceError
from veilboost.services.tokens import Tokens


@pytest.fixture
def rest(cluster):
    headers = {"Authorization": f"Bearer {cluster.token}"}
    with httpx.Client(
        base_url=f"http://{cluster.rest}", headers=headers, timeout=60, trust_env=False
    ) as client:
        yield client


def test_train_watch_score_and_download(cluster, rest):
    body = json.dumps({"datasets": cluster.datasets, "params": PARAMS, "model": "by-rest"})
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # as `curl -d` sends it
    job = rest.post("/v1/train", content=body, headers=form).json()
    updates = [json.loads(line) for line in rest.get(f"/v1/jobs/{job['id']}/watch").text.splitlines()]
    assert (updates[-1]["state"], len(updates[-1]["trees"])) == ("succeeded", 3)
    on = {"model": "by-rest", "datasets": cluster.datasets}
    job = rest.post("/v1/score?wait=true", json=on).json()
    header, *lines = rest.get(f"/v1/jobs/{job['id']}/files/scores.csv").text.splitlines()
    scores = {key: float(score) for key, score in (line.split(",") for line in lines)}
    assert header == "id,score"
    assert scores == pytest.approx(cluster.people.xgboost_scores(), abs=1e-4)
    [row] = rest.post("/v1/lookup", json=on | {"ids": ["person-3"]}).json()["rows"]
    assert row == {"id": "person-3", "matched": True, "scores": {"score": scores["person-3"]}, "codes": []}
    with cluster.policy("bank", release_scores=False):
        assert rest.get(f"/v1/jobs/{job['id']}/files/scores.csv").status_code == 403
    assert rest.get("/v1/jobs?limit=1").json()["jobs"][0]["id"] == job["id"]
    assert rest.delete("/v1/models/by-rest").status_code == 204
    assert rest.get("/v1/models/by-rest").status_code == 404


def test_every_route_needs_a_token(rest):
    paths = rest.get("/openapi.json").json()["paths"]
    calls = [(method, path) for path, methods in paths.items() for method in methods if path != "/healthz"]
    assert len(calls) >= 14
    for method, path in calls:
        for header in ("", "Bearer wrong", "Bearer ../lock"):
            assert rest.request(method, path, headers={"Authorization": header}).status_code == 401


def test_a_token_is_stored_hashed_and_can_be_revoked(cluster, rest):
    tokens = Tokens(cluster.config(HUB))
    token = tokens.create("analyst")
    stored = [path for path in (cluster.root / HUB).rglob("*") if path.is_file()]
    assert not any(token in path.name or token.encode() in path.read_bytes() for path in stored)
    with CoordinatorCaller(
        cluster.grpc, token, (cluster.root / HUB / "certificate.pem").read_bytes()
    ) as caller:
        assert len(caller.parties()) == 3
        tokens.revoke("analyst")
        with pytest.raises(ServiceError, match="live token"):
            caller.parties()
    assert rest.get("/v1/jobs", headers={"Authorization": f"Bearer {token}"}).status_code == 401


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        (b"{", 422, "JSON"),
        (b"\xff\xfe\x00", 400, "body"),
        (b"[" * 100_000, 400, "body"),
        (b'{"datasets": ["bank/a"]}', 422, "2 to 8 parties"),
        (b'{"datasets": ["bank/a", "telco/../key.pem"]}', 422, "not a name"),
        (b'{"datasets": ["bank/a", "telco/a"], "model": "../x"}', 422, "not a name"),
        (b'{"datasets": ["bank/a", "telco/a"], "model": "\\ud800"}', 422, "model"),
        (b'{"datasets": ["bank/a", "telco/a"], "params": {"max_dept": 3}}', 422, "max_depth"),
        (b'{"datasets": ["bank/a", "telco/a"], "params": {"eta": NaN}}', 422, "eta"),
        (b" " * (MAX_REQUEST_BYTES + 1), 413, "at most"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_request_gets_an_error_and_the_server_stays_up(rest, body, status, says):
    answer = rest.post("/v1/train", content=body)
    assert answer.status_code == status
    assert says in answer.json()["message"]
    assert rest.get("/healthz").status_code == 200


@pytest.mark.parametrize(
    ("address", "behind_proxy", "tls"),
    [("127.0.0.1:80", False, False), ("[::1]:80", False, False), ("0.0.0.0:80", False, True),
     ("hub.example:80", False, True), ("0.0.0.0:80", True, False)],
)  # fmt: skip
def test_rest_is_https_except_on_loopback_or_behind_a_proxy(address, behind_proxy, tls):
    config = CoordinatorConfig(name="hub", listen="127.0.0.1:1", rest=address, behind_proxy=behind_proxy)
    assert config.rest_uses_tls == tls


def test_https_is_served_with_the_cards_certificate(cluster):
    from starlette.responses import PlainTextResponse

    from veilboost.services.children import ReservedPort
    from veilboost.services.gate import serving_http

    port, folder = ReservedPort(), cluster.root / HUB
    with serving_http(
        PlainTextResponse("up"), port.address, (folder / "certificate.pem", folder / "key.pem"), True
    ):
        trust = ssl.create_default_context(cafile=folder / "certificate.pem")
        assert httpx.get(f"https://{port.address}", verify=trust, trust_env=False).text == "up"
    port.close()

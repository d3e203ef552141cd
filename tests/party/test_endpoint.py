"""The label party's scoring endpoint, with default policies."""

import json
from contextlib import closing

import httpx
import pytest

import veilboost
from tests.servers import Cluster, People
from tests.snippets import run
from veilboost.party.config import PartyConfig, Policy
from veilboost.services.api import LookupRequest
from veilboost.services.callers import CoordinatorCaller, EndpointCaller
from veilboost.services.children import ReservedPort
from veilboost.services.errors import ServiceError
from veilboost.services.tokens import Tokens

PEOPLE = People(("bank", "telco"))
ROW = {"id": "person-7", "bank_first": int(PEOPLE.features[7, 0]), "bank_second": int(PEOPLE.features[7, 1])}
REQUEST = {"model": "risk", "datasets": ["telco/people"], "rows": [ROW]}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("endpoint"), ("bank", "telco"), policy=Policy())
    with closing(ReservedPort()) as rest, closing(ReservedPort()) as grpc:
        bank = cluster.config("bank").model_copy(update={"rest": rest.address, "grpc": grpc.address})
        bank.write(cluster.path("bank"))
        with cluster:
            cluster.bank, cluster.loans = bank, Tokens(bank).create("loans", ["bank"], "scorer")
            cluster.train(cluster.offer_all("people", PEOPLE.tables), model="risk")
            cluster.owner("telco").decide_model("risk", True)
            yield cluster


def post(served, token, request=REQUEST, path="lookup"):
    headers = {"Authorization": f"Bearer {token}"}
    url = f"http://{served.bank.rest}/v1/{path}"
    return httpx.post(url, json=request, headers=headers, timeout=120, trust_env=False)


def test_rest_and_grpc_score_as_xgboost_does_and_the_audit_log_names_the_token(served):
    answer = post(served, served.loans).json()
    assert answer["rows"][0]["scores"]["score"] == pytest.approx(
        PEOPLE.xgboost_scores()["person-7"], abs=1e-4
    )
    with EndpointCaller(served.bank.grpc, served.loans, served.cards["bank"]) as caller:
        assert caller.lookup(LookupRequest(**REQUEST)).model_dump(mode="json") == answer
    last = json.loads((served.bank.state / "audit.jsonl").read_text().splitlines()[-1])
    assert (last["event"], last["asked_by"]) == ("revealed", "bank/loans")


def test_python_and_the_command_line_need_only_the_token_and_the_card(served, tmp_path):
    card, expected = served.bank.cards / "bank.card", post(served, served.loans).json()
    with veilboost.Endpoint(served.bank.grpc, served.loans, card=card) as endpoint:
        assert endpoint.lookup("risk", {"telco": "people"}, rows=ROW).model_dump(mode="json") == expected
    line = f"veilboost lookup telco/people --model risk@1 --row '{json.dumps(ROW)}' --json"
    output = run(
        "sh", f"{line} --endpoint {served.bank.grpc} --card {card}", tmp_path, VEILBOOST_TOKEN=served.loans
    )
    assert json.loads(output) == expected["rows"]


def test_a_token_works_only_where_it_was_made_and_only_for_lookups(served):
    revoked = Tokens(served.bank).create("gone", ["bank"], "scorer")
    Tokens(served.bank).revoke("gone")
    for token in ("none", revoked, served.token):
        refusal = post(served, token)
        assert refusal.status_code == 401 and "bank's owner makes one" in refusal.text
        with (
            EndpointCaller(served.bank.grpc, token, served.cards["bank"]) as caller,
            pytest.raises(ServiceError, match="send a live token"),
        ):
            caller.lookup(LookupRequest(**REQUEST))
    assert post(served, served.loans, path="train").status_code == 404
    with (
        CoordinatorCaller(served.grpc, served.loans, served.cards["hub"]) as caller,
        pytest.raises(ServiceError, match="send a live token"),
    ):
        caller.models()


def test_a_bad_request_is_told_why(served):
    assert "`ids` or `rows`" in post(served, served.loans, REQUEST | {"rows": []}).text
    assert "no model 'other'" in post(served, served.loans, REQUEST | {"model": "other"}).text


def test_it_is_off_unless_configured_and_under_tls_off_loopback():
    config = PartyConfig(name="bank", listen="0.0.0.0:7401")
    assert (config.rest, config.grpc) == (None, None)
    assert config.model_copy(update={"rest": "0.0.0.0:8081"}).rest_uses_tls

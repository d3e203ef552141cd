"""Who may call what: every RPC of every real server, with every kind of wrong caller."""

import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import grpc
import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from tests.servers import HUB
from veilboost.services.api import MAX_REQUEST_BYTES
from veilboost.services.callers import CoordinatorCaller
from veilboost.services.channels import MAX_MESSAGE_BYTES, connect
from veilboost.services.errors import ServiceError
from veilboost.services.membership import make_certificate, read_certificate
from veilboost.services.probe import is_serving
from veilboost.services.stubs import coordinator_pb2, dealer_pb2, owner_pb2, party_pb2

REFUSED = (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.UNAVAILABLE)
STANDARD = ["/grpc.health.v1.Health/Check", "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"]
METHODS = {
    name: [f"/{service.full_name}/{method.name}" for method in service.methods]
    for module in (coordinator_pb2, dealer_pb2, owner_pb2, party_pb2)
    for name, service in module.DESCRIPTOR.services_by_name.items()
}
SERVED = {"bank": ["Party", "Peer", "Owner", "Member"], HUB: ["Dealer", "Member"]}


def status(channel, method, message=b"", metadata=()):
    call = channel.stream_stream(method)(iter([message]), timeout=20, metadata=metadata)
    try:
        list(call)
    except grpc.RpcError as failure:
        return failure.code()
    return grpc.StatusCode.OK


def with_certificate(identity, key, pem):
    card = identity.card.model_copy(update={"certificate": pem})
    return replace(identity, key=key, cards={identity.name: card})


def signed_by(signer, victim):
    """A new key with the victim's name on it, in a certificate that a real member has signed."""
    key, _ = make_certificate(victim.name, "localhost", 1)
    copied, now = read_certificate(victim.card), datetime.now(UTC)
    certificate = x509.CertificateBuilder(
        issuer_name=read_certificate(signer.card).subject,
        subject_name=copied.subject,
        public_key=serialization.load_pem_private_key(key, None).public_key(),
        serial_number=copied.serial_number,
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=1),
        extensions=list(copied.extensions),
    ).sign(serialization.load_pem_private_key(signer.key, None), hashes.SHA256())
    return with_certificate(victim, key, certificate.public_bytes(serialization.Encoding.PEM).decode())


@pytest.mark.parametrize("server", SERVED)
@pytest.mark.parametrize("kind", ["no certificate", "unknown", "signed by a member"])
def test_a_stranger_is_refused_on_every_rpc(cluster, server, kind):
    methods = STANDARD + [method for service in SERVED[server] for method in METHODS[service]]
    for victim in map(cluster.identity, (HUB, "bank", "telco")):
        caller = {
            "no certificate": None,
            "unknown": with_certificate(victim, *make_certificate(victim.name, "localhost", 1)),
            "signed by a member": signed_by(cluster.identity("shop"), victim),
        }[kind]
        with connect(cluster.cards[server], caller) as channel:
            assert {status(channel, method) for method in methods} <= set(REFUSED)


@pytest.mark.parametrize(
    ("server", "service", "allowed"),
    [("bank", "Party", [HUB]), ("bank", "Peer", ["telco"]), ("bank", "Owner", ["bank"]),
     (HUB, "Dealer", ["bank", "telco"])],
)  # fmt: skip
def test_a_member_cannot_take_anothers_role(cluster, server, service, allowed):
    for caller in (HUB, "bank", "telco"):
        with connect(cluster.cards[server], cluster.identity(caller)) as channel:
            for method in METHODS[service]:
                code = status(channel, method)
                assert (code == grpc.StatusCode.UNAUTHENTICATED) == (caller not in allowed), (caller, method)


def test_these_tests_cover_every_service():
    assert {"Coordinator", *SERVED["bank"], *SERVED[HUB]} == METHODS.keys()


def test_the_api_needs_a_token_even_from_a_member(cluster):
    with connect(cluster.cards[HUB], cluster.identity("bank"), cluster.grpc) as channel:
        assert {status(channel, method) for method in METHODS["Coordinator"]} == {REFUSED[0]}
        assert {status(channel, method) for method in METHODS["Dealer"]} == {grpc.StatusCode.UNIMPLEMENTED}


def test_a_client_trusts_one_certificate(cluster):
    with connect(cluster.cards["bank"], cluster.identity(HUB), cluster.cards["shop"].address) as channel:
        assert status(channel, METHODS["Member"][0]) == grpc.StatusCode.UNAVAILABLE


def test_a_wrong_card_is_named_as_the_cause(cluster):
    for trust in (cluster.cards["bank"], None):
        with (
            CoordinatorCaller(cluster.grpc, cluster.token, trust) as caller,
            pytest.raises(ServiceError, match="not the one trusted"),
        ):
            caller.jobs()


def test_malformed_and_oversized_messages_leave_the_servers_up(cluster):
    token = [("authorization", f"Bearer {cluster.token}")]
    with (
        connect(cluster.cards["bank"], cluster.identity(HUB)) as party,
        connect(cluster.cards[HUB], address=cluster.grpc) as api,
    ):
        for channel, service, limit in [
            (party, "Party", MAX_MESSAGE_BYTES),
            (api, "Coordinator", MAX_REQUEST_BYTES),
        ]:
            for method in METHODS[service]:
                for message in (b"\xff" * 9, b"\x0a\x7fshort", bytes(limit + 1)):
                    assert status(channel, method, message, token) != grpc.StatusCode.OK
    assert all(party.reachable for party in cluster.api.parties())


def test_health_and_reflection_are_served(cluster):
    assert is_serving(cluster.config("bank"))
    assert is_serving(cluster.config(HUB))
    with connect(cluster.cards[HUB], address=cluster.grpc) as channel:
        database = ProtoReflectionDescriptorDatabase(channel)
        assert "veilboost.v1.Coordinator" in database.get_services()
        assert database.FindFileContainingSymbol("veilboost.v1.TrainRequest").package == "veilboost.v1"


def test_metrics_count_runs_and_bytes(cluster, trained):
    cluster.score("shared", cluster.datasets)
    text = httpx.get(f"http://{cluster.metrics}/metrics", trust_env=False).text
    values = dict(line.rsplit(" ", 1) for line in text.splitlines() if line.startswith("veilboost_"))
    assert float(values["veilboost_scored_rows_total"]) >= 400
    assert float(values["veilboost_traffic_bytes_total"]) > 0


def test_a_second_server_cannot_share_a_state_folder(cluster):
    second = subprocess.run(
        [sys.executable, "-Pm", "veilboost.party", cluster.path("bank")], capture_output=True
    )
    assert second.returncode == 1
    assert b"another server is using" in second.stderr

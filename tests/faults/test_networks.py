"""Proxies, slow links and addresses that change."""

import socket
import threading
import time
from contextlib import closing, suppress

import pytest

import veilboost
from tests.extent import long
from tests.faults.namespaces import isolated, shell
from tests.servers import HUB, Cluster, People, Proxy, eventually
from veilboost.services.children import ReservedPort
from veilboost.services.doctor import diagnose
from veilboost.services.identity import card_path
from veilboost.services.probe import is_serving

PAIR = ("bank", "telco")


@pytest.fixture
def dead_proxy(monkeypatch):
    with closing(ReservedPort()) as port:
        monkeypatch.setenv("https_proxy", f"http://user:secret@{port.address}")
        for name in ("grpc_proxy", "no_grpc_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        yield


def test_loopback_bypasses_a_proxy(cluster, dead_proxy):
    assert is_serving(cluster.config("bank"))
    assert all(finding.ok for finding in diagnose(cluster.config("bank")))


@long
def test_a_local_federation_ignores_a_proxy(dead_proxy, tmp_path):
    for party, table in People(PAIR).tables.items():
        rows = [table, *zip(*table.values(), strict=True)]
        (tmp_path / party).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    with veilboost.LocalFederation() as federation:
        tables = {party: (tmp_path / party).rename(tmp_path / f"{party}.csv") for party in PAIR}
        assert federation.train(tables, {"max_depth": 1}, rounds=1, label="y").rounds == 1


def name_host(cluster, member, ip):
    """Move `member` to `ip`, and have the others find it by the name MEMBER.test."""
    port = cluster.cards[member].address.rpartition(":")[2]
    if not (hosts := cluster.root / "hosts").exists():
        hosts.touch()
        shell(f"mount --bind {hosts} /etc/hosts")
    hosts.write_text(f"127.0.0.1 localhost\n{ip} {member}.test\n")
    cluster.config(member).model_copy(update={"listen": f"{ip}:{port}"}).write(cluster.path(member))
    card = cluster.cards[member].model_copy(update={"address": f"{member}.test:{port}"})
    for name in cluster.cards:
        card.write(card_path(cluster.config(name), member))


@long
@isolated
def test_the_doctor_names_a_proxy_that_is_in_the_way(tmp_path, dead_proxy, monkeypatch):
    shell("ip address add 192.0.2.1/32 dev lo")
    monkeypatch.setenv("no_proxy", "telco.test")
    name_host(cluster := Cluster(tmp_path, PAIR), "telco", "192.0.2.1")
    with cluster:
        assert all(finding.ok for finding in diagnose(cluster.config("bank")))
        monkeypatch.delenv("no_proxy")
        assert is_serving(cluster.config("telco"))  # its own address needs no such setting
        (fault,) = [finding.text for finding in diagnose(cluster.config("bank")) if not finding.ok]
        assert fault.endswith("not through the proxy in https_proxy; add telco.test to no_proxy")


@long
@isolated
def test_a_member_is_found_at_a_new_ip_address(tmp_path):
    name_host(cluster := Cluster(tmp_path, PAIR), "telco", "127.0.0.2")
    with cluster:
        datasets = cluster.offer_all("people", People(PAIR).tables)
        assert cluster.train(datasets).state == "succeeded"
        cluster.kill("telco")
        assert cluster.train(datasets).error.party == "telco"  # the old address is looked up again
        name_host(cluster, "telco", "127.0.0.3")
        started = time.monotonic()
        cluster.start("telco")
        assert cluster.train(datasets).state == "succeeded"
        assert time.monotonic() - started < 20  # gRPC's default is to keep an address for 30 s


@long
@isolated
def test_a_member_whose_packets_vanish_is_named_in_time(tmp_path):
    name_host(cluster := Cluster(tmp_path, PAIR, patience_seconds=10), "telco", "127.0.0.2")
    with cluster:
        job = cluster.submit(cluster.offer_all("people", People(PAIR).tables), {"rounds": 1000})
        eventually(lambda: cluster.api.job(job.id).rounds_done)
        shell("nft 'add table ip cut; add chain ip cut in { type filter hook input priority 0; }'")
        shell("nft 'add rule ip cut in ip daddr 127.0.0.2 drop; add rule ip cut in ip saddr 127.0.0.2 drop'")
        eventually(lambda: cluster.api.job(job.id).ended, seconds=30)
        assert cluster.api.job(job.id).error.party == "telco"


class Throttle(Proxy):
    """All connections to one server share 5 Mb/s. What waits fills the buffers of the sockets."""

    def __init__(self, target):
        self._wire = threading.Lock()
        super().__init__(target)

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 14):
                with self._wire:
                    time.sleep(8 * len(data) / 5e6)
                time.sleep(1e-4)  # so that another connection gets its turn
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
        source.close()


class Firewall(Proxy):
    """It forgets a connection that has been idle for 7 s, and tells neither end."""

    def _pump(self, source, sink):
        source.settimeout(7)
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)


@long
def test_connections_outlast_a_firewalls_idle_time(tmp_path):
    with Cluster(tmp_path, PAIR, proxied=[*PAIR, HUB], proxy=Firewall) as cluster:
        datasets = cluster.offer_all("people", People(PAIR).tables)
        assert cluster.train(datasets).state == "succeeded"
        time.sleep(9)
        job = cluster.submit(datasets)
        eventually(lambda: cluster.api.job(job.id).state == "succeeded")
        assert cluster.api.job(job.id).attempts == 1


@long
def test_a_busy_slow_link_is_waited_for(tmp_path):
    with Cluster(tmp_path, PAIR, proxied=[*PAIR, HUB], proxy=Throttle) as cluster:
        datasets = cluster.offer_all("people", People(PAIR, rows=25_000).tables)
        job = cluster.train(datasets, {"rounds": 1})
        assert (job.state, job.attempts) == ("succeeded", 1), job.error

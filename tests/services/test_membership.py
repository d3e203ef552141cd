"""Making keys, adding cards, and what the doctor says of each fault."""

import os
import shutil
from contextlib import closing

import pytest

from tests.servers import Proxy
from tests.snippets import run
from veilboost.party.config import PartyConfig, Policy, SharedDataset
from veilboost.services import doctor
from veilboost.services.children import ReservedPort
from veilboost.services.errors import ServiceError
from veilboost.services.identity import card_path, load_cards
from veilboost.services.membership import CONFIG_FILE, add_card, init_member, make_certificate, remove_card


def new_party(folder, name, **settings):
    card = init_member(folder, PartyConfig(name=name, listen="127.0.0.1:1", **settings))
    return card, PartyConfig.load(folder / CONFIG_FILE)


def test_a_new_config_is_closed_and_reads_back(tmp_path):
    datasets = {"a.b": SharedDataset(path='data "x".csv', label="y", partners=())}
    _, config = new_party(tmp_path, "bank", datasets=datasets)
    assert config.policy == Policy()
    assert config.policy.min_common_rows == 100
    assert {name for name, value in config.policy if value is True} == {
        "approve_models",
        "withhold_labels",
        "hide_column_names",
        "allow_metrics",
    }
    assert config.datasets == {"a.b": datasets["a.b"].relative_to(tmp_path)}
    with pytest.raises(ServiceError, match="exists already"):
        new_party(tmp_path, "bank")


def test_a_config_saved_on_windows_reads_the_same(tmp_path):
    _, config = new_party(tmp_path, "bank")
    path = tmp_path / CONFIG_FILE
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert PartyConfig.load(path) == config


def test_a_pinned_card_is_never_replaced_silently(tmp_path):
    own, config = new_party(tmp_path / "a", "bank")
    first, second = (new_party(tmp_path / folder, "telco")[0] for folder in "bc")
    add_card(config, first)
    add_card(config, first)
    for card, says in [
        (second, "another card"),
        (first.model_copy(update={"address": "elsewhere.example:1"}), "another card"),
        (first.model_copy(update={"name": "shop"}), "share the certificate"),
        (second.model_copy(update={"name": "bank"}), "own name"),
    ]:
        with pytest.raises(ServiceError, match=says):
            add_card(config, card)
    add_card(config, second, replace=True)
    assert load_cards(config.cards) == {"bank": own, "telco": second}
    remove_card(config, "telco")
    assert load_cards(config.cards) == {"bank": own}


def faults(config):
    return {finding.subject: finding.text for finding in doctor.diagnose(config) if not finding.ok}


def test_the_doctor_passes_a_sound_federation(cluster):
    assert [faults(cluster.config(name)) for name in cluster.cards] == [{}] * 4


def test_the_doctor_names_each_fault(cluster, tmp_path):
    config = cluster.config("bank").model_copy(update={"cards": tmp_path / "cards"})
    shutil.copytree(cluster.config("bank").cards, config.cards)
    closed = ReservedPort()
    for name, change in {
        "telco": {"address": closed.address},
        "shop": {"certificate": make_certificate("shop", "localhost", 100)[1]},
        "hub": {"certificate": make_certificate("hub", "localhost", -1)[1]},
    }.items():
        cluster.cards[name].model_copy(update=change).write(card_path(config, name))
    found = faults(config)
    closed.close()
    assert "unreachable" in found["telco"]
    assert "wrong pin" in found["shop"]
    assert "expired" in found["hub"]
    assert "restart" in found["bank"]


def test_the_doctor_sees_a_missing_pin_and_another_version(cluster, tmp_path, monkeypatch):
    closed = ReservedPort()
    init_member(tmp_path, PartyConfig(name="newcomer", listen=closed.address))
    config = PartyConfig.load(tmp_path / CONFIG_FILE)
    add_card(config, cluster.cards["bank"])
    assert "must add newcomer's current card" in faults(config)["bank"]
    closed.close()
    monkeypatch.setattr(doctor, "PROTOCOL", 0)
    assert "protocol version" in faults(cluster.config("bank"))["shop"]


@pytest.mark.parametrize("forwarded", [False, True])
def test_the_doctor_tries_a_card_whose_port_differs_from_listen(cluster, tmp_path, forwarded):
    config = cluster.config("bank").model_copy(update={"cards": tmp_path / "cards"})
    shutil.copytree(cluster.config("bank").cards, config.cards)
    with closing(Proxy(config.listen) if forwarded else ReservedPort()) as port:
        cluster.cards["bank"].model_copy(update={"address": port.address}).write(card_path(config, "bank"))
        found = faults(config)
    assert not found if forwarded else f"its card sends the others to {port.address}" in found["bank"]


@pytest.mark.skipif(os.geteuid() != 0, reason="the key must belong to root")
@pytest.mark.parametrize(("mode", "ok"), [(0o440, True), (0o444, False), (0o460, False)])
def test_the_doctor_accepts_a_key_that_is_mounted_as_a_secret(cluster, tmp_path, monkeypatch, mode, ok):
    config = cluster.config("bank").model_copy(update={"key": tmp_path / "key.pem"})
    shutil.copy(cluster.config("bank").key, config.key).chmod(mode)
    monkeypatch.setattr(os, "geteuid", lambda: 10001)
    assert ("set-up" not in faults(config)) == ok


def test_the_hubs_card_names_its_api_port(tmp_path):
    run("sh", "veilboost init hub --role coordinator --address hub.test:7400 --grpc 0.0.0.0:9443", tmp_path)
    card = load_cards(tmp_path / "cards")["hub"]
    assert card.api_address == "hub.test:9443"
    assert card.model_copy(update={"api_port": None}).api_address == "hub.test:7443"

"""Parties under a coordinator that asks for the wrong thing."""

from contextlib import ExitStack, closing
from queue import SimpleQueue

import numpy as np
import pytest

from tests.servers import HUB, PARAMS
from veilboost.services import wire
from veilboost.services.channels import Channels
from veilboost.services.errors import ServiceError
from veilboost.services.identity import PROTOCOL
from veilboost.services.members import PartyCaller
from veilboost.services.steps import Connect, Open, Opened, Seal


class Remote:
    def __init__(self, party):
        self._commands = SimpleQueue()
        self.tell = self._commands.put
        self._call, self.reports = party.run(iter(self._commands.get, None))

    def close(self):
        self._commands.put(None)
        self._call.cancel()

    def refusal(self):
        with pytest.raises(ServiceError) as raised:
            list(self.reports)
        return raised.value.message


@pytest.fixture
def opened(cluster, request):
    channels = Channels(cluster.identity(HUB))
    with ExitStack() as stack:

        def open_at(party, **changes):
            remote = stack.enter_context(closing(Remote(PartyCaller(channels, HUB, party))))
            name = request.node.name[:60]
            spec = {"id": name, "datasets": cluster.datasets[:2], "label_party": "bank", "model": "m"}
            spec |= changes if "kind" in changes else {"kind": "train", "params": PARAMS} | changes
            remote.tell(Open(attempt=name, spec=spec))
            return remote

        yield open_at


def aligning(*remotes):
    for remote in remotes:
        next(remote.reports).read(Opened)
    for remote in remotes:
        remote.tell(Connect())
    return remotes


def test_parties_given_different_jobs_stop_before_any_tag(opened):
    remotes = aligning(opened("bank"), opened("telco", params=PARAMS | {"eta": 1}))
    assert any("do not have the same job" in remote.refusal() for remote in remotes)


def test_a_position_among_no_tags_of_the_party_is_refused(opened):
    _, telco = aligning(opened("bank"), opened("telco"))
    telco.tell(np.array([len(next(telco.reports).raw()) // 16], "<i4").tobytes())
    assert "a tag that it did not send" in telco.refusal()


def test_a_step_out_of_order_is_refused(opened):
    remote = opened("bank")
    remote.tell(Seal())
    assert "expected the step 'Connect'" in remote.refusal()


def test_another_protocol_version_is_named(opened, monkeypatch):
    monkeypatch.setattr(wire, "PROTOCOL", PROTOCOL + 1)
    assert f"bank speaks protocol {PROTOCOL}," in opened("bank").refusal()


def test_a_member_without_a_card_cannot_be_brought_in(opened):
    assert "no card of stranger" in opened("bank", datasets=("bank/people", "stranger/people")).refusal()


def test_scores_cannot_be_sent_to_another_party(cluster, trained, opened):
    remote = opened("shop", kind="score", base=trained.id, datasets=cluster.datasets, label_party="telco")
    assert "another label party" in remote.refusal()

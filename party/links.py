"""One attempt's links to the other parties and to the dealer."""

import hashlib
import secrets
import threading
from dataclasses import dataclass
from functools import reduce
from operator import xor

from veilboost.mpc.stopping import StopSignal
from veilboost.services.channels import Channels
from veilboost.services.errors import ServiceError
from veilboost.services.identity import Identity
from veilboost.services.members import DealerCaller, PartyCaller
from veilboost.services.specs import JobSpec
from veilboost.services.streams import Inbox, Outbox, stopped


@dataclass(frozen=True)
class PeerLink:
    outbox: Outbox
    inbox: Inbox

    def send(self, chunk: bytes) -> None:
        self.outbox.send(chunk)

    def receive(self) -> bytes:
        return self.inbox.receive()


class Links:
    def __init__(self, attempt: str, spec: JobSpec, identity: Identity, channels: Channels) -> None:
        self.attempt, self.spec, self._identity, self._channels = attempt, spec, identity, channels
        self.index = spec.parties.index(identity.name)
        self.outboxes = {peer: Outbox() for peer in spec.parties if peer != identity.name}
        self.peers: dict[int, PeerLink] = {}
        self.table_bytes = self.memory_bytes = 0
        self.ended = threading.Event()
        self._inboxes: list[Inbox] = []
        self._sessions = 0
        self.signal = StopSignal()

    def connect(self) -> None:
        """Open the peers' streams, once every party knows of the attempt."""
        for peer, outbox in self.outboxes.items():
            inbox = self._keep(PartyCaller(self._channels, self._identity.name, peer).stream(self.attempt))
            self.peers[self.spec.parties.index(peer)] = PeerLink(outbox, inbox)

    def next_dealer(self) -> Inbox:
        """Open the dealer's stream for the attempt's next session."""
        dealer = DealerCaller(self._channels, self._identity.name, self._identity.coordinator.name)
        self._sessions += 1
        return self._keep(dealer.deal(self.attempt, self._sessions - 1))

    def stop(self) -> None:
        """From any thread. The attempt's own thread raises at its next message or piece of local work."""
        self.signal.set()
        for inbox in self._inboxes:
            inbox.close()
        for outbox in self.outboxes.values():
            outbox.close()

    def check(self) -> None:
        """For long work that uses no link."""
        if self.signal.is_set:
            raise stopped()

    def _keep(self, inbox: Inbox) -> Inbox:
        self._inboxes.append(inbox)
        if self.signal.is_set:
            inbox.close()
        return inbox

    def confirm(self, what: str, *facts: str | bytes) -> None:
        """Check that every peer has the same facts, which must be known to all of them."""
        digests = (hashlib.sha256(f.encode() if isinstance(f, str) else f).digest() for f in facts)
        own = hashlib.sha256(b"".join(digests)).digest()
        for peer, theirs in zip(self.spec.parties, self._exchange(own), strict=True):
            if theirs != own:
                raise ServiceError(
                    "conflict", f"{self._identity.name} and {peer} do not have the same {what}"
                )

    def confirm_job(self) -> None:
        self.confirm("job", self.attempt, self.spec.digest())
        members = [*(self._identity.cards[party] for party in self.spec.parties), self._identity.coordinator]
        self.confirm("cards; run `veilboost doctor`", *(card.fingerprint for card in members))

    def agree_keys(self) -> dict[str, bytes]:
        """A new key for the label party and each partner, by peer. It is random if either of the two is."""
        spec, keys = self.spec, {}
        peers = spec.partners if self.index == spec.label_index else [spec.label_party]
        halves = {peer: secrets.token_bytes(32) for peer in peers}
        for peer, half in halves.items():
            self.peers[spec.parties.index(peer)].send(half)
        for peer, half in halves.items():
            keys[peer] = _xor([half, self.peers[spec.parties.index(peer)].receive()])
        return keys

    def combine(self, private: bytes) -> str:
        """The XOR of all parties' 32 bytes. Each pair's pads cancel, so no party's own are seen."""
        pads = [secrets.token_bytes(32) for _ in self.peers]
        for link, pad in zip(self.peers.values(), pads, strict=True):
            link.send(pad)
        received = [link.receive() for link in self.peers.values()]
        return _xor(self._exchange(_xor([private, *pads, *received]))).hex()

    def _exchange(self, own: bytes) -> list[bytes]:
        for link in self.peers.values():
            link.send(own)
        count = len(self.spec.parties)
        return [own if index == self.index else self.peers[index].receive() for index in range(count)]


def _xor(values: list[bytes]) -> bytes:
    return reduce(xor, map(int.from_bytes, values)).to_bytes(32)

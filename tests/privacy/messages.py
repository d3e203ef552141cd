"""What must hold of the messages around the sessions, and of what the servers write. Each raises Leak."""

import json
import re
from collections import Counter

import numpy as np
from google.protobuf import message_factory

from tests.privacy.recording import Aside, Chunk, Message, Step
from tests.privacy.statistics import check_distinct, check_uniform, improbable, require
from tests.servers import HUB
from veilboost.party.tables.tags import digest_ids
from veilboost.services.stubs import dealer_pb2

_RANDOM_NAME = re.compile(rb"[0-9a-f]{32}|(?<=-)[0-9a-f]{12}")
_TIME = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]+Z")
_FROM_TOKEN_HOLDER = ("JobRequest", "TrainRequest", "ScoreRequest")


def _decoded(tape, *leave_out):
    for kind, data in tape.of(Message):
        if kind.rpartition(".")[2] not in leave_out:
            descriptor = dealer_pb2.DESCRIPTOR.pool.FindMessageTypeByName(kind)
            yield message_factory.GetMessageClass(descriptor).FromString(data)


def _holds_tags(message):
    return message.DESCRIPTOR.name == "Step" and message.name == "bytes"


def _is_inventory(message):
    return message.DESCRIPTOR.name == "Step" and message.name == "Inventory"


def _public_form(message):
    """The whole message, with random names, times and tags blanked."""
    if _holds_tags(message):
        message.body = bytes(len(message.body))
    elif message.DESCRIPTOR.name == "Step":
        message.body = _TIME.sub(b"", message.body)
    return message.DESCRIPTOR.name, _RANDOM_NAME.sub(b"", message.SerializeToString(deterministic=True))


def check_same_messages(one, other):
    """Other data of the same shape changes nothing that the coordinator receives, or tells a party.

    So no split, column or other fact about the data is in those messages, under any encoding.
    Inventories are left out: a coordinator that has just started asks for them on a timer, and they list
    earlier models. Each model's record and shape are compared in its Sealed report.
    """

    def at_coordinator(recording):
        received = _decoded(recording.members[HUB], "Empty", *_FROM_TOKEN_HOLDER)
        return Counter(_public_form(message) for message in received if not _is_inventory(message))

    def at_party(tape):
        commands = [_public_form(m) for m in _decoded(tape, "Chunk") if m.DESCRIPTOR.name == "Step"]
        return commands, [(aside.purpose, aside.direction, len(aside.data)) for aside in tape.of(Aside)]

    assert at_coordinator(one), "nothing was recorded"
    first, second = at_coordinator(one), at_coordinator(other)
    differing = sorted((first - second) + (second - first))
    require(not differing, f"the coordinator's messages depend on the data: {differing!r:.2000}")
    for party in one.members.keys() - {HUB}:
        same = at_party(one.members[party]) == at_party(other.members[party])
        require(same, f"{party}'s messages depend on the data")


def check_same_commands(one, other, party):
    """The coordinator tells the party the same, positions included."""

    def commands(recording):
        steps = (m for m in _decoded(recording.members[party], "Chunk") if m.DESCRIPTOR.name == "Step")
        return [step.body if _holds_tags(step) else _public_form(step) for step in steps]

    assert commands(one), "nothing was recorded"
    require(commands(one) == commands(other), f"{party}'s commands depend on who matched")


def check_same_audit(one, other):
    """Two audit logs differ only in times, random names, their chain, and who first noticed a lost link."""

    def public_form(lines):
        blank = dict.fromkeys(["time", "outcome", "told"])
        return Counter(_RANDOM_NAME.sub(b"", json.dumps(line | blank).encode()) for line in lines)

    assert any(line["event"] == "revealed" for line in one), "nothing was recorded"
    require(public_form(one) == public_form(other), "a partner's audit log depends on the data")


def check_asides(recording):
    """Outside sessions a party gets only random keys and marks, and digests that it has."""
    keys = []
    for party, tape in recording.members.items():
        own = {a.data for a in tape.of(Aside) if a.direction == "sent"}
        for purpose, _, data in tape.of(Aside):
            if purpose == "confirm":
                require(data in own, f"{party} is sent a digest of something that it does not know")
            else:
                require(purpose in ("agree_keys", "combine"), f"unaccounted bytes reach {party}")
                keys.append(data)
    assert keys, "nothing was recorded"
    check_uniform(np.frombuffer(b"".join(set(keys)), np.uint64), "a share of the tag key, or a mark")


def check_every_chunk_is_recorded(recording, parties):
    """What gRPC delivered to each party is what the other checks have read. None reaches the coordinator."""
    for member, tape in recording.members.items():
        delivered = Counter(m.data for m in _decoded(tape) if m.DESCRIPTOR.name == "Chunk")
        tapes = [] if member == HUB else [tapes[parties.index(member)] for tapes in recording.sessions]
        events = [*tape.of(Aside), *(chunk for own in tapes for chunk in own.of(Chunk))]
        read = Counter(event.data for event in events if event.direction == "received")
        require(delivered == read, f"unaccounted bytes reach {member}")


def _check_absent(words, data, what):
    """Search for 8-byte words at every alignment."""
    windows = np.concatenate([np.frombuffer(data, np.uint64, (len(data) - at) // 8, at) for at in range(8)])
    windows, words = np.sort(windows), np.sort(words)
    windows = windows[np.append(True, windows[1:] != windows[:-1])]  # np.unique hashes, which is far slower
    hits = (words[np.minimum(np.searchsorted(words, windows), len(words) - 1)] == windows).sum()
    require(not improbable(hits, len(windows), len(words) / 2**64), what)


def _received(recording, member):
    return b"".join(message.data for message in recording.members[member].of(Message))


def check_coordinator_is_blind(recording, ids):
    """It receives no masked value and no unkeyed digest of an ID."""
    data = _received(recording, HUB)
    steps = [step for tapes in recording.sessions for tape in tapes for step in tape.of(Step)]
    masked = np.concatenate([step.words for step in steps if not step.is_told])
    # Small words would match the zeros and lengths in any message.
    _check_absent(masked[masked >= 1 << 56], data, "the coordinator receives a masked value")
    digests = np.frombuffer(digest_ids(ids).tobytes(), np.uint64)
    _check_absent(digests, data, "the coordinator receives digests that it can test IDs against")


def check_no_foreign_text(recording, folders, private):
    """`private` has texts that only one party may see: not in any other's messages, logs or state."""
    for member, folder in folders.items():
        files = [folder / "log", *(path for path in (folder / "state").rglob("*") if path.is_file())]
        data = _received(recording, member) + b"".join(path.read_bytes() for path in files)
        for owner, texts in private.items():
            for text in texts if member not in owner else ():
                require(text.encode() not in data, f"{member} is given the text {text!r}")


def check_nothing_secret_is_logged(recording, folders, texts):
    """No cell, ID, share or seed is in a server's log or audit log, as text, hex or a number."""
    logs = b"".join(
        path.read_bytes()
        for folder in folders.values()
        for path in (folder / "log", *folder.glob("state/audit.jsonl"))
    )
    for text in texts:
        require(text.encode() not in logs, f"a log holds the text {text!r}")
    logged = [int(number) for number in re.findall(rb"\d{17,20}", logs) if int(number) < 1 << 64]
    hexadecimal = b"".join(bytes.fromhex(run.decode()) for run in re.findall(rb"(?:[0-9a-f]{2}){8,}", logs))
    chunks = [chunk.data for tapes in recording.sessions for tape in tapes for chunk in tape.of(Chunk)]
    received = b"".join(chunks)
    words = np.frombuffer(received, np.uint64, len(received) // 8)
    data = logs + hexadecimal + np.array(logged, np.uint64).tobytes()
    _check_absent(words[words >= 1 << 56], data, "a log holds a share or a seed")


def _tag_lists(recording):
    """Those that the coordinator receives. A partner's are sorted, and the label party's are not."""
    return [np.frombuffer(m.body, "S16") for m in _decoded(recording.members[HUB], "Chunk") if _holds_tags(m)]


def check_no_tag_reaches_a_party(recording):
    """With a tag of another's, a holder of the key could test guesses."""
    tags = np.frombuffer(b"".join(tags.tobytes() for tags in _tag_lists(recording)), np.uint64)
    assert len(tags), "nothing was recorded"
    for party in recording.members.keys() - {HUB}:
        _check_absent(tags, _received(recording, party), f"{party} is sent a tag")


def check_tags_fresh(*recordings):
    """No partner's tag returns in another attempt, so the coordinator can follow nobody from job to job."""
    attempts = [
        tags.view(np.uint64)
        for recording in recordings
        for tags in _tag_lists(recording)
        if len(tags) > 100 and (tags[:-1] < tags[1:]).all()
    ]
    assert len(attempts) > 1, "nothing was recorded"
    tags = np.concatenate(attempts)
    check_distinct(tags, "tags")
    check_uniform(tags, "a tag")

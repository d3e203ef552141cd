import weakref
from queue import SimpleQueue

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.mpc.harness import quick
from veilboost.mpc.cores import LEAST_WORK, in_parallel
from veilboost.mpc.links import MAX_CHUNK_BYTES, ProtocolError
from veilboost.mpc.memory import MemoryLink, run_in_memory
from veilboost.mpc.rings import NARROW, integers
from veilboost.mpc.session import PartySession
from veilboost.mpc.shared import Shared
from veilboost.mpc.streams import Reader, Writer
from veilboost.mpc.tasks import Tasks


def square(session, count=5):
    return Shared.public(session, np.arange(count), 0).squared()


def test_independent_steps_share_their_rounds():
    def program(session):
        session.together(
            lambda: square(session).squared(), lambda: session.map(lambda _: square(session), range(9))
        )
        return getattr(session, "rounds", None)

    assert run_in_memory(3, program, program) == [2, 2, 2]


def test_traffic_of_an_opening_is_linear_in_the_parties():
    def program(session):
        square(session, 10_000)
        return getattr(session, "bytes_sent", None)

    assert sum(run_in_memory(8, program, program)) == 7 * sum(run_in_memory(2, program, program))


def test_a_value_is_revealed_to_its_recipient_alone():
    def program(session):
        return square(session).reveal("squares", 1).tolist(), dict(getattr(session, "revealed", {}))

    results = run_in_memory(3, program, program)
    assert [values for values, _ in results] == [[0] * 5, [0, 1, 4, 9, 16], [0] * 5]
    assert all(log == {("squares", 1): 1} for _, log in results)


def test_a_replayed_step_gets_new_randomness():
    def program(session):
        return [session.repeat("key", lambda: square(session)).elements for _ in range(3)]

    first, second = np.array(run_in_memory(2, program, program))
    assert ((first + second) == np.arange(5) ** 2).all()
    assert len(np.unique(first)) == first.size


@pytest.mark.parametrize(
    "other",
    [
        lambda x: x[:4].rounded(4),
        lambda x: x.rounded(3),
        lambda x: x.squared(),
        lambda x: x.rounded(4).rounded(0),
        lambda x: x,
    ],
    ids=["shape", "argument", "protocol", "longer", "shorter"],
)
def test_two_different_steps_under_one_key_are_refused(other):
    def program(session):
        x = Shared.public(session, np.arange(5), 8)
        session.repeat("key", lambda: x.rounded(4))
        session.repeat("key", lambda: other(x))

    with pytest.raises(ProtocolError, match="two different steps"):
        run_in_memory(2, program, program)


@quick
@given(st.sampled_from([2, 3, 5]), st.integers(1, 128), st.integers(0, 70))
def test_only_the_bytes_of_a_ring_travel(parties, bits, count):
    ring = integers(bits)
    values = ring.constant(*(3**power for power in range(40, 40 + count)))

    def program(session):
        share = session.draw(lambda source: source.derived(ring, (count,), lambda: values))
        return session.open(ring, share)[0], session

    results = run_in_memory(parties, program, program)
    assert all(opened.tobytes() == values.tobytes() for opened, _ in results)
    payload, messages = count * -(-bits // 8), {2: 2, 3: 6, 5: 8}[parties]
    assert sum(session.bytes_dealt - 32 for _, session in results) == payload
    assert sum(session.bytes_sent for _, session in results) == messages * (16 + payload)


def test_parties_out_of_step_are_told_so():
    def program(session):
        session.open(NARROW, np.zeros(3 + (session.index or 0), np.uint64))

    with pytest.raises(ProtocolError, match="out of step"):
        run_in_memory(2, program, program)


def test_a_large_array_travels_in_chunks():
    queue = SimpleQueue()
    link, words = MemoryLink(queue, queue), np.arange(3 * MAX_CHUNK_BYTES // 8 + 5, dtype=np.uint64)
    writer = Writer(link)
    writer.write(words)
    writer.flush()
    assert queue.qsize() == 4
    assert (Reader(link).read(len(words)) == words).all()


@pytest.mark.parametrize("size", [0, MAX_CHUNK_BYTES + 8])
def test_a_malformed_chunk_is_refused(size):
    queue = SimpleQueue()
    queue.put(bytes(size))
    with pytest.raises(ProtocolError):
        Reader(MemoryLink(queue, queue)).read(1)


def test_a_failed_task_frees_the_paused_ones():
    tasks, held = Tasks(), []

    def wait():
        array = np.zeros(1)
        held.append(weakref.ref(array))
        while True:
            tasks.pause()

    def fail():
        tasks.pause()
        raise KeyError

    with pytest.raises(KeyError):
        tasks.run([lambda: tasks.run([wait, wait], 2), fail], 2)
    assert [reference() for reference in held] == [None, None]
    assert tasks.run([lambda: 1, lambda: 2], 2) == [1, 2]


@pytest.mark.parametrize(("count", "multiple"), [(0, 1), (1, 1), (7, 1), (40, 4), (4, 4)])
def test_work_is_spread_over_the_cores_once(monkeypatch, count, multiple):
    monkeypatch.setattr("veilboost.mpc.cores.usable_cores", lambda: 3)
    parts = []
    in_parallel(parts.append, count, work=100 * LEAST_WORK, multiple=multiple)
    assert sorted(number for part in parts for number in range(part.start, part.stop)) == list(range(count))
    assert len(parts) == min(3, count // multiple)
    assert all(part.start % multiple == 0 for part in parts)


@settings(quick, max_examples=200)
@given(st.lists(st.binary(max_size=40), max_size=6), st.booleans(), st.integers(0, 3))
def test_any_bytes_from_a_peer_give_the_expected_array_or_a_protocol_error(chunks, in_step, count):
    header = np.array([1, count], np.uint64).tobytes()
    incoming = SimpleQueue()
    for chunk in [header] * in_step + [*chunks, None]:
        incoming.put(chunk)
    link = MemoryLink(SimpleQueue(), incoming)
    try:
        (opened,) = PartySession(0, {1: link}, link).open(NARROW, np.zeros(count, np.uint64))
    except ProtocolError:
        return
    assert (header * in_step + b"".join(chunks)).startswith(header + opened.tobytes())

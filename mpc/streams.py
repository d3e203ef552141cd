"""Arrays of ring elements over a link that carries chunks of bytes. Only an element's own bytes travel."""

import numpy as np
from numpy.typing import NDArray

from veilboost.mpc.links import MAX_CHUNK_BYTES, ProtocolError, Receiver, Sender
from veilboost.mpc.native import kernel
from veilboost.mpc.rings import NARROW, Elements, Ring

Bytes = NDArray[np.uint8]


def _slots(ring: Ring, count: int) -> tuple[Bytes, Elements]:
    """Room for `count` elements as they travel, and a view of it in which each overlaps the next."""
    room = np.empty(count * ring.bytes + 8, np.uint8)
    return room[:-8], np.ndarray(count, ring.dtype, room, strides=(ring.bytes,))


@kernel
def _copy_in_order(source: Elements, target: Elements) -> None:
    for i in range(len(source)):
        target[i] = source[i]


def as_bytes(ring: Ring, elements: Elements) -> Bytes:
    if ring.bytes == elements.itemsize:
        return elements.ravel().view(np.uint8)
    data, slots = _slots(ring, elements.size)
    _copy_in_order(elements.ravel(), slots)
    return data


class Writer:
    """Gathers small arrays into one chunk and cuts large ones into several."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._pieces: list[Bytes] = []
        self._waiting = 0
        self.bytes = 0

    def write(self, elements: Elements, ring: Ring = NARROW) -> None:
        """`elements` must stay unchanged until the next flush."""
        data = as_bytes(ring, elements)
        self.bytes += len(data)
        while self._waiting + len(data) >= MAX_CHUNK_BYTES:
            room = MAX_CHUNK_BYTES - self._waiting
            self._pieces.append(data[:room])
            self.flush()
            data = data[room:]
        if len(data):
            self._pieces.append(data)
            self._waiting += len(data)

    def flush(self) -> None:
        if self._pieces:
            chunk = b"".join(piece.data for piece in self._pieces)
            self._pieces, self._waiting = [], 0
            self._sender.send(chunk)


class Reader:
    """Reads as many elements as the program expects. No length on the wire decides what is allocated."""

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._unread = memoryview(b"")
        self.bytes = 0

    def read(self, count: int, ring: Ring = NARROW) -> Elements:
        size = count * ring.bytes
        self.bytes += size
        if size + 8 <= len(self._unread):  # The last element's slot reaches past its own bytes.
            slots = np.ndarray(count, ring.dtype, self._unread, strides=(ring.bytes,))
            self._unread = self._unread[size:]
            return slots.copy()
        data, slots = _slots(ring, count)
        empty = data.data
        while empty:
            if not self._unread:
                self._unread = memoryview(self._receiver.receive())
                if not 0 < len(self._unread) <= MAX_CHUNK_BYTES:
                    raise ProtocolError("a chunk is empty or too large")
            size = min(len(empty), len(self._unread))
            empty[:size] = self._unread[:size]
            empty, self._unread = empty[size:], self._unread[size:]
        return slots if ring.bytes == slots.itemsize else slots.copy()

"""A loopback proxy that behaves like a wide-area link."""

import socket
import threading
import time
from contextlib import suppress
from queue import Queue

from tests.servers import Proxy

BITS_PER_SECOND = 200e6
ONE_WAY_SECONDS = 0.02


class SlowLink(Proxy):
    """Everything that a server sends shares one link, however many members call it."""

    def __init__(self, target: str) -> None:
        self._free_at = 0.0
        self._lock = threading.Lock()
        super().__init__(target)

    def _pump(self, source: socket.socket, sink: socket.socket) -> None:
        under_way: Queue[tuple[float, bytes]] = Queue(maxsize=32)
        threading.Thread(target=self._deliver, args=(under_way, sink), daemon=True).start()
        outbound = source.getpeername()[1] == self._target[1]
        with suppress(OSError):
            while data := source.recv(1 << 16):
                under_way.put((self._sent_at(len(data) if outbound else 0) + ONE_WAY_SECONDS, data))
        under_way.put((0, b""))

    def _sent_at(self, size: int) -> float:
        if not size:
            return time.monotonic()
        with self._lock:
            self._free_at = max(self._free_at, time.monotonic()) + 8 * size / BITS_PER_SECOND
            return self._free_at

    @staticmethod
    def _deliver(under_way: Queue[tuple[float, bytes]], sink: socket.socket) -> None:
        with suppress(OSError), sink:
            for due, data in iter(under_way.get, (0, b"")):
                time.sleep(max(due - time.monotonic(), 0))
                sink.sendall(data)

"""Online scoring: requests wait in a queue for each kind of lookup, and those that wait share one pass."""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from veilboost.boosting.plans import ModelShape
from veilboost.coordinator.dealing import Network
from veilboost.coordinator.jobs.lookup import OpenLookup
from veilboost.services import api
from veilboost.services.errors import ServiceError
from veilboost.services.logs import note
from veilboost.services.metrics import LOOKUP_SECONDS, WAITING_LOOKUPS
from veilboost.services.serving import public_error
from veilboost.services.specs import LookupSpec
from veilboost.services.steps import Ask

MAX_WARM = 8
MAX_WAITING = 100
IDLE_SECONDS = 900
_SMALL_ROWS = 10_000  # tables of so few rows are read again at once, and larger ones in the background
_RETRY_SECONDS = 2  # after a refresh has failed, or ten times as long as it took


class _Waiting(NamedTuple):
    ask: Ask
    answer: Future[api.LookupResponse | None]


class _Refresh(threading.Thread):
    """Opens the next attempt while the last good one serves."""

    def __init__(self, spec: LookupSpec, shape: ModelShape, network: Network) -> None:
        super().__init__(name="refresh", daemon=True)
        self._spec, self._shape, self._network = spec, shape, network
        self.opened: OpenLookup | None = None
        self.retry_at = float("inf")
        self.start()

    def run(self) -> None:
        started = time.monotonic()
        try:
            self.opened = OpenLookup(self._spec, self._shape, self._network)
        except Exception as error:
            message = public_error(error, self._network.name).message
            note(
                "cannot refresh; the last good tables serve",
                logging.WARNING,
                job=self._spec.id,
                error=message,
            )
            self.retry_at = time.monotonic() + max(_RETRY_SECONDS, 10 * (time.monotonic() - started))


class _Queue:
    """One thread serves it, until it is closed."""

    def __init__(self, spec: LookupSpec, shape: ModelShape, network: Network) -> None:
        self.spec, self._shape, self._network = spec, shape, network
        self._changed = threading.Condition()
        self._waiting: deque[_Waiting] = deque()
        self._closed = False
        self._open: OpenLookup | None = None
        self._refresh: _Refresh | None = None
        self.users = 0
        self.last_used = time.monotonic()
        threading.Thread(target=self._serve, name="lookups", daemon=True).start()

    @property
    def warm(self) -> bool:
        return self._open is not None

    def score(self, ask: Ask) -> api.LookupResponse | None:
        with self._changed:
            self._waiting.append(waiting := _Waiting(ask, Future()))
            self._changed.notify()
        return waiting.answer.result()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def _serve(self) -> None:
        while self._await_requests():
            batch: list[_Waiting] = []
            try:
                self._pass(batch)
            except Exception as error:
                self._drop()
                public = public_error(error, self._network.name)
                # If the attempt could not be opened, all who waited for it are told, and do not each try.
                for waiting in batch or [self._waiting.popleft() for _ in range(len(self._waiting))]:
                    waiting.answer.set_exception(ServiceError(public.code, public.message, public.party))
        if self._refresh:
            self._refresh.join()
            self._swap()
        self._drop()

    def _await_requests(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            return bool(self._waiting)

    def _pass(self, batch: list[_Waiting]) -> None:
        self._swap()
        if was_warm := self._open:
            try:
                return self._score(was_warm, batch)
            except ServiceError as error:
                # A party may have restarted or changed its config since the last pass.
                if error.code not in ("stale", "unavailable", "cancelled"):
                    raise
                self._drop()
                self._waiting.extendleft(reversed(batch))
                batch.clear()
        self._open = OpenLookup(self.spec, self._shape, self._network)
        self._score(self._open, batch)

    def _score(self, serving: OpenLookup, batch: list[_Waiting]) -> None:
        rows = 0
        while self._waiting and (rows := rows + self._waiting[0].ask.rows) <= api.MAX_LOOKUP_IDS:
            batch.append(self._waiting.popleft())
        asks = [waiting.ask for waiting in batch]
        if serving.select(asks):
            if not self._refresh or time.monotonic() > self._refresh.retry_at:
                self._refresh = _Refresh(self.spec, self._shape, self._network)
            if serving.table_rows <= _SMALL_ROWS:
                self._refresh.join()
                if fresh := self._swap():
                    (serving := fresh).select(asks)
        released: Sequence[api.LookupResponse | api.Failure | None] = serving.score() or [None] * len(batch)
        for (_, answer), found in list(zip(batch, released, strict=True)):
            if isinstance(found, api.Failure):
                answer.set_exception(ServiceError(found.code, found.message, found.party))
            else:
                answer.set_result(found)

    def _swap(self) -> OpenLookup | None:
        if fresh := self._refresh.opened if self._refresh else None:
            self._drop()
            self._open, self._refresh = fresh, None
        return fresh

    def _drop(self) -> None:
        if self._open:
            self._open.close()
            self._open = None


class Lookups:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._lock = threading.Lock()
        self._queues: dict[str, _Queue] = {}

    def score(self, spec: LookupSpec, shape: ModelShape, ask: Ask) -> api.LookupResponse | None:
        """What the label party released. The answer to a ticket stays with it."""
        with self._lock:
            if spec.id not in self._queues:
                self._queues[spec.id] = _Queue(spec, shape, self._network)
            queue = self._queues[spec.id]
            if queue.users >= MAX_WAITING and not queue.warm:
                raise ServiceError("busy", f"the parties are still reading for model {spec.model}; try again")
            queue.users += 1
        try:
            with LOOKUP_SECONDS.time(), WAITING_LOOKUPS.track_inprogress():
                return queue.score(ask)
        finally:
            with self._lock:
                queue.users -= 1
                queue.last_used = time.monotonic()
            if len(self._queues) > MAX_WARM:
                self.expire()

    def serving(self, model: str | None) -> list[LookupSpec]:
        """The kinds of lookup that are open on the model of this ID."""
        with self._lock:
            return [queue.spec for queue in self._queues.values() if queue.warm and queue.spec.base == model]

    def expire(self) -> None:
        """Close the queues that have been idle too long, and the oldest of too many."""
        with self._lock:
            newest_first = sorted(
                self._queues.items(), key=lambda item: (not item[1].warm, -item[1].last_used)
            )
            for rank, (key, queue) in enumerate(newest_first):
                idle = time.monotonic() - queue.last_used > IDLE_SECONDS
                if not queue.users and (idle or rank >= MAX_WARM or not queue.warm):
                    self._queues.pop(key).close()

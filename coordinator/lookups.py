"""Online scoring, on attempts that stay open between requests."""

import threading
import time

from veilboost.boosting.plans import ModelShape
from veilboost.coordinator.dealing import Network
from veilboost.coordinator.jobs.lookup import OpenLookup
from veilboost.services.api import LookupResponse
from veilboost.services.errors import ServiceError
from veilboost.services.metrics import LOOKUP_SECONDS, WAITING_LOOKUPS
from veilboost.services.specs import LookupSpec
from veilboost.services.steps import Select

MAX_WARM = 8
MAX_WAITING = 100
IDLE_SECONDS = 900


class _Queue:
    """Lookups on one model and one list of data sets. They take turns."""

    def __init__(self, spec: LookupSpec, shape: ModelShape, network: Network) -> None:
        self._spec, self._shape, self._network = spec, shape, network
        self._lock = threading.Lock()
        self._open: OpenLookup | None = None
        self._failure: tuple[float, ServiceError] | None = None
        self.users = 0
        self.last_used = time.monotonic()

    @property
    def warm(self) -> bool:
        return self._open is not None

    def score(self, request: Select) -> LookupResponse | None:
        arrived = time.monotonic()
        with self._lock:
            if self._failure and self._failure[0] > arrived:  # those in the queue do not each wait to find it
                raise self._failure[1]
            if self._open:
                try:
                    return self._score(request)
                except ServiceError as error:
                    # A party may have restarted or changed its data since the last request.
                    if error.code not in ("stale", "unavailable"):
                        raise
            try:
                self._open = OpenLookup(self._spec, self._shape, self._network)
            except ServiceError as error:
                self._failure = time.monotonic(), error
                raise
            return self._score(request)

    def close(self) -> None:
        if self._open:
            self._open.close()
            self._open = None

    def _score(self, request: Select) -> LookupResponse | None:
        assert self._open
        try:
            return self._open.score(request)
        except BaseException:
            self.close()
            raise


class Lookups:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._lock = threading.Lock()
        self._queues: dict[str, _Queue] = {}

    def score(self, spec: LookupSpec, shape: ModelShape, request: Select) -> LookupResponse | None:
        """What the label party released, or None if no ID matched."""
        with self._lock:
            queue = self._queues.get(spec.id) or self._queues.setdefault(
                spec.id, _Queue(spec, shape, self._network)
            )
            if queue.users >= MAX_WAITING and not queue.warm:
                raise ServiceError("busy", f"the parties are still reading for model {spec.model}; try again")
            queue.users += 1
        try:
            with LOOKUP_SECONDS.time(), WAITING_LOOKUPS.track_inprogress():
                return queue.score(request)
        finally:
            with self._lock:
                queue.users -= 1
                queue.last_used = time.monotonic()
            self.expire()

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

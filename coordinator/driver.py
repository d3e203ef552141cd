"""The coordinator's side of one attempt: what the steps of every kind of queued job work with."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from veilboost.boosting import costs
from veilboost.coordinator.attempt import Attempt
from veilboost.coordinator.catalog import Catalog
from veilboost.coordinator.store import Store
from veilboost.services.api import Estimate
from veilboost.services.errors import ServiceError
from veilboost.services.memory import gibibytes, memory_bytes
from veilboost.services.metrics import TRAFFIC
from veilboost.services.steps import Cost, Opened
from veilboost.services.streams import stopped
from veilboost.services.tags import Tags


def traffic(spent: Iterable[Cost]) -> int:
    total = sum(cost.bytes for cost in spent)
    TRAFFIC.inc(total)
    return total


class Driver:
    """Keeps the job's record up to date. `awaited` is the party whose approval the last attempt lacked."""

    def __init__(
        self,
        attempt: Attempt,
        store: Store,
        catalog: Catalog,
        awaited: str | None,
        on_progress: Callable[[], None],
    ) -> None:
        self.attempt, self.store, self.catalog, self.on_progress = attempt, store, catalog, on_progress
        self.job = store.job(attempt.spec.id)
        self._awaited = awaited
        self._started = time.perf_counter()
        self._earlier_seconds = self.job.seconds

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def open(self) -> list[Opened]:
        opened = self.attempt.open(first=self._awaited)
        self.update(state="running", stage="starting", attempts=self.job.attempts + 1)
        return opened

    def match(self, what: str = "the data sets", fewest: int = 1) -> tuple[dict[str, int], Tags]:
        """Of a match with fewer rows than `fewest`, nobody is told even the size."""
        self.update(stage="matching rows")
        counted = self.attempt.tag_bytes
        sizes, common = self.attempt.match()
        if len(common) < fewest:
            counts = ", ".join(f"{party} has {size} rows" for party, size in sizes.items())
            few = "no ID is" if fewest == 1 else f"fewer IDs than a party's min_common_rows ({fewest}) are"
            raise ServiceError(
                "data",
                f"{few} common to all parties in {what} ({counts}); check that each `id` setting names "
                "the same kind of ID, with the same leading zeros, prefixes and letter case",
            )
        self.update(self.attempt.tag_bytes - counted, stage="preparing")
        return sizes, common

    def estimate(self, needs: costs.Estimate, **changes: Any) -> None:
        estimate = Estimate.model_validate(needs, from_attributes=True)
        estimate.traffic_bytes += self.attempt.tag_bytes
        self.update(estimate=estimate, **changes)
        if estimate.dealer_memory_bytes > memory_bytes():
            raise ServiceError(
                "capacity",
                f"the dealer needs about {gibibytes(estimate.dealer_memory_bytes)} and has "
                f"{gibibytes(memory_bytes())}; use fewer columns or bins, or less depth",
            )

    def succeed(self, sent: int = 0, **changes: Any) -> None:
        self.update(sent, state="succeeded", stage="done", **changes)

    def update(self, sent: int = 0, **changes: Any) -> None:
        """Raises if the job has been cancelled."""
        job = self.store.update(
            self.job.id,
            ("waiting", "running"),
            seconds=self._earlier_seconds + self.seconds,
            traffic_bytes=self.job.traffic_bytes + sent,
            **changes,
        )
        if job is None:
            raise stopped()
        self.job = job

"""Following jobs and fetching their results: all that a model needs of its federation."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, Self

from veilboost.datasets import File, Tables
from veilboost.errors import VeilboostError, error_for, translated
from veilboost.outputs import save
from veilboost.progress import Progress, watching
from veilboost.services import api
from veilboost.services.callers import CoordinatorCaller, OwnerCaller
from veilboost.services.errors import ServiceError

_HISTORY_SECONDS = 0.5  # between two requests for a running job's metrics


class Connection(ABC):
    @translated()
    def wait(self, job: api.Job | str, progress: Progress = True, *, cancel: bool = True) -> api.Job:
        """Follow a job to its end, and raise unless it succeeds. With `cancel`, Ctrl-C cancels it."""
        number = _id_of(job)
        try:
            with watching(progress) as show:
                for latest in self._updates(number):
                    show(latest)
        except KeyboardInterrupt:
            if cancel:
                with suppress(ServiceError):
                    self.coordinator.cancel(number)
            raise
        except ServiceError as error:
            raise error_for(error.code, error.message, error.party, number) from None
        if latest.state != "succeeded":
            raise self._failure(latest)
        return latest

    @translated()
    def job(self, job: api.Job | str) -> api.Job:
        """With the label party's config, it has the metrics that the coordinator is not told."""
        found = self.coordinator.job(_id_of(job))
        return _with_metrics(found, self._history(found))

    @translated()
    def jobs(self, limit: int | None = None) -> list[api.Job]:
        """Newest first."""
        return self.coordinator.jobs(limit)

    @translated()
    def cancel(self, job: api.Job | str) -> api.Job:
        return self.coordinator.cancel(_id_of(job))

    @translated()
    def resume(self, job: api.Job | str) -> api.Job:
        """Queue a failed or cancelled job again. Training goes on from its last stored tree."""
        return self.coordinator.resume(_id_of(job))

    @translated()
    def delete_job(self, job: api.Job | str) -> None:
        """Forget a job that has ended, with its checkpoints and scores. Its model stays."""
        self.coordinator.delete_job(_id_of(job))

    @translated()
    def read(self, job: api.Job | str, file: str = "scores.csv") -> bytes:
        """A result of a job: from the label party if this caller owns it, else through the coordinator."""
        return b"".join(self._pieces(job, file))

    @translated()
    def download(self, job: api.Job | str, path: File, file: str = "scores.csv") -> None:
        """Like `read`, into a file that is written whole or not at all."""
        save(self._pieces(job, file), path, self.configs)

    @translated()
    def parties(self) -> list[api.PartyStatus]:
        """Each party, whether it answers, and the data sets that it offers."""
        return self.coordinator.parties()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @property
    @abstractmethod
    def coordinator(self) -> CoordinatorCaller: ...

    @property
    @abstractmethod
    def owners(self) -> Mapping[str, OwnerCaller]:
        """The parties whose key this caller has, and whose private results it can therefore read."""

    @property
    @abstractmethod
    def configs(self) -> list[Path]:
        """Those parties' config files."""

    @abstractmethod
    def offer(
        self,
        tables: Tables,
        settings: Mapping[str, Mapping[str, Any]],
        like: Sequence[str],
        filtered: bool = False,
    ) -> AbstractContextManager[tuple[str, ...]]:
        """Yields each table's PARTY/DATASET. Settings default to those of the party's data set in `like`.

        Its `where` is among them only if `filtered`.
        """

    def fetched(self, job: api.Job) -> None:  # noqa: B027
        """The caller now has the results of this job, which made no model."""

    def _updates(self, number: str) -> Iterator[api.Job]:
        history: list[dict[str, float]] = []
        due = 0.0
        for job in self.coordinator.watch(number):
            if job.rounds_done and (job.ended or time.monotonic() >= due):
                history, due = self._history(job), time.monotonic() + _HISTORY_SECONDS
            yield _with_metrics(job, history)

    def _history(self, job: api.Job) -> list[dict[str, float]]:
        """Each round's metrics, from the label party's own server if they were not released."""
        if job.kind == "train" and not job.metrics and (owner := self.owners.get(job.label_party)):
            with suppress(ServiceError):
                return owner.job(job.id).history
        return []

    def _pieces(self, job: api.Job | str, file: str) -> Iterator[bytes]:
        job = self.job(job) if isinstance(job, str) else job
        return self.owners.get(job.label_party, self.coordinator).download(job.id, file)

    def _failure(self, job: api.Job) -> VeilboostError:
        failure = job.error or api.Failure(code="cancelled", message=f"job {job.id} was cancelled")
        message = failure.message
        if failure.code == "data" and failure.party and failure.party in self.owners:
            with suppress(ServiceError):
                detail = self.owners[failure.party].job(job.id).error
                message = f"{failure.party}: {detail}" if detail and detail != message else message
        return error_for(failure.code, message, failure.party, job.id)


def _with_metrics(job: api.Job, history: list[dict[str, float]]) -> api.Job:
    for record, metrics in zip(job.trees, history, strict=False):
        record.metrics = job.metrics = metrics
    if history and not job.trees:
        job.metrics = history[-1]
    return job


def _id_of(job: api.Job | str) -> str:
    return job if isinstance(job, str) else job.id

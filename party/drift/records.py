"""What a party keeps about a model's use: the scores to compare with, and the breakages that it has met."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from veilboost.party.drift.profiles import Bins, Profile
from veilboost.services.errors import ServiceError
from veilboost.services.files import write_file

Kinds = dict[str, str]  # By column, the kind of its breakage.


class DriftRecord(BaseModel):
    version: Literal[2] = 2
    scores: dict[str, Profile] = {}
    refused: dict[str, tuple[str, Kinds]] = Field(default={}, description="By job, with its data set.")
    accepted: dict[str, Kinds] = Field(default={}, description="By data set.")


class DriftRecords:
    def __init__(self, path_of: Callable[[str], Path]) -> None:
        self._path_of, self._lock = path_of, threading.Lock()
        # By lookup job and column. They outlast a refresh of the tables, and not a restart.
        self.windows: dict[str, dict[tuple[str, str], Bins]] = {}

    @contextmanager
    def editing(self, model: str) -> Iterator[DriftRecord]:
        path, record = self._path_of(model), DriftRecord()
        with self._lock:
            # Without it nothing counts as accepted, which is safe.
            with suppress(FileNotFoundError, ValueError):
                record = DriftRecord.model_validate_json(path.read_bytes())
            before = record.model_dump_json()
            yield record
            if (after := record.model_dump_json()) != before:
                write_file(path, after.encode())

    def accept(self, model: str, job: str) -> None:
        with self.editing(model) as record:
            if job not in record.refused:
                raise ServiceError(
                    "conflict",
                    f"job {job} has no broken column to accept; `veilboost owner show` tells its state",
                )
            dataset, kinds = record.refused.pop(job)
            record.accepted.setdefault(dataset, {}).update(kinds)

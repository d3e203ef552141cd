"""Jobs, models and the orders that parties have yet to carry out, in SQLite."""

import json
import sqlite3
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from veilboost.boosting import format1
from veilboost.boosting.plans import ModelShape
from veilboost.services.api import Failure, Job, JobState, Model, Round
from veilboost.services.errors import ServiceError
from veilboost.services.names import party_of
from veilboost.services.specs import TrainSpec, from_format_1
from veilboost.services.state import Database
from veilboost.services.steps import Order

_SCHEMA = """
CREATE TABLE IF NOT EXISTS jobs (
    id TEXT PRIMARY KEY, state TEXT NOT NULL, record TEXT NOT NULL,
    replaces INTEGER NOT NULL, request_key TEXT UNIQUE, request TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS jobs_by_state ON jobs (state);
CREATE TABLE IF NOT EXISTS rounds (job TEXT, round INTEGER, record TEXT NOT NULL, PRIMARY KEY (job, round));
CREATE TABLE IF NOT EXISTS models (
    id TEXT PRIMARY KEY, name TEXT UNIQUE NOT NULL, record TEXT NOT NULL, shape TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS orders (
    number INTEGER PRIMARY KEY AUTOINCREMENT, party TEXT NOT NULL, job TEXT NOT NULL, record TEXT NOT NULL
)
"""

ACTIVE: tuple[JobState, ...] = ("queued", "waiting", "running")


def _from_format_1(database: Database) -> None:
    for job, record, spec in database.rows("SELECT id, record, spec FROM jobs"):
        found = Job.model_validate(json.loads(record) | {"spec": from_format_1(json.loads(spec))})
        # Its request's digest cannot be made again, so any request with its key finds it.
        query = "UPDATE jobs SET record = ?, request_key = ? || '/' || request_key, request = '' WHERE id = ?"
        database.rows(query, found.stored(), found.label_party, job)
    database.rows("ALTER TABLE jobs DROP COLUMN spec")
    database.rows("INSERT INTO rounds SELECT * FROM trees")
    for number, party, action, job in database.rows("SELECT * FROM chores"):
        order = Order(action=("keep model", "delete model", "delete job")[action - 1], job=job)
        database.rows("INSERT INTO orders VALUES (?, ?, ?, ?)", number, party, job, order.model_dump_json())
    database.rows("DROP TABLE trees")
    database.rows("DROP TABLE chores")


class Store:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, _SCHEMA, _from_format_1)
        self._changed = threading.Condition()
        self._unsaved: dict[str, Job] = {}
        self._held_back: set[str] = set()
        self.revision = 0
        self.orders_given = 0

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def changing(self, durable: bool = True) -> Iterator[None]:
        """One transaction, after which watchers wake."""
        with self._database.transaction(durable):
            yield
        self._wake()

    def _wake(self) -> None:
        with self._changed:
            self.revision += 1
            self._changed.notify_all()

    @contextmanager
    def holding_back(self, job: str) -> Iterator[None]:
        """Callers hear of the job's success only after this, by when the parties have been told of it."""
        self._held_back.add(job)
        try:
            yield
        finally:
            self._held_back.remove(job)
            self._wake()

    def wait_for_change(self, seen: int, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.revision != seen, seconds)

    def add_job(self, job: Job, replaces: bool, key: str | None, request: str) -> None:
        values = (job.id, job.state, job.stored(), replaces, key and f"{job.label_party}/{key}", request)
        with self.changing():
            self._database.rows("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?)", *values)

    def job_with_key(self, label_party: str, key: str | None, request: str) -> Job | None:
        """Each label party has request keys of its own."""
        query = "SELECT id, request FROM jobs WHERE request_key = ?"
        for job, earlier in self._database.rows(query, key and f"{label_party}/{key}"):
            if earlier not in (request, ""):
                raise ServiceError("conflict", f"job {job} has this request key, but other settings")
            return self.job(job)
        return None

    def has_job(self, job: str) -> bool:
        return bool(self._database.rows("SELECT 1 FROM jobs WHERE id = ?", job))

    def job(self, job: str, trees: bool = False) -> Job:
        with self._database.transaction(durable=False):
            found = self._shown(self._field(job, "record"))
            if trees:
                rows = self._database.rows("SELECT record FROM rounds WHERE job = ? ORDER BY round", job)
                found.trees = [Round.model_validate_json(record) for (record,) in rows]
        return found

    def jobs(self, limit: int, parties: Collection[str] | None = None) -> list[Job]:
        """Newest first. With `parties`, only the jobs that one of them takes part in."""
        query = """
        SELECT record FROM jobs WHERE ? OR EXISTS (
            SELECT 1 FROM json_each(record, '$.spec.datasets') AS source, json_each(?) AS party
            WHERE instr(source.value, party.value || '/') = 1
        ) ORDER BY rowid DESC LIMIT ?
        """
        rows = self._database.rows(query, parties is None, json.dumps(list(parties or ())), limit)
        return [self._shown(record) for (record,) in rows]

    def active_jobs(self) -> list[str]:
        """Oldest first."""
        query = "SELECT id FROM jobs WHERE state IN (?, ?, ?) ORDER BY rowid"
        return [job for (job,) in self._database.rows(query, *ACTIVE) if job not in self._unsaved]

    def update(self, job: str, when: tuple[JobState, ...], **changes: Any) -> Job | None:
        """Change a job if its state is among `when`. Changes of state are durable, and progress is not."""
        with self.changing(durable="state" in changes):
            current = self._current(self._field(job, "record"))
            if current.state not in when:
                return None
            changed = current.model_copy(update=changes)
            changed.finished = datetime.now(UTC) if changed.ended else None
            query = "UPDATE jobs SET state = ?, record = ? WHERE id = ?"
            self._database.rows(query, changed.state, changed.stored(), job)
        self._unsaved.pop(job, None)
        return changed

    def fail(self, job: str, error: ServiceError) -> None:
        """If the disk is too full to record even this, callers are told all the same."""
        changes = {"state": "failed", "stage": "failed", "error": Failure(**vars(error))}
        try:
            self.update(job, ("running", "waiting"), **changes)
        except sqlite3.OperationalError:
            self._unsaved[job] = self.job(job).model_copy(update=changes)
            self._wake()

    def add_round(self, job: str, number: int, record: Round) -> None:
        with self.changing(durable=False):
            self._database.rows("DELETE FROM rounds WHERE job = ? AND round >= ?", job, number)
            self._database.rows("INSERT INTO rounds VALUES (?, ?, ?)", job, number, record.model_dump_json())

    def delete_job(self, job: str, asked_by: str | None) -> None:
        with self.changing():
            found = self.job(job)
            if not found.ended:
                raise ServiceError("conflict", f"job {job} has not ended; cancel it first")
            self._database.rows("DELETE FROM jobs WHERE id = ?", job)
            self._database.rows("DELETE FROM rounds WHERE job = ?", job)
            self._order(found.datasets, Order(action="delete job", job=job, asked_by=asked_by))

    def find_model(self, model: str) -> tuple[Model, ModelShape] | None:
        query = "SELECT record, shape FROM models WHERE ? IN (name, id)"
        for record, shape in self._database.rows(query, model):
            found = Model.model_validate_json(record)
            return found, format1.with_stages(ModelShape.model_validate_json(shape), len(found.datasets))
        return None

    def models(self) -> list[Model]:
        rows = self._database.rows("SELECT record FROM models")
        models = (Model.model_validate_json(record) for (record,) in rows)
        return sorted(models, key=lambda model: model.created, reverse=True)

    def replaced_by(self, spec: TrainSpec, replaces: bool | None = None) -> Model | None:
        """The model that has this job's name now. Raises unless the job may replace it."""
        found = self.find_model(spec.model)
        if not found or (older := found[0]).id == spec.id:
            return None
        replaces = self._field(spec.id, "replaces") if replaces is None else replaces
        if replaces and (older.name, older.label_party) == (spec.model, spec.label_party):
            return older
        remedy = ", or replace it" if older.label_party == spec.label_party else ""
        raise ServiceError("conflict", f"a model named {spec.model!r} exists; choose another name{remedy}")

    def check_unclaimed(self, name: str) -> None:
        """Refuse now what would otherwise be refused only after training."""
        query = (
            "SELECT record FROM jobs WHERE state IN (?, ?, ?) AND json_extract(record, '$.spec.model') = ?"
        )
        for (record,) in self._database.rows(query, *ACTIVE, name):
            if isinstance(spec := self._current(record).spec, TrainSpec) and not spec.dry_run:
                raise ServiceError(
                    "conflict", f"job {spec.id} is making a model named {name!r}; choose another name"
                )

    def add_model(self, model: Model, shape: ModelShape) -> None:
        """The moment at which a model comes to exist, or gets its name. Every party has sealed its part."""
        with self.changing():
            self.forget_model(model.id)
            values = (model.id, model.name, model.model_dump_json(), shape.model_dump_json())
            self._database.rows("INSERT INTO models VALUES (?, ?, ?, ?)", *values)
            self._order(model.datasets, Order(action="keep model", job=model.id))

    def forget_model(self, model: str) -> None:
        """The parties keep what they have."""
        with self.changing():
            self._database.rows("DELETE FROM models WHERE id = ?", model)

    def delete_model(self, model: Model, asked_by: str | None) -> None:
        with self.changing():
            self.forget_model(model.id)
            self._order(model.datasets, Order(action="delete model", job=model.id, asked_by=asked_by))

    def orders(self, party: str) -> dict[int, Order]:
        """By their numbers, oldest first."""
        rows = self._database.rows("SELECT number, record FROM orders WHERE party = ? ORDER BY number", party)
        return {number: Order.model_validate_json(record) for number, record in rows}

    def unsettled(self) -> set[str]:
        """The jobs and models about which some party has an order to carry out."""
        return {job for (job,) in self._database.rows("SELECT job FROM orders")}

    def finish_order(self, number: int) -> None:
        with self._database.transaction(durable=False):
            self._database.rows("DELETE FROM orders WHERE number = ?", number)

    def _current(self, record: str) -> Job:
        job = Job.model_validate_json(record)
        return self._unsaved.get(job.id, job).model_copy()

    def _shown(self, record: str) -> Job:
        job = self._current(record)
        if job.state == "succeeded" and job.id in self._held_back:
            job.state, job.stage, job.finished = "running", "finishing", None
        return job

    def _order(self, datasets: Collection[str], order: Order) -> None:
        self.orders_given += 1
        for party in map(party_of, datasets):
            query = "INSERT INTO orders (party, job, record) VALUES (?, ?, ?)"
            self._database.rows(query, party, order.job, order.model_dump_json())

    def _field(self, job: str, column: str) -> Any:
        for (value,) in self._database.rows(f"SELECT {column} FROM jobs WHERE id = ?", job):
            return value
        raise ServiceError("not_found", f"there is no job {job[:70]!r}; list the jobs to see their IDs")

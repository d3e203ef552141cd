"""Jobs, models, their versions and the orders that parties have yet to carry out, in SQLite."""

import json
import sqlite3
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from veilboost.boosting import format1
from veilboost.boosting.plans import ModelShape
from veilboost.services.api import Failure, Job, JobState, ModelInfo, Round
from veilboost.services.errors import ServiceError
from veilboost.services.names import party_of, split_version
from veilboost.services.specs import TrainSpec, from_format_1
from veilboost.services.state import Database
from veilboost.services.steps import Order
from veilboost.services.versions import Versions

_SCHEMA = """
CREATE TABLE IF NOT EXISTS jobs (
    id TEXT PRIMARY KEY, state TEXT NOT NULL, record TEXT NOT NULL,
    request_key TEXT UNIQUE, request TEXT NOT NULL, if_taken TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS jobs_by_state ON jobs (state);
CREATE TABLE IF NOT EXISTS rounds (job TEXT, round INTEGER, record TEXT NOT NULL, PRIMARY KEY (job, round));
CREATE TABLE IF NOT EXISTS trained (id TEXT PRIMARY KEY, record TEXT NOT NULL, shape TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS versions (name TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS orders (
    number INTEGER PRIMARY KEY AUTOINCREMENT, party TEXT NOT NULL, job TEXT NOT NULL, record TEXT NOT NULL
)
"""

ACTIVE: tuple[JobState, ...] = ("queued", "waiting", "running")

IfTaken = Literal["refuse", "replace", "add version"]  # what a job does if its model's name is taken


def _from_format_1(database: Database) -> None:
    for job, record, spec in database.rows("SELECT id, record, spec FROM jobs"):
        found = Job.model_validate(json.loads(record) | {"spec": from_format_1(json.loads(spec))})
        # Its request's digest cannot be made again, so any request with its key finds it.
        query = "UPDATE jobs SET record = ?, request_key = ? || '/' || request_key, request = '' WHERE id = ?"
        database.rows(query, found.stored(), found.label_party, job)
    database.rows("ALTER TABLE jobs DROP COLUMN spec")
    database.rows("ALTER TABLE jobs ADD COLUMN if_taken TEXT NOT NULL DEFAULT 'refuse'")
    database.rows("UPDATE jobs SET if_taken = 'replace' WHERE replaces")
    database.rows("ALTER TABLE jobs DROP COLUMN replaces")
    for record, stored in database.rows("SELECT record, shape FROM models"):
        model = ModelInfo.model_validate_json(record)
        shape = format1.with_stages(ModelShape.model_validate_json(stored), len(model.datasets))
        database.rows("INSERT INTO trained VALUES (?, ?, ?)", model.id, record, shape.model_dump_json())
        only = Versions(name=model.name, label_party=model.label_party, ids=(model.id,), promoted=(model.id,))
        database.rows("INSERT INTO versions VALUES (?, ?)", model.name, only.model_dump_json())
    database.rows("INSERT INTO rounds SELECT * FROM trees")
    for number, party, action, job in database.rows("SELECT * FROM chores"):
        order = Order(action=("keep model", "delete model", "delete job")[action - 1], job=job)
        database.rows("INSERT INTO orders VALUES (?, ?, ?, ?)", number, party, job, order.model_dump_json())
    database.rows("DROP TABLE models")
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

    def add_job(self, job: Job, if_taken: IfTaken, key: str | None, request: str) -> None:
        values = (job.id, job.state, job.stored(), key and f"{job.label_party}/{key}", request, if_taken)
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

    def find_model(self, model: str) -> tuple[ModelInfo, ModelShape] | None:
        """By its ID, by NAME@VERSION, or by the name that it holds."""
        name, version = split_version(model)
        with self._database.transaction(durable=False):
            versions = self.versions(name)
            found = versions and (versions.find(version) if version else versions.live)
            query = "SELECT record, shape FROM trained WHERE id IN (?, ?) ORDER BY id = ? DESC"
            for record, shape in self._database.rows(query, model, found, model):
                return self._placed(record), ModelShape.model_validate_json(shape)
        return None

    def models(self) -> list[ModelInfo]:
        models = (self._placed(record) for (record,) in self._database.rows("SELECT record FROM trained"))
        return sorted(models, key=lambda model: model.created, reverse=True)

    def named(self, name: str) -> list[ModelInfo]:
        """The versions that exist, oldest first."""
        versions = self.versions(name)
        return [found[0] for found in map(self.find_model, versions.ids if versions else ()) if found]

    def versions(self, name: str) -> Versions | None:
        for (record,) in self._database.rows("SELECT record FROM versions WHERE name = ?", name):
            return Versions.model_validate_json(record)
        return None

    def replaced_by(self, spec: TrainSpec, if_taken: IfTaken | None = None) -> ModelInfo | None:
        """The model that this job's is to take the place of. Raises unless the job may use the name."""
        name, if_taken = spec.model, if_taken or self._field(spec.id, "if_taken")
        models = self.named(name)
        if (found := self.find_model(name)) and found[0].name != name:
            raise ServiceError("conflict", f"{name!r} is the ID of a model; choose another name")
        ours = all(model.label_party == spec.label_party for model in models)
        earlier = list(takewhile(lambda model: model.id != spec.id, models))
        if not ours or (if_taken == "refuse" and models and earlier == models):
            remedy = ", add a version (--new-version) or replace it (--replace)" if ours else ""
            raise ServiceError("conflict", f"a model named {name!r} exists; choose another name{remedy}")
        live = next((model for model in earlier if model.live), None)
        if if_taken == "add version" and live and set(map(party_of, live.datasets)) != set(spec.parties):
            text = f"a version of {name} must have the same parties, or its lookups would fail; rename it"
            raise ServiceError("conflict", text)
        return live if if_taken == "replace" else None

    def gets_name(self, spec: TrainSpec) -> bool:
        """Whether the job's model is to hold its name, once the one that it replaces is gone."""
        others = [model for model in self.named(spec.model) if model.id != spec.id]
        vacant = not any(model.live for model in others)
        return not others or (vacant and self._field(spec.id, "if_taken") == "replace")

    def check_unclaimed(self, name: str) -> None:
        """Refuse now what would otherwise be refused only after training."""
        query = (
            "SELECT record FROM jobs WHERE state IN (?, ?, ?) AND json_extract(record, '$.spec.model') = ?"
        )
        for (record,) in self._database.rows(query, *ACTIVE, name):
            if isinstance(spec := self._current(record).spec, TrainSpec) and spec.makes_model:
                raise ServiceError(
                    "conflict", f"job {spec.id} is making a model named {name!r}; choose another name"
                )

    def add_model(self, model: ModelInfo, shape: ModelShape, promote: bool) -> None:
        """The moment at which a model comes to exist. Every party has sealed its part."""
        with self.changing():
            versions = self.versions(model.name)
            if not versions or (versions.label_party != model.label_party and not self.named(model.name)):
                revision = versions.revision if versions else 0
                versions = Versions(name=model.name, label_party=model.label_party, revision=revision)
            if versions.label_party == model.label_party:
                versions = versions.adding(model.id)
                self.learn_versions(versions := versions.promoting(model.id) if promote else versions)
            record = model.model_dump_json(exclude={"version", "live"})
            query = "INSERT OR REPLACE INTO trained VALUES (?, ?, ?)"
            self._database.rows(query, model.id, record, shape.model_dump_json())
            self.order_kept(model, versions)

    def order_kept(self, model: ModelInfo, versions: Versions) -> None:
        with self.changing():
            self._order(model.datasets, Order(action="keep model", job=model.id, versions=versions))

    def learn_versions(self, versions: Versions) -> None:
        with self.changing():
            if not (known := self.versions(versions.name)) or known.revision < versions.revision:
                query = "INSERT OR REPLACE INTO versions VALUES (?, ?)"
                self._database.rows(query, versions.name, versions.model_dump_json())

    def move_name(self, model: ModelInfo, versions: Versions, asked_by: str | None) -> None:
        with self.changing():
            self.learn_versions(versions)
            order = Order(action="promote model", job=model.id, asked_by=asked_by, versions=versions)
            self._order(model.datasets, order)

    def forget_model(self, model: str) -> None:
        """The parties keep what they have."""
        with self.changing():
            self._database.rows("DELETE FROM trained WHERE id = ?", model)

    def delete_model(self, model: ModelInfo, asked_by: str | None) -> None:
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

    def _placed(self, record: str) -> ModelInfo:
        model = ModelInfo.model_validate_json(record)
        versions = self.versions(model.name)
        assert versions
        return versions.placed(model)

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

"""A party's own record of its jobs, approvals, model versions and spent budgets."""

import json
import secrets
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from veilboost.party.config import Policy
from veilboost.services.api import MAX_LISTED_JOBS, Budget, OwnJob
from veilboost.services.errors import ServiceError
from veilboost.services.specs import JobSpec, from_format_1
from veilboost.services.state import Database
from veilboost.services.versions import Versions

_SCHEMA = """
CREATE TABLE IF NOT EXISTS jobs (
    id TEXT PRIMARY KEY, salt TEXT NOT NULL, record TEXT NOT NULL,
    approved INTEGER, charged INTEGER NOT NULL DEFAULT 0, played INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS inputs (
    job TEXT, number INTEGER, joint TEXT NOT NULL, own TEXT NOT NULL, PRIMARY KEY (job, number)
);
CREATE TABLE IF NOT EXISTS metrics (job TEXT, round INTEGER, record TEXT NOT NULL, PRIMARY KEY (job, round));
CREATE TABLE IF NOT EXISTS approvals (model TEXT PRIMARY KEY, approved INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS versions (name TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS spending (minute INTEGER PRIMARY KEY, jobs INTEGER NOT NULL, rows INTEGER NOT NULL)
"""

_BUDGETS = {"max_jobs": "jobs", "max_scored_rows": "rows"}  # each with its column of `spending`


def _from_format_1(database: Database) -> None:
    """The models that exist at the upgrade count as approved."""
    database.rows("DROP TABLE alignments")
    database.rows("ALTER TABLE jobs RENAME COLUMN digest TO salt")
    database.rows("ALTER TABLE jobs ADD COLUMN played INTEGER NOT NULL DEFAULT 0")
    for (text,) in database.rows("SELECT record FROM jobs"):
        record = json.loads(text)
        job = OwnJob.model_validate(record | {"spec": from_format_1(record)})
        query = "UPDATE jobs SET salt = ?, record = ? WHERE id = ?"
        database.rows(query, secrets.token_hex(32), job.stored(), job.id)
        if job.kind == "train" and job.state in ("sealed", "succeeded"):
            database.rows("INSERT INTO approvals VALUES (?, 1)", job.id)


class Marks(NamedTuple):
    """Each stays the same for as long as the tables that it stands for do, and tells nothing else."""

    joint: str
    own: str


class Ledger:
    def __init__(self, party: str, path: Path) -> None:
        self._party = party
        self._database = Database(path, _SCHEMA, _from_format_1)
        for (job,) in self._database.rows(
            "SELECT id FROM jobs WHERE json_extract(record, '$.state') = 'running'"
        ):
            self.update(job, state="failed", error="the server stopped during the job")

    def close(self) -> None:
        self._database.close()

    def enter(self, spec: JobSpec) -> bool:
        """Record a job, and say whether it is new. Its ID can never come to mean another job."""
        with self._database.transaction():
            known = self.find(spec.id)
            if not known:
                job = OwnJob(spec=spec, state="pending", created=datetime.now(UTC))
                query = "INSERT INTO jobs (id, salt, record) VALUES (?, ?, ?)"
                self._database.rows(query, spec.id, secrets.token_hex(32), job.stored())
            elif known.spec.model_copy(update={"model": spec.model}).digest() != spec.digest():  # names move
                raise ServiceError("refused", f"{self._party} knows job {spec.id} with other settings")
            return not known

    def find(self, job: str) -> OwnJob | None:
        for (record,) in self._database.rows("SELECT record FROM jobs WHERE id = ?", job):
            return OwnJob.model_validate_json(record)
        return None

    def job(self, job: str) -> OwnJob:
        if found := self.find(job):
            return found
        raise ServiceError("not_found", f"{self._party} has no job {job[:70]!r}")

    def is_unfinished(self, job: str) -> bool:
        return (found := self.find(job)) is not None and found.state != "succeeded"

    def jobs(self) -> list[OwnJob]:
        rows = self._database.rows("SELECT record FROM jobs ORDER BY rowid DESC LIMIT ?", MAX_LISTED_JOBS)
        return [OwnJob.model_validate_json(record) for (record,) in rows]

    def update(self, job: str, **changes: object) -> None:
        with self._database.transaction(durable=False):
            record = self.job(job).model_copy(update=changes).stored()
            self._database.rows("UPDATE jobs SET record = ? WHERE id = ?", record, job)

    def add_metrics(self, job: str, number: int, metrics: dict[str, float]) -> None:
        with self._database.transaction(durable=False):
            self._database.rows("DELETE FROM metrics WHERE job = ? AND round >= ?", job, number)
            self._database.rows("INSERT INTO metrics VALUES (?, ?, ?)", job, number, json.dumps(metrics))

    def history(self, job: str) -> list[dict[str, float]]:
        rows = self._database.rows("SELECT record FROM metrics WHERE job = ? ORDER BY round", job)
        return [json.loads(record) for (record,) in rows]

    def decide(self, job: str, approve: bool) -> None:
        with self._database.transaction():
            if self.job(job).state in ("pending", "approved", "rejected"):
                self.update(job, state="approved" if approve else "rejected")
            self._database.rows("UPDATE jobs SET approved = ? WHERE id = ?", approve, job)

    def decision(self, job: str) -> bool | None:
        approved = self._field(job, "approved")
        return None if approved is None else bool(approved)

    def approved_screening(self, label_party: str, source: str) -> bool:
        """Whether the owner has let that party screen this PARTY/DATASET, and has not withdrawn it."""
        query = "SELECT record FROM jobs WHERE approved AND json_extract(record, '$.spec.kind') = 'screen'"
        jobs = (OwnJob.model_validate_json(record) for (record,) in self._database.rows(query))
        return any(job.label_party == label_party and source in job.datasets for job in jobs)

    def decide_model(self, model: str, approve: bool) -> None:
        with self._database.transaction():
            self._database.rows("INSERT OR REPLACE INTO approvals VALUES (?, ?)", model, approve)

    def model_decision(self, model: str) -> bool | None:
        found = self._database.rows("SELECT approved FROM approvals WHERE model = ?", model)
        return bool(found[0][0]) if found else None

    def versions(self) -> dict[str, Versions]:
        rows = self._database.rows("SELECT name, record FROM versions")
        return {name: Versions.model_validate_json(record) for name, record in rows}

    def learn_versions(self, versions: Versions) -> None:
        """A coordinator that was restored from a backup may send an older revision, which changes nothing."""
        with self._database.transaction():
            self._database.rows(
                "INSERT INTO versions VALUES (?, ?) ON CONFLICT DO UPDATE SET record = excluded.record "
                "WHERE json_extract(record, '$.revision') < ?",
                versions.name,
                versions.model_dump_json(),
                versions.revision,
            )

    def budgets(self, policy: Policy) -> list[Budget]:
        return [self._budget(policy, setting) for setting in _BUDGETS]

    def charge_job(self, job: str, policy: Policy) -> None:
        """Once for a job, however many attempts it takes."""
        with self._database.transaction():
            if self._database.rows("SELECT 1 FROM jobs WHERE id = ? AND NOT charged", job):
                self._spend(policy, jobs=self.job(job).spec.charge)
                self._database.rows("UPDATE jobs SET charged = 1 WHERE id = ?", job)

    def salt(self, job: str) -> bytes:
        """The secret under which this party marks the job's tables."""
        return bytes.fromhex(self._field(job, "salt"))

    def marks(self, job: str, number: int) -> Marks | None:
        """Of the job's data sets of this number, as they were when it was charged for."""
        found = self._database.rows("SELECT joint, own FROM inputs WHERE job = ? AND number = ?", job, number)
        return Marks(*found[0]) if found else None

    def bind(self, job: str, number: int, marks: Marks, policy: Policy) -> None:
        """Other inputs than before make a new job."""
        with self._database.transaction():
            if (known := self.marks(job, number)) != marks:
                if known:
                    self._renew(job, policy)
                self._database.rows("INSERT OR REPLACE INTO inputs VALUES (?, ?, ?, ?)", job, number, *marks)

    def play_from(self, job: str, rounds: int, policy: Policy) -> None:
        """Every party has stored these rounds. Fewer than before make a new job."""
        with self._database.transaction(durable=False):
            if rounds < self._field(job, "played"):
                self._renew(job, policy)
            self._database.rows("UPDATE jobs SET played = ? WHERE id = ?", rounds, job)

    def check_rows(self, rows: int, policy: Policy) -> None:
        self._check(policy, 0, rows)

    def charge_rows(self, rows: int, policy: Policy) -> None:
        """For each attempt, since one that fails late may already have given out scores."""
        with self._database.transaction(durable=False):
            self._spend(policy, rows=rows)

    def _field(self, job: str, column: str) -> Any:
        return self._database.rows(f"SELECT {column} FROM jobs WHERE id = ?", job)[0][0]

    def _renew(self, job: str, policy: Policy) -> None:
        self._spend(policy, jobs=self.job(job).spec.charge)
        self._database.rows("UPDATE jobs SET approved = NULL WHERE id = ? AND approved", job)

    def _budget(self, policy: Policy, setting: str) -> Budget:
        column, limit, minutes = _BUDGETS[setting], getattr(policy, setting), policy.budget_days * 1440
        [(spent, oldest)] = self._database.rows(
            f"SELECT total({column}), min(minute) FROM spending WHERE {column} AND minute >= ?",
            time.time() // 60 - minutes,
        )
        return Budget(
            setting=setting,
            limit=limit,
            spent=spent,
            left=max(limit - spent, 0),
            days=policy.budget_days,
            next_release=oldest and datetime.fromtimestamp((oldest + int(minutes) + 1) * 60, UTC),
        )

    def _check(self, policy: Policy, jobs: int, rows: int) -> None:
        for setting, wanted in zip(_BUDGETS, (jobs, rows), strict=True):
            if wanted and wanted > (budget := self._budget(policy, setting)).left:
                what = f"this, which counts as {jobs} jobs," if jobs > 1 else "this"
                raise ServiceError(
                    "refused",
                    f"{self._party} refuses: {what} would pass its budget ({setting} = {budget.limit} in "
                    f"{policy.budget_days:g} days); wait, or ask its owner to raise it",
                )

    def _spend(self, policy: Policy, jobs: int = 0, rows: int = 0) -> None:
        self._check(policy, jobs, rows)
        self._database.rows(
            "INSERT INTO spending VALUES (?, ?, ?) "
            "ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, rows = rows + excluded.rows",
            int(time.time() // 60),
            jobs,
            rows,
        )

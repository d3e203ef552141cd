"""A party's model parts on disk: checkpoints, finished models, and deleted ones that can be restored.

A part is named by the ID of the job that trained it, and a finished one is never written again. The file is
a line of JSON, the part's own bytes, and the SHA-256 of both. The split counts that importance tells the
owner are a JSON file of their own, and so is its drift record.
"""

import hashlib
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter

from veilboost.boosting.disclosure.codebook import aliases
from veilboost.boosting.errors import ModelFormatError
from veilboost.boosting.model import ModelPart
from veilboost.boosting.params import Params
from veilboost.boosting.plans import ModelShape
from veilboost.party.drift.profiles import Profile
from veilboost.services.errors import ServiceError
from veilboost.services.files import Signature, move, private_folder, signature, write_file
from veilboost.services.names import checked_name
from veilboost.services.specs import TrainSpec, from_format_1

RESTORABLE_DAYS = 30
_DIGEST_BYTES = 32
_COUNTS = TypeAdapter(dict[str, int])

Folder = Literal["checkpoints", "models", "deleted"]


class Header(BaseModel):
    version: Literal[2] = 2
    party: str
    spec: TrainSpec
    data: str = Field(description="The fingerprint of the table that it was trained on.")
    evaluations: tuple[str, ...] = Field(default=(), description="And those of its evaluation sets.")
    matched_apart: tuple[str, ...] = Field(default=(), description="The partners named in its `match`.")
    jobs: tuple[Params, ...] = Field(default=(), description="Of each job that grew it, with its own rounds.")
    rows: int | None = None
    held_out_rows: int | None = None
    origins: tuple[str, ...] = Field(default=(), description="The attempt that grew each of its last rounds.")
    seal: str | None = Field(default=None, description="The attempt that finished it.")
    created: datetime | None = None
    table_profiles: dict[str, Profile] = Field(default={}, description="By column, of the whole table.")
    trained_profiles: dict[str, Profile] = Field(default={}, description="And of its rows that took part.")

    @staticmethod
    def parse(line: bytes) -> "Header":
        try:
            fields = json.loads(line)
            if fields["version"] == 1:
                fields |= {"version": 2, "spec": from_format_1(fields["spec"])}
            return Header.model_validate(fields)
        except (ValueError, KeyError, TypeError):
            raise ModelFormatError("it is in a format that this release does not read") from None


@dataclass(frozen=True)
class StoredPart:
    header: Header
    part: ModelPart

    def to_bytes(self) -> bytes:
        body = self.header.model_dump_json().encode() + b"\n" + self.part.to_bytes()
        return body + hashlib.sha256(body).digest()

    @classmethod
    def from_bytes(cls, data: bytes) -> "StoredPart":
        body = data[:-_DIGEST_BYTES]
        if hashlib.sha256(body).digest() != data[-_DIGEST_BYTES:]:
            raise ModelFormatError("it is truncated or damaged")
        line, _, part = body.partition(b"\n")
        header = Header.parse(line)
        parties = header.spec.parties
        return cls(header, ModelPart.from_bytes(part, parties.index(header.party), len(parties)))


class PartFile(NamedTuple):
    """What a list shows of a part."""

    header: Header
    shape: ModelShape
    classes: tuple[str, ...]
    split_counts: Mapping[str, int]
    aliases: dict[str, str]
    changed: datetime  # when it was written, or deleted


class ModelStore:
    def __init__(self, party: str, state: Path) -> None:
        self._party, self._state = party, state
        self._outline = lru_cache(maxsize=4096)(self._read_outline)
        for folder in ("checkpoints", "models", "deleted", "split_counts", "drift"):
            private_folder(state / folder)

    def has(self, job: str, folder: Folder = "models", *others: Folder) -> bool:
        return any(self._path(one, job).exists() for one in (folder, *others))

    def load(self, job: str, folder: Folder = "models") -> StoredPart:
        path = self._path(folder, job)
        try:
            stored = StoredPart.from_bytes(path.read_bytes())
            if (stored.header.party, stored.header.spec.id) != (self._party, job):
                raise ModelFormatError("it belongs to another model or party")
        except FileNotFoundError:
            raise self._no_part(job) from None
        except ModelFormatError as error:
            remedy = "remove that file to train from the start" if folder == "checkpoints" else _RESTORE
            text = f"{self._party} cannot use {folder}/{path.name}: {error}; {remedy}"
            raise ServiceError("storage", text, self._party) from None
        # Without them the model only needs all its columns, and importance can tell them again.
        with suppress(FileNotFoundError, ValueError, KeyError):
            counts = _COUNTS.validate_json(self._counts_path(job).read_bytes())
            return StoredPart(stored.header, stored.part.with_split_counts(counts))
        return stored

    def save_split_counts(self, job: str, counts: dict[str, int]) -> None:
        write_file(self._counts_path(job), _COUNTS.dump_json(counts))
        self._outline.cache_clear()

    def checkpoint(self, job: str) -> StoredPart | None:
        return self.load(job, "checkpoints") if self.has(job, "checkpoints") else None

    def finished(self, folder: Folder) -> dict[str, PartFile | None]:
        """The sealed parts in a folder, by ID. None stands for one that cannot be read."""
        jobs = self._jobs(folder)
        if folder == "checkpoints":
            jobs = [header.spec.id for header in self._checkpoint_headers() if header.seal]
        return {job: self._outline(job, folder, signature(self._path(folder, job))) for job in jobs}

    def save_checkpoint(self, stored: StoredPart) -> None:
        write_file(self._path("checkpoints", stored.header.spec.id), stored.to_bytes())

    def keep(self, job: str) -> None:
        """Turn a sealed checkpoint into a model."""
        if self.load(job, "checkpoints").header.seal is None:
            raise self._no_part(job)
        move(self._path("checkpoints", job), self._path("models", job))

    def delete(self, job: str) -> None:
        for folder in ("checkpoints", "models"):
            if (path := self._path(folder, job)).exists():
                path.touch()
                move(path, self._path("deleted", job))

    def restore(self, job: str) -> None:
        if self.has(job, "deleted"):
            move(self._path("deleted", job), self._path("models", job))

    def destroy(self, job: str, *folders: Folder) -> None:
        for folder in folders:
            self._path(folder, job).unlink(missing_ok=True)
        if not self.has(job, "models", "deleted"):
            self._counts_path(job).unlink(missing_ok=True)
            self.drift_path(job).unlink(missing_ok=True)

    def drift_path(self, job: str) -> Path:
        return self._state / "drift" / f"{checked_name(job)}.json"

    def expired(self) -> list[str]:
        """The models deleted too long ago, but for those that an unfinished job goes on from."""
        needed = {header.spec.base for header in self._checkpoint_headers()}
        oldest = time.time() - RESTORABLE_DAYS * 86400
        return [
            job
            for job in self._jobs("deleted")
            if job not in needed and self._path("deleted", job).stat().st_mtime < oldest
        ]

    def _jobs(self, folder: Folder) -> list[str]:
        """Raises if the folder is gone, which is not the same as empty."""
        return [path.stem for path in (self._state / folder).iterdir() if path.suffix == ".part"]

    def _checkpoint_headers(self) -> list[Header]:
        headers = []
        for job in self._jobs("checkpoints"):
            with (
                suppress(FileNotFoundError, ModelFormatError),
                self._path("checkpoints", job).open("rb") as file,
            ):
                headers.append(Header.parse(file.readline()))
        return headers

    def _read_outline(self, job: str, folder: Folder, version: Signature) -> PartFile | None:
        with suppress(ServiceError):
            stored, changed = (
                self.load(job, folder),
                datetime.fromtimestamp(version[2] / 1e9 if version else 0, UTC),
            )
            part = stored.part
            return PartFile(
                stored.header, part.shape, part.classes or (), part.split_counts or {}, aliases(part), changed
            )
        return None

    def _path(self, folder: Folder, job: str) -> Path:
        return self._state / folder / f"{checked_name(job)}.part"

    def _counts_path(self, job: str) -> Path:
        return self._state / "split_counts" / f"{checked_name(job)}.json"

    def _no_part(self, job: str) -> ServiceError:
        return ServiceError(
            "not_found", f"{self._party} holds no part of model {job}; {_RESTORE}", self._party
        )


_RESTORE = "restore it from a backup, or train again"

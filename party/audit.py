"""The append-only audit log: what was asked of this party, and each kind of value that was revealed."""

import hashlib
import json
import os
import threading
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from veilboost.mpc.session import PartySession
    from veilboost.services.specs import JobSpec

AUDIT_FILE = "audit.jsonl"
_TAIL_BYTES = 1 << 20


def _digest(line: bytes) -> str:
    return hashlib.sha256(line.rstrip(b"\n")).hexdigest()


class AuditLog:
    """Each line holds the SHA-256 of the one before, so that an edit or a gap shows."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._previous: str | None = None

    def record(self, event: str, durable: bool = True, **fields: object) -> None:
        """Raises OSError if it cannot, and what was to be recorded must then not go ahead."""
        with self._lock:
            previous, self._previous = self._previous or self._read_last(), None
            time = datetime.now(UTC).isoformat(timespec="milliseconds")
            line = json.dumps({"version": 2, "time": time, "event": event, **fields, "previous": previous})
            with self._path.open("ab") as file:
                file.write(line.encode() + b"\n")
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            self._previous = _digest(line.encode())

    def _read_last(self) -> str:
        with self._path.open("a+b") as file:
            file.seek(max(file.tell() - _TAIL_BYTES, 0))
            tail = file.read()
            if tail and not tail.endswith(b"\n"):  # cut short by a crash or a full disk
                file.write(b"\n")
        return _digest(tail.rstrip(b"\n").rpartition(b"\n")[2])


class AttemptAudit:
    """The lines of one attempt."""

    def __init__(self, log: AuditLog, spec: "JobSpec", attempt: str) -> None:
        self._log, self._parties = log, spec.parties
        self._names = spec.named | {"attempt": attempt}
        self._session: PartySession | None = None
        self._recorded = Counter[tuple[str, int | None]]()
        self._totals = (0, 0, 0)

    def acting_for(self, asked_by: str | None) -> None:
        """For a job that was resumed, or that many callers share."""
        self._names["asked_by"] = asked_by

    def record(self, event: str, durable: bool = True, **fields: object) -> None:
        self._log.record(event, durable, **self._names, **fields)

    def reveal(self, kind: str, recipient: str, count: int = 1) -> None:
        """Record something that is told outside a session."""
        self._revealed({(kind, recipient): count})

    def follow(self, session: "PartySession") -> None:
        self.step()
        self._session, self._recorded, self._totals = session, Counter(), (0, 0, 0)

    def step(self) -> tuple[int, int]:
        """Record what the session has revealed since the last call. Returns the step's bytes and rounds."""
        if (session := self._session) is None:
            return 0, 0
        totals = session.bytes_sent, session.bytes_dealt, session.rounds
        sent, dealt, rounds = (now - before for now, before in zip(totals, self._totals, strict=True))
        opened = {
            (kind, "parties" if index is None else self._parties[index]): count
            for (kind, index), count in (session.revealed - self._recorded).items()
        }
        self._recorded, self._totals = Counter(session.revealed), totals
        if sent or dealt or opened:
            self._revealed(opened, bytes_sent=sent, bytes_dealt=dealt)
        return sent + dealt, rounds

    def _revealed(self, counts: Mapping[tuple[str, str], int], **fields: int) -> None:
        listed = [{"kind": kind, "to": to, "count": count} for (kind, to), count in counts.items()]
        self._log.record("revealed", False, **self._names, revealed=listed, **fields)


def broken_lines(path: Path) -> list[int]:
    """The numbers of the lines that are not whole, or do not follow from the line before."""
    broken, previous = [], _digest(b"")
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(f'"previous": "{previous}"}}\n'.encode()):
                broken.append(number)
            previous = _digest(line)
    return broken

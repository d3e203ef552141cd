"""The checkpoints of one attempt at training."""

import time
from datetime import UTC, datetime

from veilboost.boosting.model import ModelPart
from veilboost.party.models import Header, ModelStore, StoredPart
from veilboost.services.errors import ServiceError

# A checkpoint holds the whole part. Once writing it is slow, it may take only this share of the job's time.
_SLOW_SECONDS = 0.25
_SHARE = 0.1


class Checkpoints:
    """Shares of a round fit together only if one attempt grew them, so each round's attempt is stored too."""

    def __init__(self, store: ModelStore, header: Header, base: ModelPart | None, attempt: str) -> None:
        self._store, self._header, self._attempt = store, header, attempt
        self.inherited = base.shape.rounds if base else 0
        self.latest = base  # the most that this party can go on from
        self.origins: tuple[str, ...] = ()  # of the rounds after the inherited ones
        self.rounds_stored = self.inherited
        self._due = 0.0
        if stored := store.checkpoint(header.spec.id):
            if (stored.header.data, stored.header.evaluations) != (header.data, header.evaluations):
                text = (
                    f"{header.party}'s data has changed since the checkpoint; restore it or start a new job"
                )
                raise ServiceError("data", text)
            self.latest, self.rounds_stored = stored.part, stored.part.shape.rounds
            unrecorded = self.rounds_stored - self.inherited - len(stored.header.origins)  # in format 1
            self.origins = ("",) * unrecorded + stored.header.origins

    def cut_back(self, rounds: int) -> ModelPart | None:
        """Keep only the rounds that all parties have, and return the part to go on from."""
        self.origins, self.rounds_stored = self.origins[: rounds - self.inherited], rounds
        start, self.latest = self.latest and self.latest.first_rounds(rounds), None
        if not (start and rounds):
            self._store.destroy(self._header.spec.id, "checkpoints")
            return None
        self._save(start)
        return start

    def save_if_due(self, part: ModelPart) -> None:
        if (started := time.monotonic()) >= self._due:
            self._save(part)
            if (seconds := time.monotonic() - started) > _SLOW_SECONDS:
                self._due = started + seconds / _SHARE

    def seal(self, part: ModelPart, held_out_rows: int) -> Header:
        return self._save(part, seal=self._attempt, created=datetime.now(UTC), held_out_rows=held_out_rows)

    def _save(self, part: ModelPart, **sealed: object) -> Header:
        new = part.shape.rounds - self.inherited
        origins = (self.origins + (self._attempt,) * new)[:new]
        header = self._header.model_copy(update={"origins": origins, **sealed})
        self._store.save_checkpoint(StoredPart(header, part))
        self.rounds_stored = part.shape.rounds
        return header

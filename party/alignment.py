"""Reading a job's tables, and finding the rows that all parties have."""

import hmac
from collections.abc import Generator, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.features import Feature
from veilboost.boosting.plans import MAX_ROWS
from veilboost.party.attempt import PartyAttempt
from veilboost.party.ledger import Marks
from veilboost.party.tables import Table, read_table
from veilboost.services.errors import ServiceError
from veilboost.services.logs import note
from veilboost.services.steps import CommonCount, Step
from veilboost.services.tags import tags_from_bytes

_ID_BYTES = 120  # an ID as text, with its digest, tag and places in two orders


class Alignment:
    """Of this party's table for the job's use of this number."""

    def __init__(
        self,
        attempt: PartyAttempt,
        number: int = 0,
        features: Sequence[Feature] | None = None,
        labelled: bool = False,
    ) -> None:
        self._attempt, self._number = attempt, number
        config, dataset = attempt.config, attempt.admission.datasets[number]
        self.table: Table = read_table(
            dataset,
            features,
            labelled=labelled,
            extra=[dataset.holdout_by] if dataset.holdout_by and features is None else [],
            withheld=config.withheld_from(dataset),
            max_bytes=config.policy.max_memory_bytes,
        )
        if len(self.table) > MAX_ROWS:
            raise ServiceError("capacity", f"{config.name}'s data set has more than {MAX_ROWS} rows")
        self.fingerprint = self.table.fingerprint()
        columns = sum(column.values.nbytes for column in self.table.columns)
        attempt.links.table_bytes += len(self.table) * _ID_BYTES + columns

    def rows(self) -> Generator[Step, None, NDArray[np.intp]]:
        """The positions in the table of the common IDs, in the order that all parties use."""
        attempt = self._attempt
        yield from self._send_tags()
        common = attempt.receive().tags()
        try:
            rows = self._tagged.rows(tags_from_bytes(common))
        except ValueError as error:
            raise ServiceError("invalid", f"{attempt.party.name} got bad common tags: {error}") from None
        finally:
            del self._tagged
        attempt.links.confirm("common rows", bytes(common))
        self._matched("common ids", len(rows))
        return rows

    def count(self) -> Generator[Step, None, int]:
        """How many IDs are common. Nobody is told which."""
        yield from self._send_tags()
        count = self._attempt.expect(CommonCount).rows
        self._matched("number of common ids", count)
        return count

    def _send_tags(self) -> Iterator[Step]:
        attempt, links = self._attempt, self._attempt.links
        salt = attempt.party.ledger.salt(attempt.spec.id)
        own = hmac.digest(salt, f"{self._number} {self.fingerprint}".encode(), "sha256")
        attempt.admission.bind(self._number, Marks(links.combine(own), own.hex()))
        self._tagged = self.table.tagged(links.agree_key())
        attempt.audit.reveal("id tags", "coordinator", len(self.table))
        yield self._tagged.tags.tobytes()

    def _matched(self, what: str, count: int) -> None:
        self._attempt.audit.reveal(what, "parties", count)
        if not self._number:
            self._attempt.summarise(rows=len(self.table), matched=count)
        note(f"{count} of {len(self.table)} rows matched", **self._attempt.spec.named)

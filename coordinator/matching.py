"""Matching the label party's rows with each partner's, by their tags."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from veilboost.coordinator.attempt import Attempt
from veilboost.services.specs import Join
from veilboost.services.tags import POSITION, TAG, TAG_BYTES, positions, tags_from_bytes


class Match(NamedTuple):
    # For each party and each row of the job: a position among the tags that the party sent, or -1.
    positions: dict[str, NDArray[np.intp]]
    sizes: dict[str, int]  # how many tags each party sent
    rows: int

    def people(self, party: str) -> int:
        """Each counts once. Otherwise repeating the n-th guess 2^n times would make the count a list."""
        found = self.positions[party]
        return int(np.count_nonzero(np.bincount(found[found >= 0])))


class Matcher:
    """Making one takes each partner's tags, against which any number of the label party's can be matched."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._label_party = attempt, attempt.spec.label_party
        self._tags = {partner: tags_from_bytes(attempt.tags(partner)) for partner in attempt.spec.partners}
        self.bytes = sum(tags.nbytes for tags in self._tags.values())

    def match(self, join: Join) -> Match:
        """The label party sends a tag a row for each partner. An inner join drops rows that one lacks."""
        found = {
            partner: positions(np.frombuffer(self._attempt.tags(self._label_party), TAG), tags)
            for partner, tags in self._tags.items()
        }
        everywhere = np.all([places >= 0 for places in found.values()], axis=0)
        kept = np.flatnonzero(everywhere | (join == "left"))
        sizes = {self._label_party: len(everywhere)} | {
            party: len(tags) for party, tags in self._tags.items()
        }
        self.bytes += len(everywhere) * len(found) * TAG_BYTES + len(kept) * len(sizes) * POSITION.itemsize
        chosen = {self._label_party: kept} | {partner: places[kept] for partner, places in found.items()}
        return Match(chosen, sizes, len(kept))

    def tell(self, match: Match) -> None:
        """Each party gets positions among its own tags. With another's tag it could test guesses."""
        for party, places in match.positions.items():
            self._attempt.tell(places.astype(POSITION).tobytes(), only=party)

"""A data set, in the order of its files. The arrays of a long one may be on disk: see `services.spill`."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column, Targets
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.labels import UNUSABLE_MARGINS, make_targets
from veilboost.boosting.long_arrays import block_rows, blocks, spans
from veilboost.boosting.params import Params
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.files import Version
from veilboost.party.tables.ids import asked_for
from veilboost.party.tables.tags import BLANK, digest_ids
from veilboost.services.spill import Gather, Spill, in_memory
from veilboost.services.tags import TAG, TAG_BYTES, Tags, positions, sort_order, sort_tags


@dataclass(frozen=True, eq=False)
class Table:
    config: DatasetConfig
    version: Version
    spill: Spill
    id_name: str
    ids: NDArray[Any]
    digests: Tags
    first_digests: Tags  # Of the ID's first column.
    matches: dict[str, Tags]  # By partner, the digests of the columns that `match` names.
    columns: list[Column]
    labels: list[Column]
    weights: Column | None
    margins: list[Column]
    extras: list[Column]  # The `holdout_by` column, if there is one.
    segments: list[Column]  # And the `segment_by` column.

    def __len__(self) -> int:
        return len(self.ids)

    def is_current(self) -> bool:
        return not self.version.is_superseded(self.config)

    def match_digests(self, partner: str, rows: NDArray[np.integer]) -> Tags:
        """What the partner's IDs are compared with. A blank gets a random one, which matches nobody."""
        found = Gather(self.spill, rows, len(self)).blocks(self.matches.get(partner, self.digests))
        return self.spill.collect(map(_without_blanks, found))

    @cached_property
    def persons(self) -> NDArray[np.intp]:
        """For each row, one row that stands for its person: the same one in any order of the file.

        Rows that share their first ID column or a value of `match` are one person's.
        """
        order, keys = self._index[0], []
        for digests in (self.first_digests, *self.matches.values()):
            rows = np.flatnonzero(digests[order] != BLANK)
            rows = rows[sort_order(digests[order][rows])]
            same = digests[order][rows[1:]] == digests[order][rows[:-1]]
            keys.append(np.stack([rows[1:][same], rows[:-1][same]]))
        pairs, root = np.concatenate(keys, axis=1), np.arange(len(self))
        while (root[pairs[0]] != root[pairs[1]]).any():
            np.minimum.at(root, root[pairs].max(axis=0), root[pairs].min(axis=0))
            while (root != root[root]).any():
                root = root[root]
        return order[root][np.argsort(order)]

    def take(self, rows: NDArray[np.integer]) -> list[Column]:
        """Row -1 stands for somebody who is not in the table, and whose values are all missing."""
        return [column.take(rows) for column in self.columns]

    def gathered(self, rows: NDArray[np.integer], spill: Spill) -> "Table":
        """With the columns and margins of these rows alone, so that a stretch of them is quick to take."""
        gather = Gather(spill, rows, len(self))
        columns, margins = (
            [replace(one, values=gather(one.values)) for one in some] for some in (self.columns, self.margins)
        )
        return replace(self, columns=columns, margins=margins)

    def find(self, ids: Iterable[str]) -> NDArray[np.intp]:
        """The row of each ID, or -1. An ID costs O(log rows)."""
        order, digests = self._index
        found = positions(digest_ids(asked_for(text, len(self.config.id)) for text in ids), digests)
        return np.where(found < 0, -1, order[found])

    def repeated(self) -> NDArray[np.intp]:
        """The first row of each ID that stands in several, in rising order. `read_table` refuses these."""
        # A wrong ID column shows in the first block, and would not sort in even ranges.
        heads = [] if in_memory(self.digests) else [sort_tags(self.spill, self.digests[: block_rows()])]
        order, digests = next((one for one in heads if len(_twins(one[1]))), None) or self._index
        if not len(twins := _twins(digests)):
            return twins
        order, digests = order[twins], digests[twins]
        starts = np.flatnonzero(np.r_[True, digests[1:] != digests[:-1]])
        firsts = np.minimum.reduceat(order, starts)
        return np.sort(firsts[self.ids[firsts] != ""])

    def targets(
        self, rows: NDArray[np.integer], params: Params, classes: tuple[str, ...] | None = None
    ) -> Targets:
        """`classes` are those of training, for an evaluation set or for rounds added to a model."""
        if not self.labels:
            raise OwnDataError(
                "no label", "The data set has no label. Name its column in the `label` setting."
            )
        targets = make_targets(
            self.labels,
            rows,
            params.objective,
            weights=self.weights,
            positive=self.config.positive,
            scale_pos_weight=self.config.scale_pos_weight,
            classes=classes,
        )
        outputs = len(targets.classes or ()) if params.multiclass else len(targets.labels)
        # Partners are told each tree's sample. To test a guessed ID against it, they would need every ID.
        halves = self.digests.view(np.uint64)
        keys = halves[::2][rows] ^ np.bitwise_xor.reduce(halves[1::2])
        persons = np.unique(self.persons[rows], return_inverse=True)[1]
        return replace(targets, base_margin=self.base_margin(rows, outputs), keys=keys, persons=persons)

    def base_margin(self, rows: NDArray[np.integer], outputs: int) -> NDArray[np.float64] | None:
        """(1 or outputs, rows), if the data set has one."""
        if not self.margins:
            return None
        if len(self.margins) not in (1, outputs):
            raise OwnDataError(
                UNUSABLE_MARGINS,
                f"`base_margin` names {len(self.margins)} columns, and the model has {outputs} for each row. "
                "Name one column, or one for each class or label.",
            )
        return np.array([column.values[rows] for column in self.margins], np.float64)

    def fingerprint(self) -> str:
        """Changes with anything that a job reads, but not with the order of rows. Keep it private."""
        order, digests = self._index
        state, ordered = sha256(), Gather(self.spill, order, len(self))

        def add(parts: Iterable[NDArray[Any]]) -> None:
            for part in parts:
                state.update(part.tobytes())

        add(blocks(digests))
        state.update(repr((self.config.positive, self.config.scale_pos_weight)).encode())
        for partner, matched in sorted(self.matches.items()):
            state.update(partner.encode())
            add(ordered.blocks(matched))
        weights = [self.weights] if self.weights else []
        roles = self.columns, self.labels, weights, self.margins, self.extras, self.segments
        for role, columns in enumerate(roles):
            for column in columns:
                state.update(
                    repr((role, column.name, column.categories, column.monotone, column.groups)).encode()
                )
                add(ordered.blocks(column.values))
        return state.hexdigest()

    @cached_property
    def _index(self) -> tuple[NDArray[np.intp], Tags]:
        return sort_tags(self.spill, self.digests)


def _without_blanks(digests: Tags) -> Tags:
    blank = digests == BLANK
    digests[blank] = np.frombuffer(secrets.token_bytes(TAG_BYTES * int(blank.sum())), TAG)
    return digests


def _twins(ordered: Tags) -> NDArray[np.intp]:
    """The places of sorted digests that equal a neighbour. Of those on disk, about a block at most."""
    found = np.empty(0, np.intp)
    for span in spans(len(ordered)):
        if len(found) < block_rows() or in_memory(ordered):
            some = ordered[span.start : span.stop + 1]
            found = np.append(found, span.start + np.flatnonzero(some[1:] == some[:-1]))
    return np.union1d(found, found + 1)

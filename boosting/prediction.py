"""Scores for many rows and all trees together. Only the final margins are opened, to the label party."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column, Floats
from veilboost.boosting.features import feature_values
from veilboost.boosting.model import ModelPart
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.plans import ModelShape, ScoringPlan
from veilboost.boosting.precision import MARGIN_POINT
from veilboost.boosting.routing import Router, SharedSplits
from veilboost.mpc.bits import Bits
from veilboost.mpc.lookup import pick_and_sum
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Shared

BATCH_BITS = 1 << 26


@dataclass(frozen=True)
class Scores:
    names: tuple[str, ...]
    values: Floats  # (outputs, rows)


def descend(members: Bits, go_left: Bits) -> Bits:
    """From the rows in each node (..., nodes, rows) to the rows in each child. A root has every row."""
    left = members & go_left if members.shape[-2] > 1 else go_left
    return Bits.stack([left, members ^ left], axis=-2).regrouped(*members.shape[:-2], -1)


def leaf_members(go_left: Bits) -> Bits:
    """(trees, leaves, rows), from the rows that each split sends left (trees, inner nodes, rows)."""
    members = Bits.public(go_left.session, np.ones((len(go_left), 1, go_left.count), np.bool_))
    while (nodes := members.shape[1]) < go_left.shape[1] + 1:
        members = descend(members, go_left[:, nodes - 1 : 2 * nodes - 1])
    return members


def sum_leaves(shape: ModelShape, groups: Sequence[int], tables: NDArray[np.uint64], members: Bits) -> Shared:
    """(outputs, rows): each row's leaf weights, summed over trees that belong to these groups of outputs."""
    session = members.session

    def total(output: int) -> Shared:
        group, place = divmod(output, shape.leaf_size)
        if group not in groups:
            return Shared.input(session, np.zeros(members.count), MARGIN_POINT)
        chosen = slice(None) if shape.groups == 1 else np.equal(groups, group)
        return pick_and_sum(np.ascontiguousarray(tables[chosen, place]), members[chosen], MARGIN_POINT)

    return Shared.stack(session.map(total, range(shape.outputs)))


def tree_sums(router: Router, splits: SharedSplits, tables: NDArray[np.uint64]) -> Shared:
    """(sets, outputs, rows): the trees' sums, for sets of tables (sets, trees, leaf size, leaves)."""
    shape = splits.part.shape
    groups = tuple(map(shape.group_of, splits.numbers))
    # The working arrays of a batch have about BATCH_BITS each.
    row_bits = len(groups) * (shape.leaves + 64 * shape.leaf_size) + splits.candidates // 4
    size = 64 * min(max(1, BATCH_BITS // (64 * row_bits)), 2048)

    def add_up(go_left: Bits) -> Shared:
        each = partial(sum_leaves, shape, groups, members=leaf_members(go_left))
        return Shared.stack(go_left.session.map(each, tables, window=3))

    def one_batch(start: int) -> Shared:
        go_left = router.go_left(splits, slice(start, min(start + size, router.rows)))
        kind = "sums", shape.with_rounds(0), groups, len(tables), go_left.count
        return go_left.session.repeat(kind, partial(add_up, go_left))

    return Shared.concatenate([one_batch(start) for start in range(0, router.rows, size)], axis=2)


class Predictor:
    """Scores with one model any number of times in a session. The dealer's has a blank part."""

    def __init__(self, session: Session, part: ModelPart) -> None:
        self._session, self._part = session, part.in_use
        self._splits = SharedSplits(session, self._part, range(part.shape.trees))

    def _sums(self, rows: int, columns: Sequence[Column], tables: NDArray[np.uint64]) -> Shared:
        values = feature_values(self._part.features, columns, rows)
        return tree_sums(Router(self._session, values, rows), self._splits, tables)

    def predict(
        self, plan: ScoringPlan, columns: Sequence[Column], base_margin: Floats | None = None
    ) -> Scores | None:
        """The label party gets the scores, and the others None. `columns` cover the features in use."""
        part, shape = self._part, plan.shape
        sums = self._sums(plan.rows, columns, part.trees.tables[None])[0]
        if shape.multiclass:
            # A shift of all a row's margins leaves its scores as they are, so it must not be opened.
            sums -= sums[:1]
        opened = sums.reveal("scores", plan.label_party)
        if part.link is None:
            return None
        return Scores(
            part.score_names, objective_class(shape.objective).scores(part.link.margins(opened, base_margin))
        )

"""Scores for many rows and all trees together. Only the final margins are opened, to the label party."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column, Floats
from veilboost.boosting.features import feature_values
from veilboost.boosting.model import ModelPart, Trees
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.plans import ModelShape, ScoringPlan
from veilboost.boosting.precision import MARGIN_POINT
from veilboost.mpc.bits import Bits
from veilboost.mpc.dealer import DealerSession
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


def leaf_members(session: Session, trees: Trees, values: NDArray[np.float32], rows: slice) -> Bits:
    """(trees, leaves, rows). The owner of a node says who goes left, and the other parties put in zeros."""
    count = rows.stop - rows.start
    go_left = Bits(session, trees.splits.go_left(values, rows), count)
    members = Bits.public(session, np.ones((len(trees), 1, count), np.bool_))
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


def batches(shape: ModelShape, trees: int, rows: slice) -> list[slice]:
    """Split rows so that the working arrays of a batch have about BATCH_BITS each."""
    size = 64 * min(max(1, BATCH_BITS // (64 * trees * (shape.leaves + 64 * shape.leaf_size))), 2048)
    return [slice(start, min(start + size, rows.stop)) for start in range(rows.start, rows.stop, size)]


def tree_sums(
    session: Session, part: ModelPart, numbers: Sequence[int], values: NDArray[np.float32], rows: slice
) -> Shared:
    """(outputs, rows): what the trees with these numbers add to the margins."""
    shape = part.shape.with_rounds(0)
    trees = part.trees if len(numbers) == len(part.trees) else part.trees[list(numbers)]
    groups = tuple(map(shape.group_of, numbers))

    def one_batch(batch: slice) -> Shared:
        return sum_leaves(shape, groups, trees.tables, leaf_members(session, trees, values, batch))

    sums = [
        session.repeat(("sums", shape, groups, batch.stop - batch.start), partial(one_batch, batch))
        for batch in batches(shape, len(trees), rows)
    ]
    return Shared.concatenate(sums, axis=1)


def predict(
    session: Session,
    plan: ScoringPlan,
    part: ModelPart,
    columns: Sequence[Column],
    base_margin: Floats | None = None,
) -> Scores | None:
    """The label party gets the scores, and the others None. `columns` need only cover the features in use."""
    part, shape = part.in_use, plan.shape
    values = feature_values(part.features, columns, plan.rows)
    sums = tree_sums(session, part, range(shape.trees), values, slice(0, plan.rows))
    if shape.multiclass:
        # A shift of all a row's margins leaves its scores as they are, so it must not be opened.
        sums -= sums[:1]
    opened = sums.reveal("scores", plan.label_party)
    if part.link is None:
        return None
    return Scores(
        part.score_names, objective_class(shape.objective).scores(part.link.margins(opened, base_margin))
    )


def deal_scoring(session: DealerSession, plan: ScoringPlan) -> None:
    predict(session, plan, ModelPart.blank(plan.shape), [])
    session.flush()

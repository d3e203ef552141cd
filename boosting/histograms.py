"""Which rows are in each node of a growing tree, and the sums of g and h on the left of every candidate."""

from dataclasses import dataclass

import numpy as np

from veilboost.boosting.blocks import Blocks
from veilboost.boosting.leaves import children
from veilboost.mpc.bits import Bits
from veilboost.mpc.rings import NARROW
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Multiplicand, Shared
from veilboost.mpc.subset_sums import PrivateSubsets


@dataclass(frozen=True)
class Level:
    """The first axis is G then H, and the second runs over the outputs of a leaf."""

    total: Shared  # (2, leaf size, nodes)
    left: Shared  # (2, leaf size, nodes, candidates), within the precision's noise.

    @property
    def nodes(self) -> int:
        return self.total.shape[2]

    def __getitem__(self, nodes: slice) -> "Level":
        return Level(self.total[:, :, nodes], self.left[:, :, nodes])


def interleave(left: Shared, right: Shared, axis: int) -> Shared:
    """Children in node order, from the left and right child of each parent."""
    shape = list(left.shape)
    shape[axis] *= 2
    return Shared.stack([left, right], axis + 1).reshape(*shape)


class RowPartition:
    """Shared bits that say which node of the deepest level each row is in."""

    _go_left: Bits

    def __init__(self, session: Session, blocks: Blocks) -> None:
        self._blocks = blocks
        self._members = [
            Bits.public(session, np.ones((1, rows.stop - rows.start), np.bool_)) for rows in blocks.rows
        ]
        self.nodes = 1

    def split(self, go_left: Bits) -> None:
        """Go one level deeper, by bits (nodes, rows). Each block is routed when it is next asked for."""
        self._go_left = go_left
        self.nodes *= 2

    def members(self, block: int) -> Bits:
        """(nodes, rows)"""
        members, rows = self._members[block], self._blocks.rows[block]
        if len(members) < self.nodes:
            go_left = members.holding(self._go_left.words[:, rows.start // 64 : -(-rows.stop // 64)])
            left = members & go_left if len(members) > 1 else go_left
            members = self._members[block] = members.holding(children(left.words, (members ^ left).words))
        return members


class Histograms:
    """Builds level after level for one set of gradients (2, leaf size, rows), given block by block."""

    def __init__(
        self, candidates: PrivateSubsets, blocks: Blocks, rows: RowPartition, gradients: list[Shared]
    ):
        self._candidates, self._blocks, self._rows = candidates, blocks, rows
        # Rows carry only their top bits, which saves bytes in every product and opening.
        self._size, self._point = gradients[0].shape[1], gradients[0].point
        self._row_point = self._point - (NARROW.bits - candidates.ring.bits)
        self._gradients = [pairs.reshape(2 * self._size, -1).coarse(self._row_point) for pairs in gradients]
        self._factors: dict[int, Multiplicand] = {}
        self._parents: Level | None = None

    def next_level(self) -> Level:
        if self._parents is None:
            level = self._sum_nodes(slice(None), self._rows.nodes)
        else:
            # A right child is its parent less its sibling.
            left = self._sum_nodes(slice(None, None, 2), self._parents.nodes)
            level = Level(
                interleave(left.total, self._parents.total - left.total, axis=2),
                interleave(left.left, self._parents.left - left.left, axis=2),
            )
        self._parents = level
        return level

    def _sum_nodes(self, nodes: slice, count: int) -> Level:
        columns = count * 2 * self._size
        summation = self._candidates.summation(columns, self._row_point)
        total = Shared.input(
            self._candidates.session, np.zeros(columns), self._row_point, self._candidates.ring
        )

        def add_block(block: int) -> None:
            nonlocal total
            masked = self._in_nodes(block, nodes).reshape(columns, -1)
            total += masked.sum(1)
            summation.add(self._blocks.rows[block].start, masked)

        self._blocks.map(add_block, columns)
        total, left = (
            Shared(sums.session, sums.at(self._point).elements, self._point).rearranged(
                lambda flat: np.moveaxis(flat.reshape(count, 2, self._size, *flat.shape[1:]), 0, 2)
            )
            for sums in (total, summation.result())
        )
        return Level(total, left)

    def _in_nodes(self, block: int, nodes: slice) -> Shared:
        """Each node's copy of the gradients, with zeros for the rows outside it."""
        if self._rows.nodes == 1:
            return self._gradients[block]
        members = self._rows.members(block)[nodes]
        if block not in self._factors:
            self._factors[block] = Multiplicand(self._gradients[block])
        return self._factors[block].times(members)

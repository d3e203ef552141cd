"""From the way that rows go at each split to the sums of their leaves' weights."""

from collections.abc import Hashable, Sequence

import numpy as np

from veilboost.boosting.plans import ModelShape
from veilboost.boosting.precision import LEAF_BITS, MARGIN_POINT
from veilboost.mpc.bits import Bits
from veilboost.mpc.lookup import pick_and_sum, untabulate
from veilboost.mpc.masked import MaskedBits
from veilboost.mpc.rings import Words
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Multiplicand, Shared


def children(left: Words, right: Words) -> Words:
    """(..., 2·nodes, words), from the rows in the left and right child of each node."""
    return np.stack([left, right], axis=-2).reshape(*left.shape[:-2], -1, left.shape[-1])


def _descend(members: MaskedBits, go_left: MaskedBits) -> MaskedBits:
    """The rows in the nodes' children. One round."""
    left = MaskedBits.of(members.session, members.product(np.bitwise_and, go_left, go_left.opened.shape))
    return members.combined(lambda parents, left: children(left, parents ^ left), left)


def leaf_members(go_left: Bits) -> Bits:
    """(rows, trees·leaves), from bits (trees, inner nodes, rows). One round up to depth 6, and else two."""
    trees, inner, rows = go_left.shape
    # The nodes on the way up from each leaf, counted from 1. Their lowest bit is set in a right child.
    path = np.arange(inner + 1, 2 * inner + 2) >> np.arange(inner.bit_length())[:, None]
    turns = go_left.rearranged(
        lambda flags: flags[:, path // 2 - 1].transpose(1, 3, 0, 2).reshape(len(path), rows, -1)
    )
    return (turns ^ Bits.public(go_left.session, np.tile(path % 2, trees)[:, None])).all()


class LeafTables:
    """Sets of weights (sets, trees, leaf size, leaves) for the trees with these numbers.

    They are XOR shares of integers at MARGIN_POINT that fit `bits` bits with their sign.
    """

    def __init__(
        self,
        session: Session,
        shape: ModelShape,
        numbers: Sequence[int],
        tables: Words,
        bits: int = LEAF_BITS,
    ) -> None:
        self._session, self._shape, self._tables, self._bits = session, shape.with_rounds(0), tables, bits
        self._groups = tuple(map(shape.group_of, numbers))
        self._additive: Multiplicand | None = None
        self.size = tables.size
        self.bits_for_a_row = len(numbers) * (shape.leaves + 64 * shape.leaf_size)
        self.kind: Hashable = self._shape, self._groups, len(tables), bits

    def sum_by_parents(self, members: Bits, go_left: Bits) -> Shared:
        """(sets, outputs, rows), from the rows in each of the leaves' parents (trees, parents, rows)."""
        parents, turns, tables = self._masked(members, go_left)
        return self._sum(_descend(parents, turns), tables, members.count)

    def sum_by_splits(self, go_left: Bits) -> Shared:
        """The same, from the rows that each split sends left (trees, inner nodes, rows)."""
        turns, tables = self._masked(go_left)
        members = turns[:, :1].combined(children, ~turns[:, :1])
        while (nodes := members.opened.shape[1]) < self._shape.leaves:
            members = _descend(members, turns[:, nodes - 1 : 2 * nodes - 1])
        return self._sum(members, tables, go_left.count)

    def sum_at_once(self, go_left: Bits) -> Shared:
        """The same for a whole model, with more bytes but just one round after `leaf_members`.

        The first call takes nine more, to turn the tables into additive shares.
        """
        shape, (sets, _, size, _) = self._shape, self._tables.shape
        if self._additive is None:
            entries = untabulate(self._session, self._tables.swapaxes(1, 2).ravel(), self._bits)
            self._additive = Multiplicand(entries.shifted(-MARGIN_POINT).reshape(sets * size, -1))
        weights = self._additive.times(leaf_members(go_left)).reshape(
            go_left.count, sets, size, -1, shape.groups, shape.parallel_trees * shape.leaves
        )
        sums = weights.sum(5).sum(3).rearranged(lambda sums: sums.transpose(1, 3, 2, 0))
        return sums.reshape(sets, shape.outputs, -1)

    def _masked(self, *flags: Bits) -> list[MaskedBits]:
        return self._session.map(
            lambda words: MaskedBits.of(self._session, words), [*(bits.words for bits in flags), self._tables]
        )

    def _sum(self, members: MaskedBits, tables: MaskedBits, rows: int) -> Shared:
        session, shape = self._session, self._shape

        def total(number: int, output: int) -> Shared:
            group, place = divmod(output, shape.leaf_size)
            if group not in self._groups:
                return Shared.input(session, np.zeros(rows), 0)
            chosen = slice(None) if shape.groups == 1 else np.equal(self._groups, group)
            return pick_and_sum(tables[number][chosen, place], members[chosen], rows, self._bits)

        def totals(number: int) -> Shared:
            return Shared.stack(session.map(lambda output: total(number, output), range(shape.outputs)))

        return Shared.stack(session.map(totals, range(len(self._tables)), window=3)).shifted(-MARGIN_POINT)

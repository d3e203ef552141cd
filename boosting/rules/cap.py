"""`max_columns`: a cap on the distinct columns in a model, over all parties and trees.

Nodes take their columns in turn: tree by tree, level by level and from the left. Once the cap is reached,
only the columns already used may split. The nodes of one level choose at once, so in the level that reaches
the cap, a later node that chose another new column stays a leaf. Which columns are used, how many, and
whether the cap is reached all stay shared.
"""

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.context import Choice, Context, Rule
from veilboost.boosting.model import ModelPart
from veilboost.boosting.routing import SharedSplits
from veilboost.boosting.splits import Splits
from veilboost.mpc.bits import Bits
from veilboost.mpc.rings import pack
from veilboost.mpc.selection import PrivateMatrix, Selection, block_size, unfold
from veilboost.mpc.shared import Shared

_CELLS_AT_ONCE = 1 << 24


class ColumnCap(Rule):
    """One serves all trees of a model, which must grow one at a time.

    Each column has a cell in a grid, which its owner alone knows. There is a cell for every candidate, so
    that the number of columns stays private.
    """

    def __init__(self, context: Context, model: ModelPart) -> None:
        self._context, session, sizes = context, context.session, context.stage.candidates
        cells = np.sum([stage.candidates for stage in model.shape.stages], axis=0)
        self._first = int(cells[: session.index or 0].sum())
        self._width = block_size(int(cells.sum()), 1)
        self._height = -(-int(cells.sum()) // self._width)
        self._features = np.unique(
            np.concatenate([splits.feature[splits.own] for splits in model.candidates])
        )
        own = self._place(context.binned.candidates)
        across, down = np.split(context.candidates.placed(own.T), [self._width])
        self._places = PrivateMatrix(session, sizes, pack(own), own.shape[1])
        self._across = PrivateMatrix(session, [self._width] * len(sizes), pack(across), sum(sizes))
        self._down = Bits.input(session, down)
        self._used = Bits.input(session, np.zeros(self._width * self._height, np.bool_))
        if model.shape.trees:
            self._used = self._used_by(model)
        self._room = context.plan.params.max_columns - Shared.count(self._used).sum(0)

    def allowed(self, depth: int) -> list[Bits]:
        is_full, is_used = self._context.session.together(lambda: self._room < 1, self._used_candidates)
        return [(~(~is_used & is_full.broadcast(is_used.shape))).broadcast((1 << depth, is_used.count))]

    def amend(self, choice: Choice) -> Choice:
        wanted = self._cells(Selection(choice.winner, self._context.stage.candidates).of(self._places))
        # The cells that are still free after each node, if all nodes up to it get their way.
        free = ~Bits.concatenate([self._used[None], wanted])
        for doubling in range(len(wanted).bit_length()):
            free &= free[np.maximum(np.arange(len(free)) - (1 << doubling), 0)]
        added = free[1:] ^ free[:-1]
        room = self._room - Shared.count(_parity(added, axis=1)).rearranged(np.cumsum)
        self._used ^= _parity(added & _for_each(room >= 0, added.count), axis=0)
        self._room = room[-1]
        keeps = _parity(wanted & self._used[None], axis=1)
        return Choice(choice.winner & _for_each(keeps, choice.winner.count), keeps)

    def _place(self, splits: Splits) -> NDArray[np.bool_]:
        """(splits, width + height): where each one's column is across the grid, and where down it."""
        down, across = np.divmod(self._first + self._features.searchsorted(splits.feature), self._width)
        places = np.zeros((len(splits), self._width + self._height), np.bool_)
        own = np.flatnonzero(splits.own)
        places[own, across[own]] = places[own, self._width + down[own]] = True
        return places

    def _cells(self, places: Bits) -> Bits:
        """(nodes, cells), from shared places. One round."""
        return unfold(places.session, places.words, self._width, self._used.count)

    def _used_candidates(self) -> Bits:
        """Whether each candidate's column is in use. Two rounds."""
        parties = self._context.session.parties
        grid = self._used.rearranged(lambda cells: np.tile(cells.reshape(self._height, -1), parties))
        return _parity(Selection(grid, [self._width] * parties).of(self._across) & self._down, axis=0)

    def _used_by(self, model: ModelPart) -> Bits:
        """The cells of the stored trees' columns. Splits that were pruned do not count."""
        session, step = self._context.session, max(1, _CELLS_AT_ONCE // self._used.count)
        places = SharedSplits(session, model, range(model.shape.trees)).describe(self._place).regrouped(-1)

        def some(start: int) -> Bits:
            divides = Bits.input(session, model.trees.divides.ravel()[start : start + step])
            return self._cells(places[start : start + step] & _for_each(divides, places.count)).any()

        return Bits.stack(session.map(some, range(0, len(places), step), window=4)).any()


def _parity(bits: Bits, axis: int) -> Bits:
    return bits.rearranged(lambda flags: np.bitwise_xor.reduce(flags, axis))


def _for_each(bits: Bits, count: int) -> Bits:
    """(nodes,) as (nodes, count)."""
    return bits.rearranged(lambda flags: flags[:, None].repeat(count, axis=1))

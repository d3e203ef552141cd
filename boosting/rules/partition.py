"""Splits that send a set of categories right, with the categories ordered by weight on shares.

Which columns are categories is private, so every block of 2·width candidates is ordered as if it were one,
and the owner's private flag says whether that result or the plain one counts. In a column's block, entry k
sends the first k + 1 categories right and missing values left. The second half has the same sets from the
largest down, with missing values right. That is XGBoost's order.
"""

from operator import itemgetter

import numpy as np

from veilboost.boosting.binning import partition_width
from veilboost.boosting.context import Choice, Context, Rule
from veilboost.boosting.histograms import Level
from veilboost.boosting.precision import MAX_LEAF, WEIGHT_POINT
from veilboost.boosting.weights import NodeFitter
from veilboost.mpc.bits import Bits
from veilboost.mpc.rings import NARROW
from veilboost.mpc.shared import Multiplicand, Shared

_TIE = 2.0**-28
_RANK_POINT = 52
_PAIRS_AT_ONCE = 1 << 19


class Partitions(Rule):
    def __init__(self, context: Context, fitter: NodeFitter) -> None:
        self._context, self._fitter = context, fitter
        binned, params = context.binned, context.plan.params
        self._width = width = partition_width(params)
        count = len(binned.candidates.feature)
        in_block, usable, unused = np.zeros(count, np.bool_), np.ones(count, np.bool_), np.zeros(count)
        sizes = np.arange(1, width + 1)
        for feature, start in binned.partitions.items():
            categories = binned.left_rows.bucket_counts[feature] - 2
            most = min(params.max_cat_threshold, categories) - 1
            from_the_top = (sizes < categories) & (sizes >= categories - most)
            in_block[start : start + 2 * width] = True
            usable[start : start + 2 * width] = np.concatenate([sizes <= most, from_the_top[::-1]])
            unused[start + categories : start + width] = 4 * MAX_LEAF
        self._in_block, self._usable = (
            context.candidates.own_flags(in_block),
            context.candidates.own_flags(usable),
        )
        # Unused entries sort last, and equal weights keep the order of their categories.
        last = context.candidates.placed(unused).reshape(-1, 2, width)[:, 0].T
        self._offsets = Shared.input(context.session, last, WEIGHT_POINT) + Shared.public(
            context.session, _TIE * sizes[:, None], WEIGHT_POINT
        )
        self._sets: Bits  # (size - 1, category, nodes, blocks): whether the category is among the first.

    def rearrange(self, level: Level) -> Level:
        step = max(1, _PAIRS_AT_ONCE // (self._context.candidates.total * self._width // 2))
        parts = self._context.session.map(
            lambda start: self._order(level[start : start + step]), range(0, level.nodes, step), window=2
        )
        self._sets = Bits.concatenate([sets for sets, _ in parts], axis=2)
        return Level(level.total, Shared.concatenate([left for _, left in parts], axis=2))

    def _order(self, level: Level) -> tuple[Bits, Shared]:
        width, nodes = self._width, level.nodes
        halves = level.left.reshape(2, nodes, -1, 2, width).rearranged(
            lambda sums: sums.transpose(3, 0, 4, 1, 2)
        )
        categories, missing = halves[0], halves[1][:, :1]
        fit = self._fitter.fit(categories)
        keys = (fit.weight.rounded(WEIGHT_POINT, NARROW) + self._offsets[:, None]).reshape(width, -1)
        earlier, later = np.triu_indices(width, 1)
        swapped = Shared.count(keys[later] < keys[earlier])
        ahead = np.zeros((width, *keys.shape), np.uint64)
        ahead[earlier, later], ahead[later, earlier] = swapped.elements, (1 - swapped).elements
        ranks = swapped.holding(ahead).sum(1).reshape(-1)
        sets = ranks.at(_RANK_POINT).below(*range(1, width + 1), ignore=_RANK_POINT)
        right = Multiplicand(categories.reshape(2, -1)).times(sets).reshape(width, 2, width, nodes, -1).sum(2)
        left = level.total[:, :, :, None] - right.rearranged(lambda sums: sums.swapaxes(0, 1))
        left = Shared.concatenate([left, (left - missing)[:, ::-1]], axis=1)
        left = left.rearranged(lambda sums: sums.transpose(0, 2, 3, 1)).reshape(*level.left.shape)
        chosen = level.left + (left - level.left) * self._in_block
        return sets.rearranged(lambda flags: flags.reshape(width, width, nodes, -1)), chosen

    def allowed(self, depth: int) -> list[Bits]:
        return [self._usable.broadcast((1 << depth, self._usable.count))]

    def marks(self, choice: Choice) -> Bits:
        """The winners, with a partition written as the candidates whose left rows XOR to its own.

        Each of a block's first half sends one category right. The next sends missing values right, and the
        one after it nothing, which makes their number odd.
        """
        width, nodes = self._width, len(choice.winner)
        partitions = choice.winner & self._in_block[None]
        halves = partitions.rearranged(lambda won: won.reshape(nodes, -1, 2, width))
        size = halves.rearranged(lambda won: (won[:, :, 0] ^ won[:, :, 1, ::-1]).transpose(2, 0, 1)[:, None])
        right = (self._sets & size).rearranged(lambda flags: np.bitwise_xor.reduce(flags).transpose(1, 2, 0))
        sides = halves.rearranged(lambda won: np.bitwise_xor.reduce(won, axis=3))
        missing_left, missing_right = (sides.rearranged(itemgetter(np.s_[..., [side]])) for side in (0, 1))
        odd = missing_left ^ right.rearranged(lambda flags: np.bitwise_xor.reduce(flags, 2, keepdims=True))
        blocks = Bits.concatenate([right, missing_right, odd], axis=2).rearranged(
            lambda flags: np.pad(flags, [(0, 0), (0, 0), (0, width - 2)]).reshape(nodes, -1)
        )
        return choice.winner ^ partitions ^ blocks

"""Applying splits that nobody knows.

A node's split is shared bits that mark candidates: one, or none if it does not split, or for a partition of
categories an odd number. Whatever an owner can say of each candidate, such as which rows it sends left, the
parties get for the split as shares: the XOR over the marked candidates.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.model import ModelPart
from veilboost.boosting.splits import Splits
from veilboost.mpc.bits import Bits
from veilboost.mpc.rings import pack
from veilboost.mpc.selection import PrivateMatrix, Selection, unfold
from veilboost.mpc.session import Session


class SharedSplits:
    """Those of the trees with these rising numbers. Two rounds, after which they serve any number of rows."""

    def __init__(self, session: Session, part: ModelPart, numbers: Sequence[int]) -> None:
        self._session, self.part, self.numbers = session, part, numbers
        stages, trees = part.shape.stages, np.asarray(numbers)
        stage_of = np.cumsum([stage.trees for stage in stages]).searchsorted(trees, side="right")
        self.candidates = sum(sum(stages[number].candidates) for number in np.unique(stage_of))

        def prepare(number: int) -> tuple[int, Selection]:
            stage = stages[number]
            folded = part.trees.splits[trees[stage_of == number], :, : stage.split_words]
            marks = unfold(session, folded.reshape(-1, stage.split_words), stage.block, sum(stage.candidates))
            return number, Selection(marks, stage.candidates)

        self._selections = session.map(prepare, np.unique(stage_of).tolist())

    def select(self, apply: Callable[[int, Selection], Bits]) -> Bits:
        """(trees, inner nodes, count), from the bits that `apply` selects for each stage."""
        parts = self._session.map(lambda pair: apply(*pair), self._selections)
        words = np.concatenate([part.words for part in parts])
        return parts[0].holding(words).regrouped(len(self.numbers), -1)

    def describe(self, flags: Callable[[Splits], NDArray[np.bool_]]) -> Bits:
        """From private flags (own candidates, count), with the same count at every party. One round."""

        def apply(stage: int, selection: Selection) -> Bits:
            own, sizes = flags(self.part.candidates[stage]), self.part.shape.stages[stage].candidates
            return selection.of(PrivateMatrix(self._session, sizes, pack(own), own.shape[1]))

        return self.select(apply)


class Router:
    """Sends a set of rows left or right. `values` has this party's features (features, rows)."""

    def __init__(self, session: Session, values: NDArray[np.float32], rows: int) -> None:
        self._session, self._values, self.rows = session, values, rows
        self._kept: dict[int, PrivateMatrix] = {}

    def keep(self, part: ModelPart) -> PrivateMatrix:
        """The rows that each candidate of the last stage sends left, published once for all its trees."""
        last = len(part.candidates) - 1
        self._kept[last] = self._publish(part, last, slice(0, self.rows))
        return self._kept[last]

    def go_left(self, splits: SharedSplits, rows: slice) -> Bits:
        """(trees, inner nodes, rows). At most one round."""
        return splits.select(partial(self._at_stage, splits.part, rows))

    def _at_stage(self, part: ModelPart, rows: slice, stage: int, selection: Selection) -> Bits:
        if stage in self._kept:
            return selection.of(self._kept[stage], rows)
        return selection.of(self._publish(part, stage, rows))

    def _publish(self, part: ModelPart, stage: int, rows: slice) -> PrivateMatrix:
        left = part.candidates[stage].go_left(self._values, rows)
        return PrivateMatrix(self._session, part.shape.stages[stage].candidates, left, rows.stop - rows.start)

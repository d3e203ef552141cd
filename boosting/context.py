"""What all the trees of a job have in common, and what an option can add to the growing of one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.binning import Binned
from veilboost.boosting.blocks import Blocks
from veilboost.boosting.histograms import Level
from veilboost.boosting.plans import Stage, TrainingPlan
from veilboost.boosting.precision import Precision
from veilboost.mpc.argmax import pick
from veilboost.mpc.bits import Bits
from veilboost.mpc.selection import PrivateMatrix
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Shared
from veilboost.mpc.subset_sums import PrivateSubsets


@dataclass(frozen=True)
class Context:
    session: Session
    plan: TrainingPlan
    precision: Precision
    binned: Binned
    stage: Stage
    candidates: PrivateSubsets
    left_rows: PrivateMatrix  # The rows that each candidate sends left, as bits.
    blocks: Blocks
    holds_labels: bool
    sample: NDArray[np.intp] | None = (
        None  # If `candidates` and `blocks` cover only some rows, their numbers.
    )

    def by_feature(self, flags: NDArray[np.bool_]) -> Bits:
        """Each party's private flags for its features (..., features), as bits for all candidates."""
        return self.candidates.own_flags(flags[..., self.binned.candidates.feature])


@dataclass(frozen=True)
class Choice:
    winner: Bits  # (nodes, candidates): one-hot, or all zero where the node does not split.
    divides: Bits  # (nodes,)

    def of_winners(self, flags: Bits) -> Bits:
        """From bits (count, candidates) to each node's winner's (count, nodes), or zeros. One round."""
        return (flags[:, None] & self.winner).rearranged(lambda bits: np.bitwise_xor.reduce(bits, axis=2))


class Rule:
    """An option that takes part in growing one tree. It is called for each level, in the order below."""

    def rearrange(self, level: Level) -> Level:
        """The sums that the candidates really stand for."""
        return level

    def allowed(self, depth: int) -> list[Bits]:
        """Conditions (nodes, candidates) that a split must meet."""
        return []

    def amend(self, choice: Choice) -> Choice:
        """The winners that stand."""
        return choice

    def observe(self, level: Level, choice: Choice) -> None:
        """Take note of the splits that won."""


def children_sums(level: Level, choice: Choice) -> Shared:
    """(2, leaf size, nodes, 2): the sums of each node's left and right child. Three rounds."""
    left = pick(level.left, choice.winner)
    return Shared.stack([left, level.total - left], axis=3)

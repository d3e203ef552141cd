"""Interaction constraints, also across parties.

As in XGBoost, a node may use the columns on its path, and those of any group that holds all of them. Which
columns are on a path, and which groups are still open, is shared.
"""

import numpy as np

from veilboost.boosting.context import Choice, Context, Rule
from veilboost.boosting.histograms import Level
from veilboost.mpc.bits import Bits


class Interactions(Rule):
    def __init__(self, context: Context) -> None:
        session, candidates, columns = context.session, context.candidates, context.binned.columns
        in_group = np.zeros((context.plan.interaction_groups, len(columns)), np.bool_)
        for number, column in enumerate(columns):
            in_group[list(column.groups), number] = True
        self._in_group = context.by_feature(in_group)
        # Among all parties, a column is known by the number of its first candidate.
        _, first, rank = np.unique(context.binned.candidates.feature, return_index=True, return_inverse=True)
        digits = np.arange(candidates.total.bit_length())[:, None]
        self._column = candidates.own_flags((candidates.first + first[rank]) >> digits & 1 == 1)
        self._off_path = Bits.public(session, np.ones((1, candidates.total), np.bool_))
        self._open = Bits.public(session, np.ones((len(in_group), 1), np.bool_))

    def allowed(self, depth: int) -> list[Bits]:
        if not depth:
            return []
        through_group = self._for_candidates(self._open) & self._in_group[:, None]
        return [Bits.concatenate([through_group, ~self._off_path[None]]).any()]

    def observe(self, level: Level, choice: Choice) -> None:
        groups = len(self._open)
        won = choice.of_winners(Bits.concatenate([self._in_group, self._column]))
        still_open, other_column = won.session.together(
            lambda: self._open & won[:groups],
            lambda: (self._for_candidates(won[groups:]) ^ self._column[:, None]).any(),
        )
        self._open = still_open.rearranged(lambda flags: flags.repeat(2, axis=1))
        self._off_path = (self._off_path & other_column)[np.arange(level.nodes).repeat(2)]

    def _for_candidates(self, bits: Bits) -> Bits:
        """(count, nodes) as (count, nodes, candidates)."""
        return bits.rearranged(lambda flags: flags[..., None].repeat(self._column.count, axis=2))

"""Interaction constraints, also across parties.

As in XGBoost, a node may use the columns on its path, and those of any group that holds all of them. Each
owner knows its own columns on a path. Which groups are still open is shared.
"""

import numpy as np

from veilboost.boosting.context import Choice, Context, Rule
from veilboost.boosting.histograms import Level
from veilboost.boosting.splits import Splits
from veilboost.mpc.bits import Bits


class Interactions(Rule):
    def __init__(self, context: Context) -> None:
        self._context = context
        groups, columns = context.plan.interaction_groups, context.binned.columns
        self._in_group = np.zeros((groups, len(columns)), np.bool_)
        for number, column in enumerate(columns):
            self._in_group[list(column.groups), number] = True
        self._on_path = np.zeros((1, len(columns)), np.bool_)
        self._open = Bits.public(context.session, np.ones((groups, 1), np.bool_))

    def allowed(self, depth: int) -> list[Bits]:
        if not depth:
            return []
        context = self._context
        shape = (*self._open.shape, context.candidates.total)
        still_open = self._open.rearranged(lambda flags: np.broadcast_to(flags[..., None], shape))
        through_group = still_open & context.by_feature(self._in_group[:, None])
        return [Bits.concatenate([through_group, context.by_feature(self._on_path[None])]).any()]

    def observe(self, level: Level, choice: Choice, own: Splits) -> None:
        nodes = np.flatnonzero(own.own)
        closed = np.zeros(self._open.shape, np.bool_)
        closed[:, nodes] = ~self._in_group[:, own.feature[nodes]]
        self._on_path[nodes, own.feature[nodes]] = True
        self._on_path = self._on_path.repeat(2, axis=0)
        still_open = self._open & ~Bits.input(self._context.session, closed)
        self._open = still_open.rearranged(lambda flags: flags.repeat(2, axis=1))

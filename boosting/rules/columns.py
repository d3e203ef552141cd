"""Which columns a node may use: sampling, and the options that favour the label party.

Each owner chooses among its own columns, privately.
"""

import numpy as np

from veilboost.boosting.context import Context, Rule
from veilboost.boosting.sampling import narrow_down, private_key
from veilboost.mpc.bits import Bits


class ColumnChoice(Rule):
    def __init__(self, context: Context, tree: int) -> None:
        self._context, binned, params = context, context.binned, context.plan.params
        self._labels_only = params.first_tree == "label_party" and tree < context.plan.shape.trees_per_round
        self._samples = min(params.colsample_bytree, params.colsample_bylevel, params.colsample_bynode) < 1
        self._columns = np.ones((1, len(binned.features)), np.bool_)
        self._key: object = None
        if self._samples:
            names = [feature.name for feature in binned.features]
            self._key = params.seed, private_key(names, binned.candidates.threshold), tree
            self._columns = narrow_down(self._columns, params.colsample_bytree, "tree", self._key)

    def allowed(self, depth: int) -> list[Bits]:
        context, params = self._context, self._context.plan.params
        labels_only = self._labels_only or (params.root_split == "label_party" and not depth)
        if not (labels_only or self._samples):
            return []
        columns = narrow_down(self._columns, params.colsample_bylevel, "level", self._key, depth)
        columns = narrow_down(
            columns.repeat(1 << depth, axis=0), params.colsample_bynode, "node", self._key, depth
        )
        return [context.by_feature(columns & (context.holds_labels or not labels_only))]

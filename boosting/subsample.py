"""The rows that each tree is fitted to, under `subsample`. The label party draws them and tells every party.

A draw follows from the seed and the rows' keys, whatever order the rows are in, and from no column or label.
"""

import hashlib
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.context import Context
from veilboost.boosting.data import Targets
from veilboost.boosting.plans import TrainingPlan
from veilboost.boosting.precision import Precision
from veilboost.boosting.sampling import uniform
from veilboost.mpc.rings import pack, unpack
from veilboost.mpc.shared import Shared


def sample_size(plan: TrainingPlan) -> int:
    return max(1, round(plan.rows * plan.params.subsample))


def sample_alone_pays(plan: TrainingPlan) -> bool:
    """Whether to set the histograms up anew for each tree's sample, and spend nothing on the other rows.

    Both sides are bytes. Summing the lattice for a row and candidate takes as long as sending half a byte.
    """
    scheme, shape, size = Precision.of(plan).scheme, plan.shape, sample_size(plan)
    setup = sum(plan.candidates) * (scheme.degree * scheme.ring.bytes + size / 2)
    saved = (plan.rows - size) * (200 + 3 * scheme.ring.bytes * shape.leaves) * shape.leaf_size
    return shape.trees_per_round == 1 and plan.params.growing_mode != "layer_by_layer" and setup < saved


class RowSampler:
    """Every party makes one. All but the label party have no `targets`."""

    def __init__(self, context: Context, targets: Targets | None) -> None:
        self._context, self._size, self._draws = context, sample_size(context.plan), targets is not None
        keys = np.arange(context.plan.rows) if targets is None or targets.keys is None else targets.keys
        self._order = np.argsort(keys)
        self._key = context.plan.params.seed, hashlib.sha256(keys[self._order].tobytes()).hexdigest()

    def _chosen(self, tree: int) -> NDArray[np.uint8]:
        """1 for each row of the sample. One round."""
        plan, chosen = self._context.plan, np.zeros(len(self._order), np.bool_)
        if self._draws:
            draws = uniform(chosen.shape, "rows", self._key, tree)
            chosen[self._order[np.argpartition(draws, self._size - 1)[: self._size]]] = True
        return unpack(self._context.session.tell("sample", plan.label_party, None, pack(chosen)), plan.rows)

    def alone(self, tree: int) -> Context:
        """The job as if it had only the sample's rows."""
        context = self._context
        rows = np.argsort(1 - self._chosen(tree), kind="stable")[: self._size]
        candidates = context.candidates.of_rows(rows)
        return replace(context, candidates=candidates, blocks=context.blocks.first(len(rows)), sample=rows)

    def zeroed(self, tree: int, pairs: list[Shared]) -> list[Shared]:
        """Each block's gradients, with zeros for the rows outside the sample."""
        chosen = self._chosen(tree)
        return [block * chosen[rows] for block, rows in zip(pairs, self._context.blocks.rows, strict=True)]

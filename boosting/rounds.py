"""One round of boosting: gradients, a tree for each group of outputs, and new margins."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.blocks import in_block
from veilboost.boosting.context import Context
from veilboost.boosting.data import Targets
from veilboost.boosting.errors import RangeError
from veilboost.boosting.growing import Grower
from veilboost.boosting.leaves import LeafTables
from veilboost.boosting.margins import Margins
from veilboost.boosting.model import ModelPart, Trees
from veilboost.boosting.objectives.base import Gradients, Objective
from veilboost.boosting.precision import MARGIN_POINT, MAX_LEAF
from veilboost.boosting.rules.cap import ColumnCap
from veilboost.boosting.scaling import LabelInputs
from veilboost.boosting.subsample import RowSampler, sample_alone_pays
from veilboost.mpc.bits import Bits
from veilboost.mpc.lookup import tabulate
from veilboost.mpc.rings import NARROW, unpack
from veilboost.mpc.shared import Shared

_SHRINKAGE_BITS = 40
_ROWS_SIDE_BY_SIDE = 1 << 16


class RoundGrower:
    def __init__(
        self,
        context: Context,
        objective: Objective,
        margins: Margins,
        targets: Targets | None,
        model: ModelPart,
    ) -> None:
        self._context, self._objective, self._margins = context, objective, margins
        self._labels = LabelInputs(context.session, objective, targets, model.link)
        self._penalties = self._labels.penalties()
        params = context.plan.params
        self._cap = ColumnCap(context, model) if params.max_columns else None
        self._sampler = RowSampler(context, targets) if params.subsample < 1 else None

    def grow(self, number: int, dart_weight: float) -> Trees:
        """Grow the trees of this round, and add them to the training rows' margins."""
        context, plan = self._context, self._context.plan
        shape, params = plan.shape, plan.params
        trees = range(number * shape.trees_per_round, (number + 1) * shape.trees_per_round)
        groups = [shape.group_of(tree) for tree in trees]
        if self._sampler and sample_alone_pays(plan):
            context = self._sampler.alone(trees[0])
        growers = [
            Grower(context, self._penalties[group], tree, self._cap)
            for tree, group in zip(trees, groups, strict=True)
        ]
        before = list(self._margins.by_block)
        layer = 1 if params.growing_mode == "layer_by_layer" else params.max_depth
        diverged = Bits.public(context.session, [False])
        for depth in range(0, params.max_depth, layer):
            weights, checks = self._deepen(context, growers, trees, range(depth, depth + layer))
            shrunk = weights.scaled(params.eta / params.num_parallel_tree, _SHRINKAGE_BITS)
            tables, additive, large_leaves = self._finish(weights, shrunk, dart_weight)
            leaves = LeafTables(context.session, shape, trees, tables[None])
            self._margins.by_block, diverged = context.session.together(
                partial(self._add_leaves, before, growers, leaves),
                Bits.concatenate([diverged, *checks, large_leaves]).anywhere,
            )
        if diverged.reveal("range check")[0]:
            raise RangeError(
                "training diverged: a leaf weight or the sum of the gradients left its range; raise "
                "lambda or min_child_weight, or set max_delta_step"
            )
        parts = [
            Trees(
                splits=grower.splits,
                tables=tables[place],
                weights=additive.elements[place],
                dart_weight=np.array(dart_weight),
                divides=unpack(grower.divides.words, shape.leaves - 1).view(np.bool_),
                totals=grower.totals.elements,
                penalties=np.concatenate([penalty.elements for penalty in self._penalties[group]]),
                point=np.array(context.precision.point),
                factors=self._labels.factors[:, group],
            )
            for place, (grower, group) in enumerate(zip(growers, groups, strict=True))
        ]
        return Trees.combine(np.stack, parts)

    def _deepen(
        self, context: Context, growers: list[Grower], trees: range, depths: range
    ) -> tuple[Shared, list[Bits]]:
        """The weights (trees, leaf size, leaves), and bits that are set if the gradients were too large."""
        plan, blocks, sample = context.plan, context.blocks, context.sample
        sampled = [] if sample is None else self._margins.activate_some(sample, blocks)

        def gradients_of(block: int) -> Gradients:
            rows = blocks.rows[block] if sample is None else sample[blocks.rows[block]]
            activation = sampled[block] if sampled else self._margins.activation(block)
            found = self._objective.gradients(activation, self._labels.constants(rows))
            return Gradients(found.pairs, None if found.mass is None else found.mass.sum(1))

        gradients = blocks.map(gradients_of, 16 * plan.outputs)
        masses = [block.mass for block in gradients if block.mass is not None]
        checks = [Shared.stack(masses).sum(0) >= context.precision.bound / 4] if masses else []

        def deepen(place: int) -> Shared:
            size = plan.shape.leaf_size
            first = plan.shape.group_of(trees[place]) * size
            pairs = [block.pairs[:, first : first + size] for block in gradients]
            if self._sampler and sample is None:
                pairs = self._sampler.zeroed(trees[place], pairs)
            return growers[place].deepen(pairs, depths)

        # Small trees wait on rounds, so several grow at once. Large ones would only take more memory.
        side_by_side = max(
            1, _ROWS_SIDE_BY_SIDE // max(plan.rows, context.candidates.total * plan.shape.leaves // 4)
        )
        return Shared.stack(
            context.session.map(deepen, range(len(trees)), 1 if self._cap else side_by_side)
        ), checks

    def _finish(
        self, weights: Shared, shrunk: Shared, dart_weight: float
    ) -> tuple[NDArray[np.uint64], Shared, Bits]:
        scaled = (
            shrunk
            if dart_weight == 1
            else shrunk.rounded(MARGIN_POINT + 8).scaled(dart_weight, _SHRINKAGE_BITS)
        )
        return self._context.session.together(
            lambda: tabulate(scaled, MARGIN_POINT),
            lambda: shrunk.rounded(MARGIN_POINT, NARROW),
            lambda: Shared.stack([weights, -weights]).reshape(-1) >= MAX_LEAF / 2,
        )

    def _add_leaves(self, margins: list[Shared], growers: list[Grower], tables: LeafTables) -> list[Shared]:
        context = self._context

        def add(block: int) -> Shared:
            if levels := growers[0].go_left:
                turns = Bits.concatenate([in_block(level, context.blocks.rows[block]) for level in levels])
                return margins[block] + tables.sum_by_splits(turns[None])[0]
            members, go_left = zip(*(grower.rows.last_split(block) for grower in growers), strict=True)
            return margins[block] + tables.sum_by_parents(Bits.stack(members), Bits.stack(go_left))[0]

        return context.blocks.map(add, 8 * len(growers))

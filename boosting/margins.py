"""The shared margins of a set of rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.blocks import Blocks
from veilboost.boosting.data import Targets
from veilboost.boosting.evaluation.samples import Sample
from veilboost.boosting.leaves import LeafTables
from veilboost.boosting.metrics import Activation, Metric, Truth
from veilboost.boosting.model import LabelLink, ModelPart
from veilboost.boosting.objectives.base import Objective
from veilboost.boosting.precision import MARGIN_POINT
from veilboost.boosting.prediction import tree_sums
from veilboost.boosting.routing import Router, SharedSplits
from veilboost.boosting.scaling import first_margins
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Shared


class Margins:
    """`names` are those of the set's parts in reports: one for all its rows, or two if some are held out."""

    def __init__(
        self,
        session: Session,
        objective: Objective,
        router: Router,
        blocks: Blocks,
        names: Sequence[str],
        targets: Targets | None,
        link: LabelLink | None,
    ) -> None:
        self._session, self._objective, self._router, self.blocks = session, objective, router, blocks
        shape = objective.plan.outputs, blocks.rows[-1].stop
        self.samples = dict.fromkeys(names, Sample.blank(*shape))
        self.held_out, first = np.zeros(shape[1], np.bool_), np.zeros(shape)
        if targets and link:
            true = np.broadcast_to(first_margins(objective, link, targets), shape)
            first, offset = (true, first) if objective.shares_first_margin else (first, true)
            if targets.held_out is not None:
                self.held_out = targets.held_out
            truth = Truth(objective.labels(targets), offset, np.array(link.scale)[:, None])
            persons = np.arange(shape[1]) if targets.persons is None else targets.persons
            for name in names if objective.plan.metrics else ():
                weights = targets.sample_weights * (self.held_out == (name == "holdout"))
                self.samples[name] = Sample.of(name, objective, truth, weights, persons, true)
        self.by_block = [Shared.input(session, first[:, rows], MARGIN_POINT) for rows in blocks.rows]

    @property
    def by_block(self) -> list[Shared]:
        return self._by_block

    @by_block.setter
    def by_block(self, margins: list[Shared]) -> None:
        self._by_block = margins
        self.activations: list[Activation] | None = None  # Kept from the metrics for the next gradients.

    def activation(self, block: int) -> Activation:
        return self.activations[block] if self.activations else self._objective.activate(self.by_block[block])

    def activate(self) -> list[Activation]:
        return self.blocks.map(lambda block: self._objective.activate(self.by_block[block]))

    def activate_some(self, rows: NDArray[np.intp], blocks: Blocks) -> list[Activation]:
        """For these rows only, in blocks of their own."""

        def taken(parts: list[Shared]) -> list[Shared]:
            whole = Shared.concatenate(parts, axis=-1)
            return [whole[..., rows[some]] for some in blocks.rows]

        margins = taken(self.by_block)
        if sigmoids := [one.sigmoid for one in self.activations or () if one.sigmoid]:
            return list(map(Activation, margins, taken(sigmoids)))
        return blocks.map(lambda block: self._objective.activate(margins[block]), 16 * len(margins[0]))

    def functions(self, metric: Metric, activations: list[Activation], block: int) -> list[Shared]:
        truth = next(iter(self.samples.values())).truth
        return metric.functions(activations[block], truth[self.blocks.rows[block]])

    def add_trees(self, part: ModelPart, numbers: Sequence[int], sign: int = 1) -> None:
        if len(numbers):
            splits = SharedSplits(self._session, part, numbers)
            tables = LeafTables(self._session, part.shape, numbers, part.trees.tables[None, list(numbers)])
            sums = tree_sums(self._router, splits, tables)[0]
            self.by_block = [
                margin + sums[:, rows] * sign
                for margin, rows in zip(self.by_block, self.blocks.rows, strict=True)
            ]

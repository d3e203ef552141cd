"""The shared margins of a set of rows, and the metrics that are opened on them."""

from collections.abc import Sequence

import numpy as np

from veilboost.boosting.blocks import Blocks
from veilboost.boosting.data import Floats, Targets
from veilboost.boosting.errors import DataError
from veilboost.boosting.leaves import LeafTables
from veilboost.boosting.metrics import Metric, Truth
from veilboost.boosting.model import LabelLink, ModelPart
from veilboost.boosting.objectives.base import Objective
from veilboost.boosting.precision import MARGIN_POINT
from veilboost.boosting.prediction import tree_sums
from veilboost.boosting.routing import Router, SharedSplits
from veilboost.boosting.scaling import first_margins
from veilboost.mpc.rings import WIDE
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Shared

_FUNCTION_POINT = 24
_COEFFICIENT_POINT = 42
_OPENED_POINT = 32


def _check_spread(name: str, weights: Floats, least_rows: int) -> None:
    """With the weight on a few rows, each round's metric would be their scores."""
    relative = weights / (weights.max() or 1)
    effective = round(relative.sum() ** 2 / max(relative @ relative, 1))
    if effective < max(least_rows, 1):
        raise DataError(
            "too few rows behind a metric",
            f"the weights of the {name} rows are worth {effective:,} rows of equal weight, and the parties' "
            f"policies need {max(least_rows, 1):,}; add rows or even out the weights",
        )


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
        self._session, self._plan, self._router, self._blocks = session, objective.plan, router, blocks
        self._names = names
        shape = self._plan.outputs, blocks.rows[-1].stop
        first, self._truth, self._weights = np.zeros(1), None, np.zeros((len(names), shape[1]))
        if targets and link:
            offset = first_margins(objective, link, targets)
            if objective.shares_first_margin:
                first, offset = offset, np.zeros(1)
            if self._plan.metrics:
                self._truth = Truth(objective.labels(targets), offset, np.array(link.scale)[:, None])
                held_out = np.zeros(shape[1], np.bool_) if targets.held_out is None else targets.held_out
                self._weights = targets.sample_weights * np.stack([~held_out, held_out])[: len(names)]
                for name, weights in zip(names, self._weights, strict=True):
                    _check_spread(name, weights, self._plan.min_metric_rows)
        first = np.broadcast_to(first, shape)
        self.by_block = [Shared.input(session, first[:, rows], MARGIN_POINT) for rows in blocks.rows]
        metrics = {name: objective.metrics(self._plan.params)[name] for name in self._plan.metrics}
        self._metrics = {name: (metric, *self._encode(metric)) for name, metric in metrics.items()}

    def add_trees(self, part: ModelPart, numbers: Sequence[int], sign: int = 1) -> None:
        if len(numbers):
            splits = SharedSplits(self._session, part, numbers)
            tables = LeafTables(self._session, part.shape, numbers, part.trees.tables[None, list(numbers)])
            sums = tree_sums(self._router, splits, tables)[0]
            self.by_block = [
                margin + sums[:, rows] * sign
                for margin, rows in zip(self.by_block, self._blocks.rows, strict=True)
            ]

    def _encode(self, metric: Metric) -> tuple[Floats | None, Floats, Floats]:
        """For each part: coefficients whose sizes sum to at most 1, a factor to undo that, and a constant."""
        if self._truth is None:
            return None, np.zeros(len(self._names)), np.zeros(len(self._names))
        coefficients, constant = metric.terms(self._truth)
        shape = self._truth.labels.shape
        rows = (
            np.stack([np.broadcast_to(values, shape) for values in coefficients])
            * self._weights[:, None, None]
        )
        mass = np.maximum(self._weights.sum(axis=1), 1e-300) * (shape[0] if metric.averages_outputs else 1)
        size = np.exp2(np.ceil(np.log2(np.abs(rows).sum(axis=(1, 2, 3)) + 1e-300)))
        return (
            rows / size[:, None, None, None],
            size / mass,
            self._weights @ np.broadcast_to(constant, shape).sum(0) / mass,
        )

    def evaluate(self) -> dict[str, float]:
        """The label party is told each sum, puts it in true units, and tells everyone."""
        session, label_party = self._session, self._plan.label_party
        report: dict[str, float] = {}
        for name, (metric, coefficients, factors, constants) in self._metrics.items():
            sums = self._sum(metric, coefficients).rounded(_OPENED_POINT).reveal("metrics", label_party)
            values = np.array([metric.finish(mean) for mean in sums * factors + constants])
            told = session.tell("metrics", label_party, None, values.view(np.uint64)).view(np.float64)
            report |= {
                f"{part}-{name}": value for part, value in zip(self._names, told.tolist(), strict=True)
            }
        return report

    def _sum(self, metric: Metric, coefficients: Floats | None) -> Shared:
        """As integers, functions are below 2^84 and the coefficients' sizes sum to at most 2^42."""
        session = self._session

        def sum_block(block: int) -> Shared:
            functions = metric.functions(self.by_block[block])
            values = Shared.stack(
                session.map(lambda function: function.rounded(_FUNCTION_POINT, WIDE), functions)
            )
            own = (
                np.zeros((len(self._names), *values.shape))
                if coefficients is None
                else coefficients[..., self._blocks.rows[block]]
            )
            products = Shared.input(session, own, _COEFFICIENT_POINT, WIDE) * values
            return products.reshape(len(self._names), -1).sum(1)

        return Shared.stack(self._blocks.map(sum_block, 16 * self._plan.outputs)).sum(0)

"""What a validation measures of one model on one set of rows.

A measurement carries each row's influence on it. Two models are judged on the same rows, so the variance of
their difference is the sum of the squared differences of influence. For AUC this is DeLong's test.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.blocks import Blocks
from veilboost.boosting.data import Floats
from veilboost.boosting.evaluation import curves, segments
from veilboost.boosting.evaluation.curves import Gain, Points, Tenths
from veilboost.boosting.evaluation.means import Functions, Linear, Sums, aggregate
from veilboost.boosting.evaluation.ranking import Ranking, rank, rank_classes
from veilboost.boosting.evaluation.rounding import POINT, Aggregate, open_rounded
from veilboost.boosting.evaluation.samples import Sample
from veilboost.boosting.metrics import MeanAbsolute, Metric, MultiError, RootMeanSquare
from veilboost.boosting.objectives.base import Objective
from veilboost.mpc.rings import WIDE
from veilboost.mpc.shared import Shared

Flags = NDArray[np.bool_]

_INFLUENCE_POINT = 88
_SQUARED_POINT = 48


@dataclass(frozen=True)
class Measurement:
    value: float | None  # None where these rows do not have the measure.
    rounding: float = 0.0  # The most by which the value is off.
    size: float = 1.0  # No row's influence is more than a few times this.
    influence: tuple[Linear, Functions] | None = None

    def complement(self) -> "Measurement":
        return replace(self, value=None if self.value is None else 1 - self.value)

    def own_influence(self) -> Floats:
        """For each row, in a party's session with itself."""
        assert self.influence
        linear, functions = self.influence
        values = np.concatenate([[one.reveal("metrics") for one in block] for block in functions], axis=2)
        return np.asarray(((linear.coefficients * values).sum(axis=0) + linear.constant).sum(axis=0))


class Judge:
    """Every party makes one, and all but the label party find nothing. `margin` is (outputs, rows)."""

    roc: Points
    _tenths: Tenths
    _places: Shared  # (outputs, rows): each row's share of the weight that scores lower.

    def __init__(self, objective: Objective, sample: Sample, margin: Shared) -> None:
        self._objective, self._sample, self._session = objective, sample, margin.session
        self._label_party = objective.plan.label_party
        self._blocks = blocks = Blocks(margin.session, margin.shape[1], 16 * len(margin))
        self._activations = blocks.map(lambda block: objective.activate(margin[:, blocks.rows[block]]), 64)
        metrics = list(objective.metrics(objective.plan.params).values())
        if objective.task == "regression":
            self.measures = self._of_numbers(margin, metrics)
        else:
            self.measures = self._of_classes(margin, metrics[0])

    @property
    def calibration(self) -> Points:
        return list(self._tenths.values())

    @property
    def gains(self) -> list[Gain]:
        """Of one label of two classes."""
        return curves.gains(self.roc, self._tenths) if self.roc and len(self._places) == 1 else []

    def by_segment(self, slots: NDArray[np.intp]) -> segments.Figures:
        return segments.measure(
            self._objective, self._blocks, self._sample, self._places, self._functions, slots
        )

    def _of_numbers(self, margin: Shared, metrics: list[Metric]) -> dict[str, Measurement]:
        objective, sample = self._objective, self._sample
        self._places = rank(objective, margin, sample).places()[0]
        self.roc, (self._tenths, _) = [], self._calibrate()
        squares = self._functions(rmse := RootMeanSquare(objective))
        deviance = next((metric for metric in metrics if metric.is_deviance), None)
        found = {"deviance": self._mean(deviance)} if deviance else {}
        return found | {
            "r2": self._unexplained(rmse, squares).complement(),
            "rmse": self._mean(rmse, squares),
            "mae": self._mean(MeanAbsolute(objective)),
        }

    def _of_classes(self, margin: Shared, loss: Metric) -> dict[str, Measurement]:
        ranking = rank_classes(self._objective, margin, self._sample)
        places = ranking.places()
        self._places = places[0]
        self.roc = curves.roc(self._label_party, self._blocks, self._sample, self._places)
        if self._objective.task == "binary":
            found = {
                "auc": self._auc(ranking, places),
                "ks": self._by_output(ranking.ks(), self._sample.ranked)[0],
            }
            self._tenths, error = self._calibrate()
        else:
            found = {"accuracy": self._mean(MultiError()).complement(), "auc": self._auc(ranking, places)}
            self._tenths, error = curves.calibration_of_likeliest(
                self._objective, self._blocks, self._sample, margin
            )
        return found | {"logloss": self._mean(loss), "calibration": Measurement(error)}

    def _calibrate(self) -> tuple[Tenths, float]:
        scores = self._blocks.map(lambda block: self._objective.shared_scores(self._activations[block]), 64)
        return curves.calibration(
            self._objective, self._blocks, self._sample, self._places, Shared.concatenate(scores, 1)
        )

    def _functions(self, metric: Metric) -> Functions:
        rows, truth = self._blocks.rows, self._sample.truth
        return self._blocks.map(
            lambda block: metric.functions(self._activations[block], truth[rows[block]]), 64
        )

    def _mean(self, metric: Metric, functions: Functions | None = None) -> Measurement:
        functions, sample = functions or self._functions(metric), self._sample
        linear = Linear.of(metric, sample)
        sums = Sums(self._session, self._label_party, self._blocks, [linear])
        mean = aggregate(metric, sample, sums.of(functions).sum(1), sums.units[0])
        value = float(open_rounded(self._label_party, [mean])[0][0])
        size = max(abs(value), mean.floor)
        centred = linear + sample.weights * -(value ** (1 + metric.root)) / len(linear.constant)
        influence = centred * (1 / (2 * size)) if metric.root else centred
        return Measurement(value, mean.rounding(value), size, (influence, functions))

    def _by_output(self, values: Shared, counted: Flags, unit: float = 1) -> tuple[Measurement, Floats]:
        """The mean of the outputs that count, and each output's value (outputs, 1)."""
        shares = Aggregate(values, self._sample.step, unit=unit)
        (each,) = open_rounded(self._label_party, [shares])
        size = max(1.0, float(np.abs(each).max()))
        mean = float(each[counted].mean()) if counted.any() else None
        return Measurement(mean, shares.rounding(float(np.abs(each).max())), size), each[:, None]

    def _unexplained(self, rmse: Metric, squares: Functions) -> Measurement:
        """One less R², for the outputs whose labels vary."""
        sample = self._sample
        labels, weights = sample.truth.labels, sample.weights
        spreads = (labels - sample.mean_labels) ** 2 * weights
        varies = sample.varies
        inverse = np.divide(1, spreads.sum(axis=1), out=np.zeros(len(labels)), where=varies)[:, None]
        linear = Linear.of(rmse, sample) * (len(labels) * inverse)
        sums = Sums(self._session, self._label_party, self._blocks, [linear])
        found, each = self._by_output(sums.of(squares)[0], varies, sums.units[0])
        influence = (linear + -each * spreads * inverse) * (1 / max(varies.sum(), 1))
        return replace(found, influence=(influence, squares))

    def _auc(self, ranking: Ranking, places: Shared) -> Measurement:
        """A positive's part is the share of negatives below it, and a negative's that of positives above."""
        sample = self._sample
        found, each = self._by_output(ranking.auc(), sample.ranked)
        (negatives, positives), share = sample.by_class(), sample.mean_labels
        coefficients = np.stack([positives - negatives, -share * positives - (1 - share) * negatives])
        linear = Linear(coefficients, negatives - (negatives + positives) * each)
        functions = [list(places[:, :, rows]) for rows in self._blocks.rows]
        return replace(found, influence=(linear * sample.per_ranked, functions))

    def deviation(self, own: Measurement, rival: Measurement | None) -> float:
        """The standard deviation of the difference between two models. Only the label party has the rival.

        Terms may wrap around, since only their sum for a row is rounded, and that is small.
        """
        assert own.influence
        session, (linear, functions) = self._session, own.influence
        size = max(own.size, rival.size if rival else 0)
        constant = (linear.constant.sum(axis=0) - (rival.own_influence() if rival else 0)) / size

        def add_squares(block: int) -> Shared:
            rows = self._blocks.rows[block]

            def term(number: int) -> Shared:
                function, own = functions[block][number], linear.coefficients[number, :, rows] / size
                return (
                    Shared.input(session, own, _INFLUENCE_POINT - function.point, WIDE) * function.widened()
                )

            terms = Shared.concatenate(session.map(term, range(len(functions[block])))).sum(0)
            difference = terms + Shared.input(session, constant[rows], _INFLUENCE_POINT, WIDE)
            return difference.rounded(_SQUARED_POINT).squared().sum(0)

        variance = Shared.stack(self._blocks.map(add_squares, 64)).sum(0).rounded(POINT)
        deviation = Aggregate(variance, self._sample.step, size / 4, size**2, root=True)
        return float(open_rounded(self._label_party, [deviation])[0][0])

"""The rows behind a metric, and the guards that keep a metric from being one person's score.

The label party applies them in plaintext, with the largest `min_metric_rows` of all parties. A guard that
looks at labels never refuses a job, since a partner that chooses its own table would learn from the refusal.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Floats
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.evaluation.rounding import STEP
from veilboost.boosting.metrics import Truth
from veilboost.boosting.objectives.base import Objective

_CLASS_SHARE = 0.1  # Of min_metric_rows, for each class of an AUC.
_BAND_SHARE = 0.05  # Of min_metric_rows, for a point of the calibration curve.
_FEW_ROWS, _MOST_OF_THE_PULL = 3, 0.95
_COARSEST_STEP = 0.5


@dataclass(frozen=True)
class Sample:
    """At the label party the weights sum to 1. Elsewhere they are 0, and so is whatever they multiply."""

    truth: Truth
    weights: Floats
    persons: NDArray[np.intp]  # A number for each row. The guards count a person's rows as one.
    pulls: tuple[Floats, ...] = ()  # Each (outputs, rows): how far a row's margin can move a metric.
    least_rows: int = 0
    name: str = ""

    @staticmethod
    def of(
        name: str,
        objective: Objective,
        truth: Truth,
        weights: Floats,
        persons: NDArray[np.intp],
        first_margins: Floats,
    ) -> "Sample":
        """At the label party."""
        least, pulls = max(objective.plan.min_metric_rows, 1), objective.pulls(truth.labels, first_margins)
        sample = Sample(truth, weights / (weights.sum() or 1), persons, tuple(pulls), least, name)
        if sample.people < least:
            raise OwnDataError(
                "too few rows behind a metric",
                f"the weights of the {name} rows are worth {sample.people:,} people of equal weight, and "
                f"the parties' policies need {least:,}; add people or even out the weights",
            )
        return sample

    @staticmethod
    def blank(outputs: int, rows: int) -> "Sample":
        return Sample(Truth.blank(outputs, rows), np.zeros(rows), np.zeros(rows, np.intp))

    def __getitem__(self, rows: NDArray[np.intp]) -> "Sample":
        own = self.truth[rows], self.weights[rows], self.persons[rows]
        return Sample(*own, tuple(pull[:, rows] for pull in self.pulls), self.least_rows, self.name)

    def within(self, chosen: NDArray[np.bool_]) -> "Sample":
        """The same rows, of which only the chosen ones have a weight."""
        weights = self.weights * chosen
        return replace(self, weights=weights / (weights.sum() or 1))

    @property
    def people(self) -> int:
        """How many people of equal weight the rows are worth."""
        each = _by_person(self.weights, self.persons)
        return round(1 / float(each @ each)) if each.any() else 0

    @cached_property
    def heaviest(self) -> float:
        """The most that a person counts for: the weight, or 1 if a few decide a metric."""
        if any(_is_dominated(_by_person(np.abs(pull) * self.weights, self.persons)) for pull in self.pulls):
            return 1
        return float(_by_person(self.weights, self.persons).max())

    @property
    def step(self) -> float:
        """Of the rounding: as much coarser as the heaviest person outweighs one of `min_metric_rows`."""
        return min(STEP * max(1, self.least_rows * self.heaviest), _COARSEST_STEP) * self.truth.known

    @property
    def mean_labels(self) -> Floats:
        """(outputs, 1)"""
        return (self.truth.labels @ self.weights)[:, None]

    @property
    def notes(self) -> list[str]:
        if self.step <= 2 * STEP:
            return []
        return [
            f"A few people outweigh the other {self.name} rows, by their weights, labels or base margins. To "
            f"hide their scores, the joint model's metrics there are rounded to about {self.step:.1%}."
        ]

    @property
    def varies(self) -> NDArray[np.bool_]:
        """The outputs that have more than one label."""
        labels = self.truth.labels
        return np.asarray((labels != labels[:, [self.weights.argmax()]]) @ self.weights > 0)

    def least_band(self, task: str) -> float:
        """The least weight of the rows behind a point of the calibration curve.

        Where a few people's labels stand out, the points' mean labels would show which tenth they are in.
        """
        deviations = _by_person(np.abs(self.truth.labels - self.mean_labels) * self.weights, self.persons)
        exposed = (
            not self.ranked.all() if task == "binary" else task == "regression" and _is_dominated(deviations)
        )
        return min(max(_BAND_SHARE * self.least_rows - 0.5, 0) * (1 if exposed else self.heaviest), 2)

    def grains(self) -> Floats:
        """(2, outputs): the heaviest person's share of each class whose rows differ in weight, or else 0.

        A finer sum of a band's weights could tell which of the class are in that band.
        """
        weights = self.by_class()
        uneven = weights.min(axis=2, where=weights > 0, initial=1) < weights.max(axis=2)
        return np.asarray(_by_person(weights, self.persons).max(axis=2) * uneven * (self.least_rows > 1))

    @cached_property
    def ranked(self) -> NDArray[np.bool_]:
        """The outputs that have an AUC."""
        return np.asarray(self.by_class().any(axis=(0, 2)))

    @property
    def per_ranked(self) -> float:
        """The factor from a sum over those outputs to their mean."""
        return 1 / max(int(self.ranked.sum()), 1)

    def by_class(self) -> Floats:
        """(2, outputs, rows): the weights of the negative and of the positive rows, each summing to 1.

        They are 0 for an output with too few people in a class, whose AUC would be their ranks.
        """
        weights = np.stack([1 - self.truth.labels, self.truth.labels]) * self.weights
        totals = weights.sum(axis=2, keepdims=True)
        heaviest = _by_person(weights, self.persons).max(axis=2, keepdims=True)
        enough = (totals > (_CLASS_SHARE * self.least_rows - 0.5) * heaviest).all(axis=0)
        return np.asarray(weights / np.where(enough & totals.all(axis=0), totals, np.inf))


def _by_person(values: Floats, persons: NDArray[np.intp]) -> Floats:
    """Sums along the last axis."""
    return np.apply_along_axis(partial(np.bincount, persons), -1, values).astype(np.float64)


def _is_dominated(pulls: Floats) -> bool:
    """Whether the scores of a few people would explain nearly all that is unknown about a sum."""
    squares = np.sort((pulls / np.maximum(pulls.max(axis=1, keepdims=True), 1e-300)) ** 2)
    return bool((squares[:, -_FEW_ROWS:].sum(axis=1) > _MOST_OF_THE_PULL * squares.sum(axis=1)).any())

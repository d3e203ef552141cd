"""Evaluation metrics, each written so that only its aggregate is opened.

A metric is a sum over rows of shared functions of the margin, times coefficients that the label party works
out in plaintext from its labels, plus a constant of its own.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from veilboost.boosting.data import Floats
from veilboost.boosting.precision import times
from veilboost.mpc.argmax import IGNORED_BITS, first_largest
from veilboost.mpc.division import logarithm
from veilboost.mpc.exponential import exponential, shifted_exponentials
from veilboost.mpc.rings import WIDE
from veilboost.mpc.shared import Shared
from veilboost.mpc.sigmoid import sigmoid

Terms = tuple[list[Floats | float], Floats | float]


@dataclass(frozen=True)
class Truth:
    """At the label party: the true margin is `offset + scale·margin` for the shared one."""

    labels: Floats
    offset: Floats
    scale: Floats


class Metric(ABC):
    averages_outputs = True

    @abstractmethod
    def functions(self, margin: Shared) -> list[Shared]:
        """Each (outputs, rows), and below 2^60."""

    @abstractmethod
    def terms(self, truth: Truth) -> Terms:
        """A row's coefficient for each function, and its constant."""

    def finish(self, mean: float) -> float:
        return mean


class ScoreLink(Protocol):
    """An objective's class, as far as metrics of scores need it."""

    def shared_scores(self, margin: Shared) -> Shared: ...

    def score_line(self, offset: Floats, scale: Floats) -> tuple[Floats | float, Floats | float]: ...


class RootMeanSquare(Metric):
    def __init__(self, link: ScoreLink) -> None:
        self._link = link

    def functions(self, margin: Shared) -> list[Shared]:
        score = self._link.shared_scores(margin)
        return [score.squared(), score]

    def terms(self, truth: Truth) -> Terms:
        slope, intercept = self._link.score_line(truth.offset, truth.scale)
        miss = intercept - truth.labels
        return [slope**2, 2 * slope * miss], miss**2

    def finish(self, mean: float) -> float:
        return math.sqrt(max(mean, 0))


class LogLoss(Metric):
    """ln(1 + e^m) - y·m"""

    def functions(self, margin: Shared) -> list[Shared]:
        return [sigmoid(margin, integral=True)[2], margin]

    def terms(self, truth: Truth) -> Terms:
        return [1.0, -truth.labels], 0.0


class Error(Metric):
    def functions(self, margin: Shared) -> list[Shared]:
        return [Shared.count(margin > 0, WIDE)]

    def terms(self, truth: Truth) -> Terms:
        return [1 - 2 * truth.labels], truth.labels


class MultiLogLoss(Metric):
    """The label picks its class's entry of ln Σ e^m - m."""

    averages_outputs = False

    def functions(self, margin: Shared) -> list[Shared]:
        shift, powers = shifted_exponentials(margin)
        return [shift + logarithm(powers.sum(0), 1 / 2, 2 * len(margin)) - margin]

    def terms(self, truth: Truth) -> Terms:
        return [truth.labels], 0.0


class MultiError(Metric):
    averages_outputs = False

    def functions(self, margin: Shared) -> list[Shared]:
        by_row = margin.rearranged(np.transpose).widened().at(margin.point + IGNORED_BITS + 1)
        return [Shared.count(first_largest(by_row, by_row).rearranged(np.transpose), WIDE)]

    def terms(self, truth: Truth) -> Terms:
        return [-truth.labels], truth.labels


class LogLinkLoss(Metric):
    """The negative log-likelihood or the deviance of a Tweedie family. Power 1 is Poisson and 2 is gamma.

    The loss is ∫ e^((2 - ρ)m) dm - y·∫ e^((1 - ρ)m) dm, and the deviance twice its excess over m = ln y.
    """

    def __init__(self, power: float, deviance: bool = False) -> None:
        self._rates, self._deviance = (2 - power, 1 - power), deviance

    def functions(self, margin: Shared) -> list[Shared]:
        return margin.session.map(lambda k: exponential(times(margin, k)) if k else margin, self._rates)

    def terms(self, truth: Truth) -> Terms:
        y, factor = truth.labels, 2 if self._deviance else 1
        signs, coefficients, constant = (np.ones(1), -y), [], np.zeros_like(y)
        log_y = np.log(y, out=np.zeros_like(y), where=y > 0)
        for k, sign in zip(self._rates, signs, strict=True):
            coefficients.append(factor * sign * (np.exp(k * truth.offset) / k if k else 1.0))
            constant += 0 if k else sign * truth.offset
            if self._deviance:
                constant -= np.where(y > 0, sign * (np.exp(k * log_y) / k if k else log_y), 0)
        if self._rates[1] == 0 and not self._deviance:
            counts, positions = np.unique(y, return_inverse=True)
            constant += np.array([math.lgamma(count + 1) for count in counts])[positions].reshape(y.shape)
        return [*coefficients], factor * constant

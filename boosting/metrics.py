"""Evaluation metrics, each written so that only its aggregate is opened.

A metric is a mean over rows of shared functions of the margin, times coefficients that the label party works
out in plaintext from its labels, plus a constant of its own.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Floats
from veilboost.boosting.precision import MARGIN_POINT, times
from veilboost.mpc.argmax import first_largest
from veilboost.mpc.bits import Bits
from veilboost.mpc.division import logarithm
from veilboost.mpc.exponential import exponential, shifted_exponentials
from veilboost.mpc.rings import WIDE
from veilboost.mpc.shared import Shared

Terms = tuple[list[Floats | float], Floats | float]

_LARGEST_MISS = 2.0**28
_SQUARE_POINT = 24
_POWER_POINT = 48


@dataclass(frozen=True)
class Truth:
    """What the label party knows of some rows. For a shared margin m, the true one is offset + scale·m."""

    labels: Floats  # (outputs, rows)
    offset: Floats  # (outputs, rows)
    scale: Floats  # (outputs, 1)
    known: bool = True

    @staticmethod
    def blank(outputs: int, rows: int) -> "Truth":
        """What the other parties hold in its place."""
        zeros = np.broadcast_to(0.0, (outputs, rows))
        return Truth(zeros, zeros, np.ones((outputs, 1)), known=False)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> "Truth":
        return replace(self, labels=self.labels[:, rows], offset=self.offset[:, rows])


@dataclass(frozen=True)
class Activation:
    """Shared margins, with what both one round's metrics and the next round's gradients need of them."""

    margin: Shared
    sigmoid: Shared | None = None  # p, p(1 - p) and, if the job has metrics, ln(1 + e^m).


class Metric(ABC):
    """Lower is better."""

    averages_outputs = True
    # Whether it grows with the labels, and so is rounded to significant digits and not to decimal places.
    in_label_units = False
    # Whether it is the square root of the mean.
    root = False
    is_deviance = False

    @abstractmethod
    def functions(self, activation: Activation, truth: Truth) -> list[Shared]:
        """Each (outputs, rows) and below 1.6·2^59, with a point of at most 64 and integers below 2^84."""

    @abstractmethod
    def terms(self, truth: Truth) -> Terms:
        """A row's coefficient for each function, and its constant."""


class ScoreLink(Protocol):
    """An objective's class, as far as metrics of scores need it."""

    def shared_scores(self, activation: Activation) -> Shared: ...

    def score_line(self, offset: Floats, scale: Floats) -> tuple[Floats | float, Floats | float]: ...


class _OfResiduals(Metric):
    """A score's error is slope·(residual + excess). The residual is shared, so it keeps small errors.

    The excess is what the label party keeps back of a label that lies very far from its first score.
    """

    in_label_units = True

    def __init__(self, link: ScoreLink) -> None:
        self._link = link

    def _parts(self, truth: Truth) -> tuple[Floats | float, Floats, Floats]:
        """The slope, what the residual adds to the shared score, and the excess."""
        slope, intercept = self._link.score_line(truth.offset, truth.scale)
        miss = (intercept - truth.labels) / slope * truth.known
        near = miss.clip(-_LARGEST_MISS, _LARGEST_MISS)
        return slope, near, miss - near

    def _residual(self, activation: Activation, truth: Truth) -> Shared:
        score = self._link.shared_scores(activation)
        return score + Shared.input(score.session, self._parts(truth)[1], MARGIN_POINT, WIDE)


class RootMeanSquare(_OfResiduals):
    root = True

    def functions(self, activation: Activation, truth: Truth) -> list[Shared]:
        residual = self._residual(activation, truth)
        square = residual.squared()
        whole = square.rounded(_SQUARE_POINT)
        return [whole, square - whole, residual]

    def terms(self, truth: Truth) -> Terms:
        slope, _, excess = self._parts(truth)
        return [slope**2, slope**2, 2 * slope**2 * excess], (slope * excess) ** 2


class MeanAbsolute(_OfResiduals):
    def functions(self, activation: Activation, truth: Truth) -> list[Shared]:
        residual = self._residual(activation, truth)
        return [residual - residual * (residual.modulo(64) < 0) * 2]

    def terms(self, truth: Truth) -> Terms:
        slope, _, excess = self._parts(truth)
        return [slope], slope * np.abs(excess)


class LogLoss(Metric):
    """ln(1 + e^m) - y·m"""

    def functions(self, activation: Activation, truth: Truth) -> list[Shared]:
        assert activation.sigmoid
        return [activation.sigmoid[2], activation.margin]

    def terms(self, truth: Truth) -> Terms:
        return [1.0, -truth.labels], 0.0


class Error(Metric):
    def functions(self, activation: Activation, truth: Truth) -> list[Shared]:
        return [Shared.count(activation.margin > 0, WIDE)]

    def terms(self, truth: Truth) -> Terms:
        return [1 - 2 * truth.labels], truth.labels


def log_softmax(margin: Shared) -> Shared:
    shift, powers = shifted_exponentials(margin)
    return margin - shift - logarithm(powers.sum(0), 1 / 2, 2 * len(margin))


def likeliest(margin: Shared) -> Bits:
    """One-hot (classes, rows)."""
    return first_largest(margin.rearranged(np.transpose)).rearranged(np.transpose)


class MultiLogLoss(Metric):
    averages_outputs = False

    def functions(self, activation: Activation, truth: Truth) -> list[Shared]:
        return [log_softmax(activation.margin)]

    def terms(self, truth: Truth) -> Terms:
        return [-truth.labels], 0.0


class MultiError(Metric):
    averages_outputs = False

    def functions(self, activation: Activation, truth: Truth) -> list[Shared]:
        return [Shared.count(likeliest(activation.margin), WIDE)]

    def terms(self, truth: Truth) -> Terms:
        return [-truth.labels], truth.labels


class LogLinkLoss(Metric):
    """The negative log-likelihood or the deviance of a Tweedie family. Power 1 is Poisson and 2 is gamma.

    The loss is ∫ e^((2 - ρ)m) dm - y·∫ e^((1 - ρ)m) dm, and the deviance twice its excess over m = ln y.
    """

    in_label_units = True

    def __init__(self, power: float, deviance: bool = False) -> None:
        self._rates, self.is_deviance = (2 - power, 1 - power), deviance

    def functions(self, activation: Activation, truth: Truth) -> list[Shared]:
        margin = activation.margin
        return margin.session.map(
            lambda k: exponential(times(margin, k)).rounded(_POWER_POINT) if k else margin, self._rates
        )

    def terms(self, truth: Truth) -> Terms:
        y, factor = truth.labels, 2 if self.is_deviance else 1
        signs, coefficients, constant = (np.ones(1), -y), [], np.zeros_like(y)
        log_y = np.log(y, out=np.zeros_like(y), where=y > 0)
        for k, sign in zip(self._rates, signs, strict=True):
            coefficients.append(factor * sign * (np.exp(k * truth.offset) / k if k else 1.0))
            constant += 0 if k else sign * truth.offset
            if self.is_deviance:
                constant -= np.where(y > 0, sign * (np.exp(k * log_y) / k if k else log_y), 0)
        if self._rates[1] == 0 and not self.is_deviance:
            counts, positions = np.unique(y, return_inverse=True)
            constant += np.array([math.lgamma(count + 1) for count in counts])[positions].reshape(y.shape)
        return [*coefficients], factor * constant

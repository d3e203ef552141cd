"""Logistic and softmax losses. abs(g) and h are at most a row's weight, so their sums need no check."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Floats, Targets
from veilboost.boosting.metrics import (
    Activation,
    Error,
    LogLoss,
    Metric,
    MultiError,
    MultiLogLoss,
    RootMeanSquare,
    log_softmax,
)
from veilboost.boosting.objectives.base import Encoding, Gradients, Objective
from veilboost.boosting.params import Params
from veilboost.boosting.precision import MARGIN_POINT
from veilboost.mpc.exponential import softmax
from veilboost.mpc.rings import WIDE
from veilboost.mpc.shared import Shared
from veilboost.mpc.sigmoid import sigmoid

_LEAST_PROBABILITY = 1e-6


class Logistic(Objective):
    label_range = "from 0 to 1"
    shares_first_margin = True
    gradient_bytes = 275
    largest_exported_margin = 2.0

    @staticmethod
    def scores(margin: Floats) -> Floats:
        return np.exp(-np.logaddexp(0, -margin))

    @staticmethod
    def margin_of(score: Floats) -> Floats:
        inside = np.clip(score, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return np.log(inside / (1 - inside))

    @staticmethod
    def shared_scores(activation: Activation) -> Shared:
        assert activation.sigmoid
        return activation.sigmoid[0].rounded(MARGIN_POINT, WIDE)

    @staticmethod
    def score_line(offset: Floats, scale: Floats) -> tuple[float, float]:
        return 1, 0

    @classmethod
    def exported(cls, params: Params, outputs: int) -> tuple[str, str, dict[str, float]]:
        name = "binary:logistic" if cls.task == "binary" else "reg:logistic"
        return name, "reg_loss_param", {"scale_pos_weight": 1}

    @classmethod
    def metrics(cls, params: Params) -> dict[str, Metric]:
        return {"rmse": RootMeanSquare(cls), "logloss": LogLoss(), "error": Error()}

    @staticmethod
    def accepts(labels: NDArray[np.floating]) -> NDArray[np.bool_]:
        return (labels >= 0) & (labels <= 1)

    @classmethod
    def problems(cls, params: Params) -> Iterator[str]:
        yield from super().problems(params)
        if params.base_score is not None and not 0 < params.base_score < 1:
            yield f"base_score is a probability for {params.objective}; give a value between 0 and 1"

    def activate(self, margin: Shared) -> Activation:
        return Activation(margin, sigmoid(margin, integral=bool(self.plan.metrics)))

    def base_margin(self, targets: Targets) -> Floats:
        if targets.scale_pos_weight == 1:
            return super().base_margin(targets)
        # One Newton step from a margin of zero.
        return 4 * self._mean_label(targets) - 2

    def encode(self, labels: Floats, weights: Floats, margin: Floats, scale: Floats) -> Encoding:
        return self._encode_weighted(labels, weights)

    def gradients(self, activation: Activation, constants: list[Shared]) -> Gradients:
        assert activation.sigmoid
        p, slope = activation.sigmoid[:2]
        return Gradients(self._weigh(Shared.stack([p - constants[0], slope]), constants))


class BinaryLogistic(Logistic):
    task = "binary"
    ranking_metrics = ("auc", "ks")
    tie_tolerance = 2.0**-24  # Rounding parts two leaves of equal weight by less.

    @classmethod
    def metrics(cls, params: Params) -> dict[str, Metric]:
        return {"logloss": LogLoss(), "error": Error(), "rmse": RootMeanSquare(cls)}


class Softmax(Objective):
    task = "multiclass"
    ranking_metrics = ("auc",)
    tie_tolerance = 2.0**-24  # Rounding parts equal rows' logarithms by less.
    shares_first_margin = True
    gradient_bytes = 760

    @staticmethod
    def scores(margin: Floats) -> Floats:
        return np.asarray(np.exp(margin - np.logaddexp.reduce(margin, axis=0)))

    @staticmethod
    def margin_of(score: Floats) -> Floats:
        return score

    @staticmethod
    def shared_scores(activation: Activation) -> Shared:
        return softmax(activation.margin).rounded(MARGIN_POINT, WIDE)

    @staticmethod
    def score_line(offset: Floats, scale: Floats) -> tuple[float, float]:
        return 1, 0

    @classmethod
    def exported(cls, params: Params, outputs: int) -> tuple[str, str, dict[str, float]]:
        """Both names score with probabilities here, which XGBoost does only for this one."""
        return "multi:softprob", "softmax_multiclass_param", {"num_class": outputs}

    @classmethod
    def metrics(cls, params: Params) -> dict[str, Metric]:
        return {"mlogloss": MultiLogLoss(), "merror": MultiError()}

    @staticmethod
    def ranking_keys(margin: Shared) -> Shared:
        return log_softmax(margin)

    def pulls(self, labels: Floats, margin: Floats) -> list[Floats]:
        p = self.scores(margin)
        return [1 - (p * values).sum(axis=0, keepdims=True) for values in (labels, p)]

    def labels(self, targets: Targets) -> Floats:
        return targets.one_hot

    def base_margin(self, targets: Targets) -> Floats:
        logs = np.log(self._mean_label(targets) + _LEAST_PROBABILITY)
        return np.asarray(logs - logs.mean())

    def encode(self, labels: Floats, weights: Floats, margin: Floats, scale: Floats) -> Encoding:
        return self._encode_weighted(labels, weights)

    def gradients(self, activation: Activation, constants: list[Shared]) -> Gradients:
        p = softmax(activation.margin)
        return Gradients(self._weigh(Shared.stack([p - constants[0], (p - p.squared()) * 2]), constants))

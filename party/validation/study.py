"""The label party's side of a hold-out: choosing the rows before training, and the report after it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Targets
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.evaluation.judging import Judge
from veilboost.boosting.evaluation.validation import Contest
from veilboost.boosting.model import ModelPart
from veilboost.party.tables import Table
from veilboost.party.validation import splitting
from veilboost.party.validation.report import render
from veilboost.party.validation.result import Comparison, Curves, Validation
from veilboost.services.specs import TrainSpec

History = Sequence[dict[str, float]]

_SHARE_SLACK = 0.05
_TITLES = {
    "auc": "AUC",
    "ks": "KS",
    "logloss": "log loss",
    "calibration": "calibration error",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
}
_HIGHER_IS_BETTER = ("auc", "ks", "accuracy", "r2")


class Study:
    """The table's first extra column, if it has one, is the one to hold out by."""

    def __init__(self, table: Table, rows: NDArray[np.intp], targets: Targets, spec: TrainSpec) -> None:
        assert spec.holdout and spec.params
        self._spec, self._params, self._share = spec, spec.params, spec.holdout
        self._by = table.extras[0].name if table.extras else None
        if table.extras:
            held_out = splitting.by_column(table.extras[0], rows, spec.holdout)
        else:
            held_out = splitting.at_random(table, rows, targets, spec.holdout, spec.params.seed)
        if not targets.sample_weights[held_out].any():
            raise OwnDataError(
                splitting.UNUSABLE_HOLDOUT, "Every held-out row has a weight of 0. Give some a weight."
            )
        self.targets = replace(targets, held_out=held_out)
        self._held = int(held_out.sum())
        self._trained = len(rows) - self._held

    def files(self, contest: Contest, part: ModelPart, own_history: History, metric: str) -> dict[str, bytes]:
        """`metric` is that of the learning curves."""

        def curves(judge: Judge, history: History) -> Curves:
            train, holdout = (
                [values[key] for values in history if key in values]
                for key in (f"train-{metric}", f"holdout-{metric}")
            )
            return Curves(roc=judge.roc, calibration=judge.calibration, train=train, holdout=holdout)

        validation = Validation(
            label_party=self._spec.label_party,
            trained_rows=self._trained,
            held_out_rows=self._held,
            held_out_by=self._by,
            metrics=comparisons(contest),
            learning_metric=metric,
            joint=curves(contest.joint, part.history),
            alone=curves(contest.alone, own_history),
            notes=self._notes(contest),
        )
        return {
            "validation.json": validation.model_dump_json().encode(),
            "report.html": render(validation, self._spec, part).encode(),
        }

    def _notes(self, contest: Contest) -> list[str]:
        notes, share, sample = [], self._held / (self._held + self._trained), contest.sample
        if self._by and abs(share - self._share) > _SHARE_SLACK:
            notes.append(
                f"{share:.0%} of the rows were held out and not {self._share:.0%}, to keep equal values of "
                f"{self._by} together."
            )
        if "auc" in contest.joint.measures and not sample.ranked.all():
            notes.append(
                "A class has too few held-out rows for an AUC, given min_metric_rows. Hold out more."
            )
        if "r2" in contest.joint.measures and not sample.varies.all():
            notes.append("A label has one value in all held-out rows, and so no R². Hold out more.")
        if not contest.joint.calibration:
            notes.append("There is no calibration curve, since it would show where a few people stand.")
        if self._params.early_stopping_rounds:
            notes.append("Rows that also decide when to stop make both models look a little too good.")
        return [*notes, *sample.notes]


def comparisons(contest: Contest) -> dict[str, Comparison]:
    return {
        name: Comparison(
            title=_TITLES.get(name, name),
            higher_is_better=name in _HIGHER_IS_BETTER,
            joint=one.value,
            alone=alone,
            interval=contest.intervals.get(name),
        )
        for name, one in contest.joint.measures.items()
        if one.value is not None and (alone := contest.alone.measures[name].value) is not None
    }

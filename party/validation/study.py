"""The label party's side of a hold-out: choosing the rows before training, and the report after it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Targets
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.evaluation.judging import Judge
from veilboost.boosting.evaluation.segments import Figures
from veilboost.boosting.evaluation.validation import Contest, Intervals, Segmented
from veilboost.boosting.plans import TrainingPlan
from veilboost.party.tables import Table
from veilboost.party.tables.check import span
from veilboost.party.tables.text import listed
from veilboost.party.validation import provenance, splitting
from veilboost.party.validation.report import render
from veilboost.party.validation.result import Band, Curves, Period, Segment, Validation
from veilboost.services.comparison import Comparison
from veilboost.services.specs import TrainSpec
from veilboost.services.steps import Validate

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
    def __init__(self, table: Table, rows: NDArray[np.intp], targets: Targets, spec: TrainSpec) -> None:
        assert spec.holdout and spec.params
        self._spec, self._params, self._share = spec, spec.params, spec.holdout
        self._table, self._rows = table, rows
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
        self._held_out, self._held = held_out, int(held_out.sum())
        self._trained = len(rows) - self._held

        self.segments = None  # Each row's, with 0 for a missing value.
        if table.segments:
            self.segments = np.nan_to_num(table.segments[0].values[rows] + 1).astype(np.intp)

    def validation(self, contest: Contest, history: History, own_history: History, metric: str) -> Validation:
        """`metric` is that of the learning curves."""

        def curves(judge: Judge, history: History) -> Curves:
            train, holdout = (
                [values[key] for values in history if key in values]
                for key in (f"train-{metric}", f"holdout-{metric}")
            )
            return Curves(roc=judge.roc, calibration=judge.calibration, train=train, holdout=holdout)

        return Validation(
            label_party=self._spec.label_party,
            trained_rows=self._trained,
            held_out_rows=self._held,
            held_out_by=self._by,
            metrics=comparisons(contest.joint, contest.alone, contest.intervals),
            partners=self._partners(contest),
            learning_metric=metric,
            joint=curves(contest.joint, history),
            alone=curves(contest.alone, own_history),
            notes=self._notes(contest),
            gains=self._gains(contest.joint),
            periods=[self._period("Training", ~self._held_out), self._period("Held out", self._held_out)],
            segmented_by=next((column.name for column in self._table.segments), None),
            segments=self._segments(contest.segments) if contest.segments else [],
        )

    def files(
        self, found: Validation, plan: TrainingPlan, told: Validate, fingerprint: str, key: bytes
    ) -> dict[str, bytes]:
        """`key` is a secret that outlasts the job."""
        table, rows = self._table, self._rows
        found.sources = provenance.sources(table, rows, self._spec, told, fingerprint)
        found.holdout_mark = provenance.holdout_mark(table, rows, self.targets, key)
        return {
            "validation.json": found.model_dump_json().encode(),
            "report.html": render(found, self._spec, plan, table, self.targets).encode(),
        }

    def _partners(self, contest: Contest) -> dict[str, dict[str, Comparison]]:
        """Without an only partner, the model is the label party's own."""
        spec, own = self._spec, (contest.alone, contest.intervals)
        return {
            partner: comparisons(contest.joint, *contest.without.get(spec.parties.index(partner), own))
            for partner in (spec.partners if spec.partner_gains else ())
        }

    def _describe(self, name: str, chosen: NDArray[np.bool_]) -> dict[str, Any]:
        labels, weights = self.targets.labels, self.targets.sample_weights * chosen
        has_mean = len(labels) == 1 and not self._params.multiclass and weights.any()
        mean = np.average(labels[0], weights=weights) if has_mean else None
        return {"name": name, "rows": int(chosen.sum()), "mean_label": mean}

    def _period(self, name: str, chosen: NDArray[np.bool_]) -> Period:
        spans = (span(column.take(self._rows[chosen])) for column in self._table.extras)
        return Period(**self._describe(name, chosen), span=next(spans, None))

    def _gains(self, judge: Judge) -> list[Band]:
        if not (gains := judge.gains):
            return []
        labels, weights = self.targets.labels[0], self.targets.sample_weights * self._held_out
        so_far = np.array([(0, 0), *(one[1:] for one in gains)]) * (weights @ (1 - labels), weights @ labels)
        counts = np.diff(so_far if self._table.weights else so_far.round(), axis=0).tolist()
        return [
            Band(goods=goods, bads=bads, mean_score=one.score)
            for one, (goods, bads) in zip(gains, counts, strict=True)
        ]

    def _segments(self, found: Segmented) -> list[Segment]:
        """By name, and then the pooled ones."""
        assert self.segments is not None
        names, segments = ("(missing)", *(self._table.segments[0].categories or ())), []
        for slot, code in sorted(enumerate(found.named), key=lambda pair: pair[1]):
            segments.append((slot, names[code], self._held_out & (self.segments == code)))
        rest = self._held_out & ~np.isin(self.segments, found.named)
        if self.targets.sample_weights[rest].any():
            pooled = listed([names[code] for code in np.unique(self.segments[rest])], 4)
            segments.append((len(found.named), f"Pooled: {pooled}", rest))

        def own(figures: Figures, slot: int) -> dict[str, float]:
            return {key: values[slot] for key, values in figures.items() if not np.isnan(values[slot])}

        return [
            Segment(
                **self._describe(name, chosen), joint=own(found.joint, slot), alone=own(found.alone, slot)
            )
            for slot, name, chosen in segments
        ]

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
        slots = contest.segments.slots if contest.segments else np.empty(0, np.intp)
        step = max((sample.within(slots == slot).step for slot in np.unique(slots)), default=0)
        if step > 2 * sample.step:
            notes.append(
                "A few people outweigh the rest of a segment. To hide their scores, the joint model's "
                f"figures by segment are rounded to about {step:.1%}."
            )
        return [*notes, *sample.notes]


def comparisons(joint: Judge, rival: Judge, intervals: Intervals) -> dict[str, Comparison]:
    return {
        name: Comparison(
            title=_TITLES.get(name, name),
            higher_is_better=name in _HIGHER_IS_BETTER,
            joint=one.value,
            alone=alone,
            interval=intervals.get(name),
        )
        for name, one in joint.measures.items()
        if one.value is not None and (alone := rival.measures[name].value) is not None
    }

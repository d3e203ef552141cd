"""The label party's side of a hold-out: choosing the rows before training, and judging the model after it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.binning import Binned
from veilboost.boosting.data import Floats, Targets
from veilboost.boosting.errors import DataError
from veilboost.boosting.model import ModelPart
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.prediction import Scores
from veilboost.party.tables import Table
from veilboost.party.tables.scores import ScoreSheet
from veilboost.party.validation import baseline, splitting
from veilboost.party.validation.metrics import Sample
from veilboost.party.validation.report import render
from veilboost.party.validation.result import Curves, Validation
from veilboost.services.specs import TrainSpec

_SHARE_SLACK = 0.05


@dataclass(frozen=True)
class Outcome:
    files: dict[str, bytes]
    sheet: ScoreSheet  # The held-out people, in the order of the file.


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
            raise DataError(
                splitting.UNUSABLE_HOLDOUT, "Every held-out row has a weight of 0. Give some a weight."
            )
        self.targets = replace(targets, held_out=held_out)
        self._trained = np.flatnonzero(~held_out)
        self._held = np.flatnonzero(held_out)[np.argsort(rows[held_out])]
        self._id_name, self._ids = table.id_name, table.ids[rows[self._held]]

    def conclude(
        self, binned: Binned, part: ModelPart, scores: Scores, check: Callable[[], object] = lambda: None
    ) -> Outcome:
        """`scores` are the finished model's, for all common rows. `check` raises if the job has ended."""
        params, targets = self._params, self.targets
        labels = targets.one_hot if params.multiclass else targets.labels
        trained, held = (
            Sample(labels[:, rows], targets.sample_weights[rows], params)
            for rows in (self._trained, self._held)
        )
        metric = (params.round_metrics or objective_class(params.objective).metric_names(params)[:1])[-1]
        joint = scores.values[:, self._held]
        alone, *own_losses = self._train_alone(binned, part, labels, metric, trained, held, check)
        losses = ([values[f"{rows}-{metric}"] for values in part.history] for rows in ("train", "holdout"))

        def curves(of: Floats, train: list[float], holdout: list[float]) -> Curves:
            return Curves(roc=held.roc(of), calibration=held.calibration(of)[0], train=train, holdout=holdout)

        validation = Validation(
            label_party=self._spec.label_party,
            trained_rows=len(self._trained),
            held_out_rows=len(self._held),
            held_out_by=self._by,
            metrics=held.compare(joint, alone),
            learning_metric=metric,
            joint=curves(joint, *losses),
            alone=curves(alone, *own_losses),
            notes=self._notes(binned, held),
        )
        files = {
            "validation.json": validation.model_dump_json().encode(),
            "report.html": render(validation, self._spec, part).encode(),
        }
        names = (*scores.names, *("alone" + name.removeprefix("score") for name in scores.names))
        return Outcome(files, ScoreSheet(self._id_name, self._ids, names, np.concatenate([joint, alone])))

    def _train_alone(
        self,
        binned: Binned,
        part: ModelPart,
        labels: Floats,
        metric: str,
        trained: Sample,
        held: Sample,
        check: Callable[[], object],
    ) -> tuple[Floats, list[float], list[float]]:
        """The held-out scores and both learning curves. With early stopping it keeps its own best round."""
        assert part.link
        params, patience = self._params, self._params.early_stopping_rounds
        first = part.link.margins(np.zeros(labels.shape), self.targets.base_margin)
        train: list[float] = []
        holdout: list[float] = []
        kept = 0
        for scores in islice(baseline.boost(binned, self.targets, labels, first, params), params.rounds):
            check()
            train.append(trained.loss(metric, scores[:, self._trained]).value)
            holdout.append(held.loss(metric, latest := scores[:, self._held]).value)
            if not (patience and kept) or holdout[-1] < holdout[kept - 1]:
                best, kept = latest, len(holdout)
            elif len(holdout) - kept >= patience:
                break
        return best, train[:kept], holdout[:kept]

    def _notes(self, binned: Binned, held: Sample) -> list[str]:
        notes, party = [], self._spec.label_party
        share = len(self._held) / (len(self._held) + len(self._trained))
        if self._by and abs(share - self._share) > _SHARE_SLACK:
            notes.append(
                f"{share:.0%} of the rows were held out and not {self._share:.0%}, to keep equal values of "
                f"{self._by} together."
            )
        if not all(held.mixed):
            metric = "AUC" if held.has_classes else "R²"
            notes.append(
                f"A class or label has one value in all held-out rows, and so no {metric}. Hold out more."
            )
        if self._params.early_stopping_rounds:
            notes.append("Rows that also decide when to stop make both models look a little too good.")
        if options := baseline.unapplied(self._params, binned):
            notes.append(f"The model of {party} alone was grown without {', '.join(options)}.")
        return notes

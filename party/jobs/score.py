"""Scoring every common row of the label party's data set."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.costs import estimate_scoring
from veilboost.boosting.disclosure.reasons import make_predictor
from veilboost.boosting.model import ModelPart
from veilboost.boosting.plans import ScoringPlan
from veilboost.boosting.prediction import Predictor, Scores
from veilboost.party.alignment import Alignment
from veilboost.party.attempt import PartyAttempt
from veilboost.party.tables import Table
from veilboost.party.tables.scores import ScoreSheet
from veilboost.services.metrics import SCORED_ROWS
from veilboost.services.specs import ScoreSpec
from veilboost.services.steps import Scored, Step


class Scorer:
    """Scores with one model part, any number of times, in a session of its own."""

    def __init__(self, attempt: PartyAttempt, part: ModelPart, reasons: bool) -> None:
        self._attempt, self._part, self._reasons = attempt, part, reasons
        self._predictor: Predictor | None = None

    def score(self, table: Table, rows: NDArray[np.intp], charge: bool = True) -> Scores | None:
        """`charge` counts the rows against the budget."""
        attempt, ledger, policy = self._attempt, self._attempt.party.ledger, self._attempt.config.policy
        plan = attempt.expect(ScoringPlan)
        memory = estimate_scoring(plan, len(attempt.spec.parties), self._reasons).party_memory_bytes
        margin = table.base_margin(rows, plan.shape.outputs) if attempt.is_label_party else None
        # Charged only once every party has accepted, since a job that waits for memory asks many times.
        ledger.check_rows(len(rows) * charge, policy)
        attempt.accept(plan, memory, rows=len(rows), shape=self._part.shape)
        if charge:
            ledger.charge_rows(len(rows), policy)
        spec = attempt.spec
        self._predictor = self._predictor or make_predictor(
            attempt.new_session(), self._part, spec.label_index, spec.parties, self._reasons
        )
        scores = self._predictor.predict(plan, table.take(rows), margin)
        SCORED_ROWS.inc(len(rows))
        return scores


def steps(attempt: PartyAttempt, spec: ScoreSpec) -> Iterator[Step]:
    model = attempt.load(spec.base)
    yield from attempt.open(model)
    alignment = Alignment(attempt, features=model.part.used_features)
    table, rows = alignment.table, (yield from alignment.rows())
    scores = Scorer(attempt, model.part, spec.reasons).score(table, rows)
    report = Scored(cost=attempt.cost())  # on record before anyone can fetch them
    if scores:
        sheet = ScoreSheet.from_matched(table.id_name, table.ids, rows, scores.names, scores.values)
        attempt.party.results.save_scores(spec.id, sheet)
    attempt.done = True
    yield report

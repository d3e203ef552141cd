"""Scoring every common row of the label party's data set."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.costs import estimate_scoring
from veilboost.boosting.data import Column, Floats
from veilboost.boosting.disclosure.reasons import Reasons
from veilboost.boosting.model import ModelPart
from veilboost.boosting.plans import ScoringPlan
from veilboost.boosting.prediction import Scores, predict
from veilboost.party.alignment import Alignment
from veilboost.party.attempt import PartyAttempt
from veilboost.party.tables import Table
from veilboost.party.tables.scores import ScoreSheet
from veilboost.services.metrics import SCORED_ROWS
from veilboost.services.specs import ScoreSpec
from veilboost.services.steps import Scored, Step

Predict = Callable[[ScoringPlan, Sequence[Column], Floats | None], Scores | None]


class Scorer:
    """Scores with one model part, any number of times, in a session of its own."""

    def __init__(self, attempt: PartyAttempt, part: ModelPart, reasons: bool) -> None:
        self._attempt, self._part, self._reasons = attempt, part, reasons
        self._predict: Predict | None = None

    def score(self, table: Table, rows: NDArray[np.intp]) -> Scores | None:
        attempt, ledger, policy = self._attempt, self._attempt.party.ledger, self._attempt.config.policy
        plan = attempt.expect(ScoringPlan)
        memory = estimate_scoring(plan, len(attempt.spec.parties), self._reasons).party_memory_bytes
        margin = table.base_margin(rows, plan.shape.outputs) if attempt.is_label_party else None
        # Charged only once every party has accepted, since a job that waits for memory asks many times.
        ledger.check_rows(len(rows), policy)
        attempt.accept(plan, memory, rows=len(rows), shape=self._part.shape)
        ledger.charge_rows(len(rows), policy)
        self._predict = self._predict or self._start()
        scores = self._predict(plan, table.take(rows), margin)
        SCORED_ROWS.inc(len(rows))
        return scores

    def _start(self) -> Predict:
        session, spec = self._attempt.new_session(), self._attempt.spec
        if self._reasons:
            return Reasons(session, self._part, spec.label_index, spec.parties).predict
        return lambda plan, columns, margin: predict(session, plan, self._part, columns, margin)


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

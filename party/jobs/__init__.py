"""A party's side of each kind of job. `coordinator/jobs/` has the other side, under the same names."""

from collections.abc import Iterator
from typing import assert_never

from veilboost.party.attempt import PartyAttempt
from veilboost.party.jobs import export, importance, lookup, score, screen, train
from veilboost.services.specs import ExportSpec, ImportanceSpec, LookupSpec, ScoreSpec, ScreenSpec, TrainSpec
from veilboost.services.steps import Step


def steps(attempt: PartyAttempt) -> Iterator[Step]:
    """The party's reports."""
    match spec := attempt.spec:
        case TrainSpec():
            return train.Training(attempt, spec).steps()
        case ScreenSpec():
            return screen.steps(attempt, spec)
        case ScoreSpec():
            return score.steps(attempt, spec)
        case LookupSpec():
            return lookup.steps(attempt, spec)
        case ImportanceSpec():
            return importance.steps(attempt, spec)
        case ExportSpec():
            return export.steps(attempt, spec)
        case _:
            assert_never(spec)

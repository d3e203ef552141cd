"""The coordinator's side of each kind of job. `party/jobs/` has the other side, under the same names.

In each, `specify` turns a caller's request into the job that the parties are asked to agree to.
"""

from typing import assert_never

from veilboost.coordinator.driver import Driver
from veilboost.coordinator.jobs import export, importance, score, screen, train
from veilboost.services.specs import ExportSpec, ImportanceSpec, QueuedSpec, ScoreSpec, ScreenSpec, TrainSpec


def drive(driver: Driver, spec: QueuedSpec) -> None:
    """Take one attempt to its end."""
    match spec:
        case TrainSpec():
            train.drive(driver, spec)
        case ScreenSpec():
            screen.drive(driver, spec)
        case ScoreSpec():
            score.drive(driver, spec)
        case ImportanceSpec():
            importance.drive(driver, spec)
        case ExportSpec():
            export.drive(driver, spec)
        case _:
            assert_never(spec)

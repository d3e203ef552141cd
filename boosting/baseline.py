"""The model that the label party can train by itself: the same trainer, in a session of one party."""

from collections.abc import Callable
from contextlib import suppress

from veilboost.boosting.binning import Binned
from veilboost.boosting.data import Targets
from veilboost.boosting.errors import RangeError
from veilboost.boosting.evaluation.validation import Judged
from veilboost.boosting.plans import TrainingPlan
from veilboost.boosting.training import Trainer, declare
from veilboost.mpc.solo import SoloSession


def train_alone(
    plan: TrainingPlan, binned: Binned, targets: Targets, check: Callable[[], object] = lambda: None
) -> tuple[Judged, tuple[dict[str, float], ...]]:
    """Its margins and each round's metrics. It stops early by the held-out rows, or if it diverges.

    `check` raises if the job has ended.
    """
    params = plan.params
    own = TrainingPlan.of([declare(binned, targets, params)], rows=plan.rows, label_party=0, params=params)
    trainer = Trainer(SoloSession(), own, binned, targets)
    (judged,) = trainer.judged
    with suppress(RangeError):
        while not trainer.finished:
            check()
            trainer.boost()
            (judged,) = trainer.judged
    return judged, trainer.model.history

"""The models that a joint one is compared with: the label party's own, and one without each partner."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from veilboost.boosting.binning import Binned, candidate_step
from veilboost.boosting.data import Targets
from veilboost.boosting.errors import RangeError
from veilboost.boosting.evaluation.validation import Judged
from veilboost.boosting.params import Params
from veilboost.boosting.plans import TrainingPlan
from veilboost.boosting.training import Trainer, declare
from veilboost.mpc.solo import SoloSession


def train_alone(
    plan: TrainingPlan,
    binned: Binned,
    targets: Targets,
    check: Callable[[], object] = lambda: None,
    jobs: Sequence[Params] = (),
) -> tuple[Judged, tuple[dict[str, float], ...]]:
    """Its margins and each round's metrics. It stops early by the held-out rows, or if it diverges.

    It is the same trainer, in a session of one party. `check` raises if the job has ended. If several
    `jobs` grew the joint model, it takes the parameters of each for the `rounds` that it added.
    """
    binning = plan.params.model_dump(include={"max_bin", "max_cat_to_onehot"})
    start = None
    with suppress(RangeError):
        for added in jobs or [plan.params]:
            done = start.shape.rounds if start else 0
            params = added.model_copy(update=binning | {"rounds": done + added.rounds})
            own = TrainingPlan.of(
                [declare(binned, targets, params, start=start)],
                rows=plan.rows,
                label_party=0,
                params=params,
                inherited_rounds=done,
                rounds_done=done,
            )
            trainer = Trainer(SoloSession(), own, binned, targets, start)
            (judged,) = trainer.judged
            while not trainer.finished:
                check()
                trainer.boost()
                (judged,) = trainer.judged
            start = trainer.model
    return judged, trainer.model.history


def plans_without(plan: TrainingPlan) -> dict[int, TrainingPlan]:
    """By the partner that brings no columns. Without an only partner, the model is the label party's own."""
    parties, step = range(len(plan.candidates)), candidate_step(plan.params)
    anew = {"evaluation_rows": (), "rounds_done": 0, "stages": ()}
    return {
        absent: plan.model_copy(
            update=anew | {"candidates": (*plan.candidates[:absent], step, *plan.candidates[absent + 1 :])}
        )
        for absent in parties
        if plan.partner_gains and len(parties) > 2 and absent != plan.label_party
    }

"""Judging the finished model, in a session of its own: the dealer cannot know when training will stop."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.evaluation import segments
from veilboost.boosting.evaluation.judging import Judge
from veilboost.boosting.evaluation.ranking import rank_classes
from veilboost.boosting.evaluation.rounding import Aggregate, open_rounded
from veilboost.boosting.evaluation.samples import Sample
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.objectives.base import Objective
from veilboost.boosting.plans import TrainingPlan
from veilboost.boosting.precision import MARGIN_POINT
from veilboost.mpc.dealer import DealerSession
from veilboost.mpc.gathering import Gathering
from veilboost.mpc.rings import Words
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Shared
from veilboost.mpc.solo import SoloSession

_DEVIATIONS = 1.96


@dataclass(frozen=True)
class Judged:
    """A set of rows as training left it: a share of the margins, and what the label party knows."""

    objective: Objective
    margins: Words  # (outputs, rows)
    sample: Sample
    held_out: NDArray[np.bool_]


@dataclass(frozen=True)
class Segmented:
    named: list[int]  # The segment in each of the first slots. The next slot pools the others.
    slots: NDArray[np.intp]  # Each held-out row's.
    joint: segments.Figures
    alone: segments.Figures


@dataclass(frozen=True)
class Contest:
    """The joint model against the label party's own, on the held-out rows."""

    joint: Judge
    alone: Judge
    intervals: dict[str, tuple[float, float]]  # 95% confidence intervals of joint - alone.
    sample: Sample
    segments: Segmented | None = None


@dataclass
class Findings:
    """Empty but at the label party."""

    contest: Contest | None = None
    metrics: dict[str, float] = field(default_factory=dict)  # Keyed like "eval0-auc".


def validate(
    session: Session,
    plan: TrainingPlan,
    sets: Sequence[Judged],
    alone: Judged | None,
    segment_of: NDArray[np.intp] | None = None,
) -> Findings:
    """`sets` are those of `plan.validated_sets`.

    The label party brings its own model's held-out margins and, if the plan is segmented, each row's segment.
    """
    findings = Findings()
    for number, rows in zip(plan.validated_sets, sets, strict=True):
        margin = Shared(session, rows.margins, MARGIN_POINT)
        if number == 0:
            findings.contest = _contest(rows, margin, alone, segment_of)
            continue
        ranking, names = rank_classes(rows.objective, margin, rows.sample), plan.params.ranking_metrics
        totals = [
            Aggregate(ranking.metric(name).sum(0), rows.sample.step, unit=rows.sample.per_ranked)
            for name in names
        ]
        for name, value in zip(names, open_rounded(plan.label_party, totals), strict=True):
            if rows.sample.ranked.any():
                findings.metrics[f"eval{number - 1}-{name}"] = float(value[0])
    return findings


def _contest(
    rows: Judged, margin: Shared, alone: Judged | None, segment_of: NDArray[np.intp] | None
) -> Contest | None:
    plan = rows.objective.plan
    gathering = Gathering(margin.session, plan.label_party, rows.held_out, plan.held_out_rows)
    sample, rival = rows.sample[gathering.rows], None
    joint = Judge(rows.objective, sample, gathering.of(margin))
    if alone:
        own = Shared(SoloSession(), alone.margins.take(gathering.rows, axis=1), MARGIN_POINT)
        rival = Judge(alone.objective, replace(sample, truth=alone.sample.truth[gathering.rows]), own)
    intervals = {}
    for name, one in joint.measures.items():
        if one.influence:
            other = rival.measures[name] if rival else None
            reach = _DEVIATIONS * joint.deviation(one, other) + one.rounding
            if other and one.value is not None and other.value is not None:
                intervals[name] = one.value - other.value - reach, one.value - other.value + reach
    segmented = None
    if plan.segmented:
        codes = np.zeros_like(gathering.rows) if segment_of is None else segment_of[gathering.rows]
        named, slots = segments.pool(sample, codes)
        figures = joint.by_segment(slots)
        segmented = Segmented(named, slots, figures, rival.by_segment(slots)) if rival else None
    return Contest(joint, rival, intervals, sample, segmented) if rival else None


def deal_validation(session: DealerSession, plan: TrainingPlan) -> None:
    objective, sizes = objective_class(plan.params.objective)(plan), (plan.rows, *plan.evaluation_rows)
    shapes = [(plan.outputs, sizes[number]) for number in plan.validated_sets]
    blanks = [
        Judged(objective, np.zeros(shape, np.uint64), Sample.blank(*shape), np.zeros(shape[1], np.bool_))
        for shape in shapes
    ]
    validate(session, plan, blanks, None)
    session.flush()

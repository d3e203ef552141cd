"""Judging the finished model, in a session of its own: the dealer cannot know when training will stop."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.evaluation import segments
from veilboost.boosting.evaluation.judging import Judge, Measurement
from veilboost.boosting.evaluation.means import Linear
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

Intervals = dict[str, tuple[float, float]]  # By metric: 95% confidence intervals of joint - rival.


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
    intervals: Intervals
    sample: Sample
    segments: Segmented | None
    without: dict[int, tuple[Judge, Intervals]]  # The joint model against one without each of these parties.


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
    without: Mapping[int, Judged] = {},
) -> Findings:
    """`sets` are those of `plan.validated_sets`, and `without` has the held-out rows of `plans_without`.

    The label party brings its own model's held-out margins and, if the plan is segmented, each row's segment.
    """
    findings = Findings()
    for number, rows in zip(plan.validated_sets, sets, strict=True):
        margin = Shared(session, rows.margins, MARGIN_POINT)
        if number == 0:
            findings.contest = _contest(rows, margin, alone, segment_of, without)
        else:
            findings.metrics |= ranking_metrics(f"eval{number - 1}", rows.objective, margin, rows.sample)
    return findings


def ranking_metrics(part: str, objective: Objective, margin: Shared, sample: Sample) -> dict[str, float]:
    """The job's AUC and KS, keyed like "eval0-auc". At the label party, if each class has enough rows."""
    ranking, names = rank_classes(objective, margin, sample), objective.plan.params.ranking_metrics
    totals = [Aggregate(ranking.metric(name).sum(0), sample.step, unit=sample.per_ranked) for name in names]
    opened = zip(names, open_rounded(objective.plan.label_party, totals), strict=True)
    return {f"{part}-{name}": float(value[0]) for name, value in opened if sample.ranked.any()}


def _contest(
    rows: Judged,
    margin: Shared,
    alone: Judged | None,
    segment_of: NDArray[np.intp] | None,
    without: Mapping[int, Judged],
) -> Contest | None:
    plan = rows.objective.plan
    gathering = Gathering(margin.session, plan.label_party, rows.held_out, plan.held_out_rows)
    sample, rival = rows.sample[gathering.rows], None
    joint = Judge(rows.objective, sample, gathering.of(margin))
    if alone:
        own = Shared(SoloSession(), alone.margins.take(gathering.rows, axis=1), MARGIN_POINT)
        rival = Judge(alone.objective, replace(sample, truth=alone.sample.truth[gathering.rows]), own)
    intervals, others, segmented = _intervals(joint, rival, shared=False), {}, None
    for party, theirs in without.items():
        margins = gathering.of(Shared(margin.session, theirs.margins, MARGIN_POINT))
        other = Judge(theirs.objective, theirs.sample[gathering.rows], margins)
        others[party] = other, _intervals(joint, other, shared=True)
    if plan.segmented:
        codes = np.zeros_like(gathering.rows) if segment_of is None else segment_of[gathering.rows]
        named, slots = segments.pool(sample, codes)
        figures = joint.by_segment(slots)
        segmented = Segmented(named, slots, figures, rival.by_segment(slots)) if rival else None
    return Contest(joint, rival, intervals, sample, segmented, others) if rival else None


def _intervals(joint: Judge, rival: Judge | None, shared: bool) -> Intervals:
    """Of a rival that is not shared, only the label party has the measures, and they are not rounded."""
    intervals = {}
    for name, one in joint.measures.items():
        if one.influence:
            other = rival.measures[name] if rival else None
            own, plain = (_less(one, other), None) if other and shared else (one, other)
            reach = _DEVIATIONS * joint.deviation(own, plain) + own.rounding
            if other and one.value is not None and other.value is not None:
                intervals[name] = one.value - other.value - reach, one.value - other.value + reach
    return intervals


def _less(one: Measurement, other: Measurement) -> Measurement:
    """The rounding and the influence of their difference."""
    assert one.influence and other.influence
    (own, own_functions), (theirs, their_functions) = one.influence, other.influence
    linear = Linear(np.concatenate([own.coefficients, -theirs.coefficients]), own.constant - theirs.constant)
    functions = [[*first, *second] for first, second in zip(own_functions, their_functions, strict=True)]
    return Measurement(None, one.rounding + other.rounding, max(one.size, other.size), (linear, functions))


def deal_validation(session: DealerSession, plan: TrainingPlan, without: Iterable[int] = ()) -> None:
    objective, sizes = objective_class(plan.params.objective)(plan), (plan.rows, *plan.evaluation_rows)
    shapes = [(plan.outputs, sizes[number]) for number in plan.validated_sets]
    blanks = [
        Judged(objective, np.zeros(shape, np.uint64), Sample.blank(*shape), np.zeros(shape[1], np.bool_))
        for shape in shapes
    ]
    validate(session, plan, blanks, None, without=dict.fromkeys(without, blanks[0]))
    session.flush()

"""A model's figures in each segment of the held-out rows. Only the label party knows the segments.

Every job computes as many slots, and an empty one costs what a full one does. So the other members learn
neither the segments' sizes nor their number.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.blocks import Blocks
from veilboost.boosting.data import Floats
from veilboost.boosting.evaluation.curves import score_scale
from veilboost.boosting.evaluation.means import Functions, Linear, Sums, aggregate
from veilboost.boosting.evaluation.ranking import Ranking
from veilboost.boosting.evaluation.rounding import Aggregate, open_rounded
from veilboost.boosting.evaluation.samples import Sample
from veilboost.boosting.metrics import Activation, Metric, RootMeanSquare, Terms, Truth
from veilboost.boosting.objectives.base import Objective
from veilboost.mpc.rings import WIDE
from veilboost.mpc.shared import Shared

Figures = dict[str, Floats]  # A value for each slot, and NaN where it is withheld.

SLOTS = 16
_TOP_FIFTH = 0.8 - 2.0**-30


class _MeanScore(Metric):
    def __init__(self, objective: Objective, centre: float) -> None:
        self._objective, self._centre = objective, centre

    def functions(self, activation: Activation, truth: Truth) -> list[Shared]:
        return [self._objective.shared_scores(activation)]

    def terms(self, truth: Truth) -> Terms:
        slope, intercept = self._objective.score_line(truth.offset, truth.scale)
        return [slope], intercept - self._centre


def pool(sample: Sample, codes: NDArray[np.intp]) -> tuple[list[int], NDArray[np.intp]]:
    """The segments that get a slot each, heaviest first, and each row's slot. The rest share the next.

    A slot needs enough people, of whom no few decide a metric. The rest's figures follow from the others and
    the whole, so the lightest segments join the rest until it passes too.
    """

    def passes(part: Sample) -> bool:
        return part.people >= sample.least_rows and (part.heaviest < 1 or part.step <= sample.step)

    sizes = np.bincount(codes, sample.weights)
    heaviest = np.argsort(-sizes, kind="stable")[: min(SLOTS, np.count_nonzero(sizes))].tolist()
    named = [code for code in heaviest if passes(sample.within(codes == code))]
    while named and (rest := sample.within(~np.isin(codes, named))).people:
        if passes(rest) and len(named) < SLOTS:
            break
        named.pop()
    slots = np.full(len(sizes), len(named))
    slots[named] = range(len(named))
    return named, slots[codes]


def measure(
    objective: Objective,
    blocks: Blocks,
    sample: Sample,
    places: Shared,
    functions_of: Callable[[Metric], Functions],
    slots: NDArray[np.intp],
) -> Figures:
    """The loss, for classes the AUC, and of a single output the mean score and the share in the top fifth.

    All slots are rounded as coarsely as the one that needs it most, since each follows from the others.
    """
    session, label_party = places.session, objective.plan.label_party
    parts = [sample.within(slots == slot) for slot in range(SLOTS)]
    step = max(one.step for one in (sample, *parts))

    def add(functions: Functions, linears: Sequence[Linear]) -> list[Aggregate]:
        sums = Sums(session, label_party, blocks, linears)
        totals = zip(sums.of(functions).sum(1), sums.units, strict=True)
        return [Aggregate(total, step, unit=unit) for total, unit in totals]

    def means(metric: Metric) -> list[Aggregate]:
        totals = add(functions_of(metric), [Linear.of(metric, part) for part in parts])
        return [replace(aggregate(metric, sample, one.values, one.unit), step=step) for one in totals]

    def opened(totals: Sequence[Aggregate]) -> Floats:
        return np.concatenate(open_rounded(label_party, totals))

    if objective.task == "regression":
        figures = {"rmse": opened(means(RootMeanSquare(objective)))}
    else:
        inside = _places_in_segment(places, parts, slots)
        auc = opened(add([[inside[:, rows]] for rows in blocks.rows], list(map(_auc, parts))))
        figures = {
            "auc": np.where([part.ranked.any() for part in parts], auc, np.nan),
            "logloss": opened(means(next(iter(objective.metrics(objective.plan.params).values())))),
        }
    if len(places) == 1:
        centre, unit = score_scale(objective, sample)
        scores = means(_MeanScore(objective, centre))
        top = blocks.map(lambda block: [Shared.count(places[:, blocks.rows[block]] >= _TOP_FIFTH, WIDE)])
        shares = [Linear(part.weights[None, None], np.zeros(places.shape)) for part in parts]
        figures["score"] = centre + opened([replace(one, floor=unit) for one in scores])
        figures["top_fifth"] = opened(add(top, shares))
    return figures


def _places_in_segment(places: Shared, parts: Sequence[Sample], slots: NDArray[np.intp]) -> Shared:
    """Each row's place in its own segment, plus 1 for each earlier one. One sort serves all segments."""
    keys = places + Shared.input(places.session, np.broadcast_to(2 * slots, places.shape), places.point)
    weights = np.broadcast_to(sum(part.weights for part in parts), (1, *places.shape))
    return Ranking(keys, weights, tolerance=0).places()[0]


def _auc(part: Sample) -> Linear:
    """By how much the positives' mean place exceeds the negatives', plus a half."""
    negatives, positives = part.by_class()
    return Linear((positives - negatives)[None], positives / 2) * part.per_ranked

"""The ROC, calibration and gains, from sums over bands of rows by score. Equal scores stay in one band."""

from typing import NamedTuple

import numpy as np

from veilboost.boosting.blocks import Blocks
from veilboost.boosting.evaluation.ranking import SHARE_POINT, Ranking
from veilboost.boosting.evaluation.rounding import POINT, Aggregate, open_rounded
from veilboost.boosting.evaluation.samples import Sample
from veilboost.boosting.metrics import likeliest
from veilboost.boosting.objectives.base import Objective
from veilboost.boosting.precision import MARGIN_POINT
from veilboost.mpc.division import divide
from veilboost.mpc.exponential import exponential
from veilboost.mpc.rings import NARROW, WIDE
from veilboost.mpc.shared import Multiplicand, Shared

Points = list[tuple[float, float]]
Tenths = dict[int, tuple[float, float]]  # The mean score and label of those shown. 0 has the lowest scores.

ROC_BANDS = 20
CALIBRATION_BANDS = 10
_LEAST_BAND = 2.0**-20
_LEAST_UNIT = 1e-3  # Against the sizes of a score's slope and intercept.
_SLOPE_POINT, _INVERSE_POINT = 52, 30


class Gain(NamedTuple):
    """A band's mean score, and the shares of the negatives and of the positives in it and above it."""

    score: float | None
    negatives: float
    positives: float


def _up_to_bands(blocks: Blocks, places: Shared, values: Shared, bands: int) -> Shared:
    """(bands, k): the sums of values (k, outputs, rows) over each band and those below, for all outputs."""

    def add(block: int) -> Shared:
        own = values[:, :, blocks.rows[block]].reshape(len(values), -1)
        below = places[:, blocks.rows[block]].reshape(-1).below(*np.arange(1, bands) / bands - 2.0**-30)
        return Shared.concatenate([Multiplicand(own).times(below).sum(2), own.sum(1)[None]])

    return Shared.stack(blocks.map(add, 8 * bands * len(places))).sum(0)


def roc(label_party: int, blocks: Blocks, sample: Sample, places: Shared) -> Points:
    """False and true positive rates at each band's edge, rising. With several outputs, their means."""
    classes = Shared.input(places.session, sample.by_class() * sample.per_ranked, SHARE_POINT)
    above = 1 - _up_to_bands(blocks, places, classes, ROC_BANDS)[-2::-1].widened().at(POINT)
    steps = sample.grains().max(axis=1).clip(sample.step)
    shares = [Aggregate(above[:, kind], step) for kind, step in enumerate(steps)]
    rates = np.transpose(open_rounded(label_party, shares)).clip(0)
    if places.session.parties > 1:  # The grid has no point at 1.
        rates[rates > [1 - one.rounding(1) for one in shares]] = 1
    points = [(0.0, 0.0), *map(tuple, rates.tolist()), (1.0, 1.0)]
    return points if sample.ranked.any() else []


def gains(roc: Points, tenths: Tenths) -> list[Gain]:
    """From the highest scores down. It opens nothing: a band ends at a point of the ROC curve.

    A tenth with too few people for a point of its own joins a neighbour, which then has no mean score.
    """
    edges, bands, start = roc[:: -ROC_BANDS // CALIBRATION_BANDS], [], (0.0, 0.0)
    for tenth in sorted(tenths, reverse=True):
        stop = edges[0 if tenth == min(tenths) else tenth]
        alone = (start, stop) == (edges[tenth + 1], edges[tenth])
        bands.append(Gain(tenths[tenth][0] if alone else None, *stop))
        start = stop
    return bands


def score_scale(objective: Objective, sample: Sample) -> tuple[float, float]:
    """Where mean scores are counted from, and in what unit. For numbers, the labels' mean and spread."""
    truth = sample.truth
    if objective.task != "regression" or not truth.known:
        return 0.0, 1.0
    slope, intercept = objective.score_line(truth.offset, truth.scale)
    centre, weights = float(sample.mean_labels.mean()), sample.weights / len(truth.labels)
    sizes = np.abs(truth.labels - centre), _LEAST_UNIT * (slope + np.abs(intercept - centre))
    return centre, max(float(np.broadcast_to(weights * size, truth.labels.shape).sum()) for size in sizes)


def calibration(
    objective: Objective, blocks: Blocks, sample: Sample, places: Shared, scores: Shared
) -> tuple[Tenths, float]:
    """The mean score and label in each tenth, and their mean distance. Each output has tenths of its own.

    In the units of `score_scale`, a band's mean is below 2^40.
    """
    truth, session = sample.truth, places.session
    weights = np.broadcast_to(sample.weights / len(places), places.shape)
    slope, intercept = objective.score_line(truth.offset, truth.scale)
    centre, unit = score_scale(objective, sample)
    expected = (Shared.input(session, weights * slope / unit, _SLOPE_POINT, WIDE) * scores).rounded(
        SHARE_POINT
    )
    expected += Shared.input(session, weights * (intercept - centre) / unit, SHARE_POINT, WIDE)
    seen = Shared.input(session, weights * (truth.labels - centre) / unit, SHARE_POINT, WIDE)
    tenths, distance = _by_tenths(objective, blocks, sample, places, expected, seen)
    return {at: (centre + unit * x, centre + unit * y) for at, (x, y) in tenths.items()}, unit * distance


def calibration_of_likeliest(
    objective: Objective, blocks: Blocks, sample: Sample, margin: Shared
) -> tuple[Tenths, float]:
    """The same for each row's likeliest class: its probability, and whether it is the right one."""
    session, weights = margin.session, sample.weights

    def pick(block: int) -> Shared:
        """The logarithm of the probability, and the two values to be summed."""
        rows = blocks.rows[block]
        logs, chosen = objective.ranking_keys(margin[:, rows]), likeliest(margin[:, rows])
        key = (logs * chosen).sum(0)
        right = Shared.input(session, weights[rows] * sample.truth.labels[:, rows], SHARE_POINT) * chosen
        score = exponential(key).rounded(MARGIN_POINT) * Shared.input(
            session, weights[rows], _SLOPE_POINT, WIDE
        )
        return Shared.stack([key, score.rounded(SHARE_POINT, NARROW), right.sum(0)])

    keys, expected, seen = Shared.concatenate(blocks.map(pick, 64 * len(margin)), axis=1)[:, None]
    places = Ranking(keys, weights[None, None], objective.tie_tolerance).places()[0]
    return _by_tenths(objective, blocks, sample, places, expected.widened(), seen.widened())


def _by_tenths(
    objective: Objective, blocks: Blocks, sample: Sample, places: Shared, expected: Shared, seen: Shared
) -> tuple[Tenths, float]:
    """A band that ties leave with very few rows is not opened, since its mean would be their score."""
    session, label_party = places.session, objective.plan.label_party
    weights = Shared.input(
        session, np.broadcast_to(sample.weights / len(places), places.shape), SHARE_POINT, WIDE
    )
    running = _up_to_bands(blocks, places, Shared.stack([weights, expected, seen]), CALIBRATION_BANDS)
    sums = Shared.concatenate([running[:1], running[1:] - running[:-1]]).rearranged(np.transpose)
    sizes, gaps = sums[0].modulo(64), sums[1] - sums[2]
    shown = sizes >= Shared.input(session, sample.least_band(objective.task), SHARE_POINT) + _LEAST_BAND
    inverse = divide(Shared.public(session, 1, SHARE_POINT), sizes, _LEAST_BAND / 2, 2).rounded(
        _INVERSE_POINT, WIDE
    )
    means = (sums[1:] * (inverse * shown)).rounded(POINT)
    distance = (gaps - gaps * (gaps < 0) * 2).sum(0).at(POINT)
    steps = [sample.step] * 3
    if objective.task == "binary":
        heaviest = sample.grains() * [1 - sample.mean_labels[:, 0], sample.mean_labels[:, 0]]
        steps[1] = max(sample.step, CALIBRATION_BANDS * heaviest.max())
    x, y, error = open_rounded(label_party, list(map(Aggregate, (*means, distance), steps)))
    kept = np.flatnonzero(shown.reveal("metrics", label_party)).tolist()
    return {tenth: (float(x[tenth]), float(y[tenth])) for tenth in kept}, float(error[0])

"""XGBoost's `approx_contribs` on shares, for any grouping of the splits.

A node's mean is that of its leaves, weighted by cover. Each step down a row's path moves the mean, and the
split's group is credited with the move. The credits depend on the leaf alone, so a group's are one more
table of leaf weights.
"""

from collections.abc import Sequence

import numpy as np

from veilboost.boosting.data import Floats
from veilboost.boosting.disclosure import nodes
from veilboost.boosting.model import ModelPart, Trees
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.plans import ModelShape
from veilboost.boosting.precision import MARGIN_POINT, WEIGHT_POINT
from veilboost.boosting.prediction import Scores
from veilboost.mpc.bits import Bits
from veilboost.mpc.division import divide
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Multiplicand, Shared

LEAVES_AT_ONCE = 1 << 11
_DART_BITS = 50


def node_means(session: Session, trees: Trees, rounding: nodes.Rounding) -> Shared:
    """(trees, leaf size, nodes) mod 2^128, as integers below 2^56. With no split, the right child's."""
    cover, inner = nodes.nearest(nodes.covers(session, trees), rounding.cover_point), trees.divides.shape[1]
    divides = Bits.input(session, np.broadcast_to(trees.divides[:, None], (*cover.shape[:2], inner)))
    dart = np.rint(np.ldexp(trees.dart_weight, _DART_BITS)).astype(np.int64)[:, None, None]
    stored = Shared(session, trees.weights, MARGIN_POINT)
    left_share, leaves = session.together(
        lambda: divide(cover[..., 1::2], cover[..., :inner], rounding.noise) * divides,
        lambda: (stored.widened() * dart).shifted(-_DART_BITS).rounded(WEIGHT_POINT),
    )
    levels = [leaves]
    while count := levels[0].shape[2] // 2:
        left, right = levels[0][..., ::2], levels[0][..., 1::2]
        shift = (left - right) * left_share[..., count - 1 : 2 * count - 1]
        levels.insert(0, right + shift.rounded(WEIGHT_POINT))
    return Shared.concatenate(levels, axis=2)


def by_leaf(means: Shared, in_group: Bits) -> Shared:
    """(groups, trees, leaf size, leaves), from each split's group (trees, inner nodes, groups). Exact."""
    parents, groups = np.arange(means.shape[2] - 1) // 2, in_group.count
    moves = means[..., 1:] - means[..., parents]
    shape = (groups, *moves.shape)
    flags = in_group.rearranged(
        lambda bits: np.broadcast_to(bits.transpose(2, 0, 1)[:, :, None, parents], shape).reshape(groups, -1)
    )
    credited = Multiplicand(moves.reshape(1, -1)).times(flags).reshape(*shape)
    totals = credited[..., :2]
    while (count := 2 * totals.shape[3]) <= len(parents):
        totals = totals[..., parents[:count]] + credited[..., count - 2 : 2 * count - 2]
    return totals


def mean_sums(shape: ModelShape, roots: Shared, label_party: int) -> Floats:
    """Opens (outputs, 1), the sums of the roots' means (trees, leaf size)."""
    by_round = roots.reshape(shape.rounds, shape.groups, shape.parallel_trees, -1)
    sums = nodes.nearest(by_round.sum(2).sum(0).reshape(-1, 1), MARGIN_POINT)
    return sums.reveal("mean margin", label_party)


def with_reasons(
    part: ModelPart,
    parties: Sequence[str],
    label_party: int,
    sums: Floats,
    means: Floats,
    base_margin: Floats | None,
) -> Scores:
    """The scores, then the margins, biases and each party's reasons, at the label party.

    `sums` (parties, outputs, rows) are of the leaves, and then of each partner's credits.
    """
    link = part.link
    assert link
    margin, bias = (link.margins(values, base_margin) for values in (sums[0], means))
    partners = sums[1:] * np.array(link.scale)[:, None]
    # The label party's own reason is what remains, which saves a table.
    reasons = np.insert(partners, label_party, margin - bias - partners.sum(0), axis=0)
    scores = objective_class(part.shape.objective).scores(margin)
    kinds = ("score", "margin", "bias", *(f"reason_{party}" for party in parties))
    return Scores(
        tuple(kind + name.removeprefix("score") for kind in kinds for name in part.score_names),
        np.concatenate([scores, margin, np.broadcast_to(bias, margin.shape), *reasons]),
    )

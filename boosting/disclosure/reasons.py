"""Reason codes: what each party's splits add to a margin, as XGBoost's `approx_contribs` summed by party.

A node's mean is that of its leaves, weighted by cover. Each step down a row's path moves the mean, and the
party that owns the split is credited with the move. The credits depend on the leaf alone, so a party's are
one more table of leaf weights, which is summed as in scoring.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column, Floats
from veilboost.boosting.disclosure import nodes
from veilboost.boosting.leaves import LeafTables
from veilboost.boosting.model import ModelPart, Trees
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.plans import ScoringPlan
from veilboost.boosting.precision import LEAF_BITS, MARGIN_POINT, WEIGHT_POINT
from veilboost.boosting.prediction import Predictor, Scores
from veilboost.boosting.routing import SharedSplits
from veilboost.mpc.bits import Bits
from veilboost.mpc.division import divide
from veilboost.mpc.lookup import tabulate
from veilboost.mpc.rings import NARROW
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Multiplicand, Shared

_CREDIT_BITS = LEAF_BITS + 5  # Up to ten moves, each between two means of leaves.
_DART_BITS = 50
_LEAVES_AT_ONCE = 1 << 11


class Reasons(Predictor):
    """Making one prepares the tables, which then serve any number of calls in this session."""

    def __init__(self, session: Session, part: ModelPart, label_party: int, parties: Sequence[str]) -> None:
        super().__init__(session, part)
        self._parties = parties
        credits, self._mean_sums = _prepare(session, self._splits, label_party)
        tables = np.concatenate([part.trees.tables[None], credits])
        self._tables = LeafTables(session, part.shape, self._splits.numbers, tables, _CREDIT_BITS)

    def predict(
        self, plan: ScoringPlan, columns: Sequence[Column], base_margin: Floats | None = None
    ) -> Scores | None:
        """The scores, then the margins, biases and each party's reasons. None but at the label party."""
        part, link = self._part, self._part.link
        sums = self._sums(plan.rows, columns).reveal("scores and reasons", plan.label_party)
        if link is None:
            return None
        margin, bias = (link.margins(values, base_margin) for values in (sums[0], self._mean_sums))
        partners = sums[1:] * np.array(link.scale)[:, None]
        # The label party's own reason is what remains, which saves a table.
        reasons = np.insert(partners, plan.label_party, margin - bias - partners.sum(0), axis=0)
        scores = objective_class(plan.shape.objective).scores(margin)
        kinds = ("score", "margin", "bias", *(f"reason_{party}" for party in self._parties))
        return Scores(
            tuple(kind + name.removeprefix("score") for kind in kinds for name in part.score_names),
            np.concatenate([scores, margin, np.broadcast_to(bias, margin.shape), *reasons]),
        )


def make_predictor(
    session: Session, part: ModelPart, label_party: int, parties: Sequence[str], reasons: bool
) -> Predictor:
    return Reasons(session, part, label_party, parties) if reasons else Predictor(session, part)


def _prepare(session: Session, splits: SharedSplits, label_party: int) -> tuple[NDArray[np.uint64], Floats]:
    """The partners' tables (partners, trees, leaf size, leaves), and the roots' summed means (outputs, 1)."""
    part, shape = splits.part, splits.part.shape
    is_own = np.delete(np.arange(session.parties), label_party) == session.index
    owners = splits.describe(lambda own: own.own[:, None] & is_own)

    def prepare(run: slice) -> tuple[NDArray[np.uint64], Shared]:
        trees = part.trees[run]
        means = _node_means(session, trees)
        owned = owners[run].rearranged(lambda flags: flags.transpose(2, 0, 1))
        return tabulate(_credits(means, owned), MARGIN_POINT), means[..., 0]

    tables, roots = zip(*nodes.in_batches(session, part, prepare, _LEAVES_AT_ONCE), strict=True)
    by_round = Shared.concatenate(roots).reshape(shape.rounds, shape.groups, shape.parallel_trees, -1)
    sums = nodes.nearest(by_round.sum(2).sum(0).reshape(-1, 1), MARGIN_POINT)
    return np.concatenate(tables, axis=1), sums.reveal("mean margin", label_party)


def _node_means(session: Session, trees: Trees) -> Shared:
    """(trees, leaf size, nodes) mod 2^128, as integers below 2^56. With no split, the right child's."""
    cover, inner = nodes.nearest(nodes.covers(session, trees), nodes.COVER_POINT), trees.divides.shape[1]
    divides = Bits.input(session, np.broadcast_to(trees.divides[:, None], (*cover.shape[:2], inner)))
    dart = np.rint(np.ldexp(trees.dart_weight, _DART_BITS)).astype(np.int64)[:, None, None]
    stored = Shared(session, trees.weights, MARGIN_POINT)
    left_share, leaves = session.together(
        lambda: divide(cover[..., 1::2], cover[..., :inner], nodes.NOISE) * divides,
        lambda: (stored.widened() * dart).shifted(-_DART_BITS).rounded(WEIGHT_POINT),
    )
    levels = [leaves]
    while count := levels[0].shape[2] // 2:
        left, right = levels[0][..., ::2], levels[0][..., 1::2]
        shift = (left - right) * left_share[..., count - 1 : 2 * count - 1]
        levels.insert(0, right + shift.rounded(WEIGHT_POINT))
    return Shared.concatenate(levels, axis=2)


def _credits(means: Shared, owned: Bits) -> Shared:
    """(partners, trees, leaf size, leaves), from the splits' owners (partners, trees, inner nodes)."""
    parents = np.arange(means.shape[2] - 1) // 2
    moves = means[..., 1:] - means[..., parents]
    shape = (len(owned), *moves.shape)
    flags = owned.rearranged(
        lambda bits: np.broadcast_to(bits[:, :, None, parents], shape).reshape(len(bits), -1)
    )
    credited = Multiplicand(moves.reshape(1, -1)).times(flags).reshape(*shape)
    totals = credited[..., :2]
    while (count := 2 * totals.shape[3]) <= len(parents):
        totals = totals[..., parents[:count]] + credited[..., count - 2 : 2 * count - 2]
    return totals.rounded(MARGIN_POINT, NARROW)

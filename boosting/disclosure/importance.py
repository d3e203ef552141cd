"""Total gain: each party's to all, and each column's to its owner, with its number of splits.

Shared gains are in the label party's private units. An owner who saw them beside the true totals would have
the scale of the labels. So the label party announces the parties' totals, and owners get fractions of those.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Floats
from veilboost.boosting.disclosure import nodes
from veilboost.boosting.disclosure.plans import DisclosurePlan
from veilboost.boosting.model import ModelPart
from veilboost.boosting.routing import SharedSplits
from veilboost.boosting.sampling import uniform
from veilboost.mpc.bits import Bits
from veilboost.mpc.dealer import DealerSession
from veilboost.mpc.division import divide
from veilboost.mpc.rings import NARROW, WIDE
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Multiplicand, Shared

FRACTION_POINT = 20
_SUM_POINT = 24
_RATIO_POINT = 36
_PRODUCTS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Gains:
    parties: tuple[float, ...]
    columns: dict[str, float]  # This party's own, the largest first.
    split_counts: dict[str, int]  # For each own column, its splits in the final trees.


def total_gains(session: Session, plan: DisclosurePlan, part: ModelPart) -> Gains:
    """XGBoost's `total_gain`."""
    _, units = nodes.true_units(part.trees)
    unit, point = float(units.max()), nodes.Rounding.of(part.shape).gain_point
    starts = np.cumsum([0, *plan.slots])
    by_slot, counts = _sum_by_slot(session, part, starts, units / unit if unit else units)
    own_slots = [slice(*starts[party : party + 2]) for party in range(session.parties)]
    by_party = Shared.concatenate([by_slot[slots].sum(0) for slots in own_slots])
    totals = nodes.nearest(by_party, point).reveal("party gains", plan.label_party)

    blurred = _blurred(totals, 2.0**-point, part) * unit
    announced = session.tell("party gains", plan.label_party, None, blurred.view(np.uint64)).view(np.float64)
    # Only the label party knows how large the totals are, so it brings them into the range of a division.
    sizes = np.ldexp(float(session.index == plan.label_party), -np.frexp(totals + 2.0**-point)[1])
    scaled = by_slot * Shared.input(session, sizes.repeat(plan.slots), 64, WIDE)
    scaled = scaled.rounded(56, NARROW)

    def own_fractions(party: int) -> Floats:
        own = scaled[own_slots[party]]
        fractions = divide(own, own.sum(0), floor=2.0**-8)
        return nodes.nearest(fractions, FRACTION_POINT).reveal("own columns' gains", party)

    def own_counts(party: int) -> Floats:
        return counts[own_slots[party]].reveal("own columns' split counts", party)

    fractions, counted = (session.map(step, range(session.parties)) for step in (own_fractions, own_counts))
    party, names = session.index or 0, [feature.name for feature in part.features]
    columns = zip(names, (fractions[party] * announced[party]).tolist(), strict=False)
    return Gains(
        tuple(announced.tolist()),
        dict(sorted(columns, key=lambda pair: -pair[1])),
        dict(zip(names, map(round, counted[party].tolist()), strict=False)),
    )


def _sum_by_slot(
    session: Session, part: ModelPart, starts: NDArray[np.int64], ratios: Floats
) -> tuple[Shared, Shared]:
    """Each slot's gain and splits. As integers, products are below 2^100 and their sums below 2^124."""
    slots, first = int(starts[-1]), int(starts[session.index or 0])
    in_slot = SharedSplits(session, part, range(part.shape.trees)).describe(
        lambda own: own.own[:, None] & (first + own.feature[:, None] == np.arange(slots))
    )

    def add_up(run: slice) -> Shared:
        trees = part.trees[run]
        gains = nodes.gains(session, trees, nodes.Rounding.of(part.shape)).rounded(_SUM_POINT)
        gains *= Shared.input(session, ratios[run, None], _RATIO_POINT, WIDE)
        divides = Shared.count(Bits.input(session, trees.divides), WIDE)
        by_slot = in_slot[run].rearranged(lambda flags: flags.reshape(-1, slots).T)
        return Multiplicand(Shared.stack([gains, divides]).reshape(2, -1)).times(by_slot).sum(2)

    most = min(nodes.NODES_AT_ONCE, _PRODUCTS_AT_ONCE // (2 * slots))
    sums = Shared.stack(nodes.in_batches(session, part, add_up, most)).sum(0).rounded(_SUM_POINT)
    return sums[:, 0], sums[:, 1]


def _blurred(totals: Floats, step: float, part: ModelPart) -> Floats:
    """Exact multiples of the step would give away its true size. The same model always gets the same blur."""
    secret = hashlib.sha256(part.trees.weights.tobytes()).hexdigest()
    return np.where(totals > 0, totals + (uniform(totals.shape, "gains", secret) - 0.5) * step, 0)


def deal_importance(session: DealerSession, plan: DisclosurePlan) -> None:
    total_gains(session, plan, ModelPart.blank(plan.shape))
    session.flush()

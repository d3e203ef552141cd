"""Gains as fractions where weights have limits: under monotone constraints and `max_delta_step`.

Let m be the weight nearest to zero within a node's limits, and P = -G - m·a the pull on a child there.
Let e be the part of P that the limits cut off. Moving the child to its best weight is then worth
(P² - e²) / a, which is never negative. The notation is otherwise that of `gains`.
"""

import math
from collections.abc import Sequence

from veilboost.boosting.gains import Format, Lineup, Nodes, Order
from veilboost.boosting.histograms import Level
from veilboost.boosting.precision import MAX_LEAF, Precision
from veilboost.boosting.scaling import Penalties
from veilboost.mpc.bits import Bits
from veilboost.mpc.rings import Ring
from veilboost.mpc.shared import Shared

_LIMIT_POINT = 32
_FINER_BITS = 8  # For P - e, since a value moves by its error times the unclipped weight, which can be large.


def clipped_gains(
    level: Level,
    penalties: Penalties,
    precision: Precision,
    conditions: Sequence[Bits],
    limits: Shared,
    in_order: Order | None = None,
) -> Lineup:
    """`limits` (2, nodes, 1) are the least and greatest weight.

    A limit that excludes zero is no further out than an ancestor's weight, so m·a is below the bound and the
    pulls on two children are together below 3/2 of it.
    """
    session, bound = level.total.session, precision.bound
    form = Format.of(precision, session.parties, largest=4 * bound**2)
    ring = form.ring(form.largest, 2 * form.point + _FINER_BITS)
    ring = max(ring, form.ring(MAX_LEAF * bound, form.point + _LIMIT_POINT), key=lambda one: one.bits)
    nodes, weights = session.together(
        lambda: Nodes(level, penalties, form, ring), lambda: _limits_and_nearest(limits, ring)
    )
    # The two further columns are the sum of both children, and the node itself.
    divisor, minus_one = nodes.s - nodes.reg_lambda, nodes.zero.shifted(form.point) - 1
    (*pulls, imbalance, az), product = nodes.forms(
        [(nodes.g, nodes.s), (nodes.g, divisor)],
        [*((minus_one, -weight) for weight in weights), (nodes.sz, -nodes.gz), (nodes.z * 0, nodes.z)],
    )

    def numerators() -> Shared:
        both = _both_children(Shared.stack(pulls))
        values, pull = session.together(
            lambda: _values(both, form, ring), lambda: form.narrowed(both[:, 2, :, :1], 2).widened(ring)
        )
        wide = form.ring(form.largest, form.numerator_point + nodes.sz.point)
        # Not splitting is worth the node's own value, and λ·m², which two children would pay twice.
        at_m = Shared.concatenate([pull[0] + nodes.g, divisor], axis=1)
        extra, children, shares = session.together(
            lambda: at_m * Shared.concatenate([pull[1], nodes.min_gain], axis=1),
            lambda: values[:, :, 1:].coarse(form.numerator_point).widened(wide),
            lambda: az.modulo(az.point + 3).widened(wide),
        )
        staying = values[0, :, :1] + extra.sum(1)[:, None]
        # The two children's a·z add up to s·z, which is the same for all of a node's candidates.
        by_share, by_whole = session.together(
            lambda: (children[1] - children[0]) * shares[:, 2:], lambda: children[0] * shares[:, :1]
        )
        return Shared.concatenate(session.map(nodes.in_field, [staying, by_share + by_whole]), axis=1)

    numerator, rest = session.together(
        numerators, lambda: nodes.denominators(product, imbalance[:, 2:], conditions, in_order)
    )
    return nodes.contest(numerator, *rest)


def _limits_and_nearest(limits: Shared, ring: Ring) -> Shared:
    """The least weight, the greatest and m. Five rounds."""
    excludes_zero = Shared.stack([-limits[0], limits[1]]) < 0
    nearest = (limits * excludes_zero).sum(0)
    return Shared.concatenate([limits, nearest[None]]).rounded(_LIMIT_POINT, ring)


def _both_children(form: Shared) -> Shared:
    """A linear form for left and right, along a new first axis, from its sum and its values on the left."""
    return Shared.stack([form[..., 1:], form[..., :1] - form[..., 1:]])


def _values(pulls: Shared, form: Format, ring: Ring) -> Shared:
    """P² - e², from the pulls (children, 3, ...) at the least weight, the greatest and m."""
    fine = form.point + _FINER_BITS
    inwards = Shared.stack([pulls[:, 0], -pulls[:, 1]])
    # Overlooking a small e changes the value only by its square.
    overlooked = math.floor(math.log2(form.precision.noise) / 2) - 4
    outside = inwards.below(0, ignore=pulls.point + overlooked)[0]
    below, above = form.narrowed(inwards, 4, fine) * outside
    pull, excess = form.narrowed(pulls[:, 2], 4, fine), below - above
    kept, total = pulls.session.together(
        lambda: (pull - excess).widened(ring), lambda: (pull + excess).coarse(form.point).widened(ring)
    )
    return kept * total

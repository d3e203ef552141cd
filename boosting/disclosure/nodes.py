"""The covers and gains of stored trees, on shares.

Trees of one model may differ in their fractional bits and in the label party's scaling. Here the integers
of all are read with POINT bits, and `true_units` gives the label party each tree's way back.

The stored sums carry lattice noise, which is key material. So whatever is opened from them is first rounded
to the nearest multiple of a step far above the model's noise. Rounding at random would not do: repeated jobs
would average it away.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from veilboost.boosting.data import Floats
from veilboost.boosting.model import ModelPart, Trees
from veilboost.boosting.plans import ModelShape
from veilboost.boosting.precision import WEIGHT_POINT, Precision
from veilboost.boosting.scaling import Penalties
from veilboost.boosting.weights import NodeFitter
from veilboost.mpc.bits import Bits
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Shared

Result = TypeVar("Result")

POINT = 40
NODES_AT_ONCE = 1 << 13
_FINEST_COVER_POINT = 12
_BITS_ABOVE_NOISE = 5  # With the eight deviations in its bound, a step is at least 256 of them.


@dataclass(frozen=True)
class Rounding:
    """The bound on the noise in a model's sums, and the fractional bits that may be opened above it."""

    noise: float
    cover_point: int

    @staticmethod
    def of(shape: ModelShape) -> "Rounding":
        exponent = max(stage.noise_bits for stage in shape.stages) - POINT
        return Rounding(2.0**exponent, min(_FINEST_COVER_POINT, -exponent - _BITS_ABOVE_NOISE))

    @property
    def gain_point(self) -> int:
        """A gain's noise is that of G, times twice the weight."""
        return self.cover_point - 4


def in_batches(
    session: Session, part: ModelPart, step: Callable[[slice], Result], most: int = NODES_AT_ONCE
) -> list[Result]:
    """Run `step` on runs of trees that have about `most` leaves, so that memory is bounded."""
    shape = part.shape
    size = max(1, most // (shape.leaves * shape.leaf_size))
    runs = [slice(start, min(start + size, shape.trees)) for start in range(0, shape.trees, size)]
    kind = object()
    return [session.repeat((kind, run.stop - run.start), partial(step, run)) for run in runs]


def true_units(trees: Trees) -> tuple[Floats, Floats]:
    """What each tree's covers and gains are multiplied by to be XGBoost's. Zeros but at the label party."""
    u, v = trees.factors.T
    known = v > 0
    cover = np.divide(np.ldexp(1.0, POINT - trees.point), v, out=np.zeros_like(v), where=known)
    return cover, cover * np.divide(v, u, out=np.zeros_like(v), where=known) ** 2


def covers(session: Session, trees: Trees) -> Shared:
    """H of every node (trees, leaf size, nodes), as the sum over its leaves."""
    levels = [Shared(session, trees.totals[:, 1, :, trees.divides.shape[1] :], POINT)]
    while levels[0].shape[2] > 1:
        levels.insert(0, levels[0][..., ::2] + levels[0][..., 1::2])
    return Shared.concatenate(levels, axis=2)


def gains(session: Session, trees: Trees, rounding: Rounding) -> Shared:
    """(trees, inner nodes) mod 2^128, as integers below 2^80. It is 0 where a node does not split or loses.

    A parent's sums are taken from its children's, which are of the same gradients in every growing mode.
    """
    totals = Shared(session, np.moveaxis(trees.totals, 1, 0), POINT)
    left, right = totals[..., 1::2], totals[..., 2::2]
    sums = Shared.stack([left, right, left + right], axis=1)

    def each_node(column: int, point: int = POINT) -> Shared:
        stored = Shared(session, trees.penalties[:, column, None, None], point)
        return stored.broadcast(sums.shape[1:]).reshape(-1)

    penalties = Penalties(each_node(0), each_node(1), each_node(2), each_node(3), each_node(4, WEIGHT_POINT))
    # Which penalties a model used is not public, so all apply. Those that it did not use change nothing.
    fitter = NodeFitter(penalties, Precision(2.0 ** (62 - POINT), POINT, rounding.noise), l1=True, clips=True)
    fit = fitter.fit(sums.reshape(2, -1), Shared.stack([-penalties.max_step, penalties.max_step]))
    values = fitter.value(replace(fit, pull=fit.shrunk_pull)).reshape(*sums.shape[1:]).sum(2)
    gain = (values[0] + values[1] - values[2]).reshape(-1)
    counted = Bits.input(session, trees.divides.ravel()) & (gain > 0)
    return (gain * counted).reshape(*trees.divides.shape)


def nearest(numbers: Shared, point: int) -> Shared:
    """Round to the nearest multiple of 2^-point, so that chance plays no part. Five rounds."""
    flat, half = numbers.reshape(-1), 2.0 ** -(point + 1)
    rounded = flat.rounded(point)
    far_below, not_far_above = Shared.count((flat - rounded).below(-half, half), flat.ring).shifted(-point)
    return (rounded - far_below - not_far_above + 2 * half).reshape(*numbers.shape)

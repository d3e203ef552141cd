"""Opening aggregates to the label party, rounded on shares.

The label party keeps a private grid for each value. It finds the value's cell in three passes, each of which
compares the value with evenly spaced lines of the grid. So it learns the nearest point and nothing finer, a
repeated job tells it nothing new, and the other parties learn nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from veilboost.boosting.data import Floats
from veilboost.mpc.rings import WIDE
from veilboost.mpc.shared import Shared

STEP = 4e-4
POINT = 66
LARGEST = 1.75 * 2.0**59
_PASSES, _LINES = 3, 72


@dataclass(frozen=True)
class Aggregate:
    """A vector of values mod 2^128, at POINT and below 1.75·2^59. The true ones are `unit` times as large.

    The grid's points lie `step` times a true value apart, or times `floor` for smaller values. With `root`
    that is said of the square root, which is what is opened. Only the label party has a `step` above 0.
    """

    values: Shared
    step: float
    floor: float = 1.0
    unit: float = 1.0
    root: bool = False

    def at(self, cells: Floats) -> Floats:
        """The true values at these places of the grid."""
        return self.floor * np.sinh(np.clip(cells * self.step, -100, 100))

    def lines(self, cells: Floats) -> Floats:
        """The lower edges of these cells, in the units of the shares."""
        edges = self.at(cells - 0.5)
        return np.clip((edges * np.abs(edges) if self.root else edges) / self.unit, -LARGEST, LARGEST)

    def rounding(self, value: float) -> float:
        """The most by which a value that was opened as this one can be off."""
        return float(np.hypot(self.floor, value) * np.expm1(0.51 * self.step))


def open_rounded(label_party: int, aggregates: Sequence[Aggregate]) -> list[Floats]:
    """Twelve rounds. Whoever is not told gets zeros."""
    session = aggregates[0].values.session
    if session.parties == 1:  # Its own values need no rounding.
        exact = [one.values.reveal("metrics", label_party) * one.unit for one in aggregates]
        return [np.sqrt(own.clip(0)) if one.root else own for one, own in zip(aggregates, exact, strict=True)]
    values = Shared.concatenate([one.values for one in aggregates])
    ends = np.cumsum([len(one.values) for one in aggregates])[:-1]
    cells = np.full(len(values), -(_LINES**_PASSES) / 2)
    for stride in _LINES ** np.arange(_PASSES)[::-1]:
        tried = np.split(cells[:, None] + stride * np.arange(1, _LINES), ends)
        lines = np.concatenate([one.lines(own) for one, own in zip(aggregates, tried, strict=True)])
        reached = values[:, None] >= Shared.input(session, lines, POINT, WIDE)
        cells += stride * reached.reveal("metrics", label_party).sum(axis=1)
    found = (one.at(own) for one, own in zip(aggregates, np.split(cells, ends), strict=True))
    return [own.clip(0) if one.root else own for one, own in zip(aggregates, found, strict=True)]

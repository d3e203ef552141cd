"""Sorting shared rows by Batcher's network, whose pairs follow from the number of rows alone.

For n rows it has about log²(n) / 2 stages, each of four rounds and at most n / 2 swaps. No outcome is opened.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from veilboost.mpc.bits import Bits
from veilboost.mpc.rings import Shape
from veilboost.mpc.shared import Multiplicand, Shared

_PAIRS_AT_ONCE = 1 << 14
_CHUNKS_IN_FLIGHT = 16

Pairs = tuple[NDArray[np.intp], NDArray[np.intp]]


def _stages(rows: int) -> list[tuple[int, int, int]]:
    """Knuth's merge exchange. A stage (p, r, distance) pairs rows i and i + distance if i & p = r."""
    stages = []
    p = top = 1 << (rows - 1).bit_length() >> 1
    while p:
        q, r, distance = top, 0, p
        while distance:
            stages.append((p, r, distance))
            q, r, distance = q >> 1, p, q - p
        p >>= 1
    return stages


def _pairs(shape: Shape, p: int, r: int, distance: int) -> list[Pairs]:
    """One stage's, in chunks, for lists laid end to end."""
    _, lists, rows = shape
    firsts = np.flatnonzero(np.arange(rows - distance) & p == r) + rows * np.arange(lists)[:, None]
    chunks = np.split(firsts.ravel(), range(_PAIRS_AT_ONCE, firsts.size, _PAIRS_AT_ONCE))
    return [(chunk, chunk + distance) for chunk in chunks]


class Sorting:
    """Sorts each list of `table` (columns, lists, rows) by its first column, rising.

    Keys must differ by less than half their ring. Equal keys come in no stated order.
    """

    def __init__(self, table: Shared) -> None:
        self._session = table.session
        self._swaps: list[list[Bits]] = []
        if self._session.parties == 1:  # Its one share is the key itself.
            self._order = np.argsort(table.ring.decode(table.elements[:1], 0), axis=2)
            self.table = table.rearranged(lambda columns: np.take_along_axis(columns, self._order, axis=2))
            return
        flat = table.rearranged(np.copy).reshape(len(table), -1)
        for stage in _stages(table.shape[2]):
            chunks = _pairs(table.shape, *stage)
            self._swaps.append(self._session.map(partial(_swap, flat), chunks, _CHUNKS_IN_FLIGHT))
        self.table = flat.reshape(*table.shape)

    def undo(self, table: Shared) -> Shared:
        """Put other columns of the sorted rows back in the first order. One round for each stage."""
        if self._session.parties == 1:
            return table.rearranged(
                lambda columns: np.take_along_axis(columns, self._order.argsort(), axis=2)
            )
        flat = table.rearranged(np.copy).reshape(len(table), -1)
        for stage, swaps in zip(_stages(table.shape[2])[::-1], self._swaps[::-1], strict=True):
            chunks = zip(_pairs(table.shape, *stage), swaps, strict=True)
            self._session.map(lambda chunk: _swap(flat, *chunk), chunks, _CHUNKS_IN_FLIGHT)
        return flat.reshape(*table.shape)


def _swap(table: Shared, pairs: Pairs, swapped: Bits | None = None) -> Bits:
    """In place: the pairs that `swapped` marks, or else those that are out of order."""
    first, second = (table.holding(table.elements.take(places, axis=1)) for places in pairs)
    rise = second - first
    if swapped is None:
        swapped = rise[0].below(0)
    change = Multiplicand(rise).times(swapped)[0]
    table.elements[:, pairs[0]], table.elements[:, pairs[1]] = (
        (first + change).elements,
        (second - change).elements,
    )
    return swapped


def carry_forward(values: Shared, follows: Bits) -> Shared:
    """Give each row of `values` (columns, rows) that `follows` marks the value that the row before it gets.

    The first row is not marked. One round for each doubling of the rows.
    """
    for doubling in range((follows.count - 1).bit_length()):
        values, follows = _reach_back(values, follows, 1 << doubling)
    return values


def _reach_back(values: Shared, follows: Bits, distance: int) -> tuple[Shared, Bits]:
    back = partial(np.roll, shift=distance, axis=-1)
    return values.session.together(
        lambda: values + (values.rearranged(back) - values) * follows,
        lambda: follows & follows.rearranged(back),
    )

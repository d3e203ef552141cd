"""Going through a long array a block at a time, which works also where it is on disk."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilboost.mpc.stopping import check_stop

ROWS = 1 << 20


def block_rows() -> int:
    return ROWS


def spans(count: int) -> list[slice]:
    """At least one."""
    return [slice(start, min(start + ROWS, count)) for start in range(0, max(count, 1), ROWS)]


def batches(count: int) -> list[slice]:
    """As many as `spans`, but of one size to within a row."""
    number = len(spans(count))
    return [slice(count * index // number, count * (index + 1) // number) for index in range(number)]


def blocks(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    for span in spans(len(array)):
        check_stop()
        yield array[span]


def messages(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Like `blocks`, but the last is never full, so that a receiver knows it."""
    return (array[start : start + ROWS] for start in range(0, len(array) + 1, ROWS))


def first_rows(masks: Iterable[NDArray[np.bool_]]) -> NDArray[np.intp]:
    """The rows that are set, in the first block that has any."""
    start = 0
    for mask in masks:
        if mask.any():
            return start + np.flatnonzero(mask)
        start += len(mask)
    return np.empty(0, np.intp)


def count_distinct(rows: NDArray[np.integer], length: int) -> int:
    """Of positions below `length`, other than -1."""
    seen = np.zeros(length + 1, np.bool_)
    for some in blocks(rows):
        seen[some] = True
    return int(np.count_nonzero(seen[:length]))

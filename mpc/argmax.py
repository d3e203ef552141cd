"""The first of the largest entries in each row, found by a tournament that opens no match."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from veilboost.mpc import beaver, gates
from veilboost.mpc.bits import Bits, all_of
from veilboost.mpc.rings import Elements, pack
from veilboost.mpc.shared import Shared

_WIDEST_GROUP = gates.MAX_DEGREE**2
_ONE_GATE_GROUP = 4
_MATCHES_A_ROUND = 3000  # Over the number of parties. At 200 Mb/s, their bytes take about 6 ms.


class Groups:
    """Entries (parts, seats, groups), of which all pairs in a group meet. These are plain numbers."""

    def __init__(self, seated: Shared) -> None:
        self.seated = seated

    def later_wins(self) -> Bits:
        """(matches, groups), in the order of `matches`."""
        earlier, later = matches(self.seated.shape[1])
        return self.seated[0, earlier] < self.seated[0, later]

    def advance(self, won: Bits) -> Shared:
        """(parts, groups): the entries that one-hot bits (seats, groups) mark. One round."""
        return self.seated[:, 0] + ((self.seated[:, 1:] - self.seated[:, :1]) * won[1:]).sum(1)


def first_largest(values: Shared) -> Bits:
    """One-hot bits (rows, entries) for the first largest value of each row, if differences fit the ring."""
    return tournament(values[None], Groups)


def tournament(field: Shared, seat: Callable[[Shared], Groups]) -> Bits:
    """One-hot bits (rows, entries) for the winner of each row of `field` (parts, rows, entries).

    A group's winner is its first entry that no later one beats. A stage takes five to ten rounds.
    """
    parts, rows, entries = field.shape
    if entries == 1:
        return Bits.public(field.session, np.ones((rows, 1)))
    wins: list[Bits] = []
    position = np.arange(entries)
    while entries > 1:
        _, size = _cheapest(field.session.parties, rows, entries)
        count = -(-entries // size)
        groups = seat(field.rearranged(partial(_seated, size=size, groups=count)))
        taken = np.tile(entries > np.arange(size * count).reshape(count, size).T, rows)
        won = _winners(groups.later_wins(), taken)
        wins.append(won.rearranged(partial(_by_entry, rows=rows, position=position)))
        position, entries = position // size, count
        if entries > 1:
            field = groups.advance(won).reshape(parts, rows, entries)
    return all_of(*wins)


def pick(values: Shared, won: Bits) -> Shared:
    """Of values (..., rows, entries) in one word, the one that `won` (rows, entries) marks, or else 0.

    The entries are folded into a square. Picking a column of that is a matrix product, which costs little
    more than opening the values, and then only a few are left. Three rounds.
    """
    width = math.isqrt(won.count - 1) + 1

    def folded(entries: Elements) -> Elements:
        square = np.zeros((*entries.shape[:-1], width * width), entries.dtype)
        square[..., : won.count] = entries
        return square.reshape(*entries.shape[:-1], width, width)

    line = won.rearranged(lambda flags: np.bitwise_xor.reduce(folded(flags), axis=2))
    column = won.rearranged(lambda flags: np.bitwise_xor.reduce(folded(flags), axis=1))
    square, weights = folded(values.elements), Shared.count(column, values.ring).elements[..., None]
    shape = (*square.shape[:-1], 1)
    picked = beaver.bilinear(values.session, values.ring, np.matmul, square, weights, shape)
    return (values.holding(picked[..., 0]) * line).sum(len(values.shape) - 1)


@cache
def matches(size: int) -> NDArray[np.intp]:
    """(2, matches): the earlier and the later seat of each."""
    return np.array(list(combinations(range(size), 2))).T.copy()


@cache
def _cheapest(parties: int, rows: int, entries: int) -> tuple[int, int]:
    """The least cost of a tournament, in matches, and the size of its first groups.

    All pairs in a group meet, so wide groups save rounds and narrow ones save work. Opening an entry costs
    about half a match, and so does knocking one out.
    """

    def cost(size: int) -> int:
        groups = -(-entries // size)
        rounds = 5 + (size > 2) + (size > _ONE_GATE_GROUP) + 2 * (size > gates.MAX_DEGREE + 1)
        stage = rounds * _MATCHES_A_ROUND // parties + rows * groups * (size * size + size - 1) // 2
        return stage + (_cheapest(parties, rows, groups)[0] if groups > 1 else 0)

    return min((cost(size), size) for size in range(2, min(entries, _WIDEST_GROUP) + 1))


def _seated(field: Elements, size: int, groups: int) -> Elements:
    """(parts, rows, entries) as (parts, size, rows·groups). The last group of a row may have empty seats."""
    parts, rows, entries = field.shape
    seats = np.zeros((parts, rows, size * groups), field.dtype)
    seats[:, :, :entries] = field
    return seats.reshape(parts, rows * groups, size).swapaxes(1, 2).copy()


def _by_entry(won: Elements, rows: int, position: Elements) -> Elements:
    return won.T.reshape(rows, -1)[:, position]


def _winners(later_wins: Bits, taken: NDArray[np.bool_]) -> Bits:
    """A seat wins where all before it are beaten and it is not. The last seat is never beaten."""
    size = len(taken)
    holds = ~later_wins.holding(later_wins.words & pack(taken[matches(size)[1]]))
    if size <= _ONE_GATE_GROUP:
        all_beaten = holds.polynomials(_all_beaten_gate(size))
    else:
        beaten = ~_all_in(holds, _own_matches(size))
        later = _all_in(beaten, [range(seat) for seat in range(1, size)])
        all_beaten = Bits.concatenate([Bits.public(holds.session, np.ones((1, holds.count))), later])
    words = all_beaten.words.copy()
    words[:-1] ^= all_beaten.words[1:]
    return all_beaten.holding(words)


def _all_in(bits: Bits, sets: Sequence[Sequence[int]]) -> Bits:
    """The AND of each set of rows. Short sets repeat their last row."""
    width = max(map(len, sets))
    rows = np.array([[*some, *[some[-1]] * (width - len(some))] for some in sets]).T
    found = bits.rearranged(lambda flags: flags[rows].reshape(width, -1)).all()
    return found.rearranged(lambda flags: flags.reshape(len(sets), -1))


@cache
def _own_matches(size: int) -> list[gates.Term]:
    """For each seat but the last, the matches in which it is the earlier."""
    return [tuple(np.flatnonzero(matches(size)[0] == seat).tolist()) for seat in range(size - 1)]


@cache
def _all_beaten_gate(size: int) -> gates.Polynomials:
    """From whether the earlier seat holds in each match, to whether all before each seat are beaten.

    The product of (1 xor term) over some terms is the XOR, over their subsets, of each subset's product.
    """
    own = _own_matches(size)
    return tuple(
        tuple(sum(some, ()) for count in range(seat + 1) for some in combinations(own[:seat], count))
        for seat in range(size)
    )

"""The few largest numbers of each row, in order, found without opening a comparison."""

import numpy as np

from veilboost.mpc.bits import Bits
from veilboost.mpc.rings import Elements, integers
from veilboost.mpc.shared import Multiplicand, Shared

_COMPARISONS_AT_ONCE = 1 << 15


def largest(numbers: Shared, count: int, least: float) -> Bits:
    """One-hot bits (count, entries, rows) that mark the largest of numbers (entries, rows), then the next.

    Only numbers of at least `least`, which is positive, are marked, so the last places may be empty. Of equal
    numbers the earlier comes first. Exact, for integers below 2^(bits - 2) in size.

    All pairs meet if there are few, in about six rounds. Otherwise groups send their best on to a further
    stage, which takes eight more, and the work is linear in the entries.
    """
    entries, rows = numbers.shape
    groups = -(-entries // max(3 * count, 2 * _COMPARISONS_AT_ONCE // (entries * rows)))
    if groups == 1:
        return _places(numbers, count, least)
    size = -(-entries // groups)

    def seat(elements: Elements) -> Elements:
        filled = np.pad(elements, [(0, groups * size - entries), (0, 0)])
        return filled.reshape(groups, size, rows).swapaxes(0, 1).reshape(size, -1)

    seated = numbers.rearranged(seat)
    here = _places(seated, count, least)
    best = marked(seated, here).rearranged(lambda best: best.reshape(count, groups, rows).swapaxes(0, 1))
    later = largest(best.reshape(-1, rows), count, least)
    # With the axes: final place, place in the group, seat, and group and row.
    later = later.rearranged(
        lambda flags: flags.reshape(count, groups, count, rows).swapaxes(1, 2).reshape(count, count, 1, -1)
    )
    both = later & here
    return both.holding(np.bitwise_xor.reduce(both.words, axis=1)).rearranged(
        lambda flags: flags.reshape(count, size, groups, rows).swapaxes(1, 2).reshape(count, -1, rows)
    )[:, :entries]


def marked(numbers: Shared, places: Bits) -> Shared:
    """(count, rows): the number in each place that `largest` gave, or 0. One round."""
    flat = places.rearranged(lambda flags: flags.reshape(len(places), -1))
    return Multiplicand(numbers.reshape(1, -1)).times(flat).reshape(*places.shape).sum(1)


def _places(numbers: Shared, count: int, least: float) -> Bits:
    """A number's place is how many others beat it. One that is too small is moved past the last place."""
    entries, rows = numbers.shape
    earlier, later = np.triu_indices(entries, 1)
    leads = Shared.concatenate([numbers - least, numbers[earlier] - numbers[later]])
    ring = integers((entries + count).bit_length() + 2)
    lost = Shared.count(leads.reshape(-1) < 0, ring).reshape(-1, rows)

    def by_pair(elements: Elements) -> Elements:
        square = ring.zeros((entries, entries, rows))
        square[earlier, later] = elements
        return square

    overtaken = lost[entries:].rearranged(by_pair)
    first = Shared.public(numbers.session, np.arange(entries)[:, None], 0, ring)
    place = first + overtaken.sum(1) - overtaken.sum(0) + lost[:entries] * count
    within = place.below(*range(1, count + 1))
    words = within.words.copy()
    words[1:] ^= within.words[:-1]
    return within.holding(words)

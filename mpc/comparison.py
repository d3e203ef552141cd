"""Comparing a shared number with public thresholds, without opening a difference or an outcome.

1. Open c = x + r. The sign of x - t is then the top bit of the public c - t minus the dealer's r.
2. For each 4-bit digit of r the dealer shares a 16-bit table, from which the parties read, with no round,
   whether that digit borrows and whether it passes a borrow on.
3. A few layers of gates carry the borrow to the top.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from veilboost.mpc import gates
from veilboost.mpc.native import kernel
from veilboost.mpc.rings import BINARY, Elements, Ring, Words, as_words, integers
from veilboost.mpc.session import Session, Source

_CHEAP_RADIX = 4
_MANY_COMPARISONS = 1 << 12


def _limbs(ring: Ring, elements: Elements) -> Words:
    """(..., count) elements as (..., words, count)."""
    return np.ascontiguousarray(as_words(elements).reshape(*elements.shape, ring.words).swapaxes(-1, -2))


def _mask_and_tables(source: Source, ring: Ring, count: int) -> tuple[Elements, Words]:
    r, digits = source.uniform(ring, (count,)), ring.bits // 4
    shape = (digits, -(-count // 4))
    return r, source.derived(BINARY, shape, lambda: _tables(_limbs(ring, r), digits).view(np.uint64))


@cache
def _borrow_gates(digits: int, many: bool) -> list[gates.Polynomials]:
    """Each layer maps whether each digit borrows, lowest first, and then whether each passes a borrow on, to
    the same for runs of digits. A gate's cost doubles with each digit, so many comparisons take more layers.
    """
    layers = 1 if digits <= _CHEAP_RADIX else 2 if digits <= _CHEAP_RADIX**2 or not many else 3
    found = []
    for left in range(layers, 0, -1):
        radix = math.ceil(digits ** (1 / left) - 1e-9)
        runs = [run.tolist() for run in np.array_split(np.arange(digits), -(-digits // radix))]
        passes = [tuple(digits + digit for digit in run) for run in runs]
        borrows = [
            tuple((digit, *above[place + 1 :]) for place, digit in enumerate(run))
            for run, above in zip(runs, passes, strict=True)
        ]
        # Nothing comes from below the lowest run, so it need not say whether it would pass it on.
        found.append((*borrows, (), *((run,) for run in passes[1:])))
        digits = len(runs)
    return found


def less_than(session: Session, ring: Ring, x: Elements, thresholds: Sequence[int], ignore: int = 0) -> Words:
    """Packed bits (thresholds, words) of x < t, for a vector x with |x - t| < 2^(bits - 1) - 2^ignore.

    Exact, except that a difference in [-2^ignore, 0) may count as not less. Three rounds, or four for
    thousands of comparisons of more than 64 bits.
    """
    # Each party drops the low bits of its share. All but one can lose a carry, which the limits allow for.
    carries = session.parties - 1
    digits = -(-(ring.bits - max(ignore - carries.bit_length(), 0)) // 4)
    whole, drop = integers(4 * digits), ring.bits - 4 * digits
    if drop > 0:
        x, limits = whole.convert(ring.high_bits(x, drop)), [(t >> drop) - carries for t in thresholds]
    else:
        x, limits = whole.multiply(x, whole.constant(1 << -drop)), [t << -drop for t in thresholds]
    r, tables = session.draw(_mask_and_tables, whole, len(x))
    (c,) = session.open(whole, whole.add(x, r))
    differences = _limbs(whole, whole.subtract(c[None], whole.constant(*limits)[:, None]))
    signals = _read_tables(differences, tables.view(np.uint16), session.leads)
    for gate in _borrow_gates(digits, len(x) * len(limits) >= _MANY_COMPARISONS):
        signals = gates.evaluate(session, gate, signals)
    return np.asarray(signals[0])


@kernel
def _tables(r: Words, digits: int) -> NDArray[np.uint16]:
    """Bit v of a table says v < digit. For the top digit it is the top bit of v - digit."""
    count = r.shape[1]
    tables = np.zeros((digits, (count + 3) // 4 * 4), np.uint16)
    for digit in range(digits):
        limb, shift = r[digit // 16], np.uint64(digit % 16 * 4)
        pattern = np.uint64(0xFF00FF00 if digit == digits - 1 else 0xFFFF)
        for i in range(count):
            tables[digit, i] = (pattern << ((limb[i] >> shift) & np.uint64(15))) >> np.uint64(16)
    return tables


@kernel
def _read_tables(c: Words, tables: NDArray[np.uint16], leads: bool) -> Words:
    """A digit passes a borrow on where its table changes between the entries for c - 1 and c."""
    digits, count, one = len(tables), c.shape[2], np.uint64(1)
    signals = np.empty((2 * digits, len(c), (count + 63) // 64), np.uint64)
    for digit in range(digits):
        shift = np.uint64(digit % 16 * 4)
        below_zero = np.uint64(leads and digit < digits - 1)
        for threshold in range(len(c)):
            for word in range(signals.shape[2]):
                limb = c[threshold, digit // 16, 64 * word :]
                row = tables[digit, 64 * word :]
                borrows = passes = np.uint64(0)
                for i in range(min(64, count - 64 * word)):
                    table = np.uint64(row[i])
                    entries = (table << one | (table >> np.uint64(15)) ^ below_zero) >> (
                        limb[i] >> shift & np.uint64(15)
                    )
                    borrows |= (entries >> one & one) << np.uint64(i)
                    passes |= ((entries ^ entries >> one) & one) << np.uint64(i)
                signals[digit, threshold, word] = borrows
                signals[digits + digit, threshold, word] = passes
    return signals

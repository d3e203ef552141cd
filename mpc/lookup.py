"""Picking entries from shared tables and adding them up, in the XOR domain.

A product of a bit and an additive share costs two words from the dealer for every entry that might be
picked. Here it costs two bits, and each sum returns to additive shares once.
"""

import numpy as np

from veilboost.mpc.bits import Bits
from veilboost.mpc.masked import MaskedBits
from veilboost.mpc.native import kernel
from veilboost.mpc.rings import BINARY, NARROW, Elements, Shape, Words, integers
from veilboost.mpc.session import Session, Source
from veilboost.mpc.shared import Shared


def tabulate(numbers: Shared, point: int) -> Words:
    """XOR shares of `numbers` as 64-bit integers with `point` fractional bits. Three rounds.

    Rounds down, exactly, so equal numbers get equal entries. Each bit is found as the sign of a multiple,
    which suits small tables.
    """
    top = numbers.ring.bits - 1 - (numbers.point - point)
    multiples = numbers.ring.multiply(
        numbers.elements[..., None], numbers.ring.constant(*(1 << (top - bit) for bit in range(64)))
    )
    return (numbers.holding(multiples) < 0).words[..., 0]


def untabulate(session: Session, entries: Words, bits: int) -> Shared:
    """Additive shares of a vector of entries that fit `bits` bits with their sign. Nine rounds."""
    squares = np.pad(entries, (0, -len(entries) % 64)).reshape(-1, 64)
    return _add_up(Bits(session, _transpose_bits(squares).T[None, :bits], len(entries)))


def pick_and_sum(tables: MaskedBits, choices: MaskedBits, rows: int, bits: int) -> Shared:
    """For each row, the sum over tables (tables, entries) of the entry that one-hot `choices` marks.

    `choices` has shape (tables, entries, rows), and entries fit `bits` bits with their sign. Exact mod 2^64;
    opens masked values only. Nine rounds for one table, and eight more plus log(tables) / log(1.5) for more.
    """

    def pick(choices: Words, tables: Words) -> Words:
        return _pick(np.ascontiguousarray(choices), np.ascontiguousarray(tables), bits)

    shape = (len(tables.opened), bits, choices.opened.shape[-1])
    return _add_up(Bits(choices.session, choices.product(pick, tables, shape), rows))


def _add_up(numbers: Bits) -> Shared:
    """The sum of signed numbers (numbers, bits, count), lowest bit first."""
    session, (terms, bits, count) = numbers.session, numbers.shape
    # An offset makes them non-negative, so that they need no more bits than their sum has.
    numbers.words[:, -1] = (~numbers[:, -1]).words
    width = min(64, bits + (terms - 1).bit_length())
    while len(numbers) > 2:
        numbers = _three_to_two(numbers, min(width, numbers.shape[1] + 1))
    octets = -(-width // 8)
    numbers = numbers.holding(np.pad(numbers.words, [(0, 0), (0, 8 * octets - numbers.shape[1]), (0, 0)]))
    total, carries = numbers[0], []
    if len(numbers) == 2:
        total, lost = _add_bytes(total, numbers[1])
        carries.append(lost)
    opened, r, lost = _open_plus_mask(total)

    def carried(octet: int) -> Words:
        """A carry into this byte counts only in the bits from there up."""
        counts = Shared.count(Bits.stack([*carries, lost])[:, octet - 1], integers(64 - 8 * octet))
        return counts.sum(0).elements << np.uint64(8 * octet)

    corrections = session.map(carried, range(1, min(octets, 7) + 1))
    public = _as_integers(opened, count) - NARROW.constant(terms << bits - 1)
    return Shared(session, np.sum(corrections, axis=0) + (public - r if session.leads else -r))


def _open_plus_mask(x: Bits) -> tuple[Words, Words, Bits]:
    """Open x + r, added as in `_add_bytes`. Also returns additive shares of r, and each byte's carry.

    The sum is opened bit by bit. Once a bit z of it is public, the next carry is ~z·(r xor carry) xor
    r·carry. The dealer knows r, so that product opens only the carry, xor a mask u.
    """
    session, bits = x.session, x.regrouped(-1, 8).words.swapaxes(0, 1)
    r, u, ur, whole = session.draw(_masks_for_adding, bits.shape, x.count)
    opened = session.open(BINARY, bits[0] ^ r[0])
    carry = ~opened[0] & r[0]
    for bit in range(1, 8):
        z, masked = session.open(BINARY, bits[bit] ^ r[bit] ^ carry, carry ^ u[bit - 1])
        carry = ~z & (r[bit] ^ carry) ^ masked & r[bit] ^ ur[bit - 1]
        opened.append(z)
    return np.stack(opened, axis=1).reshape(len(x), -1), whole, x.holding(carry)


def _masks_for_adding(source: Source, shape: Shape, count: int) -> tuple[Words, Words, Words, Words]:
    """XOR shares of r (8, bytes, words), u and their product, and additive shares of r."""
    r, u = source.uniform(BINARY, shape), source.uniform(BINARY, (7, *shape[1:]))
    ur = source.derived(BINARY, u.shape, lambda: u & r[1:])
    whole = source.derived(
        NARROW, (count,), lambda: _as_integers(r.swapaxes(0, 1).reshape(-1, shape[2]), count)
    )
    return r, u, ur, whole


def _as_integers(positions: Words, count: int) -> Words:
    squares = np.zeros((positions.shape[1], 64), np.uint64)
    squares[:, : len(positions)] = positions.T
    return _transpose_bits(squares).reshape(-1)[:count]


def _carry(a: Bits, b: Bits, c: Bits) -> Bits:
    return ((a ^ c) & (b ^ c)) ^ c


def _three_to_two(numbers: Bits, width: int) -> Bits:
    """Replace each three numbers by two of `width` bits with the same sum: their XOR and their carries."""
    third, bits = len(numbers) // 3, numbers.shape[1]
    a, b, c = (numbers[start : start + third] for start in (0, third, 2 * third))
    words = np.zeros((len(numbers) - third, width, numbers.words.shape[2]), np.uint64)
    words[:third, :bits] = (a ^ b ^ c).words
    words[third : 2 * third, 1:] = _carry(*(term[:, : width - 1] for term in (a, b, c))).words
    words[2 * third :, :bits] = numbers.words[3 * third :]
    return numbers.holding(words)


def _add_bytes(x: Bits, y: Bits) -> tuple[Bits, Bits]:
    """Add byte by byte, all bytes at once. Returns the sum, and each byte's carry, which it leaves out."""
    x, y = x.regrouped(-1, 8), y.regrouped(-1, 8)
    carry = x.holding(np.zeros_like(x.words[:, 0]))
    digits = []
    for bit in range(8):
        digits.append(x[:, bit] ^ y[:, bit] ^ carry)
        carry = _carry(x[:, bit], y[:, bit], carry)
    return Bits.stack(digits, axis=1).regrouped(-1), carry


@kernel
def _pick(choices: Elements, tables: Elements, bits: int) -> Elements:
    picked = np.zeros((len(tables), bits, choices.shape[2]), np.uint64)
    for table in range(len(tables)):
        for bit in range(bits):
            target = picked[table, bit]
            for entry in range(tables.shape[1]):
                mask = np.uint64(0) - (tables[table, entry] >> np.uint64(bit) & np.uint64(1))
                for i in range(len(target)):
                    target[i] ^= choices[table, entry, i] & mask
    return picked


@kernel
def _transpose_bits(squares: Words) -> Words:
    """Transpose each row of 64 words as a square of bits."""
    result = np.empty_like(squares)
    for square in range(len(squares)):
        for bit in range(64):
            word = np.uint64(0)
            for i in range(64):
                word |= (squares[square, i] >> np.uint64(bit) & np.uint64(1)) << np.uint64(i)
            result[square, bit] = word
    return result

"""Selecting rows of a private bit matrix by shared bits, so that nobody learns which rows were selected.

Each party owns some rows of a matrix C. A selection W has a shared bit for each row, and selects their XOR:
the product W·C over GF(2). This is a matrix triple in which either side serves any number of products.

For each C:  each owner publishes its rows of D = C + B, where B is uniform and known to the dealer.
For each W:  the parties open W + ΣU, each adding a uniform U of its own that the dealer knows.
A product:   for one owner's rows, let V be the sum of the other parties' U. The owner computes (W + V)·C,
             each other party its U·D, and the dealer shares V·B. These add up to W·C, with no round.

It is exact for any bits. The owners' numbers of rows are public multiples of 32.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from veilboost.mpc import beaver
from veilboost.mpc.bits import Bits
from veilboost.mpc.cores import in_parallel
from veilboost.mpc.native import count_ones, inlined, kernel
from veilboost.mpc.rings import BINARY, Words, pack, unpack
from veilboost.mpc.session import Session, Source

_FEW_COLUMNS = 16
_CACHED_WORDS = 1 << 15
_LINE = 8  # Words in a cache line.


class PrivateMatrix:
    """`own` holds this party's rows of `count` packed bits. Those that it leaves out are zero. One round."""

    def __init__(self, session: Session, sizes: Sequence[int], own: Words, count: int) -> None:
        self.count = count
        starts = np.cumsum([0, *sizes]).tolist()
        # The dealer keeps B here. A party has its own rows of C, and the others' of D.
        self.rows = np.empty((starts[-1], -(-count // 64)), np.uint64)
        self._parts = parts = np.split(self.rows, starts[1:-1])
        session.draw(self._draw_masks)

        def publish(owner: int) -> None:
            hidden = parts[owner]
            if owner == session.index:
                hidden, parts[owner][:] = hidden.copy(), 0
                hidden[: len(own)] ^= own
                parts[owner][: len(own)] = own
            published = session.publish(owner, BINARY, hidden)
            if session.index not in (owner, None):
                parts[owner][:] = published

        session.map(publish, range(session.parties))

    def _draw_masks(self, source: Source) -> None:
        for owner, part in enumerate(self._parts):
            part[:] = source.owned(owner, BINARY, part.shape)


class Selection:
    """Bits (selections, rows of all parties), ready to select from any number of matrices. One round."""

    # (rows / 32, selections): V at the dealer, and at a party W + V for its own rows and U for the others.
    _factor: NDArray[np.uint32]

    def __init__(self, bits: Bits, sizes: Sequence[int]) -> None:
        self._session = session = bits.session
        self._owners = np.repeat(np.arange(len(sizes)), np.array(sizes) // 32)
        mask = session.draw(self._draw_masks, bits.words.shape)
        (opened,) = session.open(BINARY, bits.words ^ mask)
        if session.index is not None:
            own = self._owners == session.index
            self._factor[own] = self._transposed(opened ^ mask)[own]

    def _transposed(self, words: Words) -> NDArray[np.uint32]:
        return words.view(np.uint32).T[: len(self._owners)]

    def _draw_masks(self, source: Source, shape: tuple[int, int]) -> Words:
        masks = [source.owned(party, BINARY, shape) for party in range(self._session.parties)]
        total: Words = reduce(np.bitwise_xor, masks)
        self._factor = self._transposed(total).copy()
        for party, mask in enumerate(masks):
            self._factor[self._owners == party] ^= self._transposed(mask)[self._owners == party]
        return total

    def of(self, matrix: PrivateMatrix, columns: slice = slice(None)) -> Bits:
        """(selections, columns), where the columns start at a multiple of 64. Local."""
        start, stop, _ = columns.indices(matrix.count)
        if self._session.parties == 1:  # There is no V, and so no correction.
            return Bits(self._session, _product(self._factor, matrix.rows, start, stop), stop - start)
        words = self._session.draw(self._draw_correction, matrix, start, stop)
        if self._session.index is not None:
            words ^= _product(self._factor, matrix.rows, start, stop)
        return Bits(self._session, words, stop - start)

    def _draw_correction(self, source: Source, matrix: PrivateMatrix, start: int, stop: int) -> Words:
        shape = self._factor.shape[1], -(-(stop - start) // 64)
        return source.derived(BINARY, shape, lambda: _product(self._factor, matrix.rows, start, stop))


def block_size(rows: int, alignment: int) -> int:
    """The multiple of `alignment` and of 64 for which `fold` keeps the fewest bits."""
    unit = math.lcm(alignment, 64)
    return unit * max(1, round(math.sqrt(rows) / unit))


def folded_words(rows: int, block: int) -> int:
    return block // 64 + -(-rows // (64 * block))


def fold(flags: NDArray[Any], block: int) -> Words:
    """A short form of selections that mark nothing, or an odd number of rows within one aligned block.

    It is the pattern within the block, then a bit for each block. It is linear, so `flags` may be shares.
    """
    blocks = np.pad(flags, [(0, 0), (0, -flags.shape[1] % block)]).reshape(len(flags), -1, block)
    return np.concatenate([pack(np.bitwise_xor.reduce(blocks, axis)) for axis in (1, 2)], axis=1)


def unfold(session: Session, folded: Words, block: int, rows: int) -> Bits:
    """The selections that `fold` was given. One round."""
    words = -(-rows // 64)

    def outer(patterns: Words, blocks: Words) -> Words:
        marked = unpack(blocks, -(-rows // block))[:, :, None] * patterns[:, None]
        return np.ascontiguousarray(marked.reshape(len(patterns), -1)[:, :words])

    patterns, blocks = np.split(folded, [block // 64], axis=1)
    return Bits(
        session, beaver.bilinear(session, BINARY, outer, patterns, blocks, (len(folded), words)), rows
    )


def _product(factor: NDArray[np.uint32], matrix: Words, start: int, stop: int) -> Words:
    selections, first, words = factor.shape[1], start // 64, -(-(stop - start) // 64)
    if stop - start <= _FEW_COLUMNS:
        return _product_by_columns(factor, matrix[:, first].copy(), stop - start)
    product = np.empty((selections, words), np.uint64)
    # A table of all sums of some rows takes a step for each entry, and then one for each selection.
    rows = min((1, 2, 4, 8), key=lambda rows: (2 * 2**rows + selections) / rows)
    tile = _LINE * -(-min(_CACHED_WORDS // (2 * selections + 4 * 2**rows), words) // _LINE)
    in_parallel(
        lambda some: _product_by_tables(factor, matrix, first, some.start, some.stop, rows, tile, product),
        words,
        work=product.size * len(matrix) // rows,
    )
    return product


def _generate_xor(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    array, target, sources = operands
    data = context.make_array(signature.args[0])(context, builder, array).data
    line = ir.VectorType(ir.IntType(64), _LINE).as_pointer()
    places = [target, *(builder.extract_value(sources, i) for i in range(len(signature.args[2])))]
    target, *sources = (builder.bitcast(builder.gep(data, [place]), line) for place in places)
    builder.store(reduce(builder.xor, (builder.load(source, align=8) for source in sources)), target, align=8)


# Sets the line of words at `target` to the XOR of those at `sources`. Numba vectorises no loop so short.
_xor_lines: Any = intrinsic(
    lambda context, words, target, sources: (numba.void(words, target, sources), _generate_xor)
)


@kernel
def _product_by_tables(
    factor: NDArray[np.uint32],
    matrix: Words,
    offset: int,
    start: int,
    stop: int,
    rows: int,
    tile: int,
    product: Words,
) -> None:
    if rows == 8:  # Tables this large want the least tile, whose loops only constants can unroll.
        _four_russians(factor, matrix, offset, start, stop, 8, _LINE, product)
    else:
        _four_russians(factor, matrix, offset, start, stop, rows, tile, product)


@inlined
def _four_russians(
    factor: NDArray[np.uint32],
    matrix: Words,
    offset: int,
    start: int,
    stop: int,
    rows: int,
    tile: int,
    product: Words,
) -> None:
    """Four tables at a time and `tile` words of each row."""
    size, last = tile << rows, (1 << rows) - 1
    words = np.zeros(4 * size + len(product) * tile + _LINE, np.uint64)
    words = words[(-np.int64(words.ctypes.data) // 8) % _LINE :]
    sums = words[4 * size : 4 * size + len(product) * tile].reshape(-1, tile)
    for first in range(start, stop, tile):
        width = min(tile, stop - first)
        sums[:] = 0
        for top in range(0, len(matrix), 4 * rows):
            for number in range(4 * rows):
                table, entries = number // rows * size, tile << number % rows
                row, single = matrix[top + number, offset + first :], words[table + entries :]
                for i in range(width):
                    single[i] = row[i]
                for old in range(table + tile, table + entries, tile):
                    for i in range(0, tile, _LINE):
                        _xor_lines(words, old + entries + i, (old + i, table + entries + i))
            for selection in range(len(product)):
                bits, at = np.int64(factor[top // 32, selection]) >> top % 32, 4 * size + selection * tile
                a, b = (bits & last) * tile, size + (bits >> rows & last) * tile
                c, d = (
                    2 * size + (bits >> 2 * rows & last) * tile,
                    3 * size + (bits >> 3 * rows & last) * tile,
                )
                for i in range(0, tile, _LINE):
                    _xor_lines(words, at + i, (at + i, a + i, b + i, c + i, d + i))
        product[:, first : first + width] = sums[:, :width]


@kernel
def _product_by_columns(factor: NDArray[np.uint32], matrix: Words, columns: int) -> Words:
    product, one = np.zeros((factor.shape[1], 1), np.uint64), np.uint64(1)
    for column in range(columns):
        terms = np.zeros(factor.shape[1], np.uint32)
        for group in range(len(factor)):
            bits = np.uint64(0)
            for i in range(32):
                bits |= (matrix[32 * group + i] >> np.uint64(column) & one) << np.uint64(i)
            for selection in range(len(terms)):
                terms[selection] ^= factor[group, selection] & np.uint32(bits)
        for selection in range(len(terms)):
            product[selection, 0] |= (count_ones(np.uint64(terms[selection])) & one) << np.uint64(column)
    return product

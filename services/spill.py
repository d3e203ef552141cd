"""Arrays that are longer than a block, kept in a private folder of a member's state for one attempt.

Such an array passes for NumPy's, but offers only `len`, indexing and `blocks`. Any other use of it raises.
"""

import os
import secrets
import shutil
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from veilboost.boosting.long_arrays import block_rows, blocks, spans
from veilboost.mpc.stopping import check_stop
from veilboost.services.files import private_folder

Array = NDArray[Any]


class Spill:
    """Without a `state` folder, everything stays in memory."""

    def __init__(self, state: Path | None = None) -> None:
        # By this name it is swept away when the server next starts, should it be killed.
        self.folder = state and state / f".{secrets.token_hex(8)}.partial"

    def close(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)

    def new_path(self) -> Path:
        assert self.folder
        return private_folder(self.folder) / secrets.token_hex(8)

    def collect(self, parts: Iterable[Array]) -> Array:
        writer = Writer(self)
        for part in parts:
            writer.add(part)
        return writer.array()


IN_MEMORY = Spill()


class Writer:
    """Makes one array of at least one part."""

    def __init__(self, spill: Spill) -> None:
        self._spill, self._parts = spill, list[Array]()
        self._disk: _OnDisk | None = None

    def add(self, part: Array) -> None:
        self._parts.append(part)
        if self._disk is None and self._spill.folder and sum(map(len, self._parts)) > block_rows():
            self._disk = (_Texts if part.dtype.kind == "T" else _OnDisk)(self._spill.new_path(), part.dtype)
        while self._disk is not None and self._parts:
            self._disk.append(self._parts.pop(0))

    def array(self) -> Array:
        if self._disk is not None:
            return cast(Array, self._disk)
        return self._parts[0] if len(self._parts) == 1 else np.concatenate(self._parts)


def in_memory(array: object) -> bool:
    return not isinstance(array, _OnDisk)


class _OnDisk:
    nbytes = 0  # in memory

    def __init__(self, path: Path, dtype: np.dtype[Any]) -> None:
        self._path, self.dtype, self._length = path, dtype, 0
        path.touch(0o600)
        weakref.finalize(self, path.unlink, missing_ok=True)

    def __len__(self) -> int:
        return self._length

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("an array on disk is read a block at a time")

    __eq__ = __array__

    def __getitem__(self, key: slice | int | Array) -> Any:
        """Positions cost a read of each block that holds one."""
        if isinstance(key, slice):
            return self._read(*key.indices(self._length)[:2])
        rows = np.atleast_1d(key) % self._length
        found, homes = np.empty(len(rows), self.dtype), rows // block_rows()
        groups = np.split(_by_group(homes), np.cumsum(np.bincount(homes)))
        for span, some in zip(spans(self._length), groups, strict=False):
            check_stop()
            if len(some):
                found[some] = self[span][rows[some] - span.start]
        return found if np.ndim(key) else found[0]

    def append(self, part: Array) -> None:
        with self._path.open("ab") as file:
            file.write(self._encode(part))
        self._length += len(part)

    def _encode(self, part: Array) -> bytes | memoryview:
        return np.ascontiguousarray(part, self.dtype).view(np.uint8).data

    def _read(self, start: int, stop: int) -> Array:
        found = np.empty(stop - start, self.dtype)
        with self._path.open("rb") as file:
            file.seek(start * self.dtype.itemsize)
            if file.readinto(found.view(np.uint8).data) != found.nbytes:
                raise OSError("a temporary file was cut short")
        return found


class _Texts(_OnDisk):
    """Each part is a line of JSON."""

    def __init__(self, path: Path, dtype: np.dtype[Any]) -> None:
        super().__init__(path, dtype)
        self._lines: list[tuple[int, int, int]] = []  # The first row, the row after the last, and the offset.

    def _encode(self, part: Array) -> bytes:
        self._lines.append((len(self), len(self) + len(part), os.path.getsize(self._path)))
        return to_json(part.tolist()) + b"\n"

    def _read(self, start: int, stop: int) -> Array:
        texts = []
        with self._path.open("rb") as file:
            for first, last, offset in self._lines:
                if first < stop and start < last:
                    file.seek(offset)
                    texts += from_json(file.readline(), cache_strings=False)[
                        max(start - first, 0) : stop - first
                    ]
        return np.array(texts, "T")


def _by_group(groups: Array) -> NDArray[np.intp]:
    return np.argsort(groups.astype(np.uint16), kind="stable")  # which is a radix sort


class Grouping:
    """Brings the rows of long arrays together by group, and takes them back, in passes over the disk."""

    def __init__(self, spill: Spill, groups: Iterable[Array], count: int) -> None:
        """`groups` gives each row's, below `count`, by block."""
        self._spill, orders, sizes = spill, Writer(spill), []
        for some in groups:
            orders.add(_by_group(some).astype(np.int32))
            sizes.append(np.bincount(some, minlength=count))
        self._orders, self._sizes = orders.array(), np.array(sizes)

    def split(self, values: Iterable[Array]) -> Iterator[Array]:
        """From blocks, each group's values."""
        pairs = zip(values, blocks(self._orders), strict=True)
        return self._transposed((some[order] for some, order in pairs), self._sizes)

    def join(self, values: Iterable[Array]) -> Iterator[Array]:
        """From one group's values after another's, in parts of any size, the blocks."""
        for some, order in zip(self._transposed(values, self._sizes.T), blocks(self._orders), strict=True):
            block = np.empty_like(some)
            block[order] = some
            yield block

    def _transposed(self, parts: Iterable[Array], sizes: Array) -> Iterator[Array]:
        """The parts make up runs of these sizes, row by row. Yields the runs of each column."""
        array, stops = self._spill.collect(parts), np.cumsum(sizes).reshape(sizes.shape)
        for starts, ends in zip((stops - sizes).T.tolist(), stops.T.tolist(), strict=True):
            check_stop()
            yield self._spill.collect(array[start:end] for start, end in zip(starts, ends, strict=True))


class Gather:
    """The same rows of arrays that have this length. Row -1 gives any value."""

    def __init__(self, spill: Spill, rows: Array, length: int) -> None:
        self._spill, self._rows, self._spans = spill, rows, spans(length)

    def __call__(self, array: Array) -> Array:
        return self._spill.collect(self.blocks(array))

    def blocks(self, array: Array) -> Iterator[Array]:
        if in_memory(array) or len(self._rows) <= block_rows():
            return (array[some] for some in blocks(self._rows))
        grouping, wanted, bounds = self._plan
        return grouping.join(
            block[wanted[start : min(start + block_rows(), stop)]]
            for block, first, stop in zip(blocks(array), bounds, bounds[1:], strict=False)
            for start in range(first, stop, block_rows())
        )

    @cached_property
    def _plan(self) -> tuple[Grouping, Array, list[int]]:
        """With the places wanted in each block, and where each block's begin among them."""
        homes = (np.maximum(some, 0) // block_rows() for some in blocks(self._rows))
        grouping, wanted, bounds = Grouping(self._spill, homes, len(self._spans)), Writer(self._spill), [0]
        for group in grouping.split(blocks(self._rows)):
            bounds.append(bounds[-1] + len(group))
            for some in blocks(group):
                wanted.add(np.maximum(some, 0) % block_rows())
        return grouping, wanted.array(), bounds

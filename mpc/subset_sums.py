"""Sums of shared values over subsets of the rows, where each subset is private to one party.

Write a party's subsets as a 0/1 matrix C. This is a matrix triple for C·X whose mask for X is compressed by
Ring-LWE, so the traffic for each row does not depend on how many subsets there are.

Once:       the owner publishes C·A - U, where U is uniform and known to the dealer.
Each sum:   the parties open Y = X + A·S + E, each adding a small secret and noise of its own;
            the dealer shares U·S; then C·Y - (C·A - U)·S - U·S = C·X + C·E.

Only the top bits of C·A and of each party's A·S + E are used, which adds noise of its own.

The results carry the noise C·E. From enough of them an owner could solve for S, so they must never be opened.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilboost.mpc import lattice
from veilboost.mpc.bits import Bits
from veilboost.mpc.cores import in_parallel
from veilboost.mpc.lattice import SCHEMES, Lattice, Scheme
from veilboost.mpc.native import kernel
from veilboost.mpc.randomness import SEED_WORDS
from veilboost.mpc.rings import NARROW, Words
from veilboost.mpc.session import Session, Source
from veilboost.mpc.shared import Shared

ROW_ALIGNMENT = max(scheme.degree for scheme in SCHEMES)


@dataclass(frozen=True)
class Subsets:
    """One party's subsets. Each is a union of two runs of the buckets of one grouping of the rows."""

    buckets: NDArray[np.uint16]  # (groupings, rows): the bucket of each row.
    bucket_counts: NDArray[np.int64]  # (groupings,)
    grouping: NDArray[np.int64]  # (subsets,)
    runs: NDArray[np.int64]  # (subsets, 4): start and stop of the first run, then of the second.

    def fold(
        self, chosen: NDArray[np.integer] | slice, first_bucket: NDArray[np.int64] | int, sums: Words
    ) -> Words:
        """Turn sums by bucket, along the first axis, into sums by subset."""
        running = np.zeros((len(sums) + 1, *sums.shape[1:]), np.uint64)
        np.cumsum(sums, axis=0, out=running[1:])
        a, b, c, d = self.runs[chosen].T + first_bucket
        return np.asarray(running[b] - running[a] + running[d] - running[c])


class _Masks:
    """The dealer's side of the scheme. U is dealt once; each S is dealt with U·S and used once."""

    def __init__(self, scheme: Scheme, sizes: Sequence[int]) -> None:
        self._ring, self._degree, self._sizes = scheme.ring, scheme.degree, sizes
        self.matrices: list[Words] = []

    def draw_matrices(self, source: Source) -> None:
        self.matrices = [
            source.owned(owner, self._ring, (size, self._degree)) for owner, size in enumerate(self._sizes)
        ]

    def draw_secrets(self, source: Source, columns: int) -> tuple[Words, Words]:
        secrets = source.sampled(NARROW, lambda generator: lattice.ternary(generator, columns, self._degree))
        shape = (columns, sum(self._sizes))
        return secrets, source.derived(self._ring, shape, lambda: _project(self.matrices, secrets))


def _project(matrices: Sequence[Words], secrets: Words) -> Words:
    return np.concatenate([lattice.project(matrix, secrets) for matrix in matrices], axis=1)


class PrivateSubsets:
    """Every party's subsets, in party order. `sizes` are public multiples of four; spares are empty."""

    def __init__(
        self, session: Session, scheme: Scheme, sizes: Sequence[int], rows: int, own: Subsets
    ) -> None:
        self.session, self.ring = session, scheme.ring
        self.total = sum(sizes)
        self._own = own
        self.first = sum(sizes[: session.index or 0])  # The number of this party's first subset.
        self._first_buckets = np.cumsum([0, *own.bucket_counts])
        if session.parties == 1:  # Alone, a party has the values themselves, and needs no masks.
            return
        self._masks = _Masks(scheme, sizes)
        (seed,) = session.open(NARROW, session.secret.uniform(NARROW, (SEED_WORDS,)))
        session.draw(self._masks.draw_matrices)
        if session.index is None:
            return
        self._lattice = Lattice(scheme, seed, rows)
        # A party has no further use for U, so its array becomes C·A - U.
        matrices, self._masks.matrices = self._masks.matrices, []
        hidden = np.negative(matrices[session.index], out=matrices[session.index])

        def add_groupings(some: slice) -> None:
            for grouping in range(some.start, some.stop):
                chosen = np.flatnonzero(own.grouping == grouping)
                if len(chosen):
                    sums = self._lattice.sum_rows(own.buckets[grouping], own.bucket_counts[grouping])
                    hidden[chosen] += self._lattice.rounded(own.fold(chosen, 0, sums))

        in_parallel(add_groupings, len(own.buckets), work=rows * self._first_buckets[-1])
        self._published = session.map(
            lambda owner: session.publish(owner, self.ring, matrices[owner]), range(session.parties)
        )

    def placed(self, own: NDArray[Any]) -> NDArray[Any]:
        """Values for this party's subsets (..., own) at their place among zeros (..., total), to be input."""
        joined = np.zeros((*own.shape[:-1], self.total), own.dtype)
        joined[..., self.first : self.first + own.shape[-1]] = own
        return joined

    def own_flags(self, flags: NDArray[np.bool_]) -> Bits:
        """Each party's private flags for its own subsets, joined."""
        return Bits.input(self.session, self.placed(flags))

    def summation(self, columns: int, point: int) -> "Summation":
        return Summation(self, columns, point)


class Summation:
    """Sums `columns` vectors over every subset. Each row is added once, in blocks, in any order."""

    def __init__(self, subsets: PrivateSubsets, columns: int, point: int) -> None:
        self._subsets, self._point = subsets, point
        self._by_bucket = np.zeros((columns, subsets._first_buckets[-1]), np.uint64)
        self._projected_mask = np.zeros((columns, subsets.total), np.uint64)
        session = subsets.session
        if session.parties > 1:
            self._secrets, self._projected_mask = session.draw(subsets._masks.draw_secrets, columns)
        self._is_masked = session.parties > 1 and session.index is not None
        if self._is_masked:
            self._spectra = subsets._lattice.transform(self._secrets.view(np.int64))

    def add(self, first_row: int, values: Shared) -> None:
        """Add values (columns, rows) in the scheme's ring, from a multiple of ROW_ALIGNMENT. Opens Y."""
        subsets, session = self._subsets, self._subsets.session
        masked = np.ascontiguousarray(values.elements)
        if self._is_masked:
            masked = subsets._lattice.encrypt(masked, first_row, self._spectra, session.secret)
        (opened,) = session.open(subsets.ring, masked)
        buckets, first_buckets = subsets._own.buckets, subsets._first_buckets
        in_parallel(
            lambda some: _add_to_buckets(
                opened, buckets[some], first_row, first_buckets[some.start :], self._by_bucket
            ),
            len(buckets),
            work=opened.size * len(buckets),
        )

    def result(self) -> Shared:
        """The noisy sums (columns, total). Local."""
        subsets, session, own = self._subsets, self._subsets.session, self._subsets._own
        sums = -self._projected_mask
        if session.index is not None:
            if self._is_masked:
                sums -= _project(subsets._published, self._secrets)
            folded = own.fold(slice(None), subsets._first_buckets[own.grouping], self._by_bucket.T)
            sums[:, subsets.first : subsets.first + len(folded)] += folded.T
        return Shared(session, sums, self._point, subsets.ring)


@kernel
def _add_to_buckets(
    values: Words, buckets: NDArray[np.uint16], first_row: int, first_buckets: NDArray[np.int64], sums: Words
) -> None:
    columns, rows = values.shape
    for column in range(0, columns, 2):
        # Two columns a pass halve the loads of bucket numbers. An odd last column adds its twin to a spare.
        paired = column + 1 < columns
        x, y = values[column], values[column + paired]
        for grouping in range(len(buckets)):
            first, stop = first_buckets[grouping], first_buckets[grouping + 1]
            x_sums = sums[column, first:stop]
            y_sums = sums[column + 1, first:stop] if paired else x_sums.copy()
            row_buckets = buckets[grouping, first_row : first_row + rows]
            for i in range(rows):
                bucket = row_buckets[i]
                x_sums[bucket] += x[i]
                y_sums[bucket] += y[i]

"""Arrays of shared bits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from veilboost.mpc import gates
from veilboost.mpc.rings import BINARY, Shape, Words, pack, unpack
from veilboost.mpc.session import Session


@dataclass(frozen=True, eq=False)
class Bits:
    """One party's XOR share, with the last axis packed 64 to a word. Bits past `count` mean nothing.

    `^`, `~` and rearranging are local; `&` takes a round.
    """

    session: Session
    words: Words
    count: int

    @staticmethod
    def input(session: Session, flags: ArrayLike) -> "Bits":
        """The XOR of every party's private flags. A party with nothing to say passes zeros."""
        array = np.asarray(flags)
        return Bits(session, pack(array), array.shape[-1])

    @staticmethod
    def public(session: Session, flags: ArrayLike) -> "Bits":
        return Bits.input(session, np.logical_and(flags, session.leads))

    @staticmethod
    def stack(parts: Sequence["Bits"], axis: int = 0) -> "Bits":
        """Join along a new axis, which cannot be the last."""
        return parts[0].holding(np.stack([part.words for part in parts], axis))

    @staticmethod
    def concatenate(parts: Sequence["Bits"], axis: int = 0) -> "Bits":
        flags = [unpack(part.words, part.count) for part in parts]
        return Bits.input(parts[0].session, np.concatenate(flags, axis))

    @property
    def shape(self) -> Shape:
        return (*self.words.shape[:-1], self.count)

    def __len__(self) -> int:
        return self.shape[0]

    def holding(self, words: Words) -> "Bits":
        return Bits(self.session, words, self.count)

    def __getitem__(self, index: Any) -> "Bits":
        """Index the leading axes. For the last one, use `rearranged`."""
        return self.holding(self.words[index])

    def regrouped(self, *leading: int) -> "Bits":
        """Reshape the leading axes."""
        return self.holding(self.words.reshape(*leading, self.words.shape[-1]))

    def rearranged(self, move: Callable[[NDArray[np.uint8]], ArrayLike]) -> "Bits":
        """Apply a NumPy function that only moves, copies or XORs entries."""
        return Bits.input(self.session, move(unpack(self.words, self.count)))

    def broadcast(self, shape: Shape) -> "Bits":
        return self.rearranged(lambda flags: np.broadcast_to(flags, shape))

    def __xor__(self, other: "Bits") -> "Bits":
        return self.holding(self.words ^ other.words)

    def __invert__(self) -> "Bits":
        return self.holding(~self.words) if self.session.leads else self

    def __and__(self, other: "Bits") -> "Bits":
        return all_of(self, other)

    def __bool__(self) -> bool:
        raise TypeError("shared bits cannot steer the program")

    def polynomials(self, polynomials: gates.Polynomials) -> "Bits":
        """Take the first axis as the inputs of a gate. One round."""
        return self.holding(gates.evaluate(self.session, polynomials, self.words))

    def all(self) -> "Bits":
        """AND along the first axis, one round for each factor of six."""
        rest = self
        while len(rest) > 1:
            groups = -(-len(rest) // gates.MAX_DEGREE)
            degree = -(-len(rest) // groups)
            if len(rest) < degree * groups:  # Repeating an input fills the groups and changes no result.
                rest = rest[np.arange(degree * groups) % len(rest)]
            rest = rest.regrouped(degree, groups, *rest.shape[1:-1]).polynomials(((tuple(range(degree)),),))[
                0
            ]
        return rest[0]

    def any(self) -> "Bits":
        return ~(~self).all()

    def anywhere(self) -> "Bits":
        """One bit: whether any is set."""
        return self.rearranged(lambda flags: flags.reshape(-1, 1)).any()

    def reveal(self, kind: str, recipient: int | None = None) -> NDArray[np.bool_]:
        """Open to one party, or to all. Whoever is not told gets zeros."""
        without_padding = pack(unpack(self.words, self.count))
        return unpack(self.session.reveal(kind, BINARY, without_padding, recipient), self.count).view(
            np.bool_
        )


def all_of(*conditions: Bits) -> Bits:
    """AND, broadcasting the leading axes."""
    return conditions[0].holding(np.stack(np.broadcast_arrays(*(bits.words for bits in conditions)))).all()

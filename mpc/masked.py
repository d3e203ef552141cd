"""Shared bits that have been opened under a mask, and can then enter any number of products with no round."""

from collections.abc import Callable
from dataclasses import dataclass

from veilboost.mpc.rings import BINARY, Operation, Shape, Words
from veilboost.mpc.session import Mask, Session, Source


@dataclass(frozen=True, eq=False)
class MaskedBits:
    """Packed bits, as the XOR of public words and a shared mask that the dealer knows."""

    session: Session
    opened: Words
    mask: Callable[[], Words]  # A call, so that the dealer finds the new mask when it replays a step.

    @staticmethod
    def of(session: Session, shares: Words) -> "MaskedBits":
        """One round; opens the bits xor a fresh mask."""
        mask = Mask(BINARY, shares.shape)
        (opened,) = session.open(BINARY, shares ^ session.draw(mask.draw))
        return MaskedBits(session, opened, lambda: mask.value)

    def __getitem__(self, index: object) -> "MaskedBits":
        return self.combined(lambda words: words[index])

    def __invert__(self) -> "MaskedBits":
        return MaskedBits(self.session, ~self.opened, self.mask)

    def combined(self, linear: Callable[..., Words], *others: "MaskedBits") -> "MaskedBits":
        """Apply a function that only moves, copies or XORs its arguments' words."""
        parts = self, *others
        opened = linear(*(part.opened for part in parts))
        return MaskedBits(self.session, opened, lambda: linear(*(part.mask() for part in parts)))

    def product(self, bilinear: Operation, other: "MaskedBits", shape: Shape) -> Words:
        """Shares of `bilinear(self, other)`, which has the given shape. Exact, and local."""

        def masks_product(source: Source) -> Words:
            return source.derived(BINARY, shape, lambda: bilinear(self.mask(), other.mask()))

        shares = self.session.draw(masks_product)
        if self.session.index is None:
            return shares
        whole = other.mask() ^ other.opened if self.session.leads else other.mask()
        shares ^= bilinear(self.opened, whole)
        shares ^= bilinear(self.mask(), other.opened)
        return shares

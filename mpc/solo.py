"""A session of one party, which deals to itself. Nothing is hidden in it: each share is the whole value."""

from collections.abc import Callable, Sequence

from veilboost.mpc.randomness import Generator, new_seed
from veilboost.mpc.rings import Elements, Ring, Shape
from veilboost.mpc.session import Session, Source


class _OwnSource(Source):
    """There is nobody to hide from, so masks are zero."""

    def sampled(self, ring: Ring, sample: Callable[[Generator], Elements]) -> Elements:
        return sample(Generator(new_seed()))

    def derived(self, ring: Ring, shape: Shape, compute: Callable[[], Elements]) -> Elements:
        return compute()

    def owned(self, owner: int, ring: Ring, shape: Shape) -> Elements:
        return ring.zeros(shape)

    def uniform(self, ring: Ring, shape: Shape) -> Elements:
        return ring.zeros(shape)


class SoloSession(Session):
    """Runs any program on data that one party holds by itself."""

    def __init__(self) -> None:
        super().__init__(0, 1, _OwnSource(1))

    def _relay(self) -> int:
        return 0

    def _exchange(
        self, ring: Ring, own: Elements, senders: Sequence[int], recipients: Sequence[int]
    ) -> Elements:
        return ring.reduce(own)

"""A lookup that waits at the label party for its pass."""

from dataclasses import dataclass, field
from queue import SimpleQueue

from veilboost.services import api
from veilboost.services.errors import ServiceError


@dataclass
class Ticket:
    people: api.People
    failure: api.Failure | None = None  # why its rows cannot be read
    _answers: SimpleQueue[api.LookupResponse | api.Failure] = field(default_factory=SimpleQueue)

    def settle(self, answer: api.LookupResponse | api.Failure) -> None:
        """The first answer counts."""
        self._answers.put(answer)

    def fail(self, error: ServiceError) -> None:
        self.settle(api.Failure(**vars(error)))

    def wait(self) -> api.LookupResponse:
        if isinstance(answer := self._answers.get(), api.Failure):
            raise ServiceError(**dict(answer))
        return answer

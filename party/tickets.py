"""Lookups that wait at the label party for their pass. The coordinator is told only for how many people."""

import secrets
import threading
from dataclasses import dataclass, field
from queue import SimpleQueue

from veilboost.services import api
from veilboost.services.errors import ServiceError
from veilboost.services.members import DealerCaller
from veilboost.services.metrics import LOOKUP_SECONDS, WAITING_LOOKUPS
from veilboost.services.serving import public_error
from veilboost.services.steps import Ask, TicketLookup


@dataclass
class Ticket:
    people: api.People
    failure: api.Failure | None = None  # why its rows cannot be read
    _answers: SimpleQueue[api.LookupResponse | api.Failure] = field(default_factory=SimpleQueue)

    def settle(self, answer: api.LookupResponse | api.Failure) -> None:
        """The first answer counts."""
        self._answers.put(answer)

    def wait(self) -> api.LookupResponse:
        if isinstance(answer := self._answers.get(), api.Failure):
            raise ServiceError(**dict(answer))
        return answer


class _Group:
    """Tickets for which the coordinator is called once."""

    def __init__(self) -> None:
        self.tickets: list[Ticket] = []
        self.rows, self.sent, self.answered = 0, False, threading.Event()

    def fail(self, error: ServiceError) -> None:
        for ticket in self.tickets:
            ticket.settle(api.Failure(**vars(error)))


class Tickets:
    """One caller's lookups of one kind go in a group, which gathers until the one before it is answered."""

    def __init__(self, name: str, dealer: DealerCaller) -> None:
        self._name, self._dealer, self._lock = name, dealer, threading.Lock()
        self._newest: dict[tuple[str, bool, str], _Group] = {}
        self._sent: dict[str, list[Ticket]] = {}

    def of(self, ask: Ask) -> list[Ticket]:
        """None are left once their callers have stopped waiting."""
        return self._sent.get(ask.ticket, [])

    def lookup(self, request: api.LookupRequest, asked_by: str) -> api.LookupResponse:
        ticket, kind = (
            Ticket(request.people),
            (request.options.model_dump_json(), bool(request.rows), asked_by),
        )
        with self._lock:
            group = before = self._newest.get(kind)
            if not group or group.sent or group.rows + request.count > api.MAX_LOOKUP_IDS:
                group = self._newest[kind] = _Group()
            group.tickets.append(ticket)
            group.rows += request.count
        with LOOKUP_SECONDS.time(), WAITING_LOOKUPS.track_inprogress():
            if group is before:
                return ticket.wait()
            if before:
                before.answered.wait()
            with self._lock:
                group.sent = True
            ask = Ask(asked_by=asked_by, rows=group.rows, ticket=secrets.token_hex(16))
            self._sent[ask.ticket] = group.tickets
            try:
                self._call(TicketLookup(options=request.options, by_rows=bool(request.rows), ask=ask), group)
                return ticket.wait()
            finally:
                group.answered.set()
                with self._lock:
                    del self._sent[ask.ticket]
                    if self._newest.get(kind) is group:
                        del self._newest[kind]

    def _call(self, asked: TicketLookup, group: _Group) -> None:
        try:
            self._dealer.lookup(asked, group.fail)
        except Exception as error:  # The rest of the group would wait for ever.
            group.fail(public_error(error, self._name))

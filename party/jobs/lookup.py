"""Scoring a few people at a time, on an attempt that stays open.

The coordinator holds each partner's tags. For each pass the label party tags the people asked for, so its
own table is only where it finds their columns, and a request that brings them needs none.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.disclosure.codes import CodedScores
from veilboost.boosting.features import Feature
from veilboost.boosting.prediction import Scores
from veilboost.party.alignment import Tagger, read
from veilboost.party.attempt import PartyAttempt
from veilboost.party.jobs.score import Scorer, open_scoring
from veilboost.party.policy import permitted_datasets
from veilboost.party.tables import Table
from veilboost.party.tables.rows import read_requests
from veilboost.party.tickets import Ticket
from veilboost.services import api
from veilboost.services.errors import ServiceError
from veilboost.services.specs import LookupSpec
from veilboost.services.steps import Ask, Ready, Scored, Select, Selected, Step


def steps(attempt: PartyAttempt, spec: LookupSpec) -> Iterator[Step]:
    part, scorer = yield from open_scoring(attempt, spec)
    attempt.party.ledger.check_rows(1, attempt.config.policy)
    features = part.used_features
    table = None if attempt.is_label_party and spec.by_rows else read(attempt, features=features)
    if table is not None:
        scorer.monitor.guard(table)
    tagger = Tagger(attempt)
    if table is not None and not attempt.is_label_party:
        yield from tagger.own(table)
    attempt.done = True
    yield Ready(rows=len(table or ()))

    while True:
        select = attempt.expect(Select)
        attempt.audit.acting_for(select.asked_by)
        _check_admitted(attempt, spec)
        # Whether an ID is known tells something too, so all that are asked for count.
        attempt.party.ledger.charge_rows(select.rows, attempt.config.policy)
        yield Selected(stale=table is not None and not table.is_current())
        if attempt.is_label_party:
            yield from _lead(attempt, _Batch(attempt, spec, select.asks, table, features), tagger, scorer)
        else:
            assert table is not None
            rows = yield from tagger.rows()
            attempt.audit.reveal("looked-up ids", "parties", int(np.count_nonzero(rows >= 0)))
            if len(rows):
                scorer.score(table, rows, charge=False)
            yield Scored(cost=attempt.cost())
        attempt.links.memory_bytes = attempt.links.table_bytes


def _check_admitted(attempt: PartyAttempt, spec: LookupSpec) -> None:
    """A change of the config holds at once, unlike one of the files."""
    config, admitted, [dataset] = attempt.admission.check(), attempt.config, attempt.admission.datasets
    if (
        config.policy != admitted.policy
        or permitted_datasets(config, spec) != [dataset]
        or config.withheld_from(dataset) != admitted.withheld_from(dataset)
        or not attempt.party.models.has(spec.base)
    ):
        raise ServiceError("stale", f"{config.name}'s config or model has changed; try again")


def _lead(attempt: PartyAttempt, batch: "_Batch", tagger: Tagger, scorer: Scorer) -> Iterator[Step]:
    yield from tagger.asked(batch.table, np.unique(batch.rows[batch.rows >= 0]))
    rows = yield from tagger.rows()
    scores = scorer.score(batch.table, rows, charge=False) if len(rows) else None
    cost = attempt.cost()  # on record before anyone has them
    released = batch.answer(rows, scores)
    if released:
        attempt.audit.reveal("ids and scores", "coordinator", len(batch.rows))
    yield Scored(cost=cost, released=released)


class _Batch:
    """The requests of one pass, at the label party. One that cannot be read fails alone."""

    def __init__(
        self,
        attempt: PartyAttempt,
        spec: LookupSpec,
        asks: Sequence[Ask],
        table: Table | None,
        features: Sequence[Feature],
    ) -> None:
        self._attempt, self._features, self._spec = attempt, features, spec
        self._tickets = [
            ticket
            for ask in asks
            for ticket in ([Ticket(ask.people)] if spec.released else attempt.party.tickets.of(ask))
        ]
        if table is None:
            self.table = self._read()
            self.rows: NDArray[np.intp] = np.arange(len(self.table))
            self._ids: Sequence[str] = self.table.ids.tolist()
        else:
            self._ids = [text for ticket in self._tickets for text in ticket.people.ids]
            self.table, self.rows = table, table.find(self._ids)

    def answer(
        self, scored: NDArray[np.intp], scores: Scores | None
    ) -> tuple[api.LookupResponse | api.Failure, ...]:
        """Settle the owner's tickets, and return the answers for the coordinator's callers."""
        found = {}
        if scores:
            for row, values in zip(scored.tolist(), scores.values.T.tolist(), strict=True):
                found[row] = dict(zip(scores.names, values, strict=True))
        codes = {}
        if isinstance(scores, CodedScores):
            for number, row in enumerate(scored.tolist()):
                given = scores.given.of(number)
                codes[row] = [api.AdverseCode(**code._asdict(), amount=amount) for code, amount in given]
        people = (
            api.ScoredRow(id=text, matched=row in found, scores=found.get(row, {}), codes=codes.get(row, []))
            for text, row in zip(self._ids, self.rows.tolist(), strict=True)
        )
        response = partial(
            api.LookupResponse, model=self._spec.model, version=self._spec.version, model_id=self._spec.base
        )
        answers = [
            ticket.failure or response(rows=[next(people) for _ in range(ticket.people.count)])
            for ticket in self._tickets
        ]
        for ticket, answer in zip(self._tickets, answers, strict=True):
            ticket.settle(answer)
        return tuple(answers) if self._spec.released else ()

    def _read(self) -> Table:
        party, [dataset] = self._attempt.party.name, self._attempt.admission.datasets
        table, errors = read_requests(dataset, [one.people.rows for one in self._tickets], self._features)
        for number, error in errors.items():  # it quotes the request, and goes back to whoever sent that
            self._tickets[number].failure = api.Failure(code="data", message=error.detail, party=party)
        return table

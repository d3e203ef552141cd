"""Scoring a few IDs at a time, on an attempt that stays open.

The data sets are aligned once. The label party then names common rows to its peers directly, so the
coordinator sees no tag that would link one lookup to another.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.prediction import Scores
from veilboost.party.alignment import Alignment
from veilboost.party.attempt import PartyAttempt
from veilboost.party.jobs.score import Scorer
from veilboost.party.policy import permitted_datasets
from veilboost.party.service import Ticket
from veilboost.party.tables.files import stamp
from veilboost.services.api import LookupResponse, ScoredRow
from veilboost.services.errors import ServiceError
from veilboost.services.specs import LookupSpec
from veilboost.services.steps import Ready, Scored, Select, Step

_POSITION = np.dtype("<u4")


def steps(attempt: PartyAttempt, spec: LookupSpec) -> Iterator[Step]:
    model, links = attempt.load(spec.base), attempt.links
    yield from attempt.open(model)
    version = stamp(attempt.admission.datasets[0])
    alignment = Alignment(attempt, features=model.part.used_features)
    table, rows = alignment.table, (yield from alignment.rows())
    scorer = Scorer(attempt, model.part, spec.reasons)
    # The last place stays -1, for the IDs that `find` lacks.
    position = np.full(len(table) + 1, -1)
    position[rows] = np.arange(len(rows))
    attempt.done = True
    yield Ready(rows=len(rows))

    while True:
        request = attempt.expect(Select)
        attempt.audit.acting_for(request.asked_by)
        if not _is_current(attempt, spec) or stamp(attempt.admission.datasets[0]) != version:
            text = f"{attempt.party.name}'s data set, policy or model has changed; try again"
            raise ServiceError("stale", text)
        if attempt.is_label_party:
            ticket = _ticket(attempt, spec, request)
            wanted = position[table.find(ticket.ids)]
            chosen = np.unique(wanted[wanted >= 0]).astype(_POSITION)
            ticket.response = _response(ticket.ids, wanted, chosen, None)
            for link in links.peers.values():
                link.send(chosen.tobytes())
        else:
            chosen = np.frombuffer(links.peers[spec.label_index].receive(), _POSITION)
        attempt.audit.reveal("looked-up ids", "parties", len(chosen))
        yield Ready(rows=len(chosen))
        if not len(chosen):
            continue
        released = None
        if scores := scorer.score(table, rows[chosen]):
            ticket.response = _response(ticket.ids, wanted, chosen, scores)
            if spec.released:
                released = ticket.response
                attempt.audit.reveal("ids and scores", "coordinator", len(ticket.ids))
        links.memory_bytes = links.table_bytes
        yield Scored(cost=attempt.cost(), released=released)


def _is_current(attempt: PartyAttempt, spec: LookupSpec) -> bool:
    config, admitted, [dataset] = attempt.admission.check(), attempt.config, attempt.admission.datasets
    return (
        config.policy == admitted.policy
        and permitted_datasets(config, spec) == [dataset]
        and config.withheld_from(dataset) == admitted.withheld_from(dataset)
        and attempt.party.models.has(spec.base)
    )


def _ticket(attempt: PartyAttempt, spec: LookupSpec, request: Select) -> Ticket:
    if ticket := Ticket(request.ids) if spec.released else attempt.party.tickets.get(request.ticket):
        return ticket
    raise ServiceError("invalid", f"{attempt.party.name} knows of no such lookup")


def _response(
    ids: Sequence[str], wanted: NDArray[np.intp], chosen: NDArray[np.uint32], scores: Scores | None
) -> LookupResponse:
    """`wanted` is each ID's position among the common rows or -1, and `scores` follow `chosen`."""
    found = {}
    if scores:
        for position, values in zip(chosen.tolist(), scores.values.T.tolist(), strict=True):
            found[position] = dict(zip(scores.names, values, strict=True))
    rows = [
        ScoredRow(id=text, matched=position in found, scores=found.get(position, {}))
        for text, position in zip(ids, wanted.tolist(), strict=True)
    ]
    return LookupResponse(rows=rows)

"""Which data a model was made from, and who agreed to it."""

import hashlib
import hmac
import secrets

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Targets
from veilboost.party.attempt import PartyAttempt
from veilboost.party.tables import Table
from veilboost.party.validation.result import Source
from veilboost.services.specs import TrainSpec
from veilboost.services.steps import Statement, Validate
from veilboost.services.tags import sort_order


def make_statement(attempt: PartyAttempt, fingerprint: str) -> Statement:
    """The commitment is new in each attempt, so it shows neither the table nor whether that has changed.

    The owner keeps what opens it.
    """
    secret = secrets.token_hex(32)
    commitment = hashlib.sha256((secret + fingerprint).encode()).hexdigest()
    attempt.summarise(fingerprint=fingerprint, secret=secret, commitment=commitment)
    return Statement(
        commitment=commitment,
        job_approved=bool(attempt.party.ledger.decision(attempt.spec.id)),
        approves_models=attempt.config.policy.approve_models and not attempt.is_label_party,
    )


def sources(
    table: Table, rows: NDArray[np.intp], spec: TrainSpec, told: Validate, fingerprint: str
) -> list[Source]:
    """At the label party. In a left join it knows how many a partner has only if it was told."""

    def count_people(party: str, some: NDArray[np.intp]) -> int:
        return len(np.unique(table.match_digests(party, some).view(np.uint64)[::2]))

    found = []
    for party, dataset in zip(spec.parties, spec.datasets, strict=True):
        own, statement = party == spec.label_party, told.statements[party]
        people = count_people(party, rows) if own or spec.join == "inner" else told.matched.get(party)
        found.append(
            Source(
                party=party,
                dataset=dataset.partition("/")[2],
                rows=told.party_rows[party],
                people=people,
                coverage=people and people / count_people(party, np.arange(len(table))),
                fingerprint=fingerprint if own else statement.commitment,
                job_approved=statement.job_approved,
                approves_models=statement.approves_models,
            )
        )
    return found


def holdout_mark(table: Table, rows: NDArray[np.intp], targets: Targets, key: bytes) -> str:
    """Of the held-out IDs, labels and weights. It is under a key, so nobody can test a guess of them."""
    assert targets.held_out is not None
    held = np.flatnonzero(targets.held_out)
    held = held[sort_order(table.digests[rows[held]])]
    arrays = table.digests[rows[held]], targets.labels[:, held], targets.sample_weights[held]
    return hmac.digest(key, b"holdout " + b"".join(one.tobytes() for one in arrays), "sha256").hex()

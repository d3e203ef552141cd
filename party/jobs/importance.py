"""Opening a model's total gains: each party's to all, and each column's to its owner."""

import json
from collections.abc import Generator, Iterator

from veilboost.boosting.disclosure.importance import total_gains
from veilboost.boosting.disclosure.plans import DisclosurePlan, column_slots
from veilboost.party.attempt import PartyAttempt
from veilboost.party.models import StoredPart
from veilboost.services.specs import ImportanceSpec
from veilboost.services.steps import Disclosed, Slots, Step


def agree_on_disclosure(attempt: PartyAttempt, model: StoredPart) -> Generator[Step, None, DisclosurePlan]:
    slots = column_slots(model.part)
    yield from attempt.open(model)
    attempt.audit.reveal("padded column count", "everyone")
    yield Slots(count=slots)
    plan = attempt.expect(DisclosurePlan)
    if len(plan.slots) != len(attempt.spec.parties) or plan.slots[attempt.links.index] != slots:
        raise attempt.bad_plan()
    attempt.accept(plan, memory=0, shape=model.part.shape)
    return plan


def steps(attempt: PartyAttempt, spec: ImportanceSpec) -> Iterator[Step]:
    model = attempt.load(spec.base)
    plan = yield from agree_on_disclosure(attempt, model)
    gains = total_gains(attempt.new_session(), plan, model.part)
    report = Disclosed(cost=attempt.cost(), gains=gains.parties)
    attempt.audit.reveal("gains", "coordinator", len(gains.parties))
    sheet = {"parties": dict(zip(spec.parties, gains.parties, strict=True)), "columns": gains.columns}
    attempt.party.results.save(spec.id, "importance.json", json.dumps(sheet).encode())
    attempt.party.models.save_split_counts(spec.base, gains.split_counts)
    attempt.done = True
    yield report

"""Assembling a plain XGBoost model at the label party."""

from collections.abc import Iterator

from veilboost.boosting.disclosure.export import export_model
from veilboost.party.attempt import PartyAttempt
from veilboost.party.jobs.importance import agree_on_disclosure
from veilboost.services.specs import ExportSpec
from veilboost.services.steps import Disclosed, Step


def steps(attempt: PartyAttempt, spec: ExportSpec) -> Iterator[Step]:
    model = attempt.load(spec.base)
    plan = yield from agree_on_disclosure(attempt, model)
    plain = export_model(attempt.new_session(), plan, model.part, spec.parties, model.header.spec.params)
    report = Disclosed(cost=attempt.cost())  # on record before anyone can fetch it
    if plain:
        attempt.party.results.save(spec.id, "model.json", plain)
    attempt.done = True
    yield report

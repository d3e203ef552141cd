"""Telling the label party how well each column alone predicts its label."""

from veilboost.boosting.screening import ScreeningNeeds, ScreeningPlan, deal_screening
from veilboost.coordinator.driver import Driver, traffic
from veilboost.coordinator.jobs.fields import new_id
from veilboost.services import api
from veilboost.services.options import ScreenOptions
from veilboost.services.specs import ScreenSpec
from veilboost.services.steps import Disclosed


def specify(request: api.ScreenRequest, asked_by: str | None) -> ScreenSpec:
    fields = {name: getattr(request, name) for name in ScreenOptions.model_fields}
    label_party = request.label_party or request.parties[0]
    return ScreenSpec(id=new_id(), asked_by=asked_by, label_party=label_party, **fields)


def drive(driver: Driver, spec: ScreenSpec) -> None:
    attempt, fewest = driver.attempt, max(party.min_common_rows for party in driver.open())
    driver.record(match := driver.match(fewest=fewest))
    needs = tuple(attempt.gather(ScreeningNeeds))
    plan = ScreeningPlan(rows=match.rows, label_party=spec.label_index, max_bin=spec.max_bin, needs=needs)
    driver.estimate(plan.estimate, stage="screening")
    attempt.new_session()
    attempt.deal(lambda session: deal_screening(session, plan))
    reports = attempt.ask(plan, Disclosed)
    attempt.finish()
    driver.succeed(traffic(report.cost for report in reports))

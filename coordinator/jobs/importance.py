"""Opening a model's total gains: each party's to all, and each column's to its owner."""

from collections.abc import Callable

from veilboost.boosting.disclosure.importance import deal_importance
from veilboost.boosting.disclosure.plans import DisclosurePlan
from veilboost.coordinator.driver import Driver, traffic
from veilboost.coordinator.jobs.fields import new_id, on_model
from veilboost.mpc.dealer import DealerSession
from veilboost.services import api
from veilboost.services.specs import ImportanceSpec, ModelSpec
from veilboost.services.steps import Disclosed, Slots


def specify(model: api.ModelInfo, asked_by: str | None) -> ImportanceSpec:
    return ImportanceSpec(id=new_id(), asked_by=asked_by, **on_model(model, model.datasets))


def drive(driver: Driver, spec: ImportanceSpec) -> None:
    disclose(driver, spec, deal_importance)


def disclose(
    driver: Driver, spec: ModelSpec, deal: Callable[[DealerSession, DisclosurePlan], object]
) -> None:
    attempt, (_, shape) = driver.attempt, driver.catalog.get(spec.base)
    driver.open()
    slots = tuple(report.count for report in attempt.gather(Slots))
    plan = DisclosurePlan(shape=shape, label_party=spec.label_index, slots=slots)
    attempt.new_session()
    attempt.deal(lambda session: deal(session, plan))
    reports = attempt.ask(plan, Disclosed)
    attempt.finish()
    gains = dict(zip(spec.parties, reports[0].gains, strict=False))
    driver.succeed(traffic(report.cost for report in reports), gains=gains)

"""Assembling a plain XGBoost model at the label party."""

from veilboost.boosting.disclosure.export import deal_export
from veilboost.coordinator.driver import Driver
from veilboost.coordinator.jobs.fields import new_id, on_model
from veilboost.coordinator.jobs.importance import disclose
from veilboost.services import api
from veilboost.services.specs import ExportSpec


def specify(model: api.ModelInfo, asked_by: str | None) -> ExportSpec:
    return ExportSpec(id=new_id(), asked_by=asked_by, **on_model(model, model.datasets))


def drive(driver: Driver, spec: ExportSpec) -> None:
    disclose(driver, spec, deal_export)

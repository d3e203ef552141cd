"""Scoring a few IDs at a time, on an attempt that stays open."""

import hashlib
from contextlib import ExitStack

from veilboost.boosting.plans import ModelShape
from veilboost.coordinator.attempt import Attempt
from veilboost.coordinator.dealing import Network
from veilboost.coordinator.jobs.fields import on_model
from veilboost.coordinator.jobs.score import ScoringSession
from veilboost.services import api
from veilboost.services.specs import LookupSpec
from veilboost.services.steps import Ready, Select

_SILENCE_SECONDS = 3  # for the steps that compute nothing; a job would wait, but a caller is on the line


def specify(model: api.Model, datasets: tuple[str, ...], released: bool, reasons: bool) -> LookupSpec:
    """All lookups of one kind are one job with one ID, so that an owner approves them once."""
    kind = (model.id, sorted(datasets), released, reasons, *[model.name] * (model.name == model.id))
    job = f"lookup-{hashlib.sha256(repr(kind).encode()).hexdigest()[:12]}"
    return LookupSpec(id=job, released=released, reasons=reasons, **on_model(model, datasets))


class OpenLookup:
    """Making one aligns the data sets."""

    def __init__(self, spec: LookupSpec, shape: ModelShape, network: Network) -> None:
        with ExitStack() as resources:
            attempt = self._attempt = resources.enter_context(Attempt(spec, network))
            attempt.open(_SILENCE_SECONDS)
            attempt.ask(attempt.match()[1].tobytes(), Ready)
            self._session = ScoringSession(attempt, shape, spec.reasons)
            self.close = resources.pop_all().close

    def score(self, request: Select) -> api.LookupResponse | None:
        """What the label party released, or None if no ID matched."""
        self._attempt.tell(Select(asked_by=request.asked_by), to_label_party=request)
        rows = self._attempt.gather(Ready, _SILENCE_SECONDS)[0].rows
        return self._session.score(rows)[1] if rows else None

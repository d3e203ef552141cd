"""Scoring a few people at a time, on an attempt that stays open."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack

from veilboost.boosting.plans import ModelShape
from veilboost.coordinator.attempt import Attempt
from veilboost.coordinator.dealing import Network
from veilboost.coordinator.jobs.fields import on_model
from veilboost.coordinator.jobs.score import ScoringSession, agree_on_codes
from veilboost.coordinator.matching import Matcher
from veilboost.services import api
from veilboost.services.names import party_of
from veilboost.services.specs import LookupSpec, Spec
from veilboost.services.steps import Ask, Ready, Select, Selected

_SILENCE_SECONDS = 3  # for the steps that compute nothing; a job would wait, but a caller is on the line


def specify(model: api.ModelInfo, options: api.LookupOptions, by_rows: bool, released: bool) -> LookupSpec:
    """All lookups of one kind are one job with one ID, so that an owner approves them once."""
    datasets = options.datasets
    if by_rows and model.label_party not in map(party_of, datasets):  # its settings say how to read them
        datasets += tuple(source for source in model.datasets if party_of(source) == model.label_party)
    fields = dict(options) | on_model(model, datasets)
    spec = LookupSpec(id="lookup", released=released, by_rows=by_rows, **fields)
    # Options at their defaults are left out, so that an owner's decision outlasts a release that adds one.
    others = spec.model_dump(
        exclude_defaults=True, exclude={*Spec.model_fields, "base", "released", "reasons"}
    )
    kind = model.id, sorted(datasets), released, spec.reasons, *others.items()
    if model.name == model.id and not model.live:  # it has lost the name that earlier specs gave it
        kind += (model.name,)
    return spec.model_copy(update={"id": f"lookup-{hashlib.sha256(repr(kind).encode()).hexdigest()[:12]}"})


def moved(spec: LookupSpec, model: api.ModelInfo) -> LookupSpec:
    """The same kind of lookup, on another model."""
    options = api.LookupOptions.model_validate(
        {name: getattr(spec, name) for name in api.LookupOptions.model_fields}
    )
    return specify(model, options, spec.by_rows, spec.released)


class OpenLookup:
    """Making one has the parties read their tables, and takes the partners' tags."""

    def __init__(self, spec: LookupSpec, shape: ModelShape, network: Network) -> None:
        self._spec = spec
        with ExitStack() as resources:
            attempt = self._attempt = resources.enter_context(Attempt(spec, network))
            attempt.open(_SILENCE_SECONDS)
            codes = agree_on_codes(attempt, spec)
            self._matcher = Matcher(attempt)
            self.table_rows = sum(report.rows for report in attempt.gather(Ready))
            self._session = ScoringSession(attempt, shape, spec.reasons, codes)
            self.close = resources.pop_all().close

    def select(self, asks: Sequence[Ask]) -> bool:
        """Begin a pass. Returns whether some party's files have changed since it read them."""
        askers = ", ".join(dict.fromkeys(ask.asked_by for ask in asks))
        select = Select(asked_by=askers, rows=sum(ask.rows for ask in asks))
        self._attempt.tell(select.model_copy(update={"asks": tuple(asks)}), only=self._spec.label_party)
        for partner in self._spec.partners:
            self._attempt.tell(select, only=partner)
        return any(report.stale for report in self._attempt.gather(Selected, _SILENCE_SECONDS))

    def score(self) -> Sequence[api.LookupResponse | api.Failure]:
        """End the pass. Returns the answers that the label party released."""
        match = self._matcher.match(self._spec.join)
        self._matcher.tell(match)
        return self._session.score(match.rows)[1]

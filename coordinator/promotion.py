"""Moving a model's name from one version to another."""

from veilboost.coordinator.access import Access
from veilboost.coordinator.catalog import Catalog
from veilboost.coordinator.jobs import lookup
from veilboost.coordinator.lookups import Lookups
from veilboost.coordinator.store import Store
from veilboost.services.api import ModelInfo
from veilboost.services.errors import ServiceError
from veilboost.services.logs import note
from veilboost.services.names import party_of
from veilboost.services.specs import LookupSpec
from veilboost.services.steps import Ask
from veilboost.services.versions import Versions


class Promotions:
    def __init__(self, store: Store, catalog: Catalog, lookups: Lookups) -> None:
        self._store, self._catalog, self._lookups = store, catalog, lookups

    def promote(self, model: str, access: Access) -> ModelInfo:
        """A name alone stands for its newest version."""
        found, versions = self._newest(model, access)
        return self._move(found, versions, versions.promoting(found.id), access.name)

    def rollback(self, name: str, access: Access) -> ModelInfo:
        """To the last version that held the name before, and still exists."""
        versions = self._newest(name, access)[1]
        if name != versions.name:
            raise ServiceError(
                "invalid", f"roll back the name {versions.name}, or promote one of its versions"
            )
        for model in reversed(versions.promoted[:-1]):
            if found := self._store.find_model(model):
                return self._move(found[0], versions, versions.rolled_back_to(model), access.name)
        text = f"no earlier holder of the name is left; `veilboost models promote {name}@VERSION` picks one"
        raise ServiceError("conflict", text)

    def _newest(self, model: str, access: Access) -> tuple[ModelInfo, Versions]:
        named = [one for one in self._store.named(model) if access.sees(one.datasets)]
        found = named[-1] if named else self._catalog.get(model, access.sees)[0]
        access.require("modeller", found.label_party, "move this model's name")
        self._catalog.hear(map(party_of, found.datasets))
        if not (versions := self._store.versions(found.name)):
            raise ServiceError("conflict", f"another party has taken the name that {found.id} had")
        return found, versions

    def _move(self, model: ModelInfo, before: Versions, after: Versions, asked_by: str) -> ModelInfo:
        self._catalog.check_approved(model)
        for spec in self._lookups.serving(before.live):
            self._take_over(spec, model, asked_by)
        with self._store.changing():
            if self._store.versions(model.name) != before or not self._store.find_model(model.id):
                raise ServiceError("conflict", f"the versions of {model.name} have just changed; try again")
            self._store.move_name(model, after, asked_by)
        note("model promoted", job=model.id, name=model.name, version=model.version, asked_by=asked_by)
        self._catalog.orders.settle(map(party_of, model.datasets))
        return after.placed(model)

    def _take_over(self, spec: LookupSpec, model: ModelInfo, asked_by: str) -> None:
        """Open this kind of lookup on `model`, so that no caller waits. Raises if callers would lose it."""
        error = self._rehearse(spec, model.id, asked_by)
        if error and not self._rehearse(spec, spec.base, asked_by):
            text = f"lookups on {', '.join(spec.datasets)} would fail with {model.reference}: "
            raise ServiceError(error.code, text + error.message, error.party)

    def _rehearse(self, spec: LookupSpec, model: str, asked_by: str) -> ServiceError | None:
        """A lookup of nobody."""
        try:
            found, shape = self._catalog.get(model)
            self._lookups.score(lookup.moved(spec, found), shape, Ask(asked_by=asked_by, rows=0))
        except ServiceError as error:
            return error
        return None

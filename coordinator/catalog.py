"""Which models exist. The parties' parts are the truth, and the store's list follows them."""

import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from veilboost.boosting.plans import ModelShape
from veilboost.coordinator.dealing import Network
from veilboost.coordinator.orders import Orders
from veilboost.coordinator.store import Store
from veilboost.services.api import Model
from veilboost.services.errors import ServiceError
from veilboost.services.logs import log, note
from veilboost.services.names import party_of
from veilboost.services.steps import HeldPart

Parts = Mapping[str, Mapping[str, HeldPart | None]]  # by party, and then by model

_START_SECONDS = 3  # how long after the start callers wait for the parties' first answers


class Catalog:
    def __init__(self, store: Store, network: Network, parties: Collection[str]) -> None:
        self._store, self._network, self._parties = store, network, parties
        self.orders = Orders(store, network, parties)
        self._lock = threading.Lock()
        self._fresh = threading.Event()
        self._started = time.monotonic()

    def find(self, model: str) -> tuple[Model, ModelShape] | None:
        if not (found := self._store.find_model(model)):
            self.await_start()
        return found or self._store.find_model(model)

    def get(self, model: str) -> tuple[Model, ModelShape]:
        if found := self.find(model):
            return found
        raise ServiceError(
            "not_found", f"there is no model {model[:70]!r}; list the models to see their names"
        )

    def await_start(self) -> None:
        self._fresh.wait(self._started + _START_SECONDS - time.monotonic())

    def keep_fresh(self, stopping: threading.Event) -> None:
        """Ask until every party has answered at once. After that, a party says when its parts change."""
        pause = 0.02
        while not stopping.wait(pause):
            pause = min(1.5 * pause, 1)
            try:
                if not self._fresh.is_set():
                    self.refresh()
            except Exception:
                log.exception("cannot learn the models")

    def refresh(self) -> None:
        with self._lock:
            self._fresh.clear()
            given, unsettled = self._store.orders_given, self._store.unsettled()
            parts = self._ask(self._parties)
            with self._store.changing():
                if self._store.orders_given != given:  # the answers may be from before that order
                    return
                self._forget_dead(parts, unsettled)
                self._learn(parts, unsettled)
            if len(parts) == len(self._parties):
                self._fresh.set()

    def awaited_for(self, new: Model, older: Model) -> str | None:
        """A party whose approval `new` lacks, if `older` could go on scoring meanwhile."""
        parts = self._ask({*map(party_of, new.datasets + older.datasets)})

        def lacking(model: Model, silence_counts: bool) -> str | None:
            for party in map(party_of, model.datasets):
                part = parts.get(party, {}).get(model.id)
                if not (part and part.approved) and (silence_counts or party in parts):
                    return party
            return None

        return None if lacking(older, silence_counts=False) else lacking(new, silence_counts=True)

    def _ask(self, parties: Collection[str]) -> Parts:
        """Those that do not answer are left out."""
        parts = {}

        def ask(party: str) -> None:
            with suppress(ServiceError):
                parts[party] = self._network.party(party).inventory().parts

        with ThreadPoolExecutor(len(parties) + 1) as pool:
            list(pool.map(ask, parties))
        return parts

    def _forget_dead(self, parts: Parts, unsettled: set[str]) -> None:
        for model in self._store.models():
            lacking = [p for p in map(party_of, model.datasets) if p in parts and model.id not in parts[p]]
            if lacking and model.id not in unsettled:
                self._store.forget_model(model.id)
                note("model unlisted: a party has no part of it", job=model.id, parties=lacking)

    def _learn(self, parts: Parts, unsettled: set[str]) -> None:
        whole = []
        for party, own in parts.items():
            for model, part in own.items():
                if (
                    not part
                    or party != part.model.label_party
                    or model in unsettled
                    or self._store.find_model(model)
                ):
                    continue
                held = [parts.get(other, {}).get(model) for other in map(party_of, part.model.datasets)]
                alike = [one for one in held if one and one.seal == part.seal]
                # Parts that are only sealed belong to their job, while the store knows of it.
                if len(alike) == len(held) and (
                    any(one.kept for one in alike) or not self._store.has_job(model)
                ):
                    whole.append((all(one.approved for one in alike), part))
        # Of several with one name, it goes to the newest that can score. The others go by their IDs.
        for _, part in sorted(whole, key=lambda found: (found[0], found[1].model.created), reverse=True):
            name = part.model.id if self._store.find_model(part.model.name) else part.model.name
            self._store.add_model(part.model.model_copy(update={"name": name}), part.shape)
            note("model learned from the parties", job=part.model.id, name=name)

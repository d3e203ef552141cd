"""Which models exist, and which version holds each name. The parties are the truth, and the store follows."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from veilboost.boosting.plans import ModelShape
from veilboost.coordinator.dealing import Network
from veilboost.coordinator.orders import Orders
from veilboost.coordinator.store import Store
from veilboost.services.api import ModelInfo
from veilboost.services.errors import ServiceError
from veilboost.services.logs import log, note
from veilboost.services.names import party_of, split_version
from veilboost.services.steps import HeldPart, Inventory

Inventories = Mapping[str, Inventory]  # by party

_START_SECONDS = 3  # how long after the start callers wait for the parties' first answers


class Catalog:
    def __init__(self, store: Store, network: Network, parties: Collection[str]) -> None:
        self._store, self._network, self._parties = store, network, parties
        self.orders = Orders(store, network, parties)
        self._lock = threading.Lock()
        self._fresh = threading.Event()
        self._heard: set[str] = set()
        self._hearing = threading.Condition()
        self._started = time.monotonic()

    def find(self, model: str) -> tuple[ModelInfo, ModelShape] | None:
        found = self._store.find_model(model)
        if not found:
            self.await_start()
        elif model != found[0].id and not self._heard.issuperset(map(party_of, found[0].datasets)):
            self._await_any(found[0])
        else:
            return found
        return self._store.find_model(model)

    def get(self, model: str, sees: Callable[[Iterable[str]], bool] = bool) -> tuple[ModelInfo, ModelShape]:
        """`sees` says from its data sets whether the caller may know of a model."""
        if (found := self.find(model)) and sees(found[0].datasets):
            return found
        self._fresh.clear()  # its parts may have been put back by hand
        name, version = split_version(model)
        others = ", ".join(other.reference for other in self._store.named(name) if sees(other.datasets))
        if not others:
            text = f"there is no model {model[:80]!r} that this token sees; `veilboost models` lists them"
        elif version:
            text = f"there is no {model}; there are {others}"
        else:
            text = f"no version holds the name {name} any more; `veilboost models promote` one of {others}"
        raise ServiceError("not_found", text)

    def hear(self, parties: Iterable[str]) -> None:
        """Before a name is given out, learn what these parties know of it."""
        if not self._heard.issuperset(parties):
            self.refresh()

    def await_start(self) -> None:
        self._fresh.wait(self._started + _START_SECONDS - time.monotonic())

    def keep_fresh(self, stopping: threading.Event) -> None:
        """Ask until all parties answer at once, with no order under way. Then parties announce changes."""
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
            inventories = self._ask(self._parties)
            with self._store.changing():
                for inventory in inventories.values():
                    for versions in inventory.versions.values():
                        self._store.learn_versions(versions)
                current = self._store.orders_given == given  # or else the answers may be from before an order
                if current:
                    self._forget_dead(inventories, unsettled)
                    self._learn(inventories, unsettled)
                    self._remind(inventories, unsettled)
            with self._hearing:
                self._heard |= inventories.keys()
                self._hearing.notify_all()
            # A model with an order under way was passed over, and no party will announce it again.
            if current and not unsettled and len(inventories) == len(self._parties):
                self._fresh.set()

    def awaited_for(self, new: ModelInfo, older: ModelInfo) -> str | None:
        """A party whose approval `new` lacks, if `older` could go on scoring meanwhile."""
        inventories = self._ask({*map(party_of, new.datasets + older.datasets)})
        if any(party in inventories for party in _unapproving(older, inventories)):
            return None
        return next(iter(_unapproving(new, inventories)), None)

    def check_approved(self, model: ModelInfo) -> None:
        inventories = self._ask({*map(party_of, model.datasets)})
        for party in _unapproving(model, inventories):
            if party not in inventories:
                text = f"{party} is unreachable, so the name stays where it is; run `veilboost doctor`"
                raise ServiceError("unavailable", text, party)
            text = (
                f"{model.reference} cannot get the name until {party}'s owner approves it: "
                f"`veilboost owner approve --model {model.reference}`"
            )
            raise ServiceError("refused", text, party)

    def _await_any(self, model: ModelInfo) -> None:
        """The store may be from a backup, so a name counts only once one of its parties has confirmed it."""
        parties = list(map(party_of, model.datasets))
        with self._hearing:
            self._hearing.wait_for(
                lambda: self._heard.issuperset(parties), self._started + _START_SECONDS - time.monotonic()
            )
            if not self._hearing.wait_for(lambda: self._heard.intersection(parties), _START_SECONDS):
                text = f"no party of {model.name} is reachable to confirm its version; run `veilboost doctor`"
                raise ServiceError("unavailable", text)

    def _ask(self, parties: Collection[str]) -> Inventories:
        """Those that do not answer are left out."""
        inventories = {}

        def ask(party: str) -> None:
            with suppress(ServiceError):
                inventories[party] = self._network.party(party).inventory()

        with ThreadPoolExecutor(len(parties) + 1) as pool:
            list(pool.map(ask, parties))
        return inventories

    def _forget_dead(self, inventories: Inventories, unsettled: set[str]) -> None:
        for model in self._store.models():
            answered = (party for party in map(party_of, model.datasets) if party in inventories)
            lacking = [party for party in answered if model.id not in inventories[party].parts]
            if lacking and model.id not in unsettled:
                self._store.forget_model(model.id)
                note("model unlisted: a party has no part of it", job=model.id, parties=lacking)

    def _learn(self, inventories: Inventories, unsettled: set[str]) -> None:
        whole = []
        for party, inventory in inventories.items():
            for model, part in inventory.parts.items():
                if (
                    not part
                    or party != part.model.label_party
                    or model in unsettled
                    or self._store.find_model(model)
                ):
                    continue
                held = _parts(part.model, inventories).values()
                alike = [one for one in held if one and one.seal == part.seal]
                # Parts that are only sealed belong to their job, while the store knows of it.
                if len(alike) == len(held) and (
                    any(one.kept for one in alike) or not self._store.has_job(model)
                ):
                    whole.append(part)
        names = Counter(part.model.name for part in whole)
        for part in sorted(whole, key=lambda part: part.model.created):
            # If nobody has a record of the name, it goes to a model only when there is no other to choose.
            name = part.model.name
            self._store.add_model(part.model, part.shape, names[name] == 1 and not self._store.versions(name))
            note("model learned from the parties", job=part.model.id, name=name)

    def _remind(self, inventories: Inventories, unsettled: set[str]) -> None:
        """A party that was upgraded, or restored from a backup, is told how each name stands."""
        for model in self._store.models():
            if model.id in unsettled or not (versions := self._store.versions(model.name)):
                continue
            answered = inventories.keys() & map(party_of, model.datasets)
            copies = (inventories[party].versions.get(model.name) for party in answered)
            if any(not copy or copy.revision < versions.revision for copy in copies):
                self._store.order_kept(model, versions)


def _parts(model: ModelInfo, inventories: Inventories) -> dict[str, HeldPart | None]:
    return {
        party: inventories[party].parts.get(model.id) if party in inventories else None
        for party in map(party_of, model.datasets)
    }


def _unapproving(model: ModelInfo, inventories: Inventories) -> list[str]:
    return [party for party, part in _parts(model, inventories).items() if not (part and part.approved)]

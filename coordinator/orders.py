"""Seeing recorded decisions through at every party, however long one of them is down."""

import logging
import threading
from collections.abc import Iterable

from veilboost.coordinator.dealing import Network
from veilboost.coordinator.store import Store
from veilboost.services.errors import ServiceError
from veilboost.services.logs import note


class Orders:
    def __init__(self, store: Store, network: Network, parties: Iterable[str]) -> None:
        self._store, self._network = store, network
        self._locks = {party: threading.Lock() for party in parties}
        self._logged: set[int] = set()

    def settle(self, parties: Iterable[str] | None = None) -> None:
        """Give each party its orders in turn. What cannot be done now is left for the next call."""
        for party in self._locks if parties is None else self._locks.keys() & parties:
            with self._locks[party]:
                self._settle(party)

    def _settle(self, party: str) -> None:
        unkept = set()
        for number, order in self._store.orders(party).items():
            if order.action == "delete job" and order.job in unkept:
                continue  # its checkpoint is still the party's only copy of the model
            try:
                self._network.party(party).settle(order)
            except ServiceError as error:
                if error.code == "unavailable":
                    return
                if number not in self._logged:
                    self._logged.add(number)
                    note("order failed", logging.WARNING, party=party, **dict(order), error=error.message)
                if error.code != "not_found":
                    unkept.add(order.job)
                    continue
            self._store.finish_order(number)

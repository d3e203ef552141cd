"""Noticing that a database or a bucket has changed, without making a lookup wait for it."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from math import inf

from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.files import File, Version
from veilboost.services.logs import note


class Watched(Version, ABC):
    """`stamp` stands for what the source held when it was read."""

    def __init__(self, files: list[File], stamp: object = None) -> None:
        super().__init__(files)
        self.stamp, self._changed, self._asked = stamp, False, time.monotonic()

    def is_superseded(self, config: DatasetConfig) -> bool:
        if not self._changed and time.monotonic() - self._asked >= config.refresh_seconds:
            self._asked = inf
            threading.Thread(target=self._compare, args=[config], name="watch", daemon=True).start()
        return self._changed

    @abstractmethod
    def _stamp_now(self, config: DatasetConfig) -> object: ...

    def _compare(self, config: DatasetConfig) -> None:
        try:
            self._changed = self._stamp_now(config) != self.stamp
        except OwnDataError as error:
            note("cannot look for changes; the last good table serves", logging.WARNING, error=error.detail)
        finally:
            self._asked = time.monotonic()

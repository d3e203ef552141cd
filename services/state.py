"""A server's state folder and its database."""

import fcntl
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from veilboost.services.errors import ServiceError
from veilboost.services.files import private_folder, sweep

SCHEMA_VERSION = 2


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Be the only server that uses `folder`."""
    try:
        lock = (private_folder(folder) / "lock").open("w")
    except OSError as error:
        raise ServiceError("storage", f"cannot write to {folder}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ServiceError("conflict", f"another server is using {folder}; stop it first") from None
        sweep(folder)
        yield


class Database:
    """One SQLite connection that all threads share."""

    def __init__(self, path: Path, schema: str, from_format_1: Callable[["Database"], None]) -> None:
        """`from_format_1` migrates, all or nothing. The tables that `schema` adds exist by then."""
        self._lock = threading.RLock()
        try:
            self._connection = sqlite3.connect(path, check_same_thread=False)
            if (version := self.rows("PRAGMA user_version")[0][0]) > SCHEMA_VERSION:
                raise ServiceError("storage", f"{path} is from a later release; upgrade Veilboost")
            self.rows("PRAGMA journal_mode = WAL")
            with self.transaction():
                for statement in schema.split(";"):
                    self.rows(statement)
                if version == 1:
                    from_format_1(self)
                self.rows(f"PRAGMA user_version = {SCHEMA_VERSION}")
        except sqlite3.Error as error:
            text = f"cannot open {path}: {error}; restore it, or move it aside: no model is stored in it"
            raise ServiceError("storage", text) from None

    def close(self) -> None:
        """Leave everything in the database's own file, and none of it in the write-ahead log."""
        with self._lock:
            self._connection.close()

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._connection.execute(query, values).fetchall()

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[None]:
        """Any commit survives a killed process. A durable one also survives a power cut."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self.rows(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            with self._connection:
                self.rows("BEGIN")
                yield

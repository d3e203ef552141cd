"""A party's own data: from its files to columns, targets, ID tags and the scores file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from veilboost.party.tables.config import DatasetConfig

if TYPE_CHECKING:
    from veilboost.party.tables.reader import read_table
    from veilboost.party.tables.table import Table

__all__ = ["DatasetConfig", "Table", "read_table"]

_MODULES = {"read_table": "reader", "Table": "table"}


def __getattr__(name: str) -> Any:
    # Commands that only read a config should not wait for NumPy and DuckDB to load.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

"""A source's secrets, and its library's errors, which may quote them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

import duckdb

from veilboost.boosting.errors import OwnDataError
from veilboost.mpc.stopping import check_stop
from veilboost.party.tables.config import SECRET_NAME, DatasetConfig, Secret

UNREACHABLE = "a source that cannot be read"


@contextmanager
def reading(config: DatasetConfig, what: object, extra: str) -> Iterator[dict[str, str]]:
    """Yields the data set's options. `extra` is the one that installs the libraries used within."""
    secrets = {name: _reveal(name, one) for name, one in config.options.items() if isinstance(one, Secret)}
    try:
        yield {name: one for name, one in config.options.items() if isinstance(one, str)} | secrets
    except (OwnDataError, duckdb.OutOfMemoryException):
        raise
    except ModuleNotFoundError as error:
        remedy = f"In Veilboost's folder, run `pip install '.[{extra}]'`"
        raise OwnDataError(UNREACHABLE, f"Reading {what} needs {error.name}. {remedy}.") from None
    except Exception as error:
        check_stop()
        text = str(error)
        hidden = {*secrets.values(), *(one for name, one in os.environ.items() if SECRET_NAME.search(name))}
        for secret in sorted(filter(None, hidden), key=len, reverse=True):
            text = text.replace(quote(secret, safe=""), "***").replace(secret, "***")
        # DuckDB's words about the stream come before the cause, and a query or a trace after it.
        text = " ".join(text.rpartition("C Data interface error: ")[2].partition("\n\n")[0].split())
        raise OwnDataError(UNREACHABLE, f"Cannot read {what}: {text[:600].rstrip('.')}.") from None


def _reveal(name: str, secret: Secret) -> str:
    try:
        value = secret.file.read_text("utf-8-sig") if secret.file else os.environ.get(secret.env or "")
    except (OSError, UnicodeError):
        value = None
    if not value:
        place = f"the file {secret.file}" if secret.file else f"the environment variable {secret.env}"
        raise OwnDataError(UNREACHABLE, f"The option `{name}` is in {place}, which is empty or unreadable.")
    return value.rstrip("\r\n")

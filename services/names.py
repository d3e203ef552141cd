"""Names and addresses. Every name that becomes part of a path has been through `Name`."""

import ipaddress
import re
from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator

from veilboost.services.errors import ServiceError

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}")
_VERSIONED = re.compile(r"(.*)@([1-9][0-9]{0,8})")
_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[A-Za-z0-9_.-]{1,253}):([0-9]{1,5})")


def _name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise ValueError(
            f"{text[:70]!r} is not a name: use 1 to 64 ASCII letters, digits, '_', '-' or '.', "
            "and start with neither '-' nor '.'"
        )
    return text


def checked_name(text: str) -> str:
    """For a name that did not arrive inside a pydantic model."""
    try:
        return _name(text)
    except ValueError as error:
        raise ServiceError("invalid", str(error)) from None


def split_version(model: str) -> tuple[str, int | None]:
    """`risk@2` is version 2 of the model `risk`."""
    found = _VERSIONED.fullmatch(model)
    return (found[1], int(found[2])) if found else (model, None)


def split_column(text: str, parties: Collection[str]) -> tuple[str, str] | None:
    """PARTY.COLUMN as its two names, either of which may hold dots."""
    named = [party for party in parties if text.startswith(f"{party}.")]
    return (party := max(named, key=len), text[len(party) + 1 :]) if named else None


def _model_reference(text: str) -> str:
    _name(split_version(text)[0])
    return text


def split_address(address: str) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(address)
    if not found or not 0 < int(found[2]) < 65536:
        raise ValueError(f"{address[:70]!r} is not an address: write HOST:PORT, such as bank.example:7401")
    return found[1].strip("[]"), int(found[2])


def _address(text: str) -> str:
    split_address(text)
    return text


def is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def own_address(listen: str) -> str:
    """Where a server that listens on `listen` is reached from its own machine."""
    host, port = split_address(listen)
    return f"localhost:{port}" if host in ("0.0.0.0", "::") else listen


def _source(text: str) -> str:
    party, slash, dataset = text.partition("/")
    if not slash:
        raise ValueError(f"{text[:70]!r} names no data set: write PARTY/DATASET, such as bank/customers")
    return f"{_name(party)}/{_name(dataset)}"


def party_of(source: str) -> str:
    return source.partition("/")[0]


Name = Annotated[str, AfterValidator(_name)]
ModelReference = Annotated[str, AfterValidator(_model_reference)]
Address = Annotated[str, AfterValidator(_address)]
Source = Annotated[str, AfterValidator(_source)]

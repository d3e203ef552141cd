"""A federation whose servers the organisations run."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from veilboost.coordinator.config import CoordinatorConfig
from veilboost.datasets import File, Tables
from veilboost.errors import InputError, translated
from veilboost.federation import Federation
from veilboost.services.callers import CoordinatorCaller, OwnerCaller
from veilboost.services.config import MemberConfig, load_member
from veilboost.services.identity import Card, Identity
from veilboost.services.names import checked_name, own_address, split_address
from veilboost.services.options import JoinOptions

_TOKEN_REMEDY = "the coordinator's host runs `veilboost tokens create NAME --party PARTY --role ROLE`"


class RemoteFederation(Federation):
    """A connection to a coordinator's gRPC API.

    `card` is the coordinator's card, or the PEM certificate of its API. `config` is this organisation's own
    config file, which pins that card already. With the label party's config, scores come straight from its
    own server. `address` defaults to the host and API port on the card. Arguments that are left out come from
    VEILBOOST_COORDINATOR, VEILBOOST_TOKEN or VEILBOOST_TOKEN_FILE, VEILBOOST_CARD and VEILBOOST_CONFIG.
    """

    @translated()
    def __init__(
        self,
        address: str | None = None,
        token: str | None = None,
        *,
        card: File | None = None,
        config: File | None = None,
    ) -> None:
        config = config or os.environ.get("VEILBOOST_CONFIG")
        card = card or os.environ.get("VEILBOOST_CARD")
        member = load_member(Path(config)) if config else None
        trust = read_trust(Path(card)) if card else Identity.load(member).coordinator if member else None
        address = (
            address or os.environ.get("VEILBOOST_COORDINATOR") or _default_address(trust, member, config)
        )
        try:
            split_address(address)
        except ValueError as error:
            raise InputError(f"the coordinator's gRPC API: {error}") from None
        self._coordinator = CoordinatorCaller(address, find_token(token, _TOKEN_REMEDY), trust)
        self._owners = {member.name: OwnerCaller(member)} if member and member.role == "party" else {}
        self._configs = [Path(config).absolute()] if config and self._owners else []

    @property
    def coordinator(self) -> CoordinatorCaller:
        return self._coordinator

    @property
    def owners(self) -> Mapping[str, OwnerCaller]:
        return self._owners

    @property
    def configs(self) -> list[Path]:
        return self._configs

    def close(self) -> None:
        for caller in (self._coordinator, *self._owners.values()):
            caller.close()

    def _check_hidden(self, request: JoinOptions) -> None:
        if self._configs and (request.include or request.exclude):
            from veilboost.party.aliases import check_hidden
            from veilboost.party.config import PartyConfig

            check_hidden(PartyConfig.load(self._configs[0]), request)

    @contextmanager
    def offer(
        self,
        tables: Tables,
        settings: Mapping[str, Mapping[str, Any]],
        like: Sequence[str],
        filtered: bool = False,
    ) -> Iterator[tuple[str, ...]]:
        names = {party: name for party, name in tables.items() if isinstance(name, str)}
        if len(names) < len(tables) or any(settings.values()):
            raise InputError(
                "a remote party's tables, ID and label are set in its own config; "
                "give the name of one of its data sets, which `parties()` lists"
            )
        yield tuple(f"{checked_name(party)}/{checked_name(name)}" for party, name in names.items())


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_trust(path: Path) -> Card | bytes:
    content = _read(path)
    return content if content.lstrip().startswith(b"-----BEGIN") else Card.load(path)


def _default_address(trust: Card | bytes | None, member: MemberConfig | None, config: File | None) -> str:
    if config and member and member.role == "coordinator":
        return own_address(CoordinatorConfig.load(Path(config)).grpc)
    if isinstance(trust, Card):
        return trust.api_address
    raise InputError(
        "no coordinator is named: give your config, the coordinator's card or its address "
        "(VEILBOOST_CONFIG, VEILBOOST_CARD, VEILBOOST_COORDINATOR)"
    )


def read_token(path: Path) -> str:
    return _read(path).decode("utf-8-sig", "replace")


def find_token(given: str | None, remedy: str) -> str:
    token = given or os.environ.get("VEILBOOST_TOKEN")
    if not token and (file := os.environ.get("VEILBOOST_TOKEN_FILE")):
        token = read_token(Path(file))
    token = (token or "").strip()
    if not token:
        raise InputError(f"set VEILBOOST_TOKEN or VEILBOOST_TOKEN_FILE to an API token; {remedy}")
    return token

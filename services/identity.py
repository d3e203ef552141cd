"""Who is who: public cards, and a member's own key with the cards that it pins."""

import hashlib
from base64 import b64decode
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from veilboost.services.config import Document, MemberConfig
from veilboost.services.errors import ServiceError
from veilboost.services.names import Address, Name

PROTOCOL = 2
DEFAULT_API_PORT = 7443
CARD_SUFFIX = ".card"
_BEGIN, _END = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"


def fingerprint(pem: str) -> str:
    """SHA-256 of the certificate, as `openssl x509 -fingerprint -sha256` computes it."""
    body = pem.strip()
    if not (body.startswith(_BEGIN) and body.endswith(_END) and body.count(_BEGIN) == 1):
        raise ValueError("expected exactly one certificate in PEM form")
    return hashlib.sha256(b64decode(body[len(_BEGIN) : -len(_END)])).hexdigest()


def tls_name(name: str) -> str:
    """The host name in a member's certificate that does not change with its address."""
    return f"m{hashlib.sha256(name.encode()).hexdigest()[:16]}.veilboost.invalid"


class Card(Document):
    """All that other members need to know about one member. It is public."""

    role: Literal["party", "coordinator"]
    name: Name
    address: Address = Field(description="Where other members reach it.")
    api_port: int | None = Field(
        default=None, gt=0, lt=65536, description="A coordinator's gRPC API, on the same host."
    )
    certificate: str

    @field_validator("certificate")
    @classmethod
    def _one_certificate(cls, pem: str) -> str:
        fingerprint(pem)
        return pem.strip() + "\n"

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.certificate)

    @property
    def api_address(self) -> str:
        return f"{self.address.rpartition(':')[0]}:{self.api_port or DEFAULT_API_PORT}"


def card_path(config: MemberConfig, name: str) -> Path:
    return config.cards / f"{name}{CARD_SUFFIX}"


def check_cards(cards: list[Card]) -> None:
    unique: dict[str, list[object]] = {
        "name": [card.name.lower() for card in cards],
        "certificate": [card.fingerprint for card in cards],
        "role of coordinator": [card.role == "coordinator" or card.name for card in cards],
    }
    for what, values in unique.items():
        if twins := [card.name for card, value in zip(cards, values, strict=True) if values.count(value) > 1]:
            raise ServiceError("conflict", f"the cards of {' and '.join(twins)} share the {what}; remove one")


def load_cards(folder: Path) -> dict[str, Card]:
    cards = [Card.load(path) for path in sorted(folder.glob(f"*{CARD_SUFFIX}"))]
    check_cards(cards)
    return {card.name: card for card in cards}


@dataclass(frozen=True)
class Identity:
    """A member's key, and everyone whom it trusts, itself included."""

    name: str
    key: bytes = field(repr=False)
    cards: dict[str, Card]

    @classmethod
    def load(cls, config: MemberConfig) -> "Identity":
        cards = load_cards(config.cards)
        if config.name not in cards:
            raise ServiceError(
                "invalid", f"{config.cards} lacks the card of {config.name} itself; restore it"
            )
        try:
            return cls(config.name, config.key.read_bytes(), cards)
        except OSError as error:
            raise ServiceError("invalid", f"cannot read the key {config.key}: {error.strerror}") from None

    @property
    def card(self) -> Card:
        return self.cards[self.name]

    @cached_property
    def pins(self) -> dict[str, Card]:
        return {card.fingerprint: card for card in self.cards.values()}

    @property
    def parties(self) -> list[Card]:
        return [card for card in self.cards.values() if card.role == "party"]

    @property
    def coordinator(self) -> Card:
        for card in self.cards.values():
            if card.role == "coordinator":
                return card
        raise ServiceError("invalid", f"{self.name} has no coordinator's card; add it and restart")

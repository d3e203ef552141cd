"""Joining a federation: making a key and a card, and adding others' cards."""

import ipaddress
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from veilboost.services.config import MemberConfig
from veilboost.services.errors import ServiceError
from veilboost.services.files import write_file
from veilboost.services.identity import Card, Identity, card_path, check_cards, load_cards, tls_name
from veilboost.services.names import split_address

CONFIG_FILE = "veilboost.toml"
CERTIFICATE_FILE = "certificate.pem"
_CERTIFICATE_DAYS = 1825


def init_member(
    folder: Path, config: MemberConfig, address: str | None = None, api_port: int | None = None
) -> Card:
    """Write a commented config, a new key, its certificate and a card into `folder`.

    `address` is where the other members reach this one, by default `config.listen`. The config is
    `folder / CONFIG_FILE`, and the card to hand out is `cards/NAME.card`.
    """
    placed = config.resolved(folder)
    for path in (folder / CONFIG_FILE, placed.key):
        if path.exists():
            raise ServiceError("conflict", f"{path} exists already; choose another folder")
    address = address or config.listen
    try:
        host, _ = split_address(address)
    except ValueError as error:
        raise ServiceError("invalid", str(error)) from None
    key, certificate = make_certificate(config.name, host, _CERTIFICATE_DAYS)
    card = Card(
        role=config.role, name=config.name, address=address, api_port=api_port, certificate=certificate
    )
    for path in (folder, placed.cards, placed.key.parent):
        path.mkdir(parents=True, exist_ok=True)
    write_file(placed.key, key)
    write_file(folder / CERTIFICATE_FILE, certificate.encode(), 0o644)
    card.write(card_path(placed, card.name))
    config.write(folder / CONFIG_FILE)
    return card


def add_card(config: MemberConfig, card: Card, replace: bool = False) -> None:
    """Pin `card`, from the server's next start. A different card of that name is kept unless `replace`."""
    read_certificate(card)
    cards = load_cards(config.cards)
    known = cards.get(card.name, card)
    if card.name == config.name and known.fingerprint != card.fingerprint:
        raise ServiceError("conflict", f"this card claims this member's own name, {card.name}")
    if known != card and not replace:
        raise ServiceError(
            "conflict",
            f"another card of {card.name} is pinned; confirm the new fingerprint with {card.name}, "
            "then replace it",
        )
    check_cards(list((cards | {card.name: card}).values()))
    card.write(card_path(config, card.name))


def remove_card(config: MemberConfig, name: str) -> None:
    if name == config.name or name not in load_cards(config.cards):
        raise ServiceError("not_found", f"{config.cards} holds no card of another member named {name!r}")
    card_path(config, name).unlink()


def read_certificate(card: Card) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(card.certificate.encode())
    except ValueError:
        raise ServiceError("invalid", f"the certificate on {card.name}'s card is damaged") from None


def key_fault(config: MemberConfig, identity: Identity) -> str | None:
    with suppress(TypeError, ValueError):
        key = serialization.load_pem_private_key(identity.key, None)
        if key.public_key() == read_certificate(identity.card).public_key():
            return None
    return f"{config.key} is damaged, or is not the key of {config.name}'s card; restore the right one"


def checked_identity(config: MemberConfig) -> Identity:
    identity = Identity.load(config)
    if fault := key_fault(config, identity):
        raise ServiceError("invalid", fault)
    return identity


def make_certificate(name: str, host: str, days: int) -> tuple[bytes, str]:
    """A new P-256 key and its self-signed certificate, both as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    serial = x509.random_serial_number()
    # TLS finds a trust root by its subject, so no two certificates may share one.
    subject = x509.Name(
        [
            x509.NameAttribute(x509.NameOID.COMMON_NAME, name),
            x509.NameAttribute(x509.NameOID.SERIAL_NUMBER, f"{serial:x}"),
        ]
    )
    # Members check only the first name. The others let curl and grpcurl verify the API.
    hosts = dict.fromkeys([tls_name(name), host, "localhost", "127.0.0.1"])
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(serial)
        .not_valid_before(now + timedelta(days=min(days, 0) - 1))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.SubjectAlternativeName([_general_name(host) for host in hosts]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return (
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        certificate.public_bytes(pem).decode(),
    )


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)

"""What each container of docker-compose.yml runs: `python -m veilboost.demo.containers NAME`.

At its first start a member makes its own key and tables in its own volume, puts its card in the volume that
all share, and pins the others' cards from there. Real members would exchange cards by hand.
"""

import os
import secrets
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from veilboost.coordinator.config import CoordinatorConfig
from veilboost.demo.story import MODEL, PARAMS
from veilboost.demo.tables import LABEL, PARTIES, make_population
from veilboost.party.config import PartyConfig, Policy
from veilboost.remote import RemoteFederation
from veilboost.services.config import MemberConfig, load_member, read_toml
from veilboost.services.files import write_file
from veilboost.services.identity import Card, card_path
from veilboost.services.membership import CERTIFICATE_FILE, CONFIG_FILE, add_card, init_member
from veilboost.services.tokens import MAX_DAYS, Role, Tokens

HOME, CARDS, TOKEN = Path("/state"), Path("/cards"), Path("/token/token")
READY = Path("/tmp/ready")  # the analyst's health check looks for it
COORDINATOR = "coordinator"
_PORT = 7400
_LISTEN = f"0.0.0.0:{_PORT}"
_CODES: dict[str, list[tuple[str, ...]]] = {  # each with its text and its columns
    "bank": [
        ("B1", "Debts are high", "debt_ratio", "card_use"),
        ("B2", "Income is low or not shown", "income"),
        ("B3", "Other details of the application", "age", "housing"),
    ],
    "telco": [
        ("T1", "Record of paying phone bills", "late_bills", "days_to_pay"),
        ("T2", "Kind or length of phone contract", "tenure_months", "plan"),
    ],
    "retailer": [
        ("R1", "Purchases paid for later", "pays_later"),
        ("R2", "Pattern of spending", "discount_share", "basket", "visits"),
    ],
}


def _party_config(name: str) -> PartyConfig:
    customers, applicants = make_population().write(name, HOME / "tables")
    bank = name == PARTIES[0]
    codes = {code: {"text": text, "columns": columns} for code, text, *columns in _CODES[name]}
    both = {"partners": PARTIES, "codes": codes}
    datasets = {
        "customers": {"path": customers, "label": [LABEL] if bank else [], **both},
        "applicants": {"path": applicants, "uses": ["score"], **both},
    }
    policy = Policy(
        release_scores=bank,
        approve_models=False,
        allow_adverse_codes=True,
        allow_screening=True,
        max_jobs=10_000,
    )
    # Docker publishes each REST port on the host's loopback only, and so stands in for the proxy.
    endpoint = {"rest": "0.0.0.0:8081", "behind_proxy": True} if bank else {}
    config = PartyConfig.model_validate(
        {"name": name, "listen": _LISTEN, "policy": policy, "datasets": datasets, **endpoint}
    )
    if bank:
        _make_token(config, HOME / "loans.token", [name], "scorer")
    return config


def _coordinator_config() -> CoordinatorConfig:
    config = CoordinatorConfig(
        name=COORDINATOR, listen=_LISTEN, grpc="0.0.0.0:7443", rest="0.0.0.0:8080", behind_proxy=True
    )
    _make_token(config, TOKEN, PARTIES, "admin")
    return config


def _make_token(config: MemberConfig, path: Path, parties: Sequence[str], role: Role) -> None:
    token = Tokens(config.resolved(HOME)).create(f"demo-{secrets.token_hex(4)}", parties, role, MAX_DAYS)
    write_file(path, token.encode())


def _upgrade(path: Path) -> None:
    """The volumes of release 0.1 have data sets without partners, and a token without a party."""
    if (member := load_member(path)).role == "coordinator":
        tokens = Tokens(member)
        for token in tokens.list():
            if token.version == 1 and token.name.startswith("demo-"):
                tokens.update(token.name, PARTIES, "admin", MAX_DAYS)
    elif "approve_models" not in (config := read_toml(path))["policy"]:
        config["policy"]["approve_models"] = False
        for dataset in config["datasets"].values():
            dataset.setdefault("partners", PARTIES)
        PartyConfig.model_validate(config).write(path)


def _exchange_cards(config: MemberConfig) -> None:
    own = card_path(config, config.name)
    write_file(CARDS / own.name, own.read_bytes(), 0o644)
    if config.role == "coordinator":
        write_file(CARDS / "coordinator.pem", (HOME / CERTIFICATE_FILE).read_bytes(), 0o644)
    for name in (*PARTIES, COORDINATOR):
        pinned = card_path(config, name)
        while not pinned.exists():
            if (CARDS / pinned.name).exists():
                add_card(config, Card.load(CARDS / pinned.name))
            else:
                time.sleep(0.1)


def serve(name: str) -> None:
    path = HOME / CONFIG_FILE
    if not path.exists():
        init_member(
            HOME, _coordinator_config() if name == COORDINATOR else _party_config(name), f"{name}:{_PORT}"
        )
    _upgrade(path)
    config = load_member(path)
    _exchange_cards(config)
    os.execv(sys.executable, [sys.executable, "-m", f"veilboost.{config.role}", str(path)])


def analyse() -> None:
    """Train the demo model once, then stay as a place to run `veilboost` commands."""
    with RemoteFederation() as federation:
        if not any(model.name == MODEL for model in federation.models()):
            federation.train(dict.fromkeys(PARTIES, "customers"), PARAMS, name=MODEL, join="left")
    READY.touch()
    print(f"The model {MODEL!r} is ready. The README shows how to call it.", flush=True)
    signal.pause()


if __name__ == "__main__":
    if sys.argv[1] == "analyst":
        analyse()
    else:
        serve(sys.argv[1])

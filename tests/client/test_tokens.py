"""`veilboost tokens`, and the store behind it."""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from veilboost.coordinator.config import CoordinatorConfig
from veilboost.services.config import load_member
from veilboost.services.errors import ServiceError
from veilboost.services.tokens import Tokens


@pytest.fixture
def tokens(cli):
    cli("init bank --address 127.0.0.1:7401 --dir bank")
    cli("init hub --role coordinator --address 127.0.0.1:7400")
    cli("cards add bank/cards/bank.card")
    return Tokens(CoordinatorConfig.load(Path("veilboost.toml")))


def store(text, content):
    Path("state/tokens").mkdir(parents=True)
    Path("state/tokens", f"{hashlib.sha256(text.encode()).hexdigest()}.token").write_text(content)


def test_a_token_has_a_party_a_role_and_an_expiry_until_it_is_revoked(cli, tokens):
    text = cli("tokens create alice --party bank --role scorer").out.strip()
    token = tokens.check(f"Bearer {text}")
    assert (token.version, token.parties, token.role) == (2, ("bank",), "scorer")
    assert round((token.expires - datetime.now(UTC)) / timedelta(days=1)) == 90
    listed = cli("tokens list").out
    assert "alice" in listed and "scorer" in listed and text not in listed
    assert "exists" in cli("tokens create alice", code=1).err
    cli("tokens revoke alice")
    assert json.loads(cli("tokens list --json").out) == []
    with pytest.raises(ServiceError, match="tokens create"):
        tokens.check(f"Bearer {text}")


def test_a_token_of_format_1_views_until_it_is_given_a_party(cli, tokens):
    store("old", '# The format of this file.\nversion = 1\nname = "al"\ncreated = "2026-12-01T10:00:00Z"\n')
    token = tokens.check("Bearer old")
    assert (token.parties, token.role, token.expires) == ((), "viewer", None)
    cli("tokens update al --party bank --role modeller")
    token = tokens.check("Bearer old")
    assert (token.version, token.parties, token.role) == (2, ("bank",), "modeller") and token.expires


def test_an_expired_token_is_refused_with_the_command_that_renews_it(cli, tokens):
    dates = 'created = "2020-01-01T00:00:00Z"\nexpires = "2020-04-01T00:00:00Z"'
    store("late", f'version = 2\nname = "al"\nparties = ["bank"]\nrole = "admin"\n{dates}')
    with pytest.raises(ServiceError, match="expired on 2020-04-01") as refusal:
        tokens.check("Bearer late")
    cli(refusal.value.message.split("`")[1].removeprefix("veilboost"))
    assert tokens.check("Bearer late").role == "admin"


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("create al --role admin", 1, "--party"),
        ("create al --party hub", 2, "only: bank"),
        ("create al --party bank --role root", 2, "modeller"),
        ("create al --days 0", 1, "1 to 3650 days"),
        ("create ../al", 1, "is not a name"),
        ("update al --days 5", 1, "tokens list"),
    ],
)
def test_a_mistake_makes_no_token(cli, tokens, line, code, message):
    assert message in cli(f"tokens {line}", code=code).err
    assert tokens.list() == []


def test_a_partys_own_token_is_a_scorer_and_nothing_else(cli, tokens):
    text = cli("tokens create loans --config bank/veilboost.toml").out.strip()
    token = Tokens(load_member(Path("bank/veilboost.toml"))).check(f"Bearer {text}")
    assert (token.parties, token.role, tokens.list()) == (("bank",), "scorer", [])
    assert "only look up" in cli("tokens update loans --role admin -c bank/veilboost.toml", code=2).err

"""`veilboost tokens`: who may call the coordinator's API, for which party and in which role."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from veilboost.cli.common import DEFAULT_CONFIG, Config, Json, examples, group

if TYPE_CHECKING:
    from veilboost.coordinator.tokens import Token, Tokens

_CREATE = "tokens create alice --party bank --role modeller > alice.token"

commands = group("Create, change and revoke API tokens, at the coordinator.", _CREATE)

TokenName = Annotated[str, typer.Argument(help="Whom the token is for. Jobs and logs show this name.")]
Parties = Annotated[
    list[str] | None,
    typer.Option("--party", metavar="PARTY", help="The party that it acts for. Repeatable."),
]
RoleName = Annotated[
    Literal["viewer", "scorer", "modeller", "admin"] | None,
    typer.Option(help="A viewer reads. A scorer also scores, a modeller trains, an admin deletes models."),
]


@commands.command(epilog=examples(_CREATE))
def create(
    name: TokenName,
    parties: Parties = None,
    role: RoleName = "viewer",
    days: Annotated[int, typer.Option(help="How long it lasts.")] = 90,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    tokens = _open(config, parties)
    text = tokens.create(name, parties or (), role or "viewer", days)
    print(text)
    _describe(tokens.check(f"Bearer {text}"))


@commands.command(
    epilog=examples("tokens update alice --party bank --role scorer", "tokens update bob --days 90")
)
def update(
    name: TokenName,
    parties: Parties = None,
    role: RoleName = None,
    days: Annotated[int | None, typer.Option(help="How long it lasts, from now.")] = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Change a token's party, role or expiry at once. Its holder keeps the same text."""
    _describe(_open(config, parties).update(name, parties or (), role, days))


@commands.command("list", epilog=examples("tokens list"))
def list_tokens(config: Config = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """List the tokens, without their text."""
    from veilboost.cli.output import print_list

    print_list(_open(config).list(), as_json, "name", "parties", "role", "created", "expires", "expired")


@commands.command(epilog=examples("tokens revoke alice"))
def revoke(name: TokenName, config: Config = DEFAULT_CONFIG) -> None:
    """End a token at once, even while the coordinator runs."""
    _open(config).revoke(name)


def _open(path: Path, parties: list[str] | None = None) -> "Tokens":
    from veilboost.coordinator.config import CoordinatorConfig
    from veilboost.coordinator.tokens import Tokens
    from veilboost.services.identity import load_cards

    config = CoordinatorConfig.load(path)
    for party in parties or ():
        known = [card.name for card in load_cards(config.cards).values() if card.role == "party"]
        if party not in known:
            raise typer.BadParameter(
                f"no party {party!r} is pinned here, only: {', '.join(known) or 'none'}. "
                "Pin its card with `veilboost cards add`"
            )
    return Tokens(config)


def _describe(token: "Token") -> None:
    from veilboost.cli.output import remark

    owner = " and ".join(token.parties) or "no party"
    remark(f"{token.name}: {token.role} for {owner}, until {token.expires:%Y-%m-%d}.")
    if token.role == "viewer":
        remark(f"To let it start jobs: veilboost tokens update {token.name} --party PARTY --role ROLE")

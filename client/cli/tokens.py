"""`veilboost tokens`: who may call the coordinator's API or a party's scoring endpoint, and in which role."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from veilboost.cli.common import DEFAULT_CONFIG, Config, Json, examples, group

if TYPE_CHECKING:
    from veilboost.services.config import MemberConfig
    from veilboost.services.tokens import Token, Tokens

_CREATE = "tokens create alice --party bank --role modeller > alice.token"

commands = group(
    "Create, change and revoke tokens: the coordinator's, or those of a party's scoring endpoint.",
    _CREATE,
    "tokens create loans --config bank.toml > loans.token",
)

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
    role: RoleName = None,
    days: Annotated[int, typer.Option(help="How long it lasts.")] = 90,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again.

    With a party's config, it scores at that party's endpoint. At the coordinator the default is a viewer.
    """
    member = _member(config, parties, role)
    tokens = _open(member)
    if member.role == "party":
        parties, role = [member.name], "scorer"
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
    _describe(_open(_member(config, parties, role)).update(name, parties or (), role, days))


@commands.command("list", epilog=examples("tokens list"))
def list_tokens(config: Config = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """List the tokens, without their text."""
    from veilboost.cli.output import print_list

    print_list(
        _open(_member(config)).list(), as_json, "name", "parties", "role", "created", "expires", "expired"
    )


@commands.command(epilog=examples("tokens revoke alice"))
def revoke(name: TokenName, config: Config = DEFAULT_CONFIG) -> None:
    """End a token at once, even while its server runs."""
    _open(_member(config)).revoke(name)


def _member(path: Path, parties: list[str] | None = None, role: str | None = None) -> "MemberConfig":
    """The config of the member that keeps the tokens, if it can have one with these parties and this role."""
    from veilboost.services.config import load_member
    from veilboost.services.identity import load_cards

    config = load_member(path)
    if config.role == "party" and (role not in (None, "scorer") or parties not in (None, [], [config.name])):
        raise typer.BadParameter(
            f"{config.name}'s own tokens only look up scores at its endpoint; leave out --party and --role, "
            "or give the coordinator's config"
        )
    for party in parties or ():
        known = [card.name for card in load_cards(config.cards).values() if card.role == "party"]
        if party not in known:
            raise typer.BadParameter(
                f"no party {party!r} is pinned here, only: {', '.join(known) or 'none'}. "
                "Pin its card with `veilboost cards add`"
            )
    return config


def _open(member: "MemberConfig") -> "Tokens":
    from veilboost.services.tokens import Tokens

    return Tokens(member)


def _describe(token: "Token") -> None:
    from veilboost.cli.output import remark

    owner = " and ".join(token.parties) or "no party"
    remark(f"{token.name}: {token.role} for {owner}, until {token.expires:%Y-%m-%d}.")
    if token.role == "viewer":
        remark(f"To let it start jobs: veilboost tokens update {token.name} --party PARTY --role ROLE")

"""Commands that set up and run one member of a federation."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from veilboost.cli.common import DEFAULT_CONFIG, Config, Json, examples, group

commands = typer.Typer()
cards = group("Pin the other members' cards.", "cards add telco.card coordinator.card")


@commands.command(
    epilog=examples(
        "init bank --address bank.example:7401", "init hub --role coordinator --address hub.example:7400"
    )
)
def init(
    name: Annotated[str, typer.Argument(help="What the other members call this one.")],
    address: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where the other members reach it.")],
    role: Annotated[Literal["party", "coordinator"], typer.Option(help="What it runs.")] = "party",
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Default: the address's port, on all interfaces or on loopback."
        ),
    ] = None,
    grpc: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="A coordinator's gRPC API. Default: port 7443.")
    ] = None,
    rest: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="A coordinator's REST API. Default: 127.0.0.1:8080."),
    ] = None,
    folder: Annotated[Path, typer.Option("--dir", help="Where to write.")] = Path(),
) -> None:
    """Make a member's key, a commented config and a public card."""
    from veilboost.cli.output import say
    from veilboost.coordinator.config import CoordinatorConfig
    from veilboost.party.config import PartyConfig
    from veilboost.services.config import MemberConfig
    from veilboost.services.identity import card_path
    from veilboost.services.membership import CONFIG_FILE, init_member
    from veilboost.services.names import is_loopback, split_address

    try:
        listen = listen or (address if is_loopback(address) else f"0.0.0.0:{split_address(address)[1]}")
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    config: MemberConfig
    if role == "coordinator":
        grpc = grpc or f"{listen.rpartition(':')[0]}:7443"
        config = CoordinatorConfig(name=name, listen=listen, grpc=grpc, rest=rest or "127.0.0.1:8080")
    elif grpc or rest:
        raise typer.BadParameter("--grpc and --rest are for --role coordinator")
    else:
        config = PartyConfig(name=name, listen=listen)
    card = init_member(folder, config, address, split_address(grpc)[1] if grpc else None)
    say(f"Config:      {folder / CONFIG_FILE}")
    say(f"Private key: {folder / config.key} (never share it)")
    say(f"Card:        {card_path(config.resolved(folder), name)} (send it to every other member)")
    say(f"Fingerprint: {card.fingerprint}")
    say(f"Next, add their cards with `veilboost cards add`, and start `veilboost {role}`.")


@commands.command(epilog=examples("party --config veilboost.toml"))
def party(config: Config = DEFAULT_CONFIG) -> None:
    """Run a party's server."""
    serve("party", config)


@commands.command(epilog=examples("coordinator --config veilboost.toml"))
def coordinator(config: Config = DEFAULT_CONFIG) -> None:
    """Run the coordinator's server."""
    serve("coordinator", config)


def serve(role: str, config: Path) -> None:
    import os
    from importlib import import_module

    from veilboost.services.config import load_member
    from veilboost.services.lifecycle import serve_until_stopped

    if (actual := load_member(config).role) != role:
        raise typer.BadParameter(f"{config} is a {actual}'s config; run `veilboost {actual}`")
    serve_until_stopped(import_module(f"veilboost.{role}.server").running, config, None, None)
    os._exit(0)  # a normal exit would wait for a job's thread


@commands.command(epilog=examples("doctor"))
def doctor(config: Config = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """Test this member's key, its cards and every link."""
    from veilboost.cli.output import print_json, print_table
    from veilboost.services.config import load_member
    from veilboost.services.doctor import diagnose

    findings = diagnose(load_member(config))
    if as_json:
        print_json(findings)
    else:
        rows = [(one.subject, "ok" if one.ok else "PROBLEM", one.text) for one in findings]
        print_table(["SUBJECT", "STATE", "FINDING"], rows)
    raise typer.Exit(int(not all(one.ok for one in findings)))


@cards.command("add", epilog=examples("cards add telco.card coordinator.card"))
def add_cards(
    files: Annotated[list[Path], typer.Argument(metavar="CARD...", help="Cards that other members sent.")],
    replace: Annotated[bool, typer.Option("--replace", help="Accept a member's new key or address.")] = False,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Trust these members, from the server's next start."""
    from veilboost.cli.output import say
    from veilboost.services.config import load_member
    from veilboost.services.identity import Card
    from veilboost.services.membership import add_card

    member = load_member(config)
    for card in [Card.load(file) for file in files]:
        add_card(member, card, replace)
        say(f"Pinned {card.name} ({card.role} at {card.address}): {card.fingerprint}")
    say("Confirm each fingerprint with its owner by another channel, then restart the server if it runs.")


@cards.command("list", epilog=examples("cards list"))
def list_cards(config: Config = DEFAULT_CONFIG) -> None:
    """List the pinned members, with their fingerprints."""
    from veilboost.cli.output import print_list
    from veilboost.services.config import load_member
    from veilboost.services.identity import load_cards

    pinned = list(load_cards(load_member(config).cards).values())
    print_list(pinned, False, "name", "role", "address", "fingerprint")


@cards.command("remove", epilog=examples("cards remove telco"))
def remove(
    name: Annotated[str, typer.Argument(help="A member's name.")], config: Config = DEFAULT_CONFIG
) -> None:
    """Stop trusting a member, from the server's next start."""
    from veilboost.cli.output import say
    from veilboost.services.config import load_member
    from veilboost.services.membership import remove_card

    remove_card(load_member(config), name)
    say(f"Removed {name}. Restart the server if it runs.")

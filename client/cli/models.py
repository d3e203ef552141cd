"""`veilboost models`: the models that a federation has trained."""

from typing import TYPE_CHECKING, Annotated

import typer

from veilboost.cli.common import Json, Remote, examples, group, is_bare, remote_options

if TYPE_CHECKING:
    from veilboost.services import api

commands = group("List, compare, promote and delete models.", "models", "models show risk", bare=True)

ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A model's name, NAME@VERSION or ID.")]
ModelNames = Annotated[list[str], typer.Argument(metavar="MODEL...", help="Names, NAME@VERSION or IDs.")]


@commands.callback()
@remote_options
def _bare(context: typer.Context, remote: Remote, as_json: Json = False) -> None:
    if is_bare(context):
        _list(remote, as_json)


@commands.command("list", epilog=examples("models list --json"))
@remote_options
def list_all(remote: Remote, as_json: Json = False) -> None:
    """List models, newest first."""
    _list(remote, as_json)


def _list(remote: Remote, as_json: bool) -> None:
    from veilboost.cli.reports import list_models

    with remote.open() as federation:
        list_models(federation, as_json)


@commands.command(epilog=examples("models show risk"))
@remote_options
def show(remote: Remote, model: ModelName, as_json: Json = False) -> None:
    """Show a model's public facts."""
    from veilboost.cli.output import describe_model, print_json

    with remote.open() as federation:
        info = federation.model(model).info
    if as_json:
        print_json(info)
    else:
        describe_model(info)


@commands.command(epilog=examples("models compare risk@1 risk@2"))
@remote_options
def compare(remote: Remote, models: ModelNames, as_json: Json = False) -> None:
    """Set models' settings and held-out metrics side by side.

    The metrics need the label party's config, unless its policy releases them through the coordinator.
    """
    from veilboost.cli.reports import compare_models

    with remote.open() as federation:
        compare_models(federation, models, as_json)


@commands.command(epilog=examples("models promote risk@2"))
@remote_options
def promote(remote: Remote, model: ModelName, as_json: Json = False) -> None:
    """Move a name to this version, or else to its newest. Every party must have approved it."""
    with remote.open() as federation:
        _report_live(federation.promote(model).info, as_json)


@commands.command(epilog=examples("models rollback risk"))
@remote_options
def rollback(
    remote: Remote, name: Annotated[str, typer.Argument(help="A model's name.")], as_json: Json = False
) -> None:
    """Move a name back to the version that held it before."""
    with remote.open() as federation:
        _report_live(federation.rollback(name).info, as_json)


def _report_live(model: "api.ModelInfo", as_json: bool) -> None:
    from veilboost.cli.output import print_json, say

    print_json(model) if as_json else say(f"{model.name} is now version {model.version} ({model.id})")


@commands.command(epilog=examples("models delete risk"))
@remote_options
def delete(remote: Remote, model: ModelName) -> None:
    """Delete a model. For 30 days its parties can take that back with `veilboost owner restore`."""
    with remote.open() as federation:
        federation.model(model).delete()

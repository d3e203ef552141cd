"""The `veilboost` command. Each command imports what it needs when it runs, so that all start quickly."""

import io
import os
import signal
import sys
from typing import Annotated

import typer

from veilboost.cli import check, demo, jobs, local, members, models, owner, tokens, training
from veilboost.cli.common import group

app = group(
    "Train and use XGBoost models across organisations, on secret shares.",
    "demo",
    "local train bank=bank.csv telco=telco.csv --id id --label y -p objective=binary:logistic",
)

for ungrouped in (demo, check, training, members):
    app.add_typer(ungrouped.commands)
app.add_typer(local.commands, name="local")
app.add_typer(jobs.commands, name="jobs")
app.add_typer(models.commands, name="models")
app.add_typer(owner.commands, name="owner")
app.add_typer(members.cards, name="cards")
app.add_typer(tokens.commands, name="tokens")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"veilboost {version('veilboost')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the release.")
    ] = False,
) -> None:
    pass


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its own log lines repeat our errors, less clearly
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="veilboost")
    except Exception as error:
        from veilboost.cli.output import complain
        from veilboost.errors import VeilboostError, translated

        try:
            with translated():
                raise error
        except (VeilboostError, OSError) as failure:
            complain(str(failure))
            sys.exit(1)

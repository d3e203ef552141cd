"""`veilboost owner`: what an organisation asks of its own party server, with its own key."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veilboost.cli.common import DEFAULT_CONFIG, Config, JobId, Json, Out, ResultFile, examples, group

if TYPE_CHECKING:
    from veilboost.services.api import OwnJob, OwnModel
    from veilboost.services.callers import OwnerCaller

commands = group(
    "Approve models and jobs, and fetch scores, at your own party. Needs no token.",
    "owner approve --model risk",
    "owner download JOB --out scores.csv",
)

SomeJob = Annotated[str | None, typer.Argument(metavar="[JOB]", help="A job's ID.")]
SomeModel = Annotated[
    str | None, typer.Option("--model", help="A model's name, NAME@VERSION or ID, in place of a job.")
]
ModelName = Annotated[str, typer.Option("--model", help="A model's name, NAME@VERSION or ID.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def _caller(config: Path) -> "OwnerCaller":
    from veilboost.party.config import PartyConfig
    from veilboost.services.callers import OwnerCaller

    return OwnerCaller(PartyConfig.load(config))


@commands.command(epilog=examples("owner jobs"))
def jobs(config: Config = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """List the jobs that this party was asked for. Those that await approval are pending."""
    from veilboost.cli.output import print_list

    with _caller(config) as owner:
        fields = "id", "kind", "state", "model", "asked_by", "label_party", "datasets", "created"
        print_list(owner.jobs(), as_json, *fields)


@commands.command(epilog=examples("owner show JOB", "owner show --model risk"))
def show(
    job: SomeJob = None, model: SomeModel = None, config: Config = DEFAULT_CONFIG, as_json: Json = False
) -> None:
    """Show what a job asks for or what a model is, and what only this party knows of it."""
    from veilboost.cli.output import print_json

    name = _either(job, model)
    with _caller(config) as owner:
        if as_json:
            print_json(owner.model(name) if model else owner.job(name))
        elif model:
            _describe_part(owner.model(name))
        else:
            _describe_request(owner.job(name))


@commands.command(epilog=examples("owner approve --model risk", "owner approve JOB"))
def approve(
    job: SomeJob = None, model: SomeModel = None, yes: Yes = False, config: Config = DEFAULT_CONFIG
) -> None:
    """Let a model score, or a pending job run. In a terminal, it shows the model and asks first."""
    from veilboost.cli.output import say

    name = _either(job, model)
    with _caller(config) as owner:
        if job:
            say(f"Approved job {owner.decide(job, True).id}")
            return
        _describe_part(part := owner.model(name))
        if sys.stdin.isatty() and not yes:
            typer.confirm("Approve it?", abort=True)
        owner.decide_model(part.id, True)  # by ID, as the name may have moved on meanwhile
    say(f"Approved. To withdraw that: veilboost owner reject --model {part.id}")


@commands.command(epilog=examples("owner reject --model risk", "owner reject JOB"))
def reject(job: SomeJob = None, model: SomeModel = None, config: Config = DEFAULT_CONFIG) -> None:
    """Stop a model from scoring, or refuse a job, even one that is running."""
    from veilboost.cli.output import say

    name = _either(job, model)
    with _caller(config) as owner:
        if job:
            say(f"Rejected job {owner.decide(job, False).id}")
            return
        part = owner.decide_model(name, False)
    say(f"The model {part.reference} ({part.id}) scores nobody until you approve it.")


@commands.command(epilog=examples("owner accept JOB"))
def accept(job: JobId, config: Config = DEFAULT_CONFIG) -> None:
    """Let the columns pass for which this party refused a job's table as broken."""
    from veilboost.cli.output import say

    with _caller(config) as owner:
        own = owner.accept(job)
    then = (
        "The next lookups read the table again" if own.kind == "lookup" else "The batch can be scored again"
    )
    say(f"Accepted, for this data set and this version of {own.model}. {then}.")


@commands.command(epilog=examples("owner restore --model risk"))
def restore(model: ModelName, config: Config = DEFAULT_CONFIG) -> None:
    """Take back this party's part of a model that was deleted in the last 30 days."""
    from veilboost.cli.output import say

    with _caller(config) as owner:
        part = owner.restore_model(model)
    say(f"Restored your part of {part.name}. The model is listed again once each of its parties has run:")
    say(f"  veilboost owner restore --model {part.id}")


@commands.command(epilog=examples("owner destroy --model risk"))
def destroy(model: ModelName, yes: Yes = False, config: Config = DEFAULT_CONFIG) -> None:
    """Remove this party's part for good. The model can then never score again."""
    from veilboost.cli.output import say

    with _caller(config) as owner:
        _describe_part(part := owner.model(_only(model, owner.models() + owner.models(deleted=True))))
        if not (yes or sys.stdin.isatty()):
            raise typer.BadParameter("this cannot be undone; add --yes to go ahead")
        if not yes:
            typer.confirm("Destroy your part? This cannot be undone.", abort=True)
        owner.destroy_model(part.id)
    say(f"Destroyed your part of {part.name}.")


@commands.command(epilog=examples("owner download JOB --out scores.csv"))
def download(job: JobId, out: Out, file: ResultFile = "scores.csv", config: Config = DEFAULT_CONFIG) -> None:
    """Fetch a job's scores, or another of its results."""
    from veilboost.outputs import save

    with _caller(config) as owner:
        save(owner.download(job, file), out, [config])


@commands.command(epilog=examples("owner models"))
def models(
    deleted: Annotated[bool, typer.Option("--deleted", help="List those that can be restored.")] = False,
    config: Config = DEFAULT_CONFIG,
    as_json: Json = False,
) -> None:
    """List this party's model parts, with whether it lets each score and how often its columns split."""
    from veilboost.cli.output import print_list, remark

    with _caller(config) as owner:
        parts = owner.models(deleted)
    fields = (
        "name",
        "version",
        "id",
        "deleted" if deleted else "approved",
        "asked_by",
        "label_party",
        "rounds",
    )
    print_list(parts, as_json, *fields, "outputs", "split_counts")
    if not (as_json or all(part.split_counts for part in parts)):
        remark("A model's splits are counted once its label party has run `veilboost importance`.")


@commands.command(epilog=examples("owner codes --model risk"))
def codes(model: ModelName, config: Config = DEFAULT_CONFIG) -> None:
    """List this party's columns in a model, with each one's alias and its adverse code in each data set."""
    from veilboost.cli.output import print_table
    from veilboost.party.codes import codebook
    from veilboost.party.config import PartyConfig

    own = PartyConfig.load(config)
    with _caller(config) as owner:
        aliases = owner.model(model).aliases
    books = {
        name: codebook(own.name, aliases, dataset, dataset.codes, hide_names=True)
        for name, dataset in own.datasets.items()
        if dataset.codes
    }
    rows = (
        [column, alias, *(book[column].code for book in books.values())] for column, alias in aliases.items()
    )
    print_table(["COLUMN", "ALIAS", *(f"CODE IN {name}" for name in books)], rows)


@commands.command(epilog=examples("owner aliases"))
def aliases(config: Config = DEFAULT_CONFIG) -> None:
    """List what screening, and a job's --include and --exclude, call this party's columns."""
    from veilboost.cli.output import print_table
    from veilboost.party.aliases import column_aliases
    from veilboost.party.config import PartyConfig
    from veilboost.party.tables.reader import column_names
    from veilboost.services.identity import Identity

    own, rows = PartyConfig.load(config), list[tuple[str, str, str]]()
    for name, dataset in own.datasets.items():
        columns = [one for one in column_names(dataset) if one not in (*dataset.key_columns, *dataset.label)]
        found = column_aliases(own, Identity.load(own).key, dataset, columns)
        rows += [(name, *pair) for pair in zip(columns, found, strict=True)]
    print_table(["DATA SET", "COLUMN", "ALIAS"], rows)


@commands.command(epilog=examples("owner budgets"))
def budgets(config: Config = DEFAULT_CONFIG, as_json: Json = False) -> None:
    """Show what is left of each budget, and when the oldest charge stops counting."""
    from veilboost.cli.output import print_list

    with _caller(config) as owner:
        print_list(owner.budgets(), as_json, "setting", "limit", "spent", "left", "days", "next_release")


@commands.command(epilog=examples("owner audit"))
def audit(config: Config = DEFAULT_CONFIG) -> None:
    """Check that no line of the audit log was changed or taken out."""
    from veilboost.cli.output import say
    from veilboost.errors import VeilboostError
    from veilboost.party.audit import AUDIT_FILE, broken_lines
    from veilboost.party.config import PartyConfig

    path = PartyConfig.load(config).state / AUDIT_FILE
    if broken := broken_lines(path):
        lines = ", ".join(map(str, broken[:10]))
        raise VeilboostError(f"in {path}, these lines do not follow from the one before: {lines}", "storage")
    say(f"Each line of {path} follows from the one before.")


def _either(job: str | None, model: str | None) -> str:
    if bool(job) == bool(model):
        raise typer.BadParameter("give either a job's ID or --model NAME")
    return job or model or ""


def _only(model: str, parts: "list[OwnModel]") -> str:
    """To guess between models of one name could destroy the wrong one."""
    if len(ids := [part.id for part in parts if part.name == model]) > 1:
        raise typer.BadParameter(
            f"several models are named {model}; give one ID, newest first: {', '.join(ids)}"
        )
    return model


def _describe_part(part: "OwnModel") -> None:
    from veilboost.cli.output import describe_model, say

    describe_model(part)
    numbers = "1 number" if part.outputs == 1 else f"{part.outputs:,} numbers"
    say(f"Outputs: {part.label_party} gets {numbers} for each person, computed from all parties' columns")
    say("It can ask again with other values of its own, so an approval can give away any of your columns")
    say(f"State here: {'deleted' if part.deleted else 'approved' if part.approved else 'not approved'}")


def _describe_request(own: "OwnJob") -> None:
    from veilboost.cli.output import describe_charge, describe_columns, describe_params, print_table, say
    from veilboost.services.cross_validation import settings_text

    say(f"Job {own.id} ({own.kind}{own.model and f', model {own.model}'}): {own.state}")
    if own.asked_by:
        say(f"Asked for by: {own.asked_by}")
    say(f"Data sets: {', '.join(own.datasets)}; {own.label_party} holds the label")
    if own.params:
        say(f"Parameters: {describe_params(own.params)}")
    describe_columns(own.spec)
    asks = {
        f"Gives {own.label_party} each column's alias, information value, AUC and missing share": own.kind
        == "screen",
        f"Uses the stored model {own.base}": own.base,
        f"Holds out {own.holdout or 0:.0%} of the rows for {own.label_party} to validate on": own.holdout,
        f"Gives {own.label_party} metrics on {own.folds} folds, and keeps no model": own.folds,
        f"Gives {own.label_party} metrics without each partner in turn": getattr(
            own.spec, "partner_gains", False
        ),
        f"Gives {own.label_party} each party's contribution to the scores": own.reasons,
        f"Uses all of {own.label_party}'s rows, in a left join": getattr(own.spec, "join", None) == "left",
        f"Gives {own.label_party} the codes that count most against each person": own.codes,
        f"Gives {own.label_party} each of those codes' amounts": own.codes and own.reasons,
        "Sends IDs and scores through the coordinator": own.released,
        "Only counts the rows and estimates the cost": own.dry_run,
    }
    for text in (text for text, asked in asks.items() if asked):
        say(text)
    for changes in getattr(own.spec, "param_sets", ()):
        say(f"Tries: {settings_text(changes)}")
    describe_charge(own.spec)
    for other in own.evaluations:
        say(f"Computes metrics on: {', '.join(other.datasets)}")
    for name, value in own.summary.items():
        if name != "drift":
            say(f"{name}: {value}")
    for heading, columns in own.summary.get("drift", {}).items():
        rows = (
            [
                name,
                one["rows"],
                f"{one['stability']:.3f}" if "stability" in one else None,
                f"{one['missing']:.1%}",
                f"{one['unseen']:.1%}",
            ]
            for name, one in sorted(columns.items())
        )
        print_table([heading.upper(), "ROWS", "STABILITY", "MISSING", "UNSEEN"], rows)
    if own.files:
        say(f"Results: {', '.join(own.files)}")
    if own.error:
        say(own.error)

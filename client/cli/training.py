"""Commands that ask a federation to train and to score."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veilboost.cli import common
from veilboost.cli.common import Remote, examples, pairs, remote_options, unique
from veilboost.cli.train_flags import TrainFlags, train_flags

if TYPE_CHECKING:
    from veilboost.model import Codes

commands = typer.Typer()

_RESUME = "veilboost jobs resume JOB"

Datasets = Annotated[
    list[str], typer.Argument(metavar="PARTY/DATASET...", help="One data set of each party, by its name.")
]
ModelName = Annotated[str, typer.Option("--model", help="A model's name, NAME@VERSION or ID.")]
Detach = Annotated[bool, typer.Option("--detach", help="Print the job's ID, and do not wait for it.")]
RequestKey = Annotated[str | None, typer.Option(help="A repeat with the same key starts no second job.")]
LabelParty = Annotated[str | None, typer.Option(help="Who holds the label. Default: the first.")]
Include = Annotated[
    list[str] | None,
    typer.Option(metavar="PARTY.ALIAS", help="Use no other column of this party. Repeatable."),
]
Exclude = Annotated[
    list[str] | None, typer.Option(metavar="PARTY.ALIAS", help="Leave out this column. Repeatable.")
]
Join = Annotated[
    str | None, typer.Option(metavar="inner|left", help="With left, use all the label party's rows.")
]
MaxBin = Annotated[int | None, typer.Option(help="The most bins for a column, up to 32. Default: 10.")]


def _tables(datasets: list[str]) -> dict[str, str]:
    return unique(pairs(datasets, "PARTY/DATASET", "/="))


@commands.command(
    epilog=examples(
        "train bank/customers telco/customers --model risk --rounds 50 -p objective=binary:logistic"
    )
)
@remote_options
@train_flags
def train(
    flags: TrainFlags,
    remote: Remote,
    datasets: Datasets,
    label_party: LabelParty = None,
    include: Include = None,
    exclude: Exclude = None,
    detach: Detach = False,
) -> None:
    """Train a model on the rows that all parties have."""
    from veilboost.cli.output import print_json, say

    tables = _tables(datasets)
    flags.options.update({"label_party": label_party, "include": include, "exclude": exclude})
    if detach and (flags.report or flags.dry_run):
        raise typer.BadParameter("--report and --dry-run have to wait for the job; leave out --detach")
    with remote.open() as federation:
        if flags.report and not federation.owners:
            raise typer.BadParameter("the report stays with the label party; give its --config")
        if detach:
            job = federation.submit(tables, flags.params, **flags.options)
            print_json(job) if flags.as_json else say(job.id)
        else:
            flags.run(federation, tables, _RESUME)


@commands.command(epilog=examples("screen bank/customers telco/customers"))
@remote_options
def screen(
    remote: Remote,
    datasets: Datasets,
    label_party: LabelParty = None,
    join: Join = None,
    max_bin: MaxBin = None,
    include: Include = None,
    exclude: Exclude = None,
    detach: Detach = False,
    request_key: RequestKey = None,
    as_json: common.Json = False,
) -> None:
    """Show how well each column alone predicts the label.

    The job waits until each partner approves it, unless its policy has allow_screening.
    """
    from veilboost.cli.output import print_json, say
    from veilboost.cli.reports import follow

    with remote.open() as federation:
        job = federation.submit_screening(
            _tables(datasets),
            label_party=label_party,
            join=join,
            max_bin=max_bin,
            include=include,
            exclude=exclude,
            request_key=request_key,
        )
        if detach:
            print_json(job) if as_json else say(job.id)
        else:
            follow(federation, job, as_json, _RESUME)


@commands.command(epilog=examples("predict bank/applicants telco/applicants --model risk --out scores.csv"))
@remote_options
@common.code_options
def predict(
    remote: Remote,
    codes: "Codes",
    datasets: Datasets,
    model: ModelName,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", help="Fetch the scores into this file. Default: leave them at the label party."
        ),
    ] = None,
    reasons: common.Reasons = False,
    detach: Detach = False,
    request_key: RequestKey = None,
    as_json: common.Json = False,
) -> None:
    """Score every row of the label party's data set.

    --out needs the label party's config, unless its policy releases scores through the coordinator.
    """
    from veilboost.cli.output import print_json, remark, say
    from veilboost.cli.reports import follow, report_scores
    from veilboost.errors import RefusedError
    from veilboost.outputs import check_output

    if out and detach:
        raise typer.BadParameter("--out has to wait for the scores; leave out --detach")
    with remote.open() as federation:
        if out:
            check_output(out, configs=federation.configs)
        job = federation.model(model).submit(
            _tables(datasets), reasons=reasons, codes=codes, request_key=request_key
        )
        fetch = f"{job.label_party} gets the scores with: veilboost owner download {job.id} --out scores.csv"
        if detach:
            print_json(job) if as_json else say(job.id)
        elif out:
            job = federation.wait(job)
            try:
                federation.download(job, out)
            except RefusedError:
                remark(fetch)
                raise
            report_scores(job, out, as_json)
        else:
            follow(federation, job, as_json, _RESUME)
            remark(fetch)


@commands.command(
    epilog=examples(
        "lookup bank/applicants telco/applicants --model risk --id A1 --id A2",
        """lookup telco/applicants --model risk --row '{"id": "A1", "age": 41}'""",
    )
)
@remote_options
@common.code_options
def lookup(
    remote: Remote,
    codes: "Codes",
    datasets: Datasets,
    model: ModelName,
    ids: Annotated[list[str] | None, typer.Option("--id", help="Whom to score. Repeatable.")] = None,
    rows: Annotated[
        list[str] | None,
        typer.Option("--row", metavar="JSON", help="Or a person's ID and label party's columns. Repeatable."),
    ] = None,
    reasons: common.Reasons = False,
    endpoint: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Ask the label party's endpoint, with its token and its card."
        ),
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Score a few people at once. With --row, the label party's data set can be left out."""
    from veilboost.cli.output import print_scored, remark

    if bool(ids) == bool(rows):
        raise typer.BadParameter("give either --id or --row")
    try:
        people = [json.loads(row) for row in rows or ()]
    except ValueError as error:
        raise typer.BadParameter(f"--row is not JSON: {error}") from None
    tables = _tables(datasets)
    if endpoint:
        with remote.endpoint(endpoint) as caller:
            answer = caller.lookup(model, tables, ids or (), rows=people, reasons=reasons, codes=codes)
        name, version, scored = answer.model, answer.version, answer.rows
    else:
        with remote.open() as federation:
            found = federation.model(model)
            with found.online(tables, reasons=reasons, codes=codes) as scorer:
                name, version, scored = found.name, found.version, scorer.lookup(ids or (), rows=people)
    print_scored(scored, as_json)
    remark(f"Scored by {name}@{version}")


@commands.command(epilog=examples("importance --model risk"))
@remote_options
def importance(remote: Remote, model: ModelName, as_json: common.Json = False) -> None:
    """Show each party's total gain, and that of your own columns.

    Every party's policy must allow it. Each owner can then count its splits with `veilboost owner models`.
    """
    from veilboost.cli.reports import report_importance

    with remote.open() as federation:
        report_importance(federation.model(model), as_json)


@commands.command(epilog=examples("export --model risk --out model.json"))
@remote_options
def export(remote: Remote, model: ModelName, out: common.Out) -> None:
    """Write a plain XGBoost model, at the label party.

    Every party's policy must allow it.
    """
    with remote.open() as federation:
        federation.model(model).export(out, progress=True)


@commands.command(epilog=examples("parties"))
@remote_options
def parties(remote: Remote, as_json: common.Json = False) -> None:
    """List the parties and their data sets."""
    from veilboost.cli.output import print_list

    with remote.open() as federation:
        print_list(federation.parties(), as_json, "name", "address", "reachable", "datasets", "problem")

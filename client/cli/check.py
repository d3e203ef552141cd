"""`veilboost check`: how a data set is read, shown to its owner alone."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veilboost.cli.common import DEFAULT_CONFIG, Json, examples
from veilboost.cli.tables import Flags, column_options, format_options, make_datasets

if TYPE_CHECKING:
    from veilboost.party.tables.check import DatasetReport

commands = typer.Typer()


@commands.command(
    epilog=examples("check bank.csv --id id --label y", "check --config veilboost.toml customers")
)
@format_options
@column_options
def check(
    formats: Flags,
    columns: Flags,
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE...]",
            help="One data set's files, or its address. With --config, names of data sets.",
        ),
    ] = None,
    holdout_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column by which rows would be held out.")
    ] = None,
    config: Annotated[Path | None, typer.Option("--config", "-c", help="Check a party's data sets.")] = None,
    as_json: Json = False,
) -> None:
    """Show how your data set is read.

    Lists its rows, each column's type and missing share, and what a job would refuse. Nothing is sent.
    """
    from veilboost.cli.output import print_json, say
    from veilboost.party.tables.check import check_dataset
    from veilboost.party.tables.config import DatasetConfig
    from veilboost.services.memory import memory_bytes

    columns |= {"holdout_by": holdout_by} if holdout_by else {}
    if names and not config:
        table = make_datasets({"": names}, formats, columns)[""]
        dataset = DatasetConfig.model_validate({**table.settings, "path": table.path})
        reports = {"": check_dataset(dataset, max_bytes=memory_bytes())}
    elif formats or columns:
        raise typer.BadParameter("these flags describe files; a config's data sets have their own settings")
    else:
        reports = _configured(config or DEFAULT_CONFIG, names)
    if as_json:
        print_json(reports.get("", reports))
    else:
        for number, (name, report) in enumerate(reports.items()):
            if name:
                say("\n" * bool(number) + f"Data set {name}")
            _show(report)
    raise typer.Exit(int(any(report.problems for report in reports.values())))


def _configured(path: Path, names: list[str] | None) -> dict[str, "DatasetReport"]:
    from veilboost.party.config import PartyConfig
    from veilboost.party.tables.check import check_dataset

    config, reports = PartyConfig.load(path), {}
    if not config.datasets or set(names or ()) - set(config.datasets):
        raise typer.BadParameter(f"the data sets in {path} are: {', '.join(config.datasets) or 'none'}")
    for name in names or config.datasets:
        dataset = config.datasets[name]
        reports[name] = check_dataset(
            dataset, config.withheld_from(dataset), config.policy.max_memory_bytes, config.state
        )
        if not dataset.partners:
            reports[name].problems.append("It is offered to nobody. Name the other parties in `partners`.")
    return reports


def _show(report: "DatasetReport") -> None:
    from veilboost.cli.output import complain, print_table, say

    if report.files:
        where = report.files[0] if len(report.files) == 1 else f"{len(report.files)} files"
        say(f"{report.rows:,} rows in {where}")
        rows = [
            (
                one.name,
                one.role,
                one.kind,
                None if one.missing_share is None else f"{one.missing_share:.1%}",
                one.note,
            )
            for one in report.columns
        ]
        print_table(["COLUMN", "ROLE", "TYPE", "MISSING", "NOTE"], rows)
    if report.fingerprint:
        say(f"Fingerprint: {report.fingerprint}")
    for problem in report.problems:
        complain(problem)

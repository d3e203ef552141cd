"""The flags that `train` and `local train` share, and the job that they ask for."""

import json
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast, get_args

import typer

from veilboost.cli.common import Command, Json, pairs, unique, with_options
from veilboost.options import CommonKeywords

if TYPE_CHECKING:
    from veilboost.datasets import Tables
    from veilboost.federation import Federation, TrainKeywords


class TrainFlags:
    def __init__(
        self,
        param: Annotated[
            list[str] | None,
            typer.Option("--param", "-p", metavar="NAME=VALUE", help="An XGBoost parameter. Repeatable."),
        ] = None,
        param_set: Annotated[
            list[str] | None,
            typer.Option(metavar="NAME=VALUE,...", help="Parameters to try on the --folds. Repeatable."),
        ] = None,
        continue_from: Annotated[
            str | None, typer.Option(metavar="MODEL", help="Add rounds to a copy of this model.")
        ] = None,
        evals: Annotated[
            list[str] | None,
            typer.Option(
                "--eval", metavar="PARTY=TABLE", help="Other rows for each round's metrics. Repeatable."
            ),
        ] = None,
        report: Annotated[
            Path | None, typer.Option(help="Write the validation as HTML. Implies --holdout 0.2.")
        ] = None,
        dry_run: Annotated[
            bool, typer.Option("--dry-run", help="Only count the rows, and estimate the cost.")
        ] = False,
        as_json: Json = False,
        **common: Any,
    ) -> None:
        self.params = _parse_params(param or [], "-p NAME=VALUE")
        sets = [_parse_params(text.split(","), "--param-set NAME=VALUE,...") for text in param_set or []]
        if report and common["folds"]:
            raise typer.BadParameter("--report is of a model, and --folds makes none; drop one")
        self.report, self.dry_run, self.as_json = report, dry_run, as_json
        others = _evaluation_sets(pairs(evals or [], "--eval PARTY=TABLE", "=/"))
        self.options = cast(
            "TrainKeywords", common | {"continue_from": continue_from, "evals": others, "param_sets": sets}
        )

    def run(self, federation: "Federation", tables: "Tables", resume: str) -> None:
        """Train, and report. `resume` is the command that takes the job up again."""
        from veilboost.cli.output import remark
        from veilboost.cli.reports import follow, report_job
        from veilboost.federation import DEFAULT_HOLDOUT
        from veilboost.outputs import check_output

        if self.report:
            check_output(self.report, tables, federation.configs)
            if self.options["holdout"] is None:
                self.options["holdout"] = DEFAULT_HOLDOUT
        if self.dry_run:
            report_job(federation, federation.estimate(tables, self.params, **self.options), self.as_json)
            return
        job = follow(federation, federation.submit(tables, self.params, **self.options), self.as_json, resume)
        if self.report:
            federation.model(job.id).save_report(self.report)
            remark(f"Report: {self.report}")


def train_flags(command: Command) -> Command:
    """Gives a command every flag of training, as its argument `flags`."""
    common = []
    for name, annotation in CommonKeywords.__annotations__.items():
        kind, flag = get_args(annotation)
        option = typer.Option(
            flag.name or f"--{name.replace('_', '-')}", metavar=flag.metavar, help=flag.help
        )
        default = False if kind is bool else None
        common.append(
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])
        )
    return with_options("flags", TrainFlags, *common)(command)


def _evaluation_sets(found: list[tuple[str, str]]) -> list[dict[str, str]]:
    """A party's first table belongs to the first set, its second to the second, and so on."""
    sets: list[dict[str, str]] = []
    for party, table in found:
        if all(party in one for one in sets):
            sets.append({})
        next(one for one in sets if party not in one)[party] = table
    return sets


def _parse_params(texts: list[str], form: str) -> dict[str, Any]:
    """A value stays text, for the parameter's own type to read, unless it is a JSON list or object."""
    params: dict[str, Any] = {}
    for name, value in unique(pairs(texts, form)).items():
        try:
            params[name] = json.loads(value) if value[0] in "[{" else value
        except ValueError as error:
            raise typer.BadParameter(f"the value of {name} is not JSON: {error}") from None
    return params

"""Flags that say how to read the files named on the command line. Each has its config setting's name."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from veilboost.cli.common import pairs, with_options

if TYPE_CHECKING:
    from veilboost.datasets import Dataset

Flags = dict[str, Any]
Texts = list[str] | None

_COLUMN_LISTS = ("include", "exclude", "categories", "accept")
_ONE_PARTY = ("query", "where")  # Without a party's name, these are the first party's.


def _per_party(what: str, text: str) -> Any:
    return typer.Option(metavar=f"[PARTY=]{what}", help=text)


def _columns(text: str) -> Any:
    return typer.Option(metavar="[PARTY.]COLUMN", help=f"{text} Repeatable.")


def _format_flags(
    query: Annotated[Texts, _per_party("SQL", "What to ask a database, given in place of a file.")] = None,
    sheet: Annotated[Texts, _per_party("NAME", "Which sheet of a workbook to read.")] = None,
    where: Annotated[Texts, _per_party("SQL", "Use only the rows that meet this condition.")] = None,
    id_: Annotated[
        Texts, typer.Option("--id", metavar="[PARTY=]COLUMN", help="The ID column. Repeatable. Default: id.")
    ] = None,
    missing: Annotated[Texts, _per_party("VALUE", "Another cell value that means missing.")] = None,
    delimiter: Annotated[Texts, _per_party("TEXT", "What separates cells. Default: detected.")] = None,
    decimal: Annotated[Texts, _per_party("MARK", "The decimal mark. Default: detected.")] = None,
    date_format: Annotated[Texts, _per_party("FORMAT", "How dates are written, such as %d/%m/%Y.")] = None,
    century_start: Annotated[Texts, _per_party("YEAR", "The earliest year that two digits mean.")] = None,
    encoding: Annotated[Texts, _per_party("NAME", "Such as cp1252. Default: utf-8.")] = None,
) -> Flags:
    return {name.rstrip("_"): values for name, values in locals().items() if values}


def _column_flags(
    label: Annotated[
        Texts, typer.Option(metavar="COLUMN", help="The first party's column to predict. Repeatable.")
    ] = None,
    match: Annotated[
        Texts,
        typer.Option(metavar="PARTY=COLUMN", help="The first party's column that holds this partner's ID."),
    ] = None,
    positive: Annotated[str | None, typer.Option(metavar="VALUE", help="The label's positive value.")] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The first party's row weights.")
    ] = None,
    scale_pos_weight: Annotated[float | None, typer.Option(help="Multiplies positive rows' weights.")] = None,
    base_margin: Annotated[
        Texts,
        typer.Option(metavar="COLUMN", help="The first party's starting margins, such as log exposure."),
    ] = None,
    segment_by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Also judge the hold-out by this column of the first party."),
    ] = None,
    include: Annotated[Texts, _columns("Train on no other column of this party.")] = None,
    exclude: Annotated[Texts, _columns("Do not train on this column.")] = None,
    categories: Annotated[Texts, _columns("Read this column as categories.")] = None,
    missing_in: Annotated[
        Texts, typer.Option(metavar="[PARTY.]COLUMN=VALUE", help="A value that means missing in one column.")
    ] = None,
) -> Flags:
    return {name: value for name, value in locals().items() if value not in (None, [])}


format_options = with_options("formats", _format_flags)
column_options = with_options("columns", _column_flags)


def files_by_party(arguments: list[str]) -> dict[str, list[str]]:
    """A party that is named several times has several files."""
    files: dict[str, list[str]] = {}
    for party, path in pairs(arguments, "PARTY=FILE, such as bank=bank.csv"):
        files.setdefault(party, []).append(path)
    return files


def make_datasets(files: Mapping[str, Sequence[str]], formats: Flags, columns: Flags) -> dict[str, "Dataset"]:
    from veilboost.datasets import Dataset

    datasets = {party: Dataset(paths) for party, paths in files.items()}
    for setting, texts in formats.items():
        for party, values in _by_party(texts, list(files), setting in _ONE_PARTY).items():
            if setting not in ("id", "missing") and len(values) > 1:
                raise typer.BadParameter(f"{party} has more than one --{setting.replace('_', '-')}")
            datasets[party].settings[setting] = values if len(values) > 1 else values[0]
    first = next(iter(datasets.values()))
    for setting, given in columns.items():
        if setting in _COLUMN_LISTS:
            for party, names in _owners(setting, given, datasets).items():
                datasets[party].settings[setting] = names
        elif setting == "match":
            keys: dict[str, list[str]] = {}
            for partner, column in pairs(given, "PARTY=COLUMN, such as telco=phone"):
                keys.setdefault(partner, []).append(column)
            first.settings[setting] = keys
        elif setting == "missing_in":
            for column, value in pairs(given, "COLUMN=VALUE, such as age=-1"):
                for party, (name,) in _owners("missing-in", [column], datasets).items():
                    own: Any = datasets[party].settings.setdefault(setting, {})
                    own.setdefault(name, []).append(value)
        else:
            first.settings[setting] = given
    return datasets


def _by_party(texts: list[str], parties: list[str], is_for_one: bool) -> dict[str, list[str]]:
    """A party's own values take the place of those given for all."""
    own: dict[str, list[str]] = {}
    shared = []
    for text in texts:
        party, equals, value = text.partition("=")
        if equals and party in parties:
            own.setdefault(party, []).append(value)
        elif is_for_one:
            own.setdefault(parties[0], []).append(text)
        elif equals and party.isidentifier() and len(parties) > 1:
            raise typer.BadParameter(f"{text!r} names no party; they are {', '.join(parties)}")
        else:
            shared.append(text)
    return {party: values for party in parties if (values := own.get(party, shared))}


def _owners(setting: str, texts: list[str], datasets: Mapping[str, "Dataset"]) -> dict[str, list[str]]:
    """A column without a party means that column at every party that has it."""
    from veilboost.party.tables.config import DatasetConfig
    from veilboost.party.tables.reader import column_names
    from veilboost.party.tables.text import name_positions
    from veilboost.services.names import split_column

    found: dict[str, list[str]] = {}
    headers: dict[str, list[str]] = {}
    for text in texts:
        if named := split_column(text, datasets):
            found.setdefault(named[0], []).append(named[1])
            continue
        headers = headers or {
            party: column_names(DatasetConfig.model_validate({**table.settings, "path": table.path}))
            for party, table in datasets.items()
        }
        holders = [party for party, names in headers.items() if name_positions(text, names)]
        if not holders:
            raise typer.BadParameter(f"--{setting} names {text!r}, but no table has that column")
        for party in holders:
            found.setdefault(party, []).append(text)
    return found

"""The names by which other members know a party's columns, in screening and in a job's choice of columns."""

import hmac
from collections.abc import Sequence
from itertools import chain

from veilboost.boosting.disclosure.codebook import MAX_ALIAS_BYTES
from veilboost.boosting.errors import OwnDataError
from veilboost.party.codes import UNUSABLE, find_columns
from veilboost.party.config import PartyConfig, SharedDataset
from veilboost.party.policy import refusal
from veilboost.party.tables.text import name_positions, normalise, shown
from veilboost.services.errors import ServiceError
from veilboost.services.options import JoinOptions

_PREFIX = "var-"


def column_aliases(
    config: PartyConfig, key: bytes, dataset: SharedDataset, columns: Sequence[str]
) -> list[str]:
    """The owner's choice, or else a digest under the party's key, against which no guess can be tested."""
    found = find_columns("aliases", dataset.aliases, columns, dataset)
    chosen = {column: normalise(alias) for name, alias in dataset.aliases.items() for column in found[name]}

    def default(column: str) -> str:
        if config.policy.hide_column_names or len(column.encode()) > MAX_ALIAS_BYTES:
            return _PREFIX + hmac.digest(key, f"alias of {column}".encode(), "sha256").hex()[:12]
        return column

    owners: dict[str, str] = {}
    for column in columns:
        alias = chosen.get(column) or default(column)
        if (other := owners.setdefault(alias, column)) != column:
            raise OwnDataError(
                UNUSABLE.format("aliases"),
                f"the columns {shown(other)} and {shown(column)} both go by {shown(alias)}; change one alias",
            )
    return list(owners)


def check_hidden(config: PartyConfig, job: JoinOptions) -> None:
    """Before a request leaves its party: a column's name in it would be shown to every member."""
    if config.name not in job.parties or not config.policy.hide_column_names:
        return
    chosen = [normalise(alias) for one in config.datasets.values() for alias in one.aliases.values()]
    for alias in chain(*job.aliases_of(config.name)):
        if not (alias.startswith(_PREFIX) or name_positions(alias, chosen)):
            raise ServiceError(
                "invalid",
                f"{shown(alias)} is no alias of {config.name}'s, and every member would see it; "
                "`veilboost owner aliases` lists the aliases",
            )


def left_out(
    config: PartyConfig, key: bytes, dataset: SharedDataset, columns: Sequence[str], job: JoinOptions
) -> set[str]:
    """The columns that the job's `include` and `exclude` keep out of it."""
    included, excluded = job.aliases_of(config.name)
    aliases = column_aliases(config, key, dataset, columns) if included or excluded else []

    def named(alias: str) -> list[str]:
        if not (positions := name_positions(alias, aliases)):
            text = f"it offers no column with the alias {shown(alias)}; `veilboost screen` lists the aliases"
            raise refusal(config, text)
        return [columns[position] for position in positions]

    kept = {column for alias in included for column in named(alias)} or set(columns)
    return set(columns) - kept | {column for alias in excluded for column in named(alias)}

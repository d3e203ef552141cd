"""The names by which other members know a party's columns, in screening and in a job's choice of columns."""

import hmac
from collections.abc import Sequence

from veilboost.boosting.disclosure.codebook import MAX_ALIAS_BYTES
from veilboost.boosting.errors import OwnDataError
from veilboost.party.codes import UNUSABLE, find_columns
from veilboost.party.config import PartyConfig, SharedDataset
from veilboost.party.policy import refusal
from veilboost.party.tables.text import name_positions, normalise, shown
from veilboost.services.specs import JoinOptions


def column_aliases(
    config: PartyConfig, key: bytes, dataset: SharedDataset, columns: Sequence[str]
) -> list[str]:
    """The owner's choice, or else a digest under the party's key, against which no guess can be tested."""
    found = find_columns("aliases", dataset.aliases, columns, dataset)
    chosen = {column: normalise(alias) for name, alias in dataset.aliases.items() for column in found[name]}

    def default(column: str) -> str:
        if config.policy.hide_column_names or len(column.encode()) > MAX_ALIAS_BYTES:
            return "var-" + hmac.digest(key, f"alias of {column}".encode(), "sha256").hex()[:12]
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


def chosen_columns(
    config: PartyConfig, key: bytes, dataset: SharedDataset, columns: Sequence[str], job: JoinOptions
) -> set[str]:
    """Those that the job's `include` and `exclude` leave."""
    included, excluded = job.aliases_of(config.name)
    aliases = column_aliases(config, key, dataset, columns) if included or excluded else []

    def named(alias: str) -> list[str]:
        if not (positions := name_positions(alias, aliases)):
            text = f"it offers no column with the alias {shown(alias)}; `veilboost screen` lists the aliases"
            raise refusal(config, text)
        return [columns[position] for position in positions]

    kept = {column for alias in included for column in named(alias)} or set(columns)
    return kept - {column for alias in excluded for column in named(alias)}

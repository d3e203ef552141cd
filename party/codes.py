"""The codes and texts under which an owner's columns appear among a person's adverse factors."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from veilboost.boosting.disclosure.codebook import MAX_ALIAS_BYTES, MAX_CODE_BYTES, MAX_TEXT_BYTES, Code
from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables.config import DatasetConfig, Text, Texts
from veilboost.party.tables.reader import column_names
from veilboost.party.tables.text import name_positions, shown
from veilboost.services.config import Section

UNUSABLE = "its config's `{}` do not fit its columns"


def _line(most: int) -> AfterValidator:
    def check(text: str) -> str:
        if len(text.encode()) > most or any(character < " " for character in text):
            raise ValueError(f"give one line of at most {most} bytes in UTF-8, with no control characters")
        return text

    return AfterValidator(check)


class CodeConfig(Section):
    columns: Texts = Field(min_length=1, description="Their contributions are summed.")
    text: Annotated[str, _line(MAX_TEXT_BYTES)] = Field(default="", description="What the person is told.")


Codes = dict[Annotated[str, Field(min_length=1), _line(MAX_CODE_BYTES)], CodeConfig]
Alias = Annotated[Text, Field(min_length=1), _line(MAX_ALIAS_BYTES)]


def codebook(
    party: str, aliases: Mapping[str, str], dataset: DatasetConfig, codes: Codes, hide_names: bool
) -> dict[str, Code]:
    """For each column of a model, which `aliases` lists."""
    named, chosen = [name for config in codes.values() for name in config.columns], dict[str, Code]()
    found = find_columns("codes", named, list(aliases), dataset)
    for code, config in codes.items():
        for name in config.columns:
            for column in found[name]:
                if (other := chosen.setdefault(column, Code(party, code, config.text))).code != code:
                    text = f"the column {shown(column)} has the codes {other.code!r} and {code!r}; keep one"
                    raise OwnDataError(UNUSABLE.format("codes"), text)
    return {
        column: chosen.get(column) or Code(party, alias, "" if hide_names else _cut(column))
        for column, alias in aliases.items()
    }


def find_columns(
    setting: str, names: Iterable[str], columns: Sequence[str], dataset: DatasetConfig
) -> dict[str, list[str]]:
    """A setting may list columns that only other jobs use, but a misspelt one must not pass."""
    found = {name: [columns[position] for position in name_positions(name, columns)] for name in names}
    others = [name for name in found if not found[name]]
    header = column_names(dataset) if others else []  # It may take a whole query or download.
    for name in others:
        if not name_positions(name, header):
            raise OwnDataError(
                UNUSABLE.format(setting),
                f"`{setting}` lists {shown(name)}, which is no column; correct or remove it",
            )
    return found


def _cut(name: str) -> str:
    return name.encode()[:MAX_TEXT_BYTES].decode(errors="ignore")

"""The scores file: the ID column and the scores, in the label party's row order."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from veilboost.boosting.disclosure.codebook import NO_CODE, Code, GivenCodes, code_columns
from veilboost.party.tables.ids import JOINT

_CHUNK_ROWS = 16_384
# A signed number, such as a phone number, is no formula and stays as it is, so that it still joins.
_FORMULA = re.compile(r"(?![+-][0-9]+(\.[0-9]+)?\Z)'*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]")
# Spreadsheets in some regions split cells at semicolons, and would find a formula behind one.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def _cell(text: str) -> str:
    if text.isalnum():
        return text
    if _FORMULA.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _cells(parts: str) -> str:
    return ",".join(map(_cell, from_json(parts)))


def _numbers(values: list[float]) -> list[str]:
    """The shortest digits that read back exactly, as `repr` gives them but faster. NaN is blank."""
    return to_json(values).decode()[1:-1].replace("NaN", "").split(",")


@dataclass(frozen=True)
class ScoreSheet:
    """`values` has shape (len(names), len(ids)), and is NaN for the people whom a partner lacks."""

    id_name: str
    ids: Sequence[str] | NDArray[Any]
    names: tuple[str, ...]
    values: NDArray[np.float64]
    codes: Sequence[Code] = ()
    chosen: Sequence[NDArray[np.int32]] = ()  # For each place, each person's position in `codes`, or NO_CODE.

    @classmethod
    def from_matched(
        cls,
        id_name: str,
        ids: Sequence[str] | NDArray[Any],
        rows: NDArray[np.integer],
        names: tuple[str, ...],
        values: NDArray[np.float64],
    ) -> "ScoreSheet":
        """`values[:, i]` belongs to `ids[rows[i]]`. All other IDs are unmatched."""
        placed = np.full((len(names), len(ids)), np.nan)
        placed[:, rows] = values
        return cls(id_name, ids, names, placed)

    def with_codes(self, rows: NDArray[np.integer], given: GivenCodes) -> "ScoreSheet":
        """For the same rows as the scores. Amounts become further columns of numbers."""
        chosen = np.full((len(given.chosen), len(self.ids)), NO_CODE, np.int32)
        chosen[:, rows] = given.chosen
        sheet = replace(self, codes=given.codes, chosen=list(chosen))
        if given.amounts is None:
            return sheet
        names = tuple(f"{code_columns(place).code}_amount" for place in range(len(chosen)))
        amounts = self.from_matched(self.id_name, self.ids, rows, names, given.amounts)
        return replace(sheet, names=self.names + names, values=np.vstack([self.values, amounts.values]))

    def csv_chunks(self) -> Iterator[bytes]:
        """UTF-8 CSV in which no cell is a formula. An unmatched row has blank scores."""
        code_names = (name for place in range(len(self.chosen)) for name in code_columns(place))
        yield (",".join(map(_cell, (*self.id_name.split(JOINT), *self.names, *code_names))) + "\n").encode()
        cells = np.array([*(",".join(map(_cell, code)) for code in self.codes), ",,"], object)
        for start in range(0, len(self.ids), _CHUNK_ROWS):
            block = slice(start, start + _CHUNK_ROWS)
            scores = map(_numbers, self.values[:, block].tolist())
            codes = (cells[positions[block]] for positions in self.chosen)
            ids = map(_cells if JOINT in self.id_name else _cell, self.ids[block])
            lines = map(",".join, zip(ids, *scores, *codes, strict=True))
            yield ("\n".join(lines) + "\n").encode()

    def as_json(self) -> bytes:
        """An ID of several columns, and its name, are lists."""
        several = JOINT in self.id_name
        name = self.id_name.split(JOINT) if several else self.id_name
        ids = list(map(from_json, self.ids)) if several else self.ids
        scores = dict(zip(self.names, self.values.tolist(), strict=True))
        fields: dict[str, object] = {"id_column": name, "ids": ids, "scores": scores}
        if self.chosen:  # Each text stands once, however many people get it.
            fields["codes"] = [code._asdict() for code in self.codes]
            fields["code_positions"] = [positions.tolist() for positions in self.chosen]
        return to_json(fields, inf_nan_mode="null")

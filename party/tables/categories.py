"""From a column's cells to categories, spelt as in training."""

import re
from collections import Counter

import numpy as np

from veilboost.boosting.data import Column, Notation
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.features import Feature
from veilboost.party.tables.cells import Distinct
from veilboost.party.tables.parsing import is_sign, parse
from veilboost.party.tables.selection import ColumnRequest, Role
from veilboost.party.tables.text import MISSING_WORDS, listed, normalise, shown

FLAGS = dict.fromkeys(("true", "yes", "t", "y", "1"), "1") | dict.fromkeys(
    ("false", "no", "f", "n", "0"), "0"
)

_TRUTH_WORDS = ("true", "false", "yes", "no")
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
# Fewer rows than this may all be new by chance, as the first customers of a new branch are.
_TELLING_ROWS = 30


def read_categories(request: ColumnRequest, distinct: Distinct) -> Column:
    names = _names(distinct.texts, request)
    if trained := request.trained:
        names = _as_in_training(names, distinct, trained)
    categories = tuple(filter(None, dict.fromkeys(sorted(names))))
    position = {name: index for index, name in enumerate(categories)}
    lookup = np.array([position.get(name, np.nan) for name in names])
    return distinct.by_row(request.column(lookup, Notation("category"), categories))


def _names(texts: list[str], request: ColumnRequest) -> list[str]:
    """Each text's category, or "" for missing. Exports differ in how they spell truth values and codes."""

    def plain(text: str) -> str:
        text = normalise(text)
        whole = _WHOLE.fullmatch(text) if text.endswith("0") else None
        return whole[1] if whole else text

    names = list(map(plain, texts))
    known = request.trained.seen if request.trained else None
    usual = names if known is None else known
    spelling = {"true": "true", "false": "false"}
    for name in usual:
        if name.lower() in _TRUTH_WORDS:
            spelling.setdefault(name.lower(), name)
    # Among words, NA or None may be a category like any other. Among codes or truth values it is not.
    coded = all(name.lower() in (*MISSING_WORDS, *_TRUTH_WORDS) or _is_number(name) for name in usual)
    missing = set(map(plain, request.missing))
    if coded or (request.role is Role.LABEL and not request.categorical):
        missing.update(set(MISSING_WORDS) - {name.lower() for name in known or ()})
    return ["" if name.lower() in missing else spelling.get(name.lower(), name) for name in names]


def _is_number(text: str) -> bool:
    return not (unit := parse(text)[0]) or is_sign(unit)


def _as_in_training(names: list[str], distinct: Distinct, trained: Feature) -> list[str]:
    """A new spelling of one category of training is that category. A batch of mostly new ones is refused."""
    known = {"", *trained.seen}
    if known.issuperset(names):
        return names
    flag = all(name.lower() in FLAGS for name in trained.seen)

    def loosely(name: str) -> str:
        if flag:
            return FLAGS.get(name.lower(), name)
        return name if trained.notation.unit is None else name.casefold().lstrip("0") or "0"

    keys = Counter(map(loosely, trained.seen))
    spelling = {loosely(name): name for name in trained.seen if keys[loosely(name)] == 1}
    names = [name if name in known else spelling.get(loosely(name), name) for name in names]
    new = np.array([name not in known for name in names])
    rows, filled = distinct.counts[new].sum(), distinct.counts[list(map(bool, names))].sum()
    # One category alone gives no split, and in a column such as names new values are the rule.
    if 2 * rows <= filled or len(trained.seen) < 2 or trained.unseen_share > 0.2:
        return names
    unseen = [names[index] for index in np.flatnonzero(new)]
    recoded = all(map(_is_number, unseen)) and not any(map(_is_number, trained.seen))
    if rows >= _TELLING_ROWS or flag or recoded:
        raise OwnDataError(
            "categories that training never saw",
            f"Column {shown(trained.name)} has new values in {rows:,} of {filled:,} rows: "
            f"{listed(unseen, 4)}. Training had {listed(trained.seen, 4)}. Write them as in training, or "
            "train again with the new values.",
        )
    return names

"""A party's columns as a model knows them, and the matrix of their values that splits read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator

from veilboost.boosting.data import PLAIN, Column, Notation
from veilboost.boosting.errors import OwnDataError
from veilboost.mpc.stopping import check_stop

OTHER_CATEGORY = -1

_FORMAT_1 = {
    "plain": Notation(unit=None),
    "decimal comma": Notation(unit=None, convention=","),
    "date": Notation("date", unit=None),
}


def _from_format_1(notation: Any) -> Any:
    return _FORMAT_1.get(notation) if isinstance(notation, str) else notation


@dataclass(frozen=True)
class Feature:
    """A training column. `categories` lists the values that splits can name; all others go left."""

    name: str
    categories: tuple[str, ...] | None = None
    rare: tuple[str, ...] = ()  # The other categories seen in training, unless they are very many.
    notation: Annotated[Notation, BeforeValidator(_from_format_1)] = PLAIN
    unseen_share: float = 1.0  # The share of new rows expected to hold none of `categories` and `rare`.

    @property
    def seen(self) -> tuple[str, ...]:
        return (*(self.categories or ()), *self.rare)


def merge_features(features: Sequence[Feature], earlier: Sequence[Feature]) -> tuple[Feature, ...]:
    """`features`, numbered as they are, with room for the splits of a model trained on `earlier`."""
    remaining = {feature.name: feature for feature in earlier}
    merged = []
    for feature in features:
        old = remaining.pop(feature.name, feature)
        if _kind(old) != _kind(feature):
            raise _changed_type(old)
        if feature.categories is not None and old.categories is not None:
            categories = dict.fromkeys(feature.categories + old.categories)
            rare = tuple(name for name in dict.fromkeys(feature.rare + old.rare) if name not in categories)
            feature = replace(feature, categories=tuple(categories), rare=rare)
        merged.append(feature)
    return (*merged, *remaining.values())


def _kind(column: Column | Feature) -> str:
    if column.categories is not None:
        return "categories"
    return "dates" if column.notation.kind == "date" else "numbers"


def _changed_type(feature: Feature) -> OwnDataError:
    kind = _kind(feature)
    return OwnDataError(
        "a column changed its type", f"{feature.name!r} held {kind} in training and must now too"
    )


def category_codes(categories: Sequence[str], known: Sequence[str]) -> NDArray[np.float32]:
    positions = {category: position for position, category in enumerate(known)}
    return np.array([positions.get(category, OTHER_CATEGORY) for category in categories], np.float32)


def feature_values(features: Sequence[Feature], columns: Sequence[Column], rows: int) -> NDArray[np.float32]:
    """The matrix (features, rows) that splits read. Columns are found by name, categories by text."""
    by_name = {column.name: column for column in columns}
    values = np.full((len(features), rows), np.nan, np.float32)
    for row, feature in zip(values, features, strict=True):
        check_stop()
        column = by_name.get(feature.name)
        if column is None:
            raise OwnDataError(
                "a column is missing",
                f"the model needs the column {feature.name!r}; add it, or run `veilboost importance`, "
                "after which columns in no split can be left out",
            )
        present = ~np.isnan(column.values)
        if _kind(column) != _kind(feature) and present.any():
            raise _changed_type(feature)
        if column.categories is None or feature.categories is None:
            row[:] = column.values
        else:
            row[present] = category_codes(column.categories, feature.categories)[
                column.values[present].astype(np.intp)
            ]
    return values

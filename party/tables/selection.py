"""Which columns to read, and for what."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from veilboost.boosting.errors import DataError
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.shards import Shard
from veilboost.party.tables.text import shown

if TYPE_CHECKING:
    from veilboost.boosting.features import Feature


T = TypeVar("T")

_INVALID = "an invalid setting"


class Role(Enum):
    FEATURE = "feature"
    LABEL = "label"
    WEIGHT = "weight"
    MARGIN = "base margin"
    EXTRA = "extra"


@dataclass(frozen=True)
class Request:
    """A column to read. `categorical` is None where its cells decide. `known`: its categories in a model."""

    name: str
    role: Role
    purpose: str
    categorical: bool | None = None
    known: tuple[str, ...] | None = None
    monotone: int = 0
    groups: tuple[int, ...] = ()
    had_comma: bool = False  # Whether a model's training data wrote it with a decimal comma.

    @property
    def dtype(self) -> type[np.floating[Any]]:
        return np.float32 if self.role is Role.FEATURE else np.float64


def target_requests(shard: Shard, config: DatasetConfig, labelled: bool) -> list[Request]:
    """The label party's own columns. Scoring needs the base margin alone."""
    labels = _named(shard, "label", config.label if labelled else ())
    weights = _named(shard, "weight", [config.weight] if labelled and config.weight else [])
    margins = _named(shard, "base_margin", config.base_margin)
    special = [*_named(shard, "id", [config.id]), *labels, *weights, *margins]
    if len(set(special)) < len(special):
        raise DataError(_INVALID, "`id`, `label`, `weight` and `base_margin` must name different columns.")
    classes = {shard.names[index] for name in config.categories for index in shard.positions(name)}
    return [
        *(Request(name, Role.LABEL, "the label", name in classes or None) for name in labels),
        *(Request(name, Role.WEIGHT, "the weight", False) for name in weights),
        *(Request(name, Role.MARGIN, "the base margin", False) for name in margins),
    ]


def extra_requests(shard: Shard, names: Sequence[str]) -> list[Request]:
    purpose = "which the job needs"
    return [Request(shard.names[shard.position(name, purpose)], Role.EXTRA, purpose) for name in names]


def withheld_names(shard: Shard, withheld: Sequence[str], asked: Sequence[str]) -> set[str]:
    barred = {shard.names[index] for name in withheld for index in shard.positions(name)}
    for name in asked:
        if any(shard.names[index] in barred for index in shard.positions(name)):
            raise DataError(
                "a label among the features",
                f"{shown(name)} is the label of a data set of this party, so it cannot be a feature. "
                "Train without it.",
            )
    return barred


def feature_requests(shards: Sequence[Shard], config: DatasetConfig, taken: Collection[str]) -> list[Request]:
    """The columns to train on, in the order of the first file."""
    first = shards[0]

    def unwanted(shard: Shard) -> set[str]:
        names = (config.id, *config.exclude)
        return {"", *taken, *(shard.names[index] for name in names for index in shard.positions(name))}

    def purpose(shard: Shard) -> str:
        return f"which {shard.file.path} has (list it in `exclude` to do without it)"

    # A misspelt exclusion would train on the very column that the owner wants to keep out.
    _named(
        first, "exclude", [name for name in config.exclude if not any(one.positions(name) for one in shards)]
    )
    if not config.include:
        for shard in shards[1:]:
            for name in sorted(set(shard.names) - unwanted(shard)):
                first.position(name, purpose(shard))
    categories = set(_named(first, "categories", config.categories))
    chosen = set(_named(first, "include", config.include) or first.names) - unwanted(first)

    def by_column(setting: str, given: dict[str, T]) -> dict[str, T]:
        names = _named(first, setting, list(given))
        if unused := sorted(set(names) - chosen):
            raise DataError(
                _INVALID, f"`{setting}` names {shown(unused[0])}, which is not trained on. Remove it."
            )
        return dict(zip(names, given.values(), strict=True))

    directions = by_column("monotone_constraints", config.monotone_constraints)
    groups = by_column("interaction_constraints", config.interaction_constraints)
    return [
        Request(
            name,
            Role.FEATURE,
            purpose(first),
            categorical=name in categories or None,
            monotone=directions.get(name, 0),
            groups=groups.get(name, ()),
        )
        for name in first.names
        if name in chosen
    ]


def scoring_requests(features: Sequence["Feature"]) -> list[Request]:
    known = [None if one.categories is None else one.categories + one.rare for one in features]
    return [
        Request(
            one.name,
            Role.FEATURE,
            "which the model uses",
            categories is not None,
            categories,
            had_comma=one.notation == "decimal comma",
        )
        for one, categories in zip(features, known, strict=True)
    ]


def _named(shard: Shard, setting: str, names: Sequence[str]) -> list[str]:
    """The file's own spelling of the columns that a setting names."""
    return [shard.names[shard.position(name, f"which `{setting}` names")] for name in names]

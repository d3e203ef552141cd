"""Which columns to read, and for what."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column, Notation
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.features import Feature
from veilboost.boosting.plans import MAX_GROUPS
from veilboost.party.tables.shards import Shard
from veilboost.party.tables.text import normalise, shown

T = TypeVar("T")

INVALID = "an invalid setting"
_NEEDED = "which the model uses (after `veilboost importance`, columns in no split can be left out)"


class Role(Enum):
    FEATURE = "feature"
    LABEL = "label"
    WEIGHT = "weight"
    MARGIN = "base margin"
    HOLDOUT = "holdout_by"
    SEGMENT = "segment_by"
    FILTER = "where"


@dataclass(frozen=True, eq=False)
class ColumnRequest:
    """A column to read. `categorical` is None where its cells decide."""

    name: str
    role: Role
    positions: list[int]  # In each shard.
    categorical: bool | None
    missing: tuple[str, ...]  # The owner's values for missing, in lower case.
    trained: Feature | None
    monotone: int = 0
    groups: tuple[int, ...] = ()

    @property
    def notation(self) -> Notation:
        return self.trained.notation if self.trained else Notation()

    def column(
        self, values: NDArray[Any], notation: Notation, categories: tuple[str, ...] | None = None
    ) -> Column:
        values = values.astype(np.float32 if self.role is Role.FEATURE else np.float64, copy=False)
        notation = replace(self.notation if self.trained else notation, missing=self.missing)
        return Column(self.name, values, categories, self.monotone, self.groups, notation)


def request_column(
    shards: Sequence[Shard], name: str, role: Role, purpose: str, trained: Feature | None = None
) -> ColumnRequest:
    first, config = shards[0], shards[0].config
    positions = [shard.position(name, purpose) for shard in shards]
    own = first.names[positions[0]]
    words = [word for key, words in config.missing_in.items() if own in first.spelt([key]) for word in words]
    words += [*config.missing, *(trained.notation.missing if trained else ())]
    kinds = {Role.WEIGHT: False, Role.MARGIN: False, Role.SEGMENT: True}
    categorical = own in first.spelt(config.categories) or kinds.get(role)
    if trained:
        categorical = trained.categories is not None
    missing = tuple(dict.fromkeys(normalise(word).lower() for word in words))
    return ColumnRequest(trained.name if trained else own, role, positions, categorical, missing, trained)


def select(
    shards: Sequence[Shard], known: Sequence[Feature], training: bool, labelled: bool, withheld: Sequence[str]
) -> list[ColumnRequest]:
    """The label party's own columns, and then the features. Scoring reads the `known` features alone."""
    first, config = shards[0], shards[0].config
    spelt, request = first.spelt, partial(request_column, shards)

    def named(setting: str, names: Sequence[str | None]) -> list[str]:
        """The file's own spelling of the columns that a setting names."""
        return [first.names[first.position(name, f"which `{setting}` names")] for name in names if name]

    categories, barred = spelt(config.categories), spelt(withheld)
    for name in spelt(config.include if training else [one.name for one in known]) & barred:
        raise OwnDataError(
            "a label among the features",
            f"{shown(name)} is the label of a data set of this party, so it is no feature. Train without it.",
        )
    own = {
        Role.LABEL: named("label", config.label) if labelled else [],
        Role.WEIGHT: named("weight", [config.weight]) if labelled else [],
        Role.MARGIN: named("base_margin", config.base_margin),
    }
    special = [*named("id", config.id), *(name for names in own.values() for name in names)]
    if len(set(special)) < len(special):
        raise OwnDataError(INVALID, "`id`, `label`, `weight` and `base_margin` must name different columns.")
    for name in categories & {*own[Role.WEIGHT], *own[Role.MARGIN]}:
        raise OwnDataError(INVALID, f"{shown(name)} must hold numbers. Remove it from `categories`.")
    own[Role.HOLDOUT] = named("holdout_by", [config.holdout_by]) if training else []
    own[Role.SEGMENT] = named("segment_by", [config.segment_by]) if training else []
    requests = [request(name, role, f"the {role.value}") for role, names in own.items() for name in names]
    if not training:
        return requests + [request(one.name, Role.FEATURE, _NEEDED, one) for one in known]

    def wanted(shard: Shard) -> list[str]:
        taken = (one.name for one in requests if not (one.role is Role.SEGMENT and config.include))
        unwanted = shard.spelt([*config.key_columns, *config.exclude, *withheld, *taken])
        return [name for name in shard.names if name and name not in unwanted]

    def purpose(shard: Shard) -> str:
        return f"which {shard.file} has (list it in `exclude` to do without it)"

    # A misspelt exclusion would train on the very column that the owner wants to keep out.
    named("exclude", [name for name in config.exclude if not any(one.positions(name) for one in shards)])
    named("categories", config.categories)
    named("missing_in", list(config.missing_in))
    for shard in () if config.include else shards[1:]:
        for name in wanted(shard):
            first.position(name, purpose(shard))
    included = set(named("include", config.include) or first.names)
    chosen = [name for name in wanted(first) if name in included]

    def by_column(setting: str, given: dict[str, T]) -> dict[str, T]:
        names = named(setting, list(given))
        for name in sorted(set(names) - set(chosen)):
            raise OwnDataError(
                INVALID, f"`{setting}` names {shown(name)}, which is not trained on. Remove it."
            )
        return dict(zip(names, given.values(), strict=False))

    directions = by_column("monotone_constraints", config.monotone_constraints)
    groups = by_column("interaction_constraints", config.interaction_constraints)
    if any(number >= MAX_GROUPS for numbers in groups.values() for number in numbers):
        raise OwnDataError(
            INVALID, f"Number the groups of `interaction_constraints` from 0 to {MAX_GROUPS - 1}."
        )
    earlier = {name: one for one in known if one.notation.kind != "empty" for name in spelt([one.name])}
    for name in chosen:
        feature = request(name, Role.FEATURE, purpose(first), earlier.get(name))
        requests.append(replace(feature, monotone=directions.get(name, 0), groups=groups.get(name, ())))
    return requests

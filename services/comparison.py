"""Metrics on held-out rows: one model's against another's, and several models side by side."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from textwrap import shorten
from typing import Literal

from pydantic import BaseModel, Field

from veilboost.boosting.params import Params
from veilboost.services.api import ModelInfo
from veilboost.services.errors import ServiceError

Table = list[list[str]]  # The header, and then the rows.

METRICS_FILE = "metrics.json"
MAX_COMPARED = 8
_WIDEST_CELL = 80


class Comparison(BaseModel):
    """One metric on the held-out rows."""

    title: str
    higher_is_better: bool
    joint: float
    alone: float = Field(description="Of the label party's columns alone, or of all but one partner's.")
    interval: tuple[float, float] | None = Field(description="95% confidence interval of joint - alone.")

    @property
    def verdict(self) -> Literal["better", "worse", "unclear"] | None:
        if self.interval is None:
            return None
        if self.interval[0] <= 0 <= self.interval[1]:
            return "unclear"
        return "better" if (self.joint > self.alone) == self.higher_is_better else "worse"

    def cells(self) -> list[str]:
        interval = " to ".join(self.show(end, "+") for end in self.interval or ())
        both = self.show(self.joint), self.show(self.alone)
        return [self.title, *both, self.show(self.joint - self.alone, "+"), interval]

    def show(self, value: float, sign: str = "") -> str:
        """With the digits that give this metric about four significant ones."""
        size = max(abs(self.joint), abs(self.alone))
        digits = 4 if self.higher_is_better or not size else max(0, 3 - math.floor(math.log10(size)))
        return format(value, f"{sign},.{digits}f" if digits < 8 and size < 1e12 else f"{sign}.3e")


class HeldOutMetrics(BaseModel):
    """The part of a validation that names no column. `release_scores` lets it pass the coordinator."""

    metrics: dict[str, Comparison] = Field(description="The first is the one that the headline gives.")
    partners: dict[str, dict[str, Comparison]] = Field(
        default={}, description="With `partner_gains`: the same against a model without each partner."
    )
    holdout_mark: str | None = Field(
        default=None,
        description="The same for the same held-out IDs, labels and weights. Not in release 0.1.",
    )


class SideBySide(BaseModel):
    models: list[ModelInfo]
    held_out: dict[str, HeldOutMetrics] = Field(description="By ID, of the models whose metrics were read.")
    notes: list[str]

    def metrics(self) -> Table:
        """Each is followed by what it is for the label party alone."""
        found = [self.held_out[one.id].metrics if one.id in self.held_out else {} for one in self.models]
        table = [["Metric", *(model.reference for model in self.models)]]
        for key, title in {key: one.title for own in found for key, one in own.items()}.items():
            row = (own.get(key) for own in found)
            table.append(
                [title, *(f"{one.show(one.joint)} ({one.show(one.alone)})" if one else "" for one in row)]
            )
        return table

    def settings(self) -> Table:
        """With the parameters that any of the models changes."""
        facts = list(map(_facts, self.models))
        usual = Params.model_validate({}).model_dump(mode="json")
        names = [name for name in facts[0] if any(own[name] != usual.get(name) for own in facts)]
        rows = [[name, *(plain(own[name]) for own in facts)] for name in names]
        return [["Setting", *(model.reference for model in self.models)], *rows]

    def __repr__(self) -> str:
        rows = [[shorten(cell, _WIDEST_CELL) for cell in row] for row in self.settings() + self.metrics()[1:]]
        return "\n".join([*aligned(rows), *self.notes])

    __str__ = __repr__


def side_by_side(
    names: Sequence[str], find: Callable[[str], ModelInfo], read: Callable[[ModelInfo], Iterable[bytes]]
) -> SideBySide:
    """`read` gives a model's METRICS_FILE. A model whose metrics it cannot get is shown without them."""
    if not 1 <= len(names) <= MAX_COMPARED:
        raise ServiceError("invalid", f"choose 1 to {MAX_COMPARED} models to compare, not {len(names)}")
    models = list({model.id: model for model in map(find, names)}.values())
    held_out, lacking = {}, defaultdict(list)
    for model in models:
        if not model.holdout:
            lacking["no rows were held out"].append(model.reference)
            continue
        try:
            held_out[model.id] = HeldOutMetrics.model_validate_json(b"".join(read(model)))
        except ServiceError as error:
            lacking[error.message].append(model.reference)
    notes = ["Metrics are on held-out rows. In brackets: the label party's columns alone."] * bool(held_out)
    if len({one.holdout_mark or model for model, one in held_out.items()}) > 1:
        notes.append(
            "These models are not known to share their held-out rows and labels, so a difference may come "
            "from the rows. Train them with the same data, `holdout` and `seed`."
        )
    notes += [f"No metrics of {', '.join(own)}: {cause}." for cause, own in lacking.items()]
    return SideBySide(models=models, held_out=held_out, notes=notes)


def plain(setting: object) -> str:
    if isinstance(setting, dict | list | tuple):
        return ", ".join(map(plain, setting.values() if isinstance(setting, dict) else setting))
    return "" if setting is None else str(setting)


def aligned(table: Table) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def _facts(model: ModelInfo) -> dict[str, object]:
    return {
        "trained": f"{model.created:%Y-%m-%d %H:%M} UTC",
        "asked by": model.asked_by,
        "holds its name": "yes" if model.live else "no",
        "data sets": model.datasets,
        "join": model.join,
        "include": model.include or None,
        "exclude": model.exclude or None,
        "rows": f"{model.rows:,}",
        "held-out rows": f"{model.held_out_rows:,}" if model.held_out_rows else None,
        "rounds kept": model.rounds,
        **model.params.model_dump(mode="json"),
    }

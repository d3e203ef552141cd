"""One party's plaintext inputs to a job. Rows are in the order that all parties agreed on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from veilboost.mpc.stopping import check_stop

Floats = NDArray[np.float64]
Convention = Literal[".", ",", "day first", "month first"]


@dataclass(frozen=True)
class Notation:
    """How a column's cells were read. A model keeps it, so that scoring reads them the same way."""

    kind: Literal["number", "flag", "date", "category", "empty"] = "number"  # A flag is all 0 and 1.
    unit: str | None = ""  # Such as "%", "$" or "day". None in a model part of format 1, which kept none.
    convention: Convention | None = None  # The decimal mark or the order of a date, if anything showed it.
    date_format: str | None = None
    century_start: int | None = None
    missing: tuple[str, ...] = ()  # The owner's values for missing.


PLAIN = Notation()


@dataclass(frozen=True)
class Column:
    """Numbers, or positions in `categories`. NaN is missing. Features are float32, as in XGBoost."""

    name: str
    values: NDArray[np.floating]
    categories: tuple[str, ...] | None = None
    monotone: int = 0  # 1 if scores may only rise with the column, and -1 if they may only fall.
    groups: tuple[int, ...] = ()  # The interaction groups that it is in. All parties share the numbering.
    notation: Notation = PLAIN

    def take(self, rows: NDArray[np.integer]) -> "Column":
        check_stop()
        return replace(self, values=np.where(rows < 0, np.nan, self.values[rows]))


@dataclass(frozen=True)
class Targets:
    """What only the label party has.

    `labels` has shape (targets, rows). Where the labels are classes it holds positions in `classes`, and
    with two classes the second is the positive one.
    """

    labels: Floats
    names: tuple[str, ...] = ("label",)
    classes: tuple[str, ...] | None = None
    weights: Floats | None = None
    scale_pos_weight: float = 1.0
    base_margin: Floats | None = None  # (1 or outputs, rows). It takes the place of `base_score`.
    held_out: NDArray[np.bool_] | None = None  # Rows that count in metrics and not in training.
    keys: NDArray[np.integer] | None = None  # One for each ID. Unlike the row order, they outlast a job.
    persons: NDArray[np.intp] | None = None  # Numbers from 0, which are equal for the rows of one person.
    folds: NDArray[np.intp] | None = None  # For cross-validation: each row's, or -1 if it is in none.

    @property
    def weighted(self) -> bool:
        return self.weights is not None or self.scale_pos_weight != 1

    @property
    def one_hot(self) -> Floats:
        """(classes, rows)"""
        return np.equal(self.labels, np.arange(len(self.classes or ()))[:, None]).astype(np.float64)

    @property
    def sample_weights(self) -> Floats:
        return np.ones(self.labels.shape[1]) if self.weights is None else self.weights

    @property
    def training_weights(self) -> Floats:
        weights = self.sample_weights * np.where(self.labels[0] == 1, self.scale_pos_weight, 1)
        return weights if self.held_out is None else np.where(self.held_out, 0, weights)


@dataclass(frozen=True)
class Evaluation:
    """Other rows on which each round's metrics are computed."""

    columns: Sequence[Column]
    targets: Targets | None

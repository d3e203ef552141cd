"""From the label party's columns to the targets of an objective."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column, Targets
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.plans import MAX_OUTPUTS

UNUSABLE_LABELS = "labels that do not suit the objective"
UNUSABLE_WEIGHTS = "unusable sample weights"
UNUSABLE_MARGINS = "an unusable base margin"

# Of two text classes the one that sorts last is positive, unless the other is one of these.
_POSITIVE_WORDS = frozenset({"true", "t", "yes", "y", "ja", "oui", "si", "sí", "wahr", "vrai", "positive"})


def make_targets(
    labels: Sequence[Column],
    rows: NDArray[np.integer],
    objective: str,
    *,
    weights: Column | None = None,
    positive: str | None = None,
    scale_pos_weight: float = 1.0,
    classes: tuple[str, ...] | None = None,
) -> Targets:
    """The targets of `rows`, from whole columns with no missing cell. `classes` are a model's, if one exists.

    Labels are judged on the whole column. So the classes do not depend on who else takes part, and a
    partner cannot learn about the labels of chosen rows from whether a job is refused.
    """
    task = objective_class(objective).task
    binary, multiclass = task == "binary", task == "multiclass"
    if not binary and (positive is not None or scale_pos_weight != 1):
        raise OwnDataError(
            UNUSABLE_LABELS,
            f"`positive` and `scale_pos_weight` are for two classes, and the objective is {objective}. "
            "Remove them, or set objective=binary:logistic.",
        )
    if len(labels) > 1 and (multiclass or scale_pos_weight != 1):
        cause = objective if multiclass else "`scale_pos_weight`"
        raise OwnDataError(UNUSABLE_LABELS, f"{cause} takes one label column, and {len(labels)} are named.")
    if not (binary or multiclass):
        read = [_numbers(label, objective) for label in labels]
    elif classes is not None:
        if positive is not None and _position(positive, classes) != 1:
            raise OwnDataError(
                UNUSABLE_LABELS, f"`positive` is {positive!r}, and the model's is {classes[1]!r}."
            )
        read = [_among(classes, label) for label in labels]
    else:
        read = [binary_classes(label, positive) if binary else _many_classes(label) for label in labels]
    for label in read[1:]:
        if label.categories != read[0].categories:
            raise OwnDataError(
                UNUSABLE_LABELS,
                f"The labels {read[0].name!r} and {label.name!r} have different values. Write them alike.",
            )
    return Targets(
        labels=np.array([label.values[rows] for label in read], np.float64),
        names=tuple(label.name for label in read),
        classes=read[0].categories,
        weights=None if weights is None else _weights(weights, rows),
        scale_pos_weight=scale_pos_weight,
    )


def _numbers(label: Column, objective: str) -> Column:
    if label.categories is not None:
        fitting = "binary:logistic" if len(label.categories) <= 2 else "multi:softprob"
        raise OwnDataError(
            UNUSABLE_LABELS,
            f"The label {label.name!r} holds text ({_some(label.categories)}), and {objective} needs "
            f"numbers. For classes, set objective={fitting}.",
        )
    facts = objective_class(objective)
    if wanted := facts.label_range:
        wrong = label.values[~facts.accepts(label.values)]
        if len(wrong):
            raise OwnDataError(
                UNUSABLE_LABELS,
                f"{objective} needs labels {wanted}, and {label.name!r} has {_number_name(float(wrong[0]))} "
                f"({len(wrong):,} of its rows are outside). Correct the labels, or choose another objective.",
            )
        if not label.values.any():
            raise OwnDataError(
                UNUSABLE_LABELS, f"The label {label.name!r} is always 0, so there is nothing to learn."
            )
    return label


def _many_classes(label: Column) -> Column:
    count = len(np.unique(label.values))
    if not 2 <= count <= MAX_OUTPUTS:
        raise OwnDataError(
            UNUSABLE_LABELS,
            f"A model has 2 to {MAX_OUTPUTS} classes, and the label {label.name!r} has {count:,}. Correct or "
            "merge its values, or choose another objective.",
        )
    return as_classes(label)


def _among(classes: tuple[str, ...], label: Column) -> Column:
    """The label as positions in a model's classes, of which it may lack some."""
    label = as_classes(label)
    codes = []
    for name in label.categories or ():
        if (code := _position(name, classes)) is None:
            raise OwnDataError(
                UNUSABLE_LABELS,
                f"The label {label.name!r} has the value {name!r}, and the classes of training are "
                f"{_some(classes)}. Write the labels alike in both.",
            )
        codes.append(code)
    return Column(label.name, np.array(codes, np.float64)[label.values.astype(np.intp)], classes)


def as_classes(label: Column) -> Column:
    """The label as positions among its distinct values. Numbers are in rising order."""
    if label.categories is not None:
        return label
    distinct, codes = np.unique(label.values, return_inverse=True)
    return Column(label.name, codes.astype(np.float64), tuple(map(_number_name, distinct.tolist())))


def binary_classes(label: Column, positive: str | None) -> Column:
    """The label as 0 and 1, with `categories` naming the negative class and then the positive one."""
    label = as_classes(label)
    classes = label.categories or ()
    if len(classes) != 2:
        counts = np.bincount(label.values.astype(np.intp))
        order = np.argsort(-counts, kind="stable")[:6]
        seen = ", ".join(f"{classes[code]!r} in {counts[code]:,}" for code in order)
        raise OwnDataError(
            UNUSABLE_LABELS,
            f"binary:logistic needs a label with two values, and {label.name!r} has {len(classes):,} "
            f"({seen} of the rows). Correct the labels, or choose another objective.",
        )
    if positive is None:
        swap = classes[0].casefold() in _POSITIVE_WORDS and classes[1].casefold() not in _POSITIVE_WORDS
    elif (position := _position(positive, classes)) is not None:
        swap = position == 0
    else:
        raise OwnDataError(
            UNUSABLE_LABELS,
            f"`positive` is {positive!r}, and the values of {label.name!r} are {_some(classes)}.",
        )
    return Column(label.name, 1 - label.values, classes[::-1]) if swap else label


def _position(wanted: str, classes: tuple[str, ...]) -> int | None:
    if wanted in classes:
        return classes.index(wanted)
    matches = [index for index, name in enumerate(classes) if _loosely(name) == _loosely(wanted)]
    return matches[0] if len(matches) == 1 else None


def _loosely(name: str) -> str:
    try:
        return _number_name(float(name))
    except ValueError:
        return name.strip().casefold()


def _number_name(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")


def _weights(column: Column, rows: NDArray[np.integer]) -> NDArray[np.float64]:
    weights = np.asarray(column.values[rows], np.float64)
    if len(weights) and not weights.any():
        raise OwnDataError(
            UNUSABLE_WEIGHTS, f"The weight {column.name!r} is 0 in every common row. Give some a weight."
        )
    return weights

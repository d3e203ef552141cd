"""Whom a lookup is for, from the forms in which a caller has them."""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from numbers import Number
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np

from veilboost.datasets import Frame
from veilboost.errors import InputError
from veilboost.frames import library_of

Rows: TypeAlias = "Mapping[str, Any] | Iterable[Mapping[str, Any]] | Frame"


def id_texts(ids: Any) -> tuple[str, ...]:
    """An ID of several columns is a list or tuple among them."""
    several = isinstance(ids, Iterable) and not isinstance(ids, str | bytes | Mapping) and not library_of(ids)
    return tuple(
        json.dumps(list(map(_id_text, one))) if isinstance(one, list | tuple) and one[1:] else _id_text(one)
        for one in (ids if several else [ids])
    )


def _id_text(one: Any) -> str:
    if isinstance(one, bool) or not isinstance(one, str | Number | UUID | date):
        raise InputError(
            f"an ID is text or a number, not a {type(one).__name__}; give people's columns as rows="
        )
    return str(one)


def records(rows: Any) -> tuple[dict[str, Any], ...]:
    """One dict a row, of values that JSON has. A pandas frame may have its ID as a named index."""
    match library_of(rows):
        case "pandas":
            rows = rows.reset_index(level=[one for one in rows.index.names if one and one not in rows])
            rows = rows.astype(object).where(rows.notna(), None).to_dict("records")
        case "polars":
            rows = rows.lazy().collect().to_dicts()
        case _:
            rows = list(rows) if isinstance(rows, Iterable) and not isinstance(rows, Mapping) else [rows]
    if not all(isinstance(row, Mapping) for row in rows):
        raise InputError("give rows as a frame, or as a dict of columns for each person")
    return tuple({str(name): _cell(value) for name, value in row.items()} for row in rows)


def _cell(value: Any) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool_) and value.dtype.kind != "m" else value
    if value is None or isinstance(
        value, str | int | Mapping | list | tuple
    ):  # the party refuses the last three
        return value
    if isinstance(value, float):
        return value if np.isfinite(value) else None if np.isnan(value) else str(value)
    return str(value)

"""What `veilboost check` shows an owner: how its data set is read. It all stays on the owner's machine."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from veilboost.boosting.data import Column
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.labels import binary_classes
from veilboost.boosting.long_arrays import blocks
from veilboost.party.drift.profiles import sample
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.ids import JOINT
from veilboost.party.tables.parsing import DAY_ZERO
from veilboost.party.tables.reader import Inspection, inspect
from veilboost.party.tables.selection import ColumnRequest, Role
from veilboost.party.tables.tags import BLANK
from veilboost.party.tables.text import listed, name_positions, shown
from veilboost.services.spill import Spill, in_memory


class ColumnReport(BaseModel):
    """`kind` is text (for the ID), number, date, category or unreadable, and blank for an unused column."""

    name: str
    role: str
    kind: str = ""
    missing_share: float | None = None
    note: str = ""


class DatasetReport(BaseModel):
    """A job refuses the data set if it has `problems`. Each names its cause and its remedy."""

    files: list[str] = []
    rows: int = 0
    repeated_ids: int = 0
    fingerprint: str = ""
    columns: list[ColumnReport] = []
    problems: list[str] = []


def check_dataset(
    config: DatasetConfig,
    withheld: Sequence[str] = (),
    max_bytes: float | None = None,
    state: Path | None = None,
) -> DatasetReport:
    """A long table without labels goes to the `state` folder, as in a job."""
    with closing(Spill(None if config.label else state)) as spill:
        try:
            return _report(inspect(config, (), True, True, withheld, max_bytes, spill), withheld)
        except OwnDataError as problem:
            return DatasetReport(problems=[problem.detail])


def _share(array: NDArray[Any], value: object) -> float:
    return sum(int(np.count_nonzero(some == value)) for some in blocks(array)) / len(array)


def _report(found: Inspection, withheld: Sequence[str]) -> DatasetReport:
    table, config, repeated = found.table, found.table.config, len(found.table.repeated())
    note = f"such as {listed(table.ids[:2].tolist())}; {repeated:,} repeated"
    blank = _share(table.ids, "")
    reports = {request.name: _describe(request, found) for request in found.columns}
    for name in table.id_name.split(JOINT):
        reports[name] = ColumnReport(name=name, role="id", kind="text", missing_share=blank, note=note)
    for partner, key in config.match.items():
        share = _share(table.matches[partner], BLANK)
        for name in (found.names[name_positions(one, found.names)[0]] for one in key):
            report = ColumnReport(
                name=name, role="match", kind="text", missing_share=share, note=f"for {partner}"
            )
            reports.setdefault(name, report)
    for name in (found.names[index] for one in withheld for index in name_positions(one, found.names)):
        reports.setdefault(name, ColumnReport(name=name, role="withheld", note="another data set's label"))
    return DatasetReport(
        files=list(map(str, table.version.files)),
        rows=len(table),
        repeated_ids=repeated,
        fingerprint="" if found.problems else table.fingerprint(),
        columns=[
            reports.get(name) or ColumnReport(name=name, role="unused", note="" if name else "has no name")
            for name in found.names
        ],
        problems=[problem.detail for problem in found.problems],
    )


def _describe(request: ColumnRequest, found: Inspection) -> ColumnReport:
    if not (column := found.columns[request]):
        return ColumnReport(name=request.name, role=request.role.value, kind="unreadable")
    column = column if in_memory(column.values) else sample(column)
    kind = column.notation.kind if column.notation.kind in ("date", "category") else "number"
    present = replace(column, values=column.values[~np.isnan(column.values)])
    if not len(present.values):
        note = "empty"
    elif request.role is Role.LABEL and (found.table.config.positive or len(np.unique(present.values)) == 2):
        note = _two_classes(present, found)
    elif column.categories is not None:
        counts = np.bincount(present.values.astype(np.intp))
        commonest = [column.categories[code] for code in np.argsort(-counts, kind="stable")[:3]]
        note = f"{len(counts):,} {'values' if len(counts) > 1 else 'value'}, most often {listed(commonest)}"
    else:
        note = span(present)
        note += f" ({unit.strip()})" if (unit := column.notation.unit) else ""
    share = 1 - len(present.values) / len(column.values)
    return ColumnReport(name=column.name, role=request.role.value, kind=kind, missing_share=share, note=note)


def span(column: Column) -> str:
    """The least and the greatest of numbers or dates, of which none is missing."""
    ends, digits = [column.values.min(), column.values.max()], np.finfo(column.values.dtype).precision + 1
    dated = column.notation.kind == "date"
    texts = [
        str(np.datetime64(DAY_ZERO) + int(end)) if dated else f"{end:.{min(digits, 15)}g}" for end in ends
    ]
    return f"always {texts[0]}" if ends[0] == ends[1] else " to ".join(texts)


def _two_classes(label: Column, found: Inspection) -> str:
    try:
        label = binary_classes(label, found.table.config.positive)
    except OwnDataError as problem:
        found.problems.append(problem)
        return ""
    negative, positive = map(shown, label.categories or ())
    return f"positive is {positive} ({label.values.mean():.1%} of rows), negative is {negative}"

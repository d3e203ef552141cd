"""The report's tables of figures, as text."""

from itertools import accumulate

from veilboost.party.validation.result import Rows, Validation
from veilboost.services.comparison import Table

_FIGURES = {
    "score": "Mean score",
    "top_fifth": "In the top fifth",
    "auc": "AUC",
    "logloss": "Log loss",
    "rmse": "RMSE",
}


def gains(validation: Validation) -> Table:
    bands = validation.gains
    goods, bads = (list(accumulate(getattr(band, name) for band in bands)) for name in ("goods", "bads"))
    table = [["Band", "Rows", "Bads", "Bad rate", "Mean score", "Lift", "Bads so far", "Goods so far", "KS"]]
    for number, band in enumerate(bands):
        rows, caught, passed = band.goods + band.bads, bads[number] / bads[-1], goods[number] / goods[-1]
        rate = band.bads / (rows or 1)
        lift = rate * (goods[-1] + bads[-1]) / bads[-1]
        shares = map(_share, (caught, passed, caught - passed))
        counts = _count(rows), _count(band.bads)
        table.append(
            [str(number + 1), *counts, _share(rate), _share(band.mean_score), f"{lift:.2f}", *shares]
        )
    return table


def segments(validation: Validation, classes: bool) -> Table:
    """Each figure is followed by that of the label party's own model."""

    def show(key: str, value: float) -> str:
        if key in ("auc", "logloss"):
            return f"{value:.3f}"
        return _share(value) if classes or key == "top_fifth" else _number(value)

    table = [[validation.segmented_by or "", *_header(classes), *_FIGURES.values()]]
    for one in validation.segments:
        cells = {key: f"{show(key, value)} ({show(key, one.alone[key])})" for key, value in one.joint.items()}
        table.append([*_cells(one, classes), *(cells.get(key, "") for key in _FIGURES)])
    return _filled(table)


def periods(validation: Validation, classes: bool) -> Table:
    rows = [[*_cells(one, classes), one.span or ""] for one in validation.periods]
    return _filled([["", *_header(classes), validation.held_out_by or ""], *rows])


def coverage(validation: Validation) -> Table:
    own = f"Of {validation.label_party}'s people"
    table = [["Party", "Data set", "Rows in it", "People who took part", "Of its rows", own]]
    for one in validation.sources:
        shares = _share(one.people and one.people / one.rows), _share(one.coverage)
        table.append([one.party, one.dataset, _count(one.rows), _count(one.people), *shares])
    return table


def _header(classes: bool) -> list[str]:
    return ["Rows", "Bad rate" if classes else "Mean label"]


def _cells(rows: Rows, classes: bool) -> list[str]:
    return [rows.name, _count(rows.rows), (_share if classes else _number)(rows.mean_label)]


def _filled(table: Table) -> Table:
    """Without the columns that have no value."""
    columns = (column for column in zip(*table, strict=True) if any(column[1:]))
    return list(map(list, zip(*columns, strict=True)))


def _count(value: float | None) -> str:
    """Weights make it a fraction."""
    return f"{value:,.0f}" if value is not None and value == round(value) else _number(value)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:#.4g}"


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.1%}"

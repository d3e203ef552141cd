"""Which rows meet a data set's `where`.

Its columns are first read by the rules for any column, so `31/01/2024` is a date and `$1,200` a number.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.long_arrays import blocks, spans
from veilboost.party.tables.cells import Cells
from veilboost.party.tables.loading import load
from veilboost.party.tables.parsing import DATE, DAY_ZERO, parse
from veilboost.party.tables.selection import INVALID, ColumnRequest, Role, request_column
from veilboost.party.tables.shards import Shard, reason
from veilboost.party.tables.text import listed, shown

_TEXT = r"'(?:[^']|'')*'"
_TRUTH = re.compile("'(true|false|yes|no)'", re.IGNORECASE)
# A comment or a text, which names nothing, or else a name and any texts that it is tested against.
_TOKEN = re.compile(
    rf"""--[^\n]*|/\*.*?\*/|{_TEXT}|(?:"(?P<quoted>(?:[^"]|"")+)"|(?P<bare>\w+)\b(?!\s*[('])) """
    rf"(?P<test>\s*(?:==?|!=|<>|(?:NOT\s+)?(?:I?LIKE|IN\s*\())(?:\s*,?\s*{_TEXT})+)?",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def matching_rows(cells: Cells, where: str) -> NDArray[np.bool_]:
    first = cells.shards[0]
    condition, requests = _columns_of(where, cells.shards)
    if not requests:
        raise OwnDataError(INVALID, f"`where` names none of the columns, which are {listed(first.names)}.")
    _, columns, problems = load(cells, list(requests.values()))
    if problems:
        raise problems[0]
    met = np.zeros(sum(cells.counts), bool)
    arrays: dict[str, NDArray[Any]] = {}
    values, named = {}, ['number AS "row number"']
    for index, (name, request) in enumerate(requests.items()):
        column = columns[request]
        assert column
        arrays[cell := f"v{index}"] = column.values
        if column.categories:
            values[cell] = column.categories
        typed = _typed(column, cell, first.is_single(request.positions[0]))
        named.append(f"{typed} AS {_quoted(name)}")
    query = f'SELECT "row number" AS met FROM (SELECT {", ".join(named)} FROM compared) WHERE ({condition}\n)'
    try:
        for span in spans(len(met)):
            some = {cell: array[span] for cell, array in arrays.items()}
            first.database.register("compared", some | {"number": np.arange(span.start, span.stop)})
            met[first.database.execute(query, values).fetchnumpy()["met"]] = True
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error as error:
        kinds = ", ".join(f"{shown(one.name)} as {one.notation.kind}" for one in columns.values() if one)
        raise OwnDataError(INVALID, f"`where` fails: {reason(error)}. It reads {kinds}.") from error
    if not met.any():
        raise OwnDataError("no rows", f"None of the {len(met):,} rows meets `where`. Correct it.")
    return met


def _columns_of(where: str, shards: Sequence[Shard]) -> tuple[str, dict[str, ColumnRequest]]:
    """Where a column is tested against words, as in `y != 'pending'`, its text takes its place."""
    requests = {}

    def rewrite(token: re.Match[str]) -> str:
        name, test = token["bare"] or (token["quoted"] or "").replace('""', '"'), token["test"] or ""
        if not name or not shards[0].positions(name):
            return token[0]
        request = request_column(shards, name, Role.FILTER, "which `where` names")
        if any(parse(text[1:-1])[0] not in ("", DATE) for text in re.findall(_TEXT, test)):
            requests[name := f"text of {request.name}"] = replace(request, categorical=True)
            cell = _quoted(name)
            if _TRUTH.search(test):  # Each of these words is one category in any letter case.
                cell = f"CASE WHEN lower({cell}) IN ('yes', 'no') THEN lower({cell}) ELSE {cell} END"
            return cell + _TRUTH.sub(lambda word: word[0].lower(), test)
        requests[request.name] = request
        return token[0]

    return _TOKEN.sub(rewrite, where), requests


def _typed(column: Column, cell: str, is_single: bool) -> str:
    """SQL for the value that a cell stands for. DuckDB takes NumPy's NaN for NULL."""
    if all(np.isnan(some).all() for some in blocks(column.values)):
        return "NULL"
    if column.categories:
        return f"${cell}[{cell}::INTEGER + 1]"
    if column.notation.kind == "date":
        return f"TIMESTAMP '{DAY_ZERO}' + to_milliseconds(round({cell} * 86400000))"
    if any((np.abs(some) >= 2**53).any() for some in blocks(column.values)):
        problem = "has numbers too long to compare exactly. List it in `categories`, to compare it as text"
        raise OwnDataError(INVALID, f"Column {shown(column.name)}, which `where` names, {problem}.")
    return f"{cell}::FLOAT" if is_single else cell


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

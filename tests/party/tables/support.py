import math

import duckdb

from veilboost.boosting.binning import bin_columns
from veilboost.boosting.params import Params


def features_of(table):
    return bin_columns(table.columns, Params()).features


def cells(column):
    """A column as plain values, with None for missing."""
    values = [None if math.isnan(value) else value for value in column.values.tolist()]
    if column.categories is None:
        return values
    return [None if value is None else column.categories[int(value)] for value in values]


def contents(table):
    columns = {column.name.lower(): cells(column) for column in table.columns + table.labels}
    return {"id": table.ids.tolist(), **columns}


def one_column(values, delimiter=","):
    lines = [f'r{row}{delimiter}"{value}"' for row, value in enumerate(values)]
    return "\n".join([f"id{delimiter}x", *lines, ""])


def write_parquet(path, query):
    path.parent.mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as database:
        database.sql(query).write_parquet(str(path))
    return path

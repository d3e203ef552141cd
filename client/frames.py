"""pandas and Polars frames on their way to a party, and scores on their way back. Neither is required."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from veilboost.errors import DataError, InputError
from veilboost.party.tables.text import name_positions

Library = Literal["pandas", "polars"]


def library_of(source: object) -> Library | None:
    if (pandas := sys.modules.get("pandas")) and isinstance(source, pandas.DataFrame):
        return "pandas"
    if (polars := sys.modules.get("polars")) and isinstance(source, polars.DataFrame | polars.LazyFrame):
        return "polars"
    return None


def choose_library(asked: Library | None, like: object) -> Library:
    """The one asked for, else that of the frame `like`, else whichever is installed."""
    wanted = asked or library_of(like)
    for library in ("pandas", "polars"):
        if wanted in (None, library) and find_spec(library):
            return library
    raise InputError(
        f"a frame of scores needs {wanted or 'pandas or polars'}; install it, or use predict_to_csv"
    )


def write_parquet(frame: Any, path: Path, id_columns: Sequence[str], party: str) -> list[str]:
    """Returns the columns that the frame's own types mark as categories."""
    if library_of(frame) == "pandas":
        return _write_pandas(frame, path, id_columns, party)

    import polars as pl

    try:
        frame.lazy().sink_parquet(path, compression="uncompressed", statistics=False)
    except pl.exceptions.PolarsError as error:
        raise DataError(f"{party}'s frame cannot be stored: {error}", "data", party) from None
    return [name for name, kind in frame.collect_schema().items() if kind in (pl.Categorical, pl.Enum)]


def _write_pandas(frame: Any, path: Path, id_columns: Sequence[str], party: str) -> list[str]:
    import duckdb

    frame = _with_id_columns(frame, id_columns).rename(columns=str)
    # DuckDB would rename the second of two such columns, and scoring finds columns by name.
    if repeated := [name for name, count in Counter(map(str.lower, frame.columns)).items() if count > 1]:
        raise DataError(
            f"{party}'s frame has several columns named {repeated[0]!r}; rename one", "data", party
        )
    for name, column in frame.items():
        if (plain := _plain(column)) is not column:
            frame[name] = plain
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute(f"SET enable_progress_bar = false; SET pandas_analyze_sample = {len(frame) + 1}")
            database.from_df(frame).write_parquet(str(path), compression="uncompressed")
    except duckdb.Error as error:
        raise DataError(f"{party}'s frame cannot be stored: {error}", "data", party) from None
    return [name for name, kind in frame.dtypes.items() if kind == "category"]


def own_ids(source: Any, id_column: str | list[str]) -> Any:
    """The ID column of a frame, or a frame of several, with their own types. None for files."""
    names = [id_column] if isinstance(id_column, str) else id_column
    if library_of(source) == "pandas":
        source = _with_id_columns(source, names)
    elif not hasattr(source, "get_column"):  # a lazy frame may not repeat its row order
        return None
    return source[id_column] if set(names) <= set(source.columns) else None


def score_frame(
    library: Library,
    id_column: str | list[str],
    ids: Any,
    scores: Mapping[str, Sequence[float | None]],
    texts: Mapping[str, Sequence[str | None]],
) -> Any:
    """With the IDs as the index in pandas, and as the first columns in Polars."""
    if isinstance(id_column, str):
        parts = {id_column: ids}
    else:
        parts = {
            name: ids[name] if library_of(ids) else [one[index] for one in ids]
            for index, name in enumerate(id_column)
        }
    if library == "polars":
        import polars as pl

        columns = [pl.Series(name, values, pl.Float64) for name, values in scores.items()]
        columns += [pl.Series(name, cells, pl.String) for name, cells in texts.items()]
        # Polars would need pyarrow to take a pandas column of text.
        parts = {name: part if isinstance(part, pl.Series) else list(part) for name, part in parts.items()}
        return pl.DataFrame([*(pl.Series(name, part) for name, part in parts.items()), *columns])

    import numpy as np
    import pandas as pd

    levels = [pd.Index(part, name=name) for name, part in parts.items()]
    arrays = {name: np.array(values, dtype=float) for name, values in scores.items()}
    arrays |= {name: np.array(cells, dtype=object) for name, cells in texts.items()}
    return pd.DataFrame(arrays, index=pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0])


def _plain(column: Any) -> Any:
    """The pandas types that Parquet lacks, as ones that it has."""
    import pandas as pd

    match column.dtype:
        case pd.SparseDtype():
            return column.sparse.to_dense()
        case pd.PeriodDtype():
            return column.dt.to_timestamp()
        case pd.CategoricalDtype(categories=pd.IntervalIndex() | pd.PeriodIndex()):
            return column.cat.rename_categories(str)
    if pd.api.types.infer_dtype(column) in ("timedelta", "timedelta64"):
        spans = pd.to_timedelta(column)
        # Parquet's intervals count whole milliseconds from 0 up. The reader takes text for the same unit.
        if ((spans < pd.Timedelta(0)) | (spans > spans.dt.floor("ms"))).any():
            return spans.map(str, na_action="ignore")
    return column


def _with_id_columns(frame: Any, id_columns: Sequence[str]) -> Any:
    """They may be levels of the index."""
    absent = [one for one in id_columns if not name_positions(one, [str(name) for name in frame.columns])]
    levels = [level for one in absent for level in name_positions(one, list(map(str, frame.index.names)))]
    return frame.reset_index(level=levels) if levels else frame

"""Time one party's reading, aligning and binning as its table grows.

    python -m benchmarks.ingest [--rows 1000000 10000000] [--source csv postgresql] [--json]

The table has a text ID and 25 columns: 20 of numbers with a twentieth of the cells blank, four of
categories and one of dates. Aligning covers the party's tags, the coordinator's matching with a label
party that has nine tenths of the IDs, and gathering the common rows. Each case runs in a new process.

PostgreSQL and S3 are the tests' servers, on loopback. The CPU time is that of reading, without the server's.
"""

import argparse
import json
import secrets
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from typing import Any

import duckdb
import numpy as np
from deltalake import write_deltalake

from benchmarks.measurement import peak_memory
from tests.party.tables import stores
from veilboost.boosting.binning import bin_columns
from veilboost.boosting.params import Params
from veilboost.party.tables import DatasetConfig, read_table
from veilboost.services.tags import keyed_tags, positions, sort_order

# Each source, and the kind of file from which it is filled.
SOURCES = {
    **{kind: kind for kind in ("csv", "csv.gz", "parquet")},
    **{"postgresql": "csv", "s3": "parquet", "delta": "parquet"},
}


def write_table(path: Path, rows: int) -> None:
    numbers = [
        f"CASE WHEN hash(i, {index}, 0) % 20 > 0 THEN hash(i, {index}) % 1000000 / 100 END AS x{index}"
        for index in range(20)
    ]
    categories = [f"'kind ' || hash(i, {size}) % {size} AS k{size}" for size in (23, 30, 50, 500)]
    date = "DATE '2015-01-01' + (hash(i, 99) % 3650)::INTEGER AS joined"
    columns = ", ".join([*numbers, *categories, date])
    query = f"SELECT 'C' || (i + 100000000) AS id, {columns} FROM range({rows}) t(i)"
    database = duckdb.connect().execute("SET enable_progress_bar = false")
    database.execute(f"COPY ({query}) TO ?", [str(path)])


def store(source: str, path: Path, servers: ExitStack) -> dict[str, Any]:
    """The settings of a data set that holds the file's rows."""
    if source == "s3":
        bucket = servers.enter_context(stores.minio())
        bucket.store.put(path.name, path)
        return bucket.dataset(path.name)
    if source == "postgresql":
        database = servers.enter_context(stores.postgres())
        rows = duckdb.read_csv(path)
        columns = ", ".join(f"{name} {kind}" for name, kind in zip(rows.columns, rows.types, strict=True))
        database.run(f"CREATE UNLOGGED TABLE people ({columns.replace('DOUBLE', 'float8')})")
        with path.open() as stream:
            database.run("COPY people FROM STDIN CSV HEADER", stream)
        database.run("VACUUM ANALYZE people")
        return database.dataset("SELECT * FROM people")
    if source == "delta":
        write_deltalake(folder := path.with_suffix(""), duckdb.read_parquet(str(path)))
        return {"path": folder}
    return {"path": path}


def measure(settings: dict[str, Any]) -> dict[str, float]:
    start, cpu = perf_counter(), process_time()
    table = read_table(DatasetConfig(**settings))
    read, cpu = perf_counter() - start, process_time() - cpu

    key = secrets.token_bytes(32)
    asked = keyed_tags(key, table.digests[len(table) // 10 :])
    bin_columns(table.take(np.arange(min(len(table), 1000))), Params())  # Loads the compiled code.

    start = perf_counter()
    tags = keyed_tags(key, table.digests)
    order = sort_order(tags)
    columns = table.take(order[positions(asked, tags[order])])
    align = perf_counter() - start

    start = perf_counter()
    bin_columns(columns, Params())
    binning = perf_counter() - start

    seconds = {"read": read, "align": align, "bin": binning, "total": read + align + binning}
    return {"rows": len(table), **seconds, "read_cpu": cpu, "peak_gib": peak_memory() / 2**30}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 3_000_000, 10_000_000])
    parser.add_argument("--source", choices=SOURCES, nargs="+", default=["csv"])
    parser.add_argument("--json", action="store_true", help="print one JSON object a case")
    arguments = parser.parse_args()
    if not arguments.json:
        print("| Source | Rows | Read | Its CPU | Align | Bin | Total | Peak memory |\n|---|" + "---:|" * 7)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for rows, source in product(arguments.rows, arguments.source):
            with TemporaryDirectory() as folder, ExitStack() as servers:
                write_table(path := Path(folder, f"table.{SOURCES[source]}"), rows)
                result = pool.submit(measure, store(source, path, servers)).result()
            steps = "read", "read_cpu", "align", "bin", "total"
            seconds = " | ".join(f"{result[step]:.1f} s" for step in steps)
            line = f"| {source} | {rows:,} | {seconds} | {result['peak_gib']:.1f} GiB |"
            print(json.dumps({"source": source} | result) if arguments.json else line, flush=True)


if __name__ == "__main__":
    main()

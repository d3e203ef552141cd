"""Time one party's reading, aligning and binning as its table grows.

    python benchmarks/ingest.py [--rows 1000000 10000000] [--format csv] [--json]

The table has a text ID and 25 columns: 20 of numbers with a twentieth of the cells blank, four of
categories and one of dates. Aligning covers the party's tags, the coordinator's matching with a label
party that has nine tenths of the IDs, and gathering the common rows. Each size runs in a new process.
"""

import argparse
import json
import resource
import secrets
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import duckdb
import numpy as np

from veilboost.boosting.binning import bin_columns
from veilboost.boosting.params import Params
from veilboost.party.tables import DatasetConfig, read_table
from veilboost.services.tags import keyed_tags, positions, sort_order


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


def measure(path: Path) -> dict[str, float]:
    start = perf_counter()
    table = read_table(DatasetConfig(path=(path,)))
    read = perf_counter() - start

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

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds = {"read": read, "align": align, "bin": binning, "total": read + align + binning}
    return {"rows": len(table), **seconds, "peak_gib": peak / 2**30}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 3_000_000, 10_000_000])
    parser.add_argument("--format", choices=["csv", "csv.gz", "parquet"], default="csv")
    parser.add_argument("--json", action="store_true", help="print one JSON object a size")
    arguments = parser.parse_args()
    if not arguments.json:
        print("| Rows | Read | Align | Bin | Total | Peak memory |\n|---:|---:|---:|---:|---:|---:|")
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        path = Path(folder, f"table.{arguments.format}")
        for rows in arguments.rows:
            pool.submit(write_table, path, rows).result()
            result = pool.submit(measure, path).result()
            seconds = " | ".join(f"{result[step]:.1f} s" for step in ("read", "align", "bin", "total"))
            line = f"| {rows:,} | {seconds} | {result['peak_gib']:.1f} GiB |"
            print(json.dumps(result) if arguments.json else line, flush=True)


if __name__ == "__main__":
    main()

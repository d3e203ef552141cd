"""Train against a very large partner, and score a very large batch, on a federation on this machine.

    python -m benchmarks.large [--train 100000000 ...] [--score 50000000 ...] [--folder FOLDER]

The partner has a text ID and 20 columns of numbers in Parquet, and the label party has two columns. Training
grows 10 trees of depth 4 on 50,000 rows, spread evenly over the partner's. Scoring uses such a model on all
of two tables that have the same people in opposite orders, and fetches the CSV. Each case has new servers.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import duckdb
import psutil

import veilboost
from benchmarks.measurement import peak_memory

TRAINED = 50_000
PARAMS = {"objective": "binary:logistic", "max_depth": 4, "rounds": 10}


def cell(column: int) -> str:
    return f"(hash(i, {column}) % 1000)::INTEGER::FLOAT"


LABEL = f"({cell(0)} + {cell(1)} + {cell(20)} > 1500)::INTEGER AS y"


def write(path: Path, columns: list[str], people: str) -> Path:
    if not path.exists():
        query = f"SELECT 'C' || (i + 100000000) AS id, {', '.join(columns)} FROM {people} t(i)"
        with duckdb.connect().execute("SET enable_progress_bar = false") as database:
            database.execute(f"COPY ({query}) TO ?", [str(path)])
    return path


def tables(folder: Path, rows: int, scored: bool) -> dict[str, Path]:
    columns = [f"{cell(column)} AS x{column}" for column in range(22)]
    people = f"range({rows - 1}, -1, -1)" if scored else f"range(0, {rows}, {rows // TRAINED})"
    return {
        "bank": write(folder / f"bank-{rows}-{scored}.parquet", [*columns[20:], LABEL], people),
        "telco": write(folder / f"telco-{rows}.parquet", columns[:20], f"range({rows})"),
    }


def check(scores: Path, bank: Path) -> float:
    """Every row has a score, in the order of the file. Returns the share of labels that they get right."""
    [(wrong, right)] = duckdb.execute(
        "SELECT count(*) FILTER (s.id IS DISTINCT FROM b.id OR score IS NULL), avg(((score > 0.5) = y)::INT) "
        "FROM read_csv(?) s POSITIONAL JOIN read_parquet(?) b",
        [str(scores), str(bank)],
    ).fetchall()
    assert not wrong
    return right


def measure(folder: Path, rows: int, scored: bool) -> str:
    given = tables(folder, rows, scored)
    with TemporaryDirectory(dir=folder) as state, veilboost.LocalFederation(state) as federation:
        model = federation.train(tables(folder, TRAINED, False), PARAMS, label="y", progress=False)
        servers = psutil.Process().children(recursive=True)
        start, cpu = perf_counter(), -sum(sum(one.cpu_times()[:2]) for one in servers)
        if scored:
            model.predict_to_csv(given, scores := Path(state, "scores.csv"))
        else:
            model = federation.train(given, PARAMS, label="y", progress=False)
        seconds, cpu = perf_counter() - start, cpu + sum(sum(one.cpu_times()[:2]) for one in servers)
        peaks = ", ".join(f"{peak_memory(one.pid) / 2**30:.2f}" for one in (*servers, psutil.Process()))
        found = f"{check(scores, given['bank']):.1%} right" if scored else f"{model.info.rows:,} matched"
    return f"| {('Train', 'Score')[scored]} | {rows:,} | {seconds:.0f} s | {cpu:.0f} s | {peaks} | {found} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--train", type=int, nargs="*", default=[100_000_000], help="the partner's rows")
    parser.add_argument("--score", type=int, nargs="*", default=[50_000_000], help="the rows to score")
    parser.add_argument("--folder", type=Path, help="keep the tables there, for the next run")
    arguments = parser.parse_args()
    print("| Job | Rows | Time | The servers' CPU | Each process's peak, GiB | Result |\n|---|" + "---:|" * 5)
    with TemporaryDirectory() as scratch:
        for scored, sizes in ((False, arguments.train), (True, arguments.score)):
            for rows in sizes:
                print(measure(arguments.folder or Path(scratch), rows, scored), flush=True)


if __name__ == "__main__":
    main()

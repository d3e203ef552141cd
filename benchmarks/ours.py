"""Times Veilboost's real servers: one process each, on loopback, under mutual TLS, the dealer included."""

import json
import pickle
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from sklearn.metrics import roc_auc_score

from benchmarks.measurement import Timing, peak_memory
from benchmarks.shaping import isolated
from benchmarks.workloads import Case, Rows, Workload, generate
from tests.children import Child
from tests.servers import Cluster
from veilboost.services.api import Job


@contextmanager
def servers(parties: int) -> Iterator[Cluster]:
    names = [f"party{number}" for number in range(parties)]
    with TemporaryDirectory() as folder, Cluster(Path(folder), names, child=Child) as cluster:
        yield cluster


def offer(cluster: Cluster, name: str, rows: Rows, monotone: bool = False) -> tuple[str, ...]:
    first = {"label": "y", "monotone_constraints": {"x0": 1} if monotone else {}}
    paths = rows.write(cluster.root, name, len(cluster.parties))
    return tuple(
        cluster.offer(party, name, path, **(first if party == cluster.parties[0] else {}))
        for party, path in zip(cluster.parties, paths, strict=True)
    )


def succeeded(job: Job) -> Job:
    if job.state != "succeeded":
        raise RuntimeError(job.error)
    return job


def train(case: Case) -> Timing:
    """In a process and a network namespace of its own."""
    with TemporaryDirectory() as name:
        path = Path(name) / "case"
        path.write_bytes(pickle.dumps(case))
        subprocess.run(
            isolated(sys.executable, "-m", "benchmarks.ours", path, shaped=case.shaped), check=True
        )
        return pickle.loads(path.read_bytes())


def _train_here(case: Case) -> Timing:
    workload, parties = case.workload, case.parties
    training, test = generate(workload)
    with servers(parties) as cluster:
        datasets = offer(cluster, "train", training, workload.monotone)
        params = workload.params | case.params | {"rounds": case.trees}
        job = succeeded(cluster.train(datasets, params, holdout=case.holdout))
        peaks = [peak_memory(child.process.pid) for child in cluster.children.values()]
        scores = cluster.scores(job.model, offer(cluster, "test", test))
    assert job.setup_seconds is not None
    return Timing(
        "Veilboost",
        parties,
        job.setup_seconds,
        [tree.seconds for tree in job.trees],
        roc_auc_score(test.labels, list(scores.values())),
        job.trees[-1].bytes,
        job.trees[-1].rounds,
        max(peaks),
        sum(peaks),
    )


def score(batch: Workload, trees: int = 100) -> dict[str, float]:
    """Batch scoring from the request to its end, with reading and alignment, and one ID through REST."""
    rows, _ = generate(batch)
    with servers(2) as cluster:
        few = offer(cluster, "train", Rows(rows.features[:5000], rows.labels[:5000]))
        model = succeeded(cluster.train(few, batch.params | {"rounds": trees})).model
        datasets = offer(cluster, "batch", rows)
        started = time.perf_counter()
        job = succeeded(cluster.score(model, datasets))
        seconds = time.perf_counter() - started
        waits = []
        with httpx.Client(headers={"Authorization": f"Bearer {cluster.token}"}, timeout=60) as client:
            for person in range(201):
                request = {"model": model, "datasets": datasets, "ids": [str(person * 37)]}
                started = time.perf_counter()
                client.post(f"http://{cluster.rest}/v1/lookup", json=request).raise_for_status()
                waits.append(time.perf_counter() - started)
    return {
        "batch rows per second": batch.rows / seconds,
        "batch bytes per row and tree": job.traffic_bytes / batch.rows / trees,
        "median ms for one ID": 1000 * statistics.median(waits[1:]),
        "ms for the first ID": 1000 * waits[0],
    }


def _local(folder: Path, command: str, files: list[Path], *options: str) -> tuple[float, float]:
    """The seconds of a whole `veilboost local` command, and those of its job."""
    tables = [f"party{number}={path}" for number, path in enumerate(files)]
    words = [
        sys.executable,
        "-m",
        "veilboost",
        "local",
        command,
        *tables,
        "--dir",
        str(folder),
        "--json",
        *options,
    ]
    started = time.perf_counter()
    output = subprocess.run(words, check=True, capture_output=True).stdout
    return time.perf_counter() - started, json.loads(output)["seconds"]


def from_the_prompt(batch: Workload) -> dict[str, float]:
    """Medians of three commands: training 10 trees on 1,000 rows, and scoring a batch with 100 trees."""
    logistic = ["--label", "y", "-p", "objective=binary:logistic"]
    with TemporaryDirectory() as name:
        folder = Path(name)
        few = generate(replace(batch, rows=1000))[0].write(folder, "train", 2, "csv")
        training = [
            _local(folder / str(run), "train", few, *logistic, "--rounds", "10")[0] for run in range(3)
        ]
        _local(folder / "large", "train", few, *logistic, "--rounds", "100", "-p", f"max_depth={batch.depth}")
        many = generate(batch)[0].write(folder, "batch", 2)
        scoring = [_local(folder / "large", "predict", many, "--out", f"{name}/scores.csv") for _ in range(3)]
    return {
        "seconds for `local train`": statistics.median(training),
        "seconds for `local predict`": statistics.median(whole for whole, _ in scoring),
        "percent that it adds to its job": statistics.median(
            100 * (whole / job - 1) for whole, job in scoring
        ),
    }


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_bytes(pickle.dumps(_train_here(pickle.loads(file.read_bytes()))))

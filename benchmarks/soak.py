"""Runs many jobs in a row on real servers, and fails unless memory, threads and open files stay flat.

python -m benchmarks.soak [--jobs 200]

Of each five jobs, three train, one scores and one is cancelled in mid-tree. Each new model serves a lookup
and replaces the last. The first quarter fills caches and pools, and growth is measured from its end.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.children import Child
from tests.servers import Cluster, People
from veilboost.services.api import LookupRequest

MIB = 1 << 20
ROWS = 5000
PARAMS = {"rounds": 3, "max_depth": 4}
_SETTLE_SECONDS = 2


class Usage(NamedTuple):
    memory: int  # Resident and anonymous. Pages of mapped libraries come and go with the machine's load.
    threads: int
    files: int  # Sockets too.
    cpu_seconds: float


ALLOWED_GROWTH = Usage(memory=16 * MIB, threads=4, files=2, cpu_seconds=float("inf"))


def usage(pid: int) -> Usage:
    process = psutil.Process(pid)
    memory = process.memory_info()
    return Usage(
        memory.rss - memory.shared, process.num_threads(), process.num_fds(), sum(process.cpu_times())
    )


def run_job(cluster: Cluster, datasets: tuple[str, ...], number: int) -> None:
    if number % 5 == 3:
        job = cluster.score("soak", datasets)
    elif number % 5 == 4:
        job = cluster.submit(datasets, PARAMS | {"rounds": 1000})
        next(update for update in cluster.api.watch(job.id) if update.rounds_done)
        assert cluster.api.cancel(job.id).state == "cancelled"
        return
    else:
        job = cluster.train(datasets, PARAMS, model="soak", replace=True)
        asked = LookupRequest(model="soak", datasets=datasets, ids=(f"person-{number}",))
        assert cluster.owner("bank").lookup(asked).rows[0].matched
    assert job.state == "succeeded", job.error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=200)
    jobs, samples = parser.parse_args().jobs, []
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), child=Child) as cluster:
        datasets = cluster.offer_all("people", People(rows=ROWS).tables)
        print("Each cell is MiB / threads / open files.\n")
        print("| Jobs |", " | ".join(cluster.children), "|\n|---|" + "---|" * len(cluster.children))
        for quarter in range(4):
            for number in range(jobs * quarter // 4, jobs * (quarter + 1) // 4):
                run_job(cluster, datasets, number)
            time.sleep(_SETTLE_SECONDS)
            samples.append({name: usage(child.process.pid) for name, child in cluster.children.items()})
            cells = (f"{now.memory / MIB:.0f} / {now.threads} / {now.files}" for now in samples[-1].values())
            print(f"| {jobs * (quarter + 1) // 4} |", " | ".join(cells), "|", flush=True)
    grown = [
        f"{name}'s {what}"
        for name in samples[0]
        for what, first, last, allowed in zip(
            Usage._fields, samples[0][name], samples[-1][name], ALLOWED_GROWTH, strict=True
        )
        if last - first > allowed
    ]
    sys.exit(f"not flat: {', '.join(grown)}" if grown else 0)


if __name__ == "__main__":
    main()

"""Time screening beside the set-up and two trees of training, on the real servers.

    python -m benchmarks.screening [ROWS COLUMNS]

Two parties hold half the columns each. CPU seconds are those of all three servers.
"""

import sys

from benchmarks.measurement import table
from benchmarks.ours import offer, servers, succeeded
from benchmarks.soak import usage
from benchmarks.workloads import Workload, generate
from veilboost.boosting.warmup import warm_up
from veilboost.services.api import ScreenRequest


def main(rows: int = 100_000, columns: int = 300) -> None:
    workload, lines = Workload(rows, columns, bins=32, depth=5), []
    warm_up()
    with servers(2) as cluster:
        datasets = offer(cluster, "train", generate(workload)[0])
        jobs = {
            "Screening": lambda: cluster.api.screen(ScreenRequest(datasets=datasets)),
            "Set-up and two trees": lambda: cluster.submit(datasets, workload.params | {"rounds": 2}),
        }

        def cpu_seconds() -> float:
            return sum(usage(child.process.pid).cpu_seconds for child in cluster.children.values())

        for name, submit in jobs.items():
            before, job = cpu_seconds(), succeeded(cluster.wait(submit()))
            assert job.estimate
            megabytes = (f"{size / 1e6:,.0f}" for size in (job.traffic_bytes, job.estimate.traffic_bytes))
            lines.append([name, f"{job.seconds:.1f}", f"{cpu_seconds() - before:.1f}", *megabytes])
    print(workload, table(["Job", "Seconds", "CPU seconds", "MB", "MB estimated"], lines))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

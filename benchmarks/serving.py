"""Lookups at the label party's endpoint, over gRPC: `python -m benchmarks.serving`.

Each client asks for one person at a time, with the label party's columns in the request, and asks again as
soon as it has the answer. The clients are threads of this process. A failed lookup ends the run.
"""

import argparse
import itertools
import shutil
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.delays import SlowLink
from benchmarks.measurement import table
from benchmarks.ours import offer, succeeded
from benchmarks.workloads import WORKLOADS, Rows, generate
from tests.children import Child
from tests.servers import HUB, Cluster
from veilboost.services.api import LookupRequest
from veilboost.services.callers import EndpointCaller
from veilboost.services.children import ReservedPort
from veilboost.services.tokens import Tokens

WORKLOAD = WORKLOADS["medium"]
TRAINING_ROWS = 2000  # a lookup's cost does not depend on them
CLIENTS = (1, 8, 32)
MODEL = "served"


class Served:
    """A model, each partner's table of `people`, and a caller of the endpoint."""

    def __init__(self, stack: ExitStack, people: Rows, parties: int, like: "Served | None" = None) -> None:
        """With `like`, it has that one's model, and every link takes 20 ms each way."""
        names = [f"party{number}" for number in range(parties)]
        links = {"proxied": [*names, HUB], "proxy": SlowLink} if like else {}
        self.cluster = cluster = Cluster(
            Path(stack.enter_context(TemporaryDirectory())), names, child=Child, **links
        )
        address = stack.enter_context(closing(ReservedPort())).address
        config = cluster.config(names[0]).model_copy(update={"grpc": address})
        config.write(cluster.path(names[0]))
        for name in names if like else ():
            shutil.copytree(like.cluster.config(name).state / "models", cluster.config(name).state / "models")
        self._training = offer(
            cluster, "train", Rows(*(one[:TRAINING_ROWS] for one in (people.features, people.labels)))
        )
        self._datasets = offer(cluster, "people", people)
        self._own = people.shards(parties)[0]
        self._numbers = itertools.count(step=37)
        stack.enter_context(cluster)
        token = Tokens(config).create("benchmark", names[:1], "scorer")
        self._caller = stack.enter_context(EndpointCaller(address, token, cluster.cards[names[0]]))

    def train(self, trees: int) -> None:
        succeeded(self.cluster.train(self._training, WORKLOAD.params | {"rounds": trees}, model=MODEL))

    def look_up(self) -> float:
        """The seconds that it took."""
        person = next(self._numbers) % len(self._own)
        row = {"id": person} | {
            f"x{number}": value for number, value in enumerate(self._own[person].tolist())
        }
        request = LookupRequest(model=MODEL, datasets=self._datasets[1:], rows=[row])
        started = time.perf_counter()
        assert self._caller.lookup(request).rows[0].matched
        return time.perf_counter() - started

    def load(self, clients: int, seconds: float) -> list[str]:
        """Lookups a second, and the median and 99th percentile of their times."""

        def client(_: int) -> list[float]:
            waits = []
            while time.perf_counter() < started + seconds:
                waits.append(self.look_up())
            return waits

        started = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            waits = np.concatenate(list(pool.map(client, range(clients))))
        rate = len(waits) / (time.perf_counter() - started)
        return [f"{figure:.0f}" for figure in (rate, *1000 * np.quantile(waits, [0.5, 0.99]))]

    @contextmanager
    def refreshing(self) -> Iterator[None]:
        """A partner's file is replaced every second, so it keeps reading its table and sending the tags."""
        [path] = self.cluster.config(self.cluster.parties[1]).datasets["people"].path
        done = threading.Event()

        def keep_replacing() -> None:
            while not done.is_set():
                Path(shutil.copy(path, path.with_suffix(".next"))).replace(path)
                done.wait(1)

        with ThreadPoolExecutor() as pool:
            replacing = pool.submit(keep_replacing)
            try:
                yield
            finally:
                done.set()
                replacing.result()
        self.look_up()

    @contextmanager
    def training(self) -> Iterator[None]:
        api, job = self.cluster.api, self.cluster.submit(self._datasets, WORKLOAD.params | {"rounds": 1000})
        next(update for update in api.watch(job.id) if update.rounds_done)
        yield
        assert api.cancel(job.id).state == "cancelled"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parties", type=int, default=2)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--rows", type=int, default=WORKLOAD.rows, help="in each partner's table")
    parser.add_argument("--seconds", type=float, default=6, help="for each line")
    options = parser.parse_args()
    workload = replace(WORKLOAD, rows=options.rows)
    people, lines = generate(workload)[0], []
    with ExitStack() as stack:
        near = Served(stack, people, options.parties)
        near.train(options.trees)
        near.look_up()
        situations = {"nothing": nullcontext, "a refresh": near.refreshing, "training": near.training}
        for name, situation in situations.items():
            with situation():
                lines += [[name, str(clients), *near.load(clients, options.seconds)] for clients in CLIENTS]
        far = Served(stack, people, options.parties, like=near)
        for _ in range(2):  # the first opens the tables
            far.look_up()
        lines.append(["nothing, on 20 ms links", "1", *far.load(1, options.seconds)])
    print(f"{options.trees} trees, {options.parties} parties, {workload}")
    print(table(["During", "Clients", "Lookups a second", "Median, ms", "p99, ms"], lines))


if __name__ == "__main__":
    main()

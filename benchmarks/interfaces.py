"""Times each feature through each interface: `python -m benchmarks.interfaces [ROWS ...]`.

A cell is the time that the caller waits, results fetched. In brackets is how much that is above the job's own
running time at the coordinator, in the same run. `CLI, local` includes starting and stopping the servers.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import duckdb
import httpx

import veilboost
from benchmarks.workloads import WORKLOADS, generate
from veilboost.boosting.params import Params
from veilboost.coordinator.config import CoordinatorConfig
from veilboost.services import api

COLUMNS = 20
FEATURES = (
    "train",
    "train with hold-out",
    "score",
    "score with reasons",
    "look up one ID",
    "importance",
    "export",
)
NAME = "timed"

# Each returns the job's own seconds, where it learns them.
Calls = dict[str, Callable[[], float | None]]


def by_feature(train, score, lookup=None, importance=None, export=None) -> Calls:
    calls = [lambda: train(None), lambda: train(0.2), lambda: score(False), lambda: score(True)]
    every = zip(FEATURES, [*calls, lookup, importance, export], strict=True)
    return {feature: call for feature, call in every if call}


class Interfaces:
    def __init__(self, stack: ExitStack, rows: int, params: dict[str, object]) -> None:
        self.stack, self.params = stack, params
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.rows = generate(replace(WORKLOADS["medium"], rows=rows, columns=COLUMNS))[0]
        self.files = dict(zip(("bank", "telco"), self.rows.write(self.folder, "table", 2), strict=True))
        self.federation = stack.enter_context(veilboost.LocalFederation(self.folder / "served", rest=True))
        self.model = self.federation.train(self.files, params, label="y", name=NAME, progress=False)
        self.sources = stack.enter_context(self.federation.offer(self.files, {}, self.model.info.datasets))
        self.lookup = {"model": NAME, "datasets": self.sources, "ids": ["7"]}
        self.federation.owners["bank"].lookup(api.LookupRequest(**self.lookup))  # aligns the tables

    def rest(self) -> Calls:
        headers = {"Authorization": f"Bearer {self.federation.token}"}
        client = httpx.Client(
            base_url=f"{self.federation.url}/v1", headers=headers, timeout=None, trust_env=False
        )
        self.stack.enter_context(client)

        def post(path, **request):
            answer = client.post(f"/{path}?wait=true", json=request).raise_for_status().json()
            assert answer.get("state", "succeeded") == "succeeded", answer
            return answer

        def score(reasons):
            job = post("score", model=NAME, datasets=self.sources, reasons=reasons)
            client.get(f"/jobs/{job['id']}/files/scores.csv").raise_for_status()
            return job["seconds"]

        def lookup():
            client.post("/lookup", json=self.lookup).raise_for_status()

        lookup()
        return by_feature(
            lambda holdout: post("train", datasets=self.sources, params=self.params, holdout=holdout)[
                "seconds"
            ],
            score,
            lookup,
            lambda: post("importance", model=NAME)["seconds"],
            lambda: post("export", model=NAME)["seconds"],
        )

    def grpc(self) -> Calls:
        caller = self.federation.coordinator

        def finished(job):
            *_, last = caller.watch(job.id)
            assert last.state == "succeeded", last.error
            return last

        def train(holdout):
            request = api.TrainRequest(datasets=self.sources, params=Params(**self.params), holdout=holdout)
            return finished(caller.train(request)).seconds

        def score(reasons):
            job = finished(caller.score(api.ScoreRequest(model=NAME, datasets=self.sources, reasons=reasons)))
            b"".join(caller.download(job.id))
            return job.seconds

        def lookup():
            caller.lookup(api.LookupRequest(**self.lookup))

        lookup()
        return by_feature(
            train,
            score,
            lookup,
            lambda: finished(caller.importance(api.DiscloseRequest(model=NAME))).seconds,
            lambda: finished(caller.export(api.DiscloseRequest(model=NAME))).seconds,
        )

    def python(self) -> Calls:
        frames = {party: duckdb.read_parquet(str(path)).df() for party, path in self.files.items()}
        scorer = self.stack.enter_context(self.model.online(frames))

        def timed(call, *arguments, **options):
            updates = []
            call(*arguments, progress=updates.append, **options)
            return updates[-1].seconds

        def lookup():
            scorer.lookup(7)

        lookup()
        return by_feature(
            lambda holdout: timed(self.federation.train, frames, self.params, label="y", holdout=holdout),
            lambda reasons: timed(self.model.predict, frames, reasons=reasons),
            lookup,
            lambda: timed(self.model.importance),
            lambda: timed(self.model.export, self.folder / "model.json"),
        )

    def estimator(self) -> Calls:
        X, y, params = self.rows.features, self.rows.labels, dict(self.params)
        parties = {"bank": slice(COLUMNS // 2), "telco": slice(COLUMNS // 2, None)}
        veilboost.VeilboostClassifier(parties, n_estimators=1).fit(X[:200], y[:200])  # starts the servers
        estimator = veilboost.VeilboostClassifier(parties, n_estimators=params.pop("rounds"), **params)

        def score():
            estimator.predict_proba(X)

        return {"train": lambda: estimator.fit(X, y).model_.job.seconds, "score": score}

    def cli(self, local: bool) -> Calls:
        members = self.federation.folder / "members"
        environment = os.environ | {
            "VEILBOOST_CONFIG": str(members / "bank/veilboost.toml"),
            "VEILBOOST_COORDINATOR": CoordinatorConfig.load(members / "coordinator/veilboost.toml").grpc,
            "VEILBOOST_TOKEN": self.federation.token,
        }
        tables = [f"{party}={path}" for party, path in self.files.items()] if local else self.sources
        model = [] if local else ["--model", NAME]
        params = [f"--param={name}={value}" for name, value in self.params.items()]

        def run(*words):
            command = [sys.executable, "-m", "veilboost", *["local"] * local, *words]
            output = subprocess.run(
                command, cwd=self.folder, env=environment, check=True, capture_output=True
            ).stdout
            return json.loads(output)["seconds"] if "--json" in words else None

        def train(holdout):
            options = [*["--label=y"] * local, *[f"--holdout={holdout}"] * bool(holdout)]
            return run("train", *tables, *params, *options, "--json")

        return by_feature(
            train,
            lambda reasons: run(
                "predict", *tables, *model, *["--reasons"] * reasons, "--out=s.csv", "--json"
            ),
            None if local else lambda: run("lookup", *tables, *model, "--id=7"),
            lambda: run("importance", *model),
            lambda: run("export", *model, "--out=model.json"),
        )


def measure(call: Callable[[], float | None]) -> str:
    started = time.perf_counter()
    own = call()
    waited = time.perf_counter() - started
    shown = f"{waited:.3g} s" if waited >= 1 else f"{waited * 1000:.0f} ms"
    return f"{shown} (+{waited / own - 1:.0%})" if own and own >= 1 else shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[1000, 500_000])
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--depth", type=int, default=4)
    options = parser.parse_args()
    params = {"objective": "binary:logistic", "rounds": options.rounds, "max_depth": options.depth}
    for rows in options.rows:
        print(f"\n{rows:,} x {COLUMNS}, 2 parties, {options.rounds} trees of depth {options.depth}\n")
        print("| Interface |", " | ".join(FEATURES), "|\n" + "|---" * (len(FEATURES) + 1) + "|")
        with ExitStack() as stack:
            interfaces = Interfaces(stack, rows, params)
            for name, prepare in {
                "REST": interfaces.rest,
                "gRPC": interfaces.grpc,
                "Python, pandas": interfaces.python,
                "Estimator": interfaces.estimator,
                "CLI": lambda interfaces=interfaces: interfaces.cli(local=False),
                "CLI, local": lambda interfaces=interfaces: interfaces.cli(local=True),
            }.items():
                calls = prepare()
                cells = [measure(calls[feature]) if feature in calls else "" for feature in FEATURES]
                print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

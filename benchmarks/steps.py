"""The bytes of each protocol step, from a job in memory.

    python -m benchmarks.steps medium [--parties 3] [--rows 20000] [--monotone] [-p subsample=0.5]

For any other code that runs sessions in this process:

    with counted() as steps:
        score_in_memory(parts, tables)
    print(steps.table())

The counts are exact and do not depend on the machine. The product has no hooks for this: a step is named
after the calls on the stack when a party reads its bytes.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from greenlet import getcurrent

from benchmarks.measurement import table
from benchmarks.workloads import WORKLOADS, Workload, generate
from tests.wrapped import wrapping
from veilboost.boosting.memory import train_in_memory
from veilboost.boosting.params import Params

_PLUMBING = ("mpc.tasks", "mpc.session", "mpc.streams", "mpc.memory", "boosting.blocks")


@dataclass
class Steps:
    """Bytes by the caller in `boosting` and the protocol in `mpc` that it called."""

    opened: Counter[tuple[str, str]] = field(default_factory=Counter)
    dealt: Counter[tuple[str, str]] = field(default_factory=Counter)
    rounds: int = 0
    setup: int = 0  # Bytes before the first tree, which are in no step.

    @property
    def total(self) -> int:
        return self.opened.total() + self.dealt.total()

    def table(self) -> str:
        """Steps under a thousandth of the total are left out."""
        rows = [
            [*step, *(f"{count / 1e6:.2f}" for count in (self.opened[step], self.dealt[step], both))]
            for step, both in sorted((self.opened + self.dealt).items())
            if both >= self.total / 1000
        ]
        sums = (f"{count / 1e6:.2f}" for count in (self.opened.total(), self.dealt.total(), self.total))
        header = ["Step", "Protocol", "MB opened", "MB dealt", "MB"]
        setup = ["Set-up, once", "", "", "", f"{self.setup / 1e6:.2f}"]
        return table(header, [*rows, ["All", f"{self.rounds} rounds", *sums], setup])


def _calls() -> list[str]:
    """The product's functions on the stack, innermost first, then those that started this task."""
    calls, frame = [], sys._getframe()
    while frame := frame.f_back:
        module = frame.f_globals["__name__"]
        if module.startswith("veilboost."):
            calls.append(f"{module.removeprefix('veilboost.')}:{frame.f_code.co_qualname.split('.<')[0]}")
    return calls + getattr(getcurrent(), "started_by", [])


def _step(calls: list[str]) -> tuple[str, str]:
    protocol = ""
    for call in calls:
        if call.startswith(_PLUMBING):
            continue
        if not call.startswith("mpc."):
            return call.partition(".")[2], protocol
        protocol = call.partition(":")[2]
    return "", protocol


@contextmanager
def counted() -> Iterator[Steps]:
    steps = Steps()

    def read(original, reader, *arguments):
        before, calls = reader.bytes, _calls()
        elements = original(reader, *arguments)
        if "boosting.training:Trainer.__init__" in calls:
            steps.setup += reader.bytes - before
        else:
            counts = steps.dealt if "_PartySource" in calls[0] else steps.opened
            counts[_step(calls)] += reader.bytes - before
        return elements

    def run(original, self, tasks, window):
        calls = _calls()

        def start(task):
            if getcurrent() is not caller:
                getcurrent().started_by = calls
            return task()

        caller = getcurrent()
        return original(self, [lambda task=task: start(task) for task in tasks], window)

    def exchange(original, session, *arguments):
        opened = original(session, *arguments)
        if session.index == 0:
            steps.rounds = session.rounds
        return opened

    with (
        wrapping("veilboost.mpc.streams:Reader.read", read),
        wrapping("veilboost.mpc.tasks:Tasks.run", run),
        wrapping("veilboost.mpc.session:PartySession._exchange", exchange),
    ):
        yield steps


def count_training(workload: Workload, parties: int = 2, **params: object) -> Steps:
    """The steps of the first tree."""
    rows, _ = generate(workload)
    settings = Params(**workload.params | params | {"rounds": 1})
    with counted() as steps:
        train_in_memory(rows.columns(parties, workload.monotone), rows.targets, settings)
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--parties", type=int, default=2)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--columns", type=int)
    parser.add_argument("--monotone", action="store_true", default=None)
    parser.add_argument("-p", action="append", default=[], metavar="NAME=JSON", help="a training parameter")
    arguments = parser.parse_args()
    changes = {name: value for name in ("rows", "columns", "monotone") if (value := getattr(arguments, name))}
    params = {name: json.loads(value) for name, _, value in (text.partition("=") for text in arguments.p)}
    workload = replace(WORKLOADS[arguments.workload], **changes)
    print(workload, count_training(workload, arguments.parties, **params).table())


if __name__ == "__main__":
    main()

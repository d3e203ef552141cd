"""Showing a job's progress in a terminal, a log or a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from html import escape
from typing import TypeAlias

from veilboost.boosting.plans import Estimate
from veilboost.services.api import Job, ModelInfo

Watcher: TypeAlias = Callable[[Job], object]
Progress: TypeAlias = bool | Watcher


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def describe_estimate(rows: int | None, estimate: Estimate) -> str:
    return (
        f"{rows:,} rows. Expect {size(estimate.traffic_bytes)} of traffic, and memory of "
        f"{size(estimate.party_memory_bytes)} at a party and {size(estimate.dealer_memory_bytes)} "
        "at the coordinator."
    )


def describe_rows(model: ModelInfo) -> str:
    if model.held_out_rows:
        return f"{model.rows - model.held_out_rows:,} rows ({model.held_out_rows:,} more held out)"
    return f"{model.rows:,} rows" + (f" less the {model.holdout:.0%} held out" if model.holdout else "")


def watching(progress: Progress) -> AbstractContextManager[Watcher]:
    if callable(progress):
        return nullcontext(progress)
    if not progress:
        return nullcontext(lambda job: None)
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return nullcontext(_in_notebook()) if hasattr(shell, "kernel") else _in_terminal()


def _steps(job: Job) -> tuple[int, int | None]:
    if job.rounds_done:
        return job.rounds_done, job.rounds_done if job.state == "succeeded" else job.rounds_asked
    return (1, 1) if job.state == "succeeded" else (0, None)


def _caption(job: Job) -> str:
    # One metric fits the line, and one on other rows says more than one on the training rows.
    names = sorted(job.metrics, key=lambda name: (name.startswith("train-"), name))[:1]
    metrics = [f"{name} {job.metrics[name]:.5g}" for name in names]
    return "  ".join([job.stage if job.state == "running" and job.stage else job.state, *metrics])


@contextmanager
def _in_terminal() -> Iterator[Watcher]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = [
        progress.TextColumn("{task.description}"),
        progress.BarColumn(24),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[caption]}", markup=False),
    ]
    said: set[str] = set()

    def show(job: Job) -> None:
        # What a job waits for may name a command, so it gets a line that a log keeps and nothing cuts.
        lines = [describe_estimate(job.rows, job.estimate)] if job.kind == "train" and job.estimate else []
        for line in [*lines, job.stage] if job.state == "waiting" else lines:
            if line not in said:
                said.add(line)
                console.print(line)
        done, total = _steps(job)
        bar.update(task, description=job.kind, completed=done, total=total, caption=_caption(job))

    with progress.Progress(*columns, console=console, refresh_per_second=5, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None, caption="")
        yield show


def _in_notebook() -> Watcher:
    handle = sys.modules["IPython"].display.display({"text/plain": ""}, raw=True, display_id=True)

    def show(job: Job) -> None:
        done, total = _steps(job)
        bar = f'<progress value="{done}" max="{total}"></progress>' if total else "<progress></progress>"
        text = f"{job.kind}: {_caption(job)}"
        detail = describe_estimate(job.rows, job.estimate) if job.estimate and not job.ended else ""
        detail = job.stage if job.state == "waiting" else detail
        handle.update(
            {"text/plain": text, "text/html": f"{bar} {escape(text)}<br>{escape(detail)}"}, raw=True
        )

    return show

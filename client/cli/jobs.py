"""`veilboost jobs`: the coordinator's record of jobs."""

from typing import Annotated

import typer

from veilboost.cli.common import (
    JobId,
    Json,
    Out,
    Remote,
    ResultFile,
    examples,
    group,
    is_bare,
    remote_options,
)

commands = group("List, watch, cancel and resume jobs.", "jobs", "jobs resume JOB", bare=True)

Limit = Annotated[int, typer.Option(min=1, help="The most jobs to list.")]


@commands.callback()
@remote_options
def _bare(context: typer.Context, remote: Remote, limit: Limit = 20, as_json: Json = False) -> None:
    if is_bare(context):
        _list(remote, limit, as_json)


@commands.command("list", epilog=examples("jobs list --limit 100"))
@remote_options
def list_jobs(remote: Remote, limit: Limit = 20, as_json: Json = False) -> None:
    """List jobs, newest first."""
    _list(remote, limit, as_json)


def _list(remote: Remote, limit: int, as_json: bool) -> None:
    from veilboost.cli.output import print_list

    with remote.open() as federation:
        fields = "id", "kind", "state", "model", "asked_by", "rounds_done", "rows", "datasets", "created"
        print_list(federation.jobs(limit), as_json, *fields)


@commands.command(epilog=examples("jobs show JOB --json"))
@remote_options
def show(remote: Remote, job: JobId, as_json: Json = False) -> None:
    """Show one job."""
    from veilboost.cli.reports import report_job

    with remote.open() as federation:
        report_job(federation, federation.job(job), as_json)


@commands.command(epilog=examples("jobs watch JOB"))
@remote_options
def watch(remote: Remote, job: JobId, as_json: Json = False) -> None:
    """Follow a job to its end. Ctrl-C leaves it running."""
    from veilboost.cli.reports import report_job

    with remote.open() as federation:
        report_job(federation, federation.wait(job, cancel=False), as_json)


@commands.command(epilog=examples("jobs cancel JOB"))
@remote_options
def cancel(remote: Remote, job: JobId, as_json: Json = False) -> None:
    """Stop a job. It can be resumed."""
    from veilboost.cli.reports import report_job

    with remote.open() as federation:
        report_job(federation, federation.cancel(job), as_json)


@commands.command(epilog=examples("jobs resume JOB"))
@remote_options
def resume(remote: Remote, job: JobId, as_json: Json = False) -> None:
    """Go on with a failed or cancelled job, from the last tree that all parties stored."""
    from veilboost.cli.reports import follow

    with remote.open() as federation:
        follow(federation, federation.resume(job), as_json, f"veilboost jobs resume {job}")


@commands.command(epilog=examples("jobs download JOB --out scores.csv"))
@remote_options
def download(remote: Remote, job: JobId, out: Out, file: ResultFile = "scores.csv") -> None:
    """Fetch a job's scores."""
    with remote.open() as federation:
        federation.download(job, out, file)


@commands.command(epilog=examples("jobs delete JOB"))
@remote_options
def delete(remote: Remote, job: JobId) -> None:
    """Forget a job that has ended, with its checkpoints and scores. Its model stays."""
    with remote.open() as federation:
        federation.delete_job(job)

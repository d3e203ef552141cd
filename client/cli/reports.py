"""How the remote and the local commands tell the outcome of a job."""

import csv
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from veilboost.cli.output import describe_job, job_json, print_json, print_list, print_table, remark, say
from veilboost.errors import RefusedError, UnavailableError
from veilboost.federation import Federation
from veilboost.model import Model
from veilboost.services import api
from veilboost.services.cross_validation import CV_FILE
from veilboost.services.screening import SCREENING_FILE


def follow(federation: Federation, job: api.Job, as_json: bool, resume: str) -> api.Job:
    """Wait for a job and report it. `resume` is the command that takes it up again, with JOB for its ID."""
    try:
        job = federation.wait(job)
    except (KeyboardInterrupt, UnavailableError):
        remark(f"Job {job.id} stopped. To go on with it: {re.sub('JOB$', job.id, resume)}")
        raise
    report_job(federation, job, as_json)
    return job


def report_job(federation: Federation, job: api.Job, as_json: bool) -> None:
    if job.kind == "screen" and job.state == "succeeded":
        _report_figures(federation.screening, job, SCREENING_FILE, "screening", as_json)
        return
    if job.folds and job.rounds_done and job.state == "succeeded":
        _report_figures(federation.cv_result, job, CV_FILE, "cv", as_json)
        return
    owner = federation.owners.get(job.label_party)
    own = owner.job(job.id) if owner and job.state == "succeeded" else None
    validation = None
    if own and "validation.json" in own.files:
        from veilboost.party.validation.result import Validation

        validation = Validation.model_validate_json(federation.read(job, "validation.json"))
    if as_json:
        private = {"summary": own and own.summary, "validation": validation}
        print_json(job_json(job) | {name: value for name, value in private.items() if value})
        return
    describe_job(job, own)
    if job.kind == "train" and job.state == "succeeded" and job.rounds_done:
        say(f"Model: {job.model}")
        for made in (model.info for model in federation.models()):
            if made.id == job.id and not made.live:
                say(f"To give this version the name: veilboost models promote {made.reference}")
        if validation:
            say(f"\n{validation}")
        elif job.holdout:
            fetch = f"veilboost owner download {job.id} --file report.html --out report.html"
            remark(f"{job.label_party} gets the validation with: {fetch}")


def _report_figures(
    read: Callable[[api.Job], object], job: api.Job, file: str, key: str, as_json: bool
) -> None:
    """Of a job that leaves a result at the label party, and no model."""
    try:
        found = read(job)
    except RefusedError:
        found, fetch = None, f"veilboost owner download {job.id} --file {file} --out {file}"
        remark(f"{job.label_party} gets the figures with: {fetch}")
    if as_json:
        print_json(job_json(job) | {key: found})
        return
    describe_job(job)
    if found:
        say(f"\n{found}")


def report_importance(model: Model, as_json: bool) -> None:
    importance, splits = model.importance(), model.split_counts()
    if as_json:
        print_json({**importance, "splits": splits})
        return
    total, rows = sum(importance["parties"].values()) or 1, []
    for party, gain in importance["parties"].items():
        counts = splits.get(party)
        rows.append((party, "(all)", gain, f"{gain / total:.1%}", sum(counts.values()) if counts else None))
        for column, part in sorted(importance["columns"].get(party, {}).items(), key=lambda item: -item[1]):
            rows.append((party, column, part, f"{part / total:.1%}", splits[party].get(column, 0)))
    print_table(["PARTY", "COLUMN", "TOTAL GAIN", "SHARE", "SPLITS"], rows)


def report_scores(job: api.Job, out: Path, as_json: bool) -> None:
    unmatched = job.party_rows[job.label_party] - (job.rows or 0)
    if as_json:
        print_json(job.model_dump(mode="json") | {"unmatched": unmatched, "out": str(out)})
        return
    tell = say if out.is_file() else remark  # the scores may be going to standard output
    tell(f"Scored {job.rows:,} rows with the model {job.model}@{job.version}, into {out}")
    if unmatched:
        first = f", such as {', '.join(_unmatched_ids(out))}" if out.is_file() else ""
        tell(f"{unmatched:,} unmatched: a partner lacks these IDs{first}. Their scores are blank.")


def list_models(federation: Federation, as_json: bool) -> None:
    models = [model.info for model in federation.models()]
    fields = (
        "name",
        "version",
        "live",
        "id",
        "rounds",
        "rows",
        "held_out_rows",
        "label_party",
        "datasets",
        "created",
    )
    print_list(models, as_json, *fields)


def compare_models(federation: Federation, models: list[str], as_json: bool) -> None:
    found = federation.compare(*models)
    print_json(found) if as_json else say(str(found))


def _unmatched_ids(scores: Path) -> list[str]:
    with scores.open(encoding="utf-8", newline="") as file:
        header = next(rows := csv.reader(file))
        score = header.index("score") if "score" in header else -1
        return list(islice((row[0] for row in rows if not row[score]), 3))

"""A member that can write nothing more, and files that were cut short."""

import resource
import sqlite3
import sys
import time
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.extent import FULL
from tests.faults.rig import PARAMS, STAGES
from tests.servers import HUB
from veilboost.services.errors import ServiceError

SHORT = ["in a tree", "about to seal", "committing", "scoring"]


@contextmanager
def no_room(rig, member):
    """The kernel fails every write of the process to any file: models, databases and logs."""
    process = rig.children[member].process.pid
    limits = resource.prlimit(process, resource.RLIMIT_FSIZE)
    resource.prlimit(process, resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.prlimit(process, resource.RLIMIT_FSIZE, limits)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize("stage", STAGES if FULL else SHORT)
def test_a_full_disk_is_named_and_harms_no_model(rig, stage):
    members = STAGES[stage][1]
    member = members[list(STAGES).index(stage) % len(members)]
    with ExitStack() as full:
        with rig.stopped_at(stage, member) as job:
            full.enter_context(no_room(rig, member))
        if member == HUB:
            with pytest.raises(ServiceError, match=f"{HUB} cannot read or write its state folder"):
                rig.submit(rig.datasets, PARAMS)
            time.sleep(0.5)  # the job runs into it too
        elif error := rig.ended(job).error:
            assert (error.code, error.party) == ("storage", member)
            assert "cannot read or write its state folder" in error.message
    rig.assert_recovers(job)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_a_truncated_checkpoint_is_named_and_the_remedy_works(rig):
    with rig.stopped_at("about to seal", "telco") as job:
        rig.api.cancel(job.id)
    truncate(path := rig.config("shop").state / "checkpoints" / f"{job.id}.part")
    error = rig.ended(rig.api.resume(job.id)).error
    assert (error.code, error.party) == ("storage", "shop")
    assert f"{path.name}: it is truncated or damaged; remove that file" in error.message
    path.unlink()
    rig.assert_recovers(job)


def test_truncated_scores_are_never_served(rig):
    job = rig.score("earlier", rig.datasets)
    for path in (rig.config("bank").state / "results" / job.id).iterdir():
        truncate(path)
    with pytest.raises(ServiceError, match="damaged; score again"):
        list(rig.owner("bank").download(job.id))


@pytest.mark.parametrize(
    ("member", "file"),
    [("shop", "state/party.db"), *[(HUB, "state/coordinator.db"), ("shop", "key"), ("shop", "cards")] * FULL],
)
def test_a_server_with_a_truncated_file_names_it_and_does_not_start(rig, member, file):
    config = rig.config(member)
    path = {"key": config.key, "cards": next(config.cards.iterdir())}.get(file, rig.root / member / file)
    rig.kill(member)
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    saved = path.read_bytes()
    truncate(path)
    try:
        with pytest.raises(ServiceError, match=f"did not start.*{path.name}"):
            rig.start(member)
    finally:
        rig.kill(member)
        path.write_bytes(saved)
    rig.start(member)
    assert rig.scores("earlier", rig.datasets) == rig.expected

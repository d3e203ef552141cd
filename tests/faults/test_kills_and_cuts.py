"""kill -9 and cut links, at every stage of a job. VEILBOOST_TESTS=all runs each harm at each stage."""

import random

import pytest

from tests.extent import FULL
from tests.faults.rig import LIMIT_SECONDS, PARTIES, STAGES
from tests.servers import HUB, eventually


def kill_and_restart(rig, member, job, chance):
    rig.kill(member)
    yield
    rig.start(member)


def has_let_go(rig, party, job):
    events = [line["event"] for line in rig.audit(party, job.id)]
    return events.count("asked") == events.count("ended")


def kill_and_leave_down(rig, member, job, chance):
    rig.kill(member)
    yield
    if member == HUB:
        eventually(lambda: all(has_let_go(rig, party, job) for party in PARTIES), LIMIT_SECONDS)
    elif (job := rig.ended(job)).state == "failed":
        assert (job.error.code, job.error.party) == ("unavailable", member)
        assert member in job.error.message
    rig.start(member)


def cut(rig, member, job, chance):
    """The connections to one member, whichever has been stopped. The job must need no help."""
    rig.proxies[chance.choice([*PARTIES, HUB])].cut()
    yield
    assert rig.ended(job).state == "succeeded"


FAULTS = [(stage, harm) for stage in STAGES for harm in (kill_and_restart, kill_and_leave_down, cut)]
SHORT = [
    ("in a tree", kill_and_leave_down),
    ("in a tree", cut),
    ("dealing", kill_and_restart),
    ("writing a checkpoint", kill_and_restart),
    ("sealed", cut),
    ("committing", kill_and_restart),
    ("just kept", kill_and_leave_down),
    ("scoring", cut),
]


@pytest.mark.parametrize(("stage", "harm"), FAULTS if FULL else SHORT)
def test_no_hang_no_lost_model_and_equal_scores(rig, stage, harm):
    seed = FAULTS.index((stage, harm))
    chance, (_, members, point) = random.Random(seed), STAGES[stage]
    member = members[(seed + seed // 3) % len(members)]
    with rig.stopped_at(stage, member, chance.randrange(point.calls)) as job:
        next(steps := harm(rig, member, job, chance))
    next(steps, None)
    rig.assert_recovers(job)

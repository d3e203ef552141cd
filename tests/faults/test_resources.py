"""What a job holds while it runs, and what it gives back."""

import sys
import time

import numpy as np
import pytest

from benchmarks.soak import usage
from tests.extent import long
from tests.faults.rig import PARAMS, PARTIES
from tests.servers import People, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MIB = 1 << 20
DEEP = {"rounds": 1000, "max_depth": 8}
ROWS, TREES = 100_000, 8


@pytest.fixture(scope="module")
def large(running_rig):
    return running_rig.offer_all("large", People(rows=ROWS).tables)


def measure(rig):
    return {member: usage(child.process.pid) for member, child in rig.children.items()}


def at_rest(rig):
    """After a small job, which loads the kernels and fills the pools of threads."""
    assert rig.train(rig.datasets, PARAMS).state == "succeeded"
    time.sleep(1)
    return measure(rig)


@long
def test_memory_is_flat_from_tree_to_tree_and_cancelling_frees_it_everywhere(rig, large):
    before = at_rest(rig)
    job, peaks = rig.submit(large, DEEP), {member: np.zeros(TREES) for member in before}
    while (done := rig.api.job(job.id).rounds_done) < TREES:
        assert not rig.api.job(job.id).ended
        for member, now in measure(rig).items():
            peaks[member][done] = max(peaks[member][done], now.memory - before[member].memory)
        time.sleep(0.05)
    rig.api.cancel(job.id)

    def all_freed():
        return all(
            # gRPC keeps its buffers for the next job, and its pools keep a few idle threads.
            now.memory - before[member].memory < max(peaks[member].max() / 4, 24 * MIB)
            and now.threads <= before[member].threads + 4
            and now.files <= before[member].files
            for member, now in measure(rig).items()
        )

    eventually(all_freed)
    assert {rig.owner(party).job(job.id).state for party in PARTIES} == {"failed"}
    idle = measure(rig)
    time.sleep(0.5)
    for member, now in measure(rig).items():
        assert now.cpu_seconds - idle[member].cpu_seconds < 0.2, f"{member} is still working"
        assert peaks[member].max() > 48 * MIB, "the job is too small to show anything"
        # Keeping one tree's working arrays would double the peak.
        assert peaks[member][TREES // 2 :].max() < 1.3 * peaks[member][: TREES // 2].max(), member

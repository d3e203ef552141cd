"""Peers that are absent, silent or slow, and arrays larger than a message."""

import signal
import time

import numpy as np
import pytest

from tests.extent import long
from tests.faults.rig import PARAMS, Rig
from tests.servers import HUB, People
from veilboost.coordinator.config import CoordinatorConfig
from veilboost.mpc.lattice import SCHEMES
from veilboost.services.channels import MAX_MESSAGE_BYTES


def assert_blames(job, party):
    assert (job.state, job.error.code, job.error.party) == ("failed", "unavailable", party)
    assert party in job.error.message


def test_a_party_that_never_started_is_named(rig):
    rig.kill("shop")
    assert_blames(job := rig.ended(rig.submit(rig.datasets, PARAMS)), "shop")
    rig.start("shop")
    rig.assert_recovers(job)


@long
def test_a_dead_or_frozen_party_is_named_in_time_with_the_default_patience(tmp_path):
    with Rig(tmp_path, patience_seconds=CoordinatorConfig.model_fields["patience_seconds"].default) as rig:
        with rig.stopped_at("in a tree", "telco", 200) as job:
            rig.kill("telco")
        assert_blames(rig.ended(job), "telco")
        rig.start("telco")
        rig.assert_recovers(job)

        process = rig.children["shop"].process
        try:
            with rig.stopped_at("in a tree", "shop", 200) as job:
                process.send_signal(signal.SIGSTOP)  # its connections stay open, and nothing answers
            assert_blames(rig.ended(job), "shop")
        finally:
            process.send_signal(signal.SIGCONT)
        rig.assert_recovers(job)


@pytest.mark.parametrize(
    ("stage", "member", "seconds"),
    [
        ("agreeing on the tag key", "telco", 2),
        pytest.param("agreeing on the tag key", "telco", 35, marks=long),
        pytest.param("matching", HUB, 35, marks=long),
    ],
)
def test_a_slow_but_live_member_is_waited_for(rig, stage, member, seconds):
    with rig.stopped_at(stage, member) as job:
        time.sleep(seconds)
    assert rig.ended(job).attempts == 1
    rig.assert_recovers(job)


def test_an_array_larger_than_a_message_travels_in_chunks(rig):
    people = People()
    columns = (
        MAX_MESSAGE_BYTES // (SCHEMES[0].ring.bytes * SCHEMES[0].degree) // 7 + 2
    )  # of 7 candidates each, all in one matrix
    people.tables["shop"] |= {
        f"copy_{n}": np.array(people.tables["shop"]["shop_first"]) for n in range(columns)
    }
    job = rig.train(datasets := rig.offer_all("wide", people.tables), PARAMS)
    assert job.traffic_bytes > 2 * MAX_MESSAGE_BYTES
    assert rig.scores(job.model, datasets) == pytest.approx(rig.expected, abs=1e-6)


def test_an_owner_who_rejects_a_job_in_mid_scoring_stops_its_scores(rig):
    with rig.stopped_at("scoring", "telco", 5) as job:
        rig.owner("shop").decide(job.id, False)
    job = rig.ended(job)
    assert (job.error.code, job.error.party) == ("refused", "shop")
    assert not rig.owner("bank").job(job.id).files

"""Jobs on tables of many blocks, through servers whose blocks are tiny."""

from unittest import mock

import pytest

from tests.coordinator.test_joins import FRAMES, offer, pooled
from tests.servers import Cluster, eventually
from tests.wrapped import PatchableChild, give_orders, order
from veilboost.boosting import long_arrays

BANK = FRAMES["bank"]


def tiny_blocks():
    return mock.patch.object(long_arrays, "ROWS", 100)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("long"), tuple(FRAMES), child=PatchableChild)
    for member in cluster.cards:
        give_orders(cluster, member, order(tiny_blocks))
    with cluster:
        cluster.datasets = offer(cluster, "long", FRAMES)
        yield cluster


def expected_scores(join):
    table = BANK.merge(FRAMES["telco"], join, "id").merge(FRAMES["shop"], join, "id").set_index("id")
    found = dict(zip(table.index, pooled(table).inplace_predict(table.drop(columns="y")), strict=True))
    return {person: found.get(person) for person in BANK["id"]}


@pytest.mark.parametrize("join", ["inner", "left"])
def test_long_tables_give_xgboosts_scores_in_the_order_of_the_file_and_leave_no_files(tiny, join):
    expected = expected_scores(join)
    assert tiny.train(tiny.datasets, join=join, dry_run=True).error is None
    job = tiny.train(tiny.datasets, join=join, model=join)
    assert (job.error, job.rows) == (None, sum(score is not None for score in expected.values()))
    scores = tiny.scores(join, tiny.datasets)
    assert list(scores) == list(expected)
    assert scores == pytest.approx(expected, abs=1e-4)
    eventually(lambda: not list(tiny.root.rglob(".*.partial")))

"""Online scoring, through the coordinator and at the label party."""

import signal

import pytest

from veilboost.services.api import LookupRequest
from veilboost.services.errors import ServiceError


def asking(cluster, *ids, datasets=None):
    return LookupRequest(model="shared", datasets=datasets or cluster.datasets, ids=ids)


@pytest.mark.parametrize("at", ["coordinator", "owner"])
def test_lookups_equal_the_batch_scores(cluster, trained, at):
    batch = cluster.scores("shared", cluster.datasets)
    caller = cluster.owner("bank") if at == "owner" else cluster.api
    for ids in [("person-7",), ("nobody",), ("person-9", "nobody", " person-2 ", "person-9")]:
        rows = caller.lookup(asking(cluster, *ids)).rows
        assert [(row.id, row.matched) for row in rows] == [(text, text != "nobody") for text in ids]
        assert [row.scores.get("score") for row in rows] == [batch.get(text.strip()) for text in ids]


def test_only_the_label_party_looks_up_unless_it_releases_scores(cluster, trained):
    request = asking(cluster, "person-1")
    assert cluster.api.lookup(request).rows[0].matched
    with cluster.policy("bank", release_scores=False):
        with pytest.raises(ServiceError, match="release_scores"):
            cluster.api.lookup(request)
        assert cluster.owner("bank").lookup(request).rows[0].matched
    with pytest.raises(ServiceError, match="only bank"):
        cluster.owner("telco").lookup(request)


def test_a_partners_new_rows_are_seen_at_once(cluster, trained):
    table = cluster.people.tables["shop"]
    datasets = (*cluster.datasets[:2], cluster.offer("shop", "growing", {k: v[1:] for k, v in table.items()}))
    request = asking(cluster, table["id"][0], datasets=datasets)
    assert not cluster.api.lookup(request).rows[0].matched
    cluster.offer("shop", "growing", table)
    assert cluster.api.lookup(request).rows[0].matched


def test_an_outage_is_an_error_and_ends_by_itself(cluster, trained):
    request = asking(cluster, "person-1")
    before = cluster.api.lookup(request)
    cluster.kill("shop")
    try:
        with pytest.raises(ServiceError) as raised:
            cluster.api.lookup(request)
        assert (raised.value.code, raised.value.party) == ("unavailable", "shop")
    finally:
        cluster.start("shop")
    assert cluster.api.lookup(request) == before


def test_a_silent_partner_is_named_without_waiting_for_its_link_to_die(cluster, trained):
    request, process = asking(cluster, "person-1"), cluster.children["shop"].process
    before = cluster.api.lookup(request)
    process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(ServiceError, match="shop has not answered"):
            cluster.api.lookup(request)
    finally:
        process.send_signal(signal.SIGCONT)
    assert cluster.api.lookup(request) == before


def test_a_party_cannot_tell_a_model_that_it_has_no_part_in_from_none(cluster):
    job = cluster.train(cluster.datasets[:2], {"rounds": 1})
    for model in (job.model, f"{job.model}@9"):
        with pytest.raises(ServiceError, match="there is no model"):
            cluster.owner("shop").lookup(LookupRequest(model=model, datasets=job.datasets, ids=("person-1",)))

"""Input past a limit is refused before it costs anything, and one stalled model blocks no other call."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from pydantic import ValidationError

from tests.faults.traps import trap
from tests.servers import Cluster, People, eventually
from tests.wrapped import give_orders, launching, order
from veilboost.services.api import LookupRequest, TrainRequest

PEOPLE = People(("bank", "telco"))
PAIR = ["bank/a", "telco/a"]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("limits"), ("bank", "telco"))
    for member in cluster.cards:
        give_orders(cluster, member)
    headers = {"Authorization": f"Bearer {cluster.token}"}
    with (
        launching(),
        cluster,
        httpx.Client(
            base_url=f"http://{cluster.rest}/v1", headers=headers, timeout=60, trust_env=False
        ) as rest,
    ):
        cluster.rest_client, cluster.datasets = rest, cluster.offer_all("people", PEOPLE.tables)
        assert cluster.train(cluster.datasets, model="live").state == "succeeded"
        yield cluster


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (TrainRequest, {"datasets": [""] * 300_000}),
        (TrainRequest, {"datasets": PAIR, "evaluations": [[]] * 300_000}),
        (TrainRequest, {"datasets": PAIR, "evaluations": [[""] * 300_000]}),
        (TrainRequest, {"datasets": PAIR} | {f"k{number}": 0 for number in range(100_000)}),
        (LookupRequest, {"model": "m", "datasets": PAIR, "ids": [{}] * 300_000}),
    ],
)
def test_a_long_list_is_refused_whole_and_not_item_by_item(kind, fields):
    with pytest.raises(ValidationError, match="at most") as raised:
        kind.model_validate(fields)
    assert raised.value.error_count() == 1


def test_lookups_that_wait_on_a_broken_table_cost_one_read_and_block_nothing(pair, tmp_path):
    table = {name: np.append(values, values[0]) for name, values in PEOPLE.tables["telco"].items()}
    broken = {
        "model": "live",
        "datasets": ["bank/people", pair.offer("telco", "repeated", table)],
        "ids": ["person-1"],
    }
    marker, rest = tmp_path / "reading", pair.rest_client
    give_orders(pair, "telco", order(trap, str(marker), "party.alignment:read_table", "before", 0, None))
    with ThreadPoolExecutor(44) as pool:
        try:
            answers = [pool.submit(rest.post, "/lookup", json=broken) for _ in range(44)]
            eventually(marker.exists)
            eventually(
                lambda: (
                    "veilboost_waiting_lookups 44"
                    in httpx.get(f"http://{pair.metrics}", trust_env=False).text
                )
            )
            assert rest.get("/jobs").status_code == 200
            assert rest.post("/lookup", json=broken | {"datasets": pair.datasets}).json()["rows"][0][
                "matched"
            ]
        finally:
            marker.unlink(missing_ok=True)
    assert {(answer.result().status_code, answer.result().json()["party"]) for answer in answers} == {
        (422, "telco")
    }
    assert [json.loads(line).get("outcome") for line in pair.log("telco").splitlines()].count("data") == 1


def test_no_lookup_fails_while_its_model_is_replaced(pair):
    request, done = LookupRequest(model="live", datasets=pair.datasets, ids=("person-1",)), threading.Event()

    def keep_asking(caller):
        scores = []
        while not done.is_set():
            scores.append(caller.lookup(request).rows[0].scores["score"])
        return [*scores, caller.lookup(request).rows[0].scores["score"]]

    with ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(keep_asking, caller) for caller in [pair.api, pair.owner("bank")] * 2]
        try:
            for rounds in (1, 2):
                assert pair.train(pair.datasets, {"rounds": rounds}, model="live", replace=True).error is None
        finally:
            done.set()
    right = np.array([PEOPLE.xgboost_scores({"rounds": rounds})["person-1"] for rounds in (3, 1, 2)])
    for scores in (asker.result() for asker in askers):
        assert np.abs(np.subtract.outer(scores, right)).min(axis=1).max() < 1e-4
        assert scores[-1] == pytest.approx(right[-1], abs=1e-4)


def test_the_estimate_counts_the_tags_of_a_much_larger_partner(pair):
    rows = 200_000
    large = pair.offer(
        "telco", "large", {"id": [f"person-{n}" for n in range(rows)], "a": np.arange(rows) % 4}
    )
    job = pair.train(("bank/people", large), {"rounds": 1, "max_depth": 1})
    assert 16 * rows < job.estimate.traffic_bytes
    assert 0.5 < job.traffic_bytes / job.estimate.traffic_bytes < 1.5

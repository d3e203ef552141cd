"""Training and scoring on real servers, through the gRPC API."""

import numpy as np
import pytest

from tests.servers import PARAMS, People
from veilboost.boosting.params import Params
from veilboost.services.api import ScoreRequest, TrainRequest
from veilboost.services.errors import ServiceError


def test_scores_equal_xgboosts_in_the_label_partys_order(cluster, trained):
    scores = cluster.scores("shared", cluster.datasets[::-1])
    assert list(scores) == cluster.people.tables["bank"]["id"].tolist()
    assert scores == pytest.approx(cluster.people.xgboost_scores(), abs=1e-4)


def test_any_party_can_hold_the_label(cluster):
    people, params = People(("telco", "bank"), seed=1), {"objective": "reg:squarederror", "lambda": 0}
    datasets = cluster.offer_all("pair", people.tables)
    job = cluster.train(datasets[::-1], params, label_party="telco")
    assert cluster.scores(job.model, datasets) == pytest.approx(people.xgboost_scores(params), abs=1e-4)
    assert cluster.owner("bank").job(job.id).summary == {"rows": 400, "matched": 400}


def test_a_job_reports_what_it_cost(cluster, trained):
    assert (trained.rows, trained.party_rows) == (400, {"bank": 400, "telco": 400, "shop": 400})
    assert trained.rounds_done == len(trained.trees) == 3
    assert all(tree.seconds > 0 and tree.bytes > 0 and tree.rounds > 0 for tree in trained.trees)
    assert trained.seconds > trained.setup_seconds > 0
    audited = sum(
        line.get("bytes_sent", 0) + line.get("bytes_dealt", 0)
        for party in cluster.parties
        for line in cluster.audit(party, trained.id)
    )
    # Each partner and the label party send a tag a row, and all three are sent a position.
    assert trained.traffic_bytes == audited + 400 * (4 * 16 + 3 * 4)
    assert cluster.api.model("shared").id == trained.id


def test_people_whom_a_partner_lacks_are_unmatched(cluster, trained):
    fewer = {name: column[:300] for name, column in cluster.people.tables["shop"].items()}
    scores = cluster.scores("shared", (*cluster.datasets[:2], cluster.offer("shop", "fewer", fewer)))
    expected = cluster.people.xgboost_scores()
    assert {key for key, score in scores.items() if score is not None} == set(fewer["id"])
    assert all(scores[key] == pytest.approx(expected[key], abs=1e-4) for key in fewer["id"])


def test_tags_larger_than_a_message_travel_in_pieces(cluster):
    ids = np.arange(400_000)
    datasets = (
        cluster.offer("bank", "many", {"id": ids[:300_000], "a": ids[:300_000] % 3, "y": ids[:300_000] % 2}),
        cluster.offer("shop", "many", {"id": ids[20_000:], "b": ids[20_000:] % 5}),
    )
    job = cluster.train(datasets, dry_run=True)
    assert (job.state, job.rows, job.trees) == ("succeeded", 280_000, [])
    assert job.estimate.traffic_bytes > 280_000
    assert job.id not in [model.id for model in cluster.api.models()]


def test_no_common_id_says_what_to_check(cluster):
    strangers = cluster.offer("telco", "strangers", {"id": ["x", "y"], "a": [1, 2]})
    error = cluster.train((cluster.datasets[0], strangers)).error
    assert error.code == "data"
    assert "no ID is common" in error.message
    assert "leading zeros" in error.message


def test_jobs_side_by_side_do_not_mix(cluster):
    settings = [{"eta": eta, "max_depth": 2} for eta in (0.1, 0.5, 0.9)]
    jobs = [cluster.submit(cluster.datasets, params) for params in settings]
    for job, params in zip(jobs, settings, strict=True):
        scores = cluster.scores(cluster.wait(job).model, cluster.datasets)
        assert scores == pytest.approx(cluster.people.xgboost_scores(params), abs=1e-4)


def test_training_goes_on_from_a_stored_model(cluster, trained):
    request = TrainRequest(datasets=cluster.datasets, continue_from="shared", params=Params(rounds=2))
    job = cluster.wait(cluster.api.train(request))
    assert (job.error, job.rounds_done, len(job.trees)) == (None, 5, 2)
    expected = cluster.people.xgboost_scores({"rounds": 5})
    assert cluster.scores(job.model, cluster.datasets) == pytest.approx(expected, abs=1e-4)
    with pytest.raises(ServiceError, match="max_depth=3"):
        cluster.submit(cluster.datasets, {"max_depth": 4}, continue_from="shared")


def test_a_request_key_starts_one_job(cluster):
    first = cluster.train(cluster.datasets, {"rounds": 1}, model="keyed", request_key="once")
    assert cluster.submit(cluster.datasets, {"rounds": 1}, model="keyed", request_key="once").id == first.id
    with pytest.raises(ServiceError, match="other settings"):
        cluster.submit(cluster.datasets, {"rounds": 2}, request_key="once")


def test_a_model_is_replaced_only_on_request_and_deleted_everywhere(cluster):
    def holders(job):
        return [p for p in cluster.parties if job.id in [model.id for model in cluster.owner(p).models()]]

    first = cluster.submit(cluster.datasets, {"rounds": 1}, model="twice")
    with pytest.raises(ServiceError, match="named 'twice'"):
        cluster.submit(cluster.datasets, model="twice")
    first = cluster.wait(first)
    with pytest.raises(ServiceError, match="exists"):
        cluster.submit(cluster.datasets, model="twice")
    second = cluster.train(cluster.datasets, {"rounds": 1}, model="twice", replace=True)
    assert (holders(first), holders(second)) == ([], list(cluster.parties))
    cluster.api.delete_model("twice")
    assert holders(second) == []
    with pytest.raises(ServiceError, match="no model"):
        cluster.score("twice", cluster.datasets)


def test_deleting_a_job_removes_its_scores(cluster, trained):
    job = cluster.score("shared", cluster.datasets)
    assert cluster.owner("bank").job(job.id).files == ["scores.csv", "scores.json"]
    assert cluster.owner("telco").job(job.id).files == []
    cluster.api.delete_job(job.id)
    assert cluster.owner("bank").job(job.id).files == []
    assert job.id not in [listed.id for listed in cluster.api.jobs()]


def test_wrong_requests_name_the_cause(cluster, trained):
    with pytest.raises(ServiceError, match="no card of a party 'insurer'"):
        cluster.submit(("bank/people", "insurer/people"))
    with pytest.raises(ServiceError, match="each of bank, telco, shop"):
        cluster.api.score(ScoreRequest(model="shared", datasets=cluster.datasets[:2]))
    error = cluster.train(("bank/people", "telco/absent"), PARAMS).error
    assert (error.code, error.party) == ("not_found", "telco")
    assert "people" in error.message

"""Joins of three parties, against XGBoost on the table joined in pandas."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import xgboost

from tests.servers import PARAMS, People
from veilboost.services.api import LookupRequest
from veilboost.services.errors import ServiceError

PEOPLE = People(rows=600, seed=5)
FRAMES = {party: pd.DataFrame(table) for party, table in PEOPLE.tables.items()}
# Each partner lacks a third of the bank's customers, and has some that the bank lacks.
FRAMES = {party: frame[: 550 if party == "bank" else 400] for party, frame in FRAMES.items()}


def joined(bank, how="left"):
    return bank.merge(FRAMES["telco"], how, "id").merge(FRAMES["shop"], how, "id").set_index("id")


def pooled(table, features=None):
    features = table.drop(columns="y") if features is None else features
    params = {name: value for name, value in PARAMS.items() if name != "rounds"} | {"nthread": 1}
    return xgboost.train(params, xgboost.DMatrix(features, table["y"]), PARAMS["rounds"])


def offer(cluster, name, frames, **settings):
    return tuple(
        cluster.offer(party, name, frame.to_dict("list"), **settings.get(party, {}))
        for party, frame in frames.items()
    )


@pytest.fixture(scope="module")
def left(cluster):
    job = cluster.train(offer(cluster, "overlapping", FRAMES), join="left")
    assert job.error is None
    return job


def test_a_left_join_trains_on_and_scores_every_row_of_the_label_party(cluster, left):
    table = joined(FRAMES["bank"])
    expected = dict(zip(table.index, pooled(table).inplace_predict(table.drop(columns="y")), strict=True))
    assert cluster.scores(left.model, left.datasets) == pytest.approx(expected, abs=1e-4)
    matched = {party: int(table[f"{party}_first"].count()) for party in ("telco", "shop")}
    assert (left.rows, left.matched, cluster.api.model(left.model).join) == (550, matched, "left")
    assert cluster.owner("telco").job(left.id).summary == {"rows": 400, "matched": matched["telco"]}


def test_added_rounds_keep_the_join(cluster, left):
    assert cluster.train(left.datasets, {"rounds": 1}, continue_from=left.model).rows == 550
    with pytest.raises(ServiceError, match="join=left"):
        cluster.submit(left.datasets, continue_from=left.model, join="inner")


@pytest.mark.parametrize("at", ["coordinator", "owner"])
def test_rows_in_a_request_are_scored_with_no_table_at_the_label_party(cluster, left, at):
    caller = cluster.owner("bank") if at == "owner" else cluster.api
    everyone = pd.DataFrame(PEOPLE.tables["bank"]).drop(columns="y")
    applicants = pd.concat([everyone[550:], everyone[:1].assign(id="stranger", bank_first=np.nan)])
    rows = json.loads(applicants.to_json(orient="records"))
    answer = caller.lookup(LookupRequest(model=left.model, datasets=left.datasets[1:], rows=rows))
    expected = pooled(joined(FRAMES["bank"])).inplace_predict(joined(applicants))
    assert [(row.id, row.matched) for row in answer.rows] == [(text, True) for text in applicants["id"]]
    assert [row.scores["score"] for row in answer.rows] == pytest.approx(expected, abs=1e-4)
    with pytest.raises(ServiceError, match="bank_second"):
        caller.lookup(
            LookupRequest(model=left.model, datasets=left.datasets, rows=[{"id": "a", "bank_first": 1}])
        )


def test_a_few_strangers_are_scored_uncounted_and_many_are_taken_for_a_mistake(cluster, left):
    strangers = FRAMES["bank"].assign(id="x" + FRAMES["bank"]["id"])
    few, many = (
        cluster.score(
            left.model, (*offer(cluster, "strangers", {"bank": strangers[:rows]}), *left.datasets[1:])
        )
        for rows in (3, 100)
    )
    assert (few.state, few.rows, few.matched) == ("succeeded", 3, {})
    assert "no ID is common to bank and telco" in many.error.message


def test_each_partner_needs_its_fewest_people_in_a_left_join(cluster, left):
    with cluster.policy("shop", min_common_rows=500):
        job = cluster.train(left.datasets, join="left")
    assert "min_common_rows (500)" in job.error.message
    assert (job.rows, job.matched) == (None, {})


@pytest.mark.parametrize("join", ["inner", "left"])
def test_composite_and_many_to_one_keys_join_as_in_pandas(cluster, join):
    """The bank has a row for each customer and month. The telco knows phones, and the shop some rows."""
    random = np.random.default_rng(1)
    months = pd.MultiIndex.from_product([[f"c{n}" for n in range(200)], ["2024-01", "2024-02", "2024-03"]])
    bank = months.to_frame(index=False, name=["customer", "month"])
    shop = bank.assign(basket=random.integers(0, 8, 600)).sample(450, random_state=1)
    telco = pd.DataFrame({"phone": [f"p{n}" for n in range(30, 230)], "late": random.integers(0, 8, 200)})
    bank = bank.assign(phone="p" + bank["customer"].str[1:], income=random.integers(0, 8, 600))
    bank.loc[::50, "phone"] = ""
    table = bank.merge(telco, "left", "phone").merge(shop, "left", ["customer", "month"])
    signal = table[["income", "late", "basket"]].fillna(5) @ [0.6, 0.5, 0.4] + random.normal(size=600)
    bank["y"] = table["y"] = (signal > 5.5).astype(int)
    table = table if join == "left" else table.dropna()

    key = {"id": ["customer", "month"]}
    settings = {"bank": key | {"match": {"telco": "phone"}}, "telco": {"id": "phone"}, "shop": key}
    datasets = offer(cluster, "keyed", {"bank": bank, "telco": telco, "shop": shop}, **settings)
    job = cluster.train(datasets, join=join)
    assert (job.error, job.rows) == (None, len(table))
    features = table[["income", "late", "basket"]]
    expected = pooled(table, features).inplace_predict(features)
    scored = cluster.score(job.model, datasets)
    scores = pd.read_csv(io.BytesIO(b"".join(cluster.owner("bank").download(scored.id))))["score"]
    assert scores.dropna().to_dict() == pytest.approx(dict(zip(table.index, expected, strict=True)), abs=1e-4)
    asked = LookupRequest(model=job.model, datasets=datasets, ids=table[key["id"]].to_numpy()[:5].tolist())
    found = [row.scores["score"] for row in cluster.api.lookup(asked).rows]
    assert found == pytest.approx(expected[:5], abs=1e-4)

    for match, says in [({}, "`match` column for telco"), ({"telko": "phone"}, "'telko'")]:
        offer(cluster, "keyed", {"bank": bank}, bank=key | {"match": match})
        assert says in cluster.owner("bank").job(cluster.score(job.model, datasets).id).error

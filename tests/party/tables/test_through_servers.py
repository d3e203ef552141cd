"""Files as owners have them, through the real servers."""

import csv
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import accuracy
from tests.boosting.oracle import TOLERANCE, Data, make_data, train_xgboost
from tests.party.tables.support import write_parquet
from veilboost.datasets import Dataset
from veilboost.errors import DataError
from veilboost.local.federation import LocalFederation

PARAMS = {"objective": "binary:logistic", "rounds": 3, "max_depth": 3}


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    """Not the session's: these tests restart it, and search all that its members have stored."""
    with LocalFederation(tmp_path_factory.mktemp("federation")) as federation:
        yield federation


@pytest.fixture
def write(tmp_path):
    def write(name, rows, delimiter=",", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        with path.open("w", newline="", encoding=encoding) as stream:
            csv.writer(stream, delimiter=delimiter).writerows(rows)
        return path

    return write


@pytest.fixture
def pair(write):
    """Two parties' files for these IDs. The telco's only column is the ID's position, and so is the label."""

    def pair(bank_ids, telco_ids, **telco_format):
        bank = [("id", "y"), *((one, row) for row, one in enumerate(bank_ids))]
        telco = [("id", "x"), *((one, row) for row, one in enumerate(telco_ids))]
        return {"bank": write("bank.csv", bank), "telco": write("telco.csv", telco, **telco_format)}

    return pair


def train(federation, tables, params=PARAMS):
    return federation.train(tables, params, label="y", progress=False)


def scores(model, tables, folder):
    model.predict_to_csv(tables, folder / "scores.csv")
    with (folder / "scores.csv").open(newline="", encoding="utf-8") as stream:
        return [(one, float(score) if score else None) for one, score in list(csv.reader(stream))[1:]]


def written_by(federation, member):
    """All that a member has logged or stored."""
    files = (federation.folder / "members" / member).rglob("*")
    return b"".join(path.read_bytes() for path in files if path.is_file())


def test_gaps_categories_weights_and_shards_give_xgboosts_scores(federation, write, tmp_path):
    data = make_data(seed=1, rows=1200, columns=4, missing=0.2)
    table, signal = data.table, data.labels
    weights = np.random.default_rng(1).integers(1, 5, len(table))
    categorical, rows = (1, 3), range(len(table))
    table[1150:, 3] = 40  # A category that training does not see.

    def number(row, column, mark="."):
        value = table[row, column]
        return ["", " ", "NA", "NaN", "null", "?"][row % 6] if np.isnan(value) else f"{value:.0f}{mark}5"

    def word(row, column):
        return "" if np.isnan(table[row, column]) else f"kind {table[row, column]:02.0f}"

    labels = ["bad" if one > 0 else "good" for one in signal]
    bank = [(row, number(row, 0), word(row, 1), weights[row], labels[row]) for row in rows]
    telco = [(word(row, 3), number(row, 2, ","), row) for row in reversed(rows)]
    write("telco/1.csv", [("Customers",), (), ("KIND", "X", "ID"), *telco[:700]], ";", "utf-8-sig")
    write("telco/2.tsv", [("kind", "x", "id"), *telco[700:]], "\t")
    header = ("id", "x", "kind", "w", "y")
    settings = {"weight": "w", "positive": "bad", "scale_pos_weight": 2}
    tables = {
        "bank": Dataset(write("bank.csv", [header, *bank[:1000]]), **settings),
        "telco": tmp_path / "telco",
    }
    params = PARAMS | {"rounds": 5, "max_depth": 4}
    model = train(federation, tables, params)
    assert model.classes == ("good", "bad")
    assert all(count for own in model.split_counts().values() for count in own.values())

    tables["bank"] = write("new.csv", [row[2::-1] for row in (header, *bank)])
    data = Data(table, signal > 0, weights, categorical=categorical)
    plain = train_xgboost(data[:1000], params | {"scale_pos_weight": 2})
    found = [score for _, score in scores(model, tables, tmp_path)]
    np.testing.assert_allclose(found, plain.predict(data.matrix()), atol=TOLERANCE, rtol=0)


def test_each_score_stands_beside_its_own_id_after_a_restart(federation, pair, write, tmp_path):
    ids = ["1", "2", "10", "=1+1"]
    exact = {"rounds": 1, "eta": 1, "lambda": 0, "max_depth": 3}
    model = train(federation, pair(ids, ids), exact)
    federation.stop()
    tables = {
        "bank": write("new_bank.csv", [["id"], ["10"], ["stranger"], ["=1+1"], ["1"], ["2"]]),
        "telco": write("new_telco.csv", [("x", "id"), (1, "2"), (3, "=1+1"), (0, "1"), (9, "3"), (2, "10")]),
    }
    found = scores(model, tables, tmp_path)
    assert [one for one, _ in found] == ["10", "stranger", "'=1+1", "1", "2"]
    assert [score for _, score in found] == pytest.approx([2, None, 3, 0, 1], abs=TOLERANCE)


def test_ids_match_however_they_are_encoded(federation, pair, tmp_path):
    tables = pair(["first", "é", "a b", "007"], ["first", "e\u0301", " a b ", "7"], encoding="utf-8-sig")
    model = train(federation, tables, {"rounds": 1, "max_depth": 1})
    assert [one for one, score in scores(model, tables, tmp_path) if score is None] == ["007"]


def test_exactly_the_common_ids_match_between_csv_and_parquet(federation, pair, tmp_path):
    tables = pair(range(10_000), [])
    tables["telco"] = write_parquet(
        tmp_path / "t.parquet", "SELECT i AS id, 1 AS x FROM range(5000, 15000) t(i)"
    )
    job = federation.estimate(tables, label="y")
    assert (job.rows, job.party_rows) == (5000, {"bank": 10_000, "telco": 10_000})


def test_repeated_ids_are_refused_and_only_their_owner_hears_which(federation, pair):
    with pytest.raises(DataError) as caught:
        train(federation, pair(["twin"] * 2, ["twin"] * 3), {})
    owner = caught.value.party
    for told in (str(caught.value).encode(), written_by(federation, owner)):
        assert b"'twin' stands in line 2 of" in told and b"line 3 of" in told
    with pytest.raises(DataError) as caught:
        train(federation, pair(["a"], ["a", "secret", "secret"]), {})
    public = federation.job(caught.value.job).error
    assert public.party == "telco" and "repeated IDs" in public.message
    assert b"'secret'" not in written_by(federation, "bank") + written_by(federation, "coordinator")


def test_no_common_id_says_what_to_check(federation, pair):
    with pytest.raises(DataError, match="leading zeros"):
        train(federation, pair(["007", "008"], ["7", "8"]))


def test_a_third_label_is_refused_and_stays_private(federation, write):
    bank = write("bank.csv", [("id", "y"), (1, "no"), (2, "yes"), (3, "perhaps")])
    with pytest.raises(DataError, match="'perhaps' in 1"):
        train(federation, {"bank": bank, "telco": write("telco.csv", [("id", "x"), (1, 1), (2, 2)])})
    assert b"perhaps" not in written_by(federation, "telco") + written_by(federation, "coordinator")


def test_constant_and_empty_columns_win_no_split_and_nothing_tells(federation, write):
    rows = range(200)
    bank = write("bank.csv", [("id", "x", "y"), *((row, row % 7, row % 7 > 3) for row in rows)])
    seen = []
    for cell in (lambda row: row % 7 // 2, lambda row: ""):
        telco = write("telco.csv", [("id", "fixed_fee", "hollow"), *((row, 5, cell(row)) for row in rows)])
        model = train(federation, {"bank": bank, "telco": telco})
        job = model.job
        seen.append((job.rows, job.estimate, [(tree.bytes, tree.rounds) for tree in job.trees]))
    counts = model.split_counts()
    assert counts["bank"]["x"] and not any(counts["telco"].values())
    assert seen[0] == seen[1]
    assert b"hollow" not in written_by(federation, "bank") + written_by(federation, "coordinator")


@pytest.mark.skipif(
    "VEILBOOST_DATA" not in os.environ, reason="VEILBOOST_DATA names no folder of public data"
)
def test_a_public_table_with_untouched_cells_is_as_accurate_as_pooled_xgboost(federation):
    result = accuracy.compare(federation, Path(os.environ["VEILBOOST_DATA"]), "telco_churn", splits=1)
    assert abs(result["difference"]) <= 0.005 and result["veilboost"] > result["alone"]


def test_loans_by_month_are_matched_on_their_phone_as_pandas_joins_them(federation, tmp_path):
    data = make_data(seed=2, rows=300, columns=2, missing=0)
    rows = np.arange(300)
    loans = pd.DataFrame({"customer": rows // 3, "month": rows % 3, "a": data.table[:, 0], "y": data.labels})
    loans["phone"] = np.where(rows % 10, 5000 + rows // 6, np.nan)
    phones = pd.DataFrame({"msisdn": 5000 + rows[:45], "b": data.table[:45, 1]})
    joined = loans.merge(phones, left_on="phone", right_on="msisdn")
    joined["y"] += joined["b"]
    loans.loc[loans["phone"].isin(phones["msisdn"]), "y"] = joined["y"].to_numpy()
    keys = {"id": ["customer", "month"], "match": {"telco": "phone"}}
    tables = {"bank": Dataset(loans.set_index(keys["id"]), **keys), "telco": Dataset(phones, id="msisdn")}
    params = {"rounds": 2, "max_depth": 2}
    model = train(federation, tables, params)
    found = model.predict(tables)["score"].dropna()
    pooled = Data(joined[["a", "b"]].to_numpy(), joined["y"].to_numpy())
    assert found.index.tolist() == list(zip(joined["customer"], joined["month"], strict=True))
    expected = train_xgboost(pooled, params).predict(pooled.matrix())
    np.testing.assert_allclose(found, expected, atol=TOLERANCE, rtol=0)
    with model.online(tables) as scorer:
        asked = [*scorer.lookup([[0, 1]]), *scorer.lookup(rows=loans[1:2].to_dict("records"))]
    assert [row.scores["score"] for row in asked] == pytest.approx([expected[0]] * 2, abs=TOLERANCE)
    with pytest.raises(DataError, match="names 'telko'"):
        train(federation, tables | {"bank": Dataset(loans, id=keys["id"], match={"telko": "phone"})}, params)

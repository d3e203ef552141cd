"""Adverse codes from Python and the command line."""

import json

import pandas as pd
import pytest

import veilboost
from tests.servers import PARAMS


def test_frames_files_and_lookups_give_the_same_codes(federation, frames, tmp_path):
    usage = {"007": {"columns": ["telco_first", "telco_second"], "text": "Little use"}}
    coded = frames | {"telco": veilboost.Dataset(frames["telco"], codes=usage)}
    model = federation.train(coded, label="y", params=PARAMS)
    options = {"top": 2, "adverse": "low"}
    frame = model.predict(frames, codes=options)
    assert set(frame["code_1_text"].dropna()) == {"Little use", "bank_first", "bank_second"}
    assert list(frame) == ["score", *(f"code_{n}{part}" for n in "12" for part in ("_party", "", "_text"))]
    assert frame.groupby(frame["code_2"].isna())["score"].mean().is_monotonic_increasing

    model.predict_to_csv(frames, tmp_path / "scores.csv", codes=options)
    written = pd.read_csv(tmp_path / "scores.csv", index_col="id", dtype={"code_1": str, "code_2": str})
    for name in ("code_1", "code_2_text"):
        assert written[name].fillna("").tolist() == frame[name].fillna("").tolist()
    polars = model.predict(frames, frame="polars", codes=options)
    assert polars["code_1"].fill_null("").to_list() == frame["code_1"].fillna("").tolist()
    with model.online(frames, codes=options) as scorer:
        for row in scorer.lookup(frame.index[:9]):
            assert [one.code for one in row.codes] == frame.loc[
                row.id, ["code_1", "code_2"]
            ].dropna().tolist()
    with pytest.raises(veilboost.InputError, match="top"):
        model.predict(frames, codes={"top": 11})
    model.delete()


def test_an_owner_finds_the_column_behind_an_alias(cli, at_bank, cluster):
    sources = "bank/people telco/people shop/people --model shared"
    people = " ".join(f"--id person-{number}" for number in range(20))
    rows = json.loads(cli(f"lookup {sources} {people} --codes --top 1 --json").out)
    assert {len(row["codes"]) for row in rows} <= {0, 1}
    code = next(one for row in rows for one in row["codes"] if one["party"] == "bank")
    assert [code["text"], code["code"]] in [
        line.split()[:2] for line in cli("owner codes --model shared").out.splitlines()
    ]
    assert code["code"] in cli(f"lookup {sources} {people} --codes --top 1").out

    job = json.loads(cli(f"predict {sources} --codes --reasons --out scores.csv --json").out)
    scores = pd.read_csv("scores.csv")
    assert (scores["code_1_amount"] > 0).equals(scores["code_1"].notna())
    assert "codes that count most against" in cli(f"owner show {job['id']}").out
    assert "go with --codes" in cli(f"predict {sources} --top 2", code=2).err

"""Adverse codes on real servers, from each owner's config to the label party's answers and files."""

import csv
import io
import json

import httpx
import numpy as np
import pytest
import xgboost
from pydantic import ValidationError

from tests.servers import PARAMS
from veilboost.party.config import SharedDataset
from veilboost.services.api import LookupRequest, ScoreRequest
from veilboost.services.errors import ServiceError

FORMULA = '=HYPERLINK("x"); <b>späte</b>, bills'
CODES = {
    "bank": {"B1": {"columns": "BANK_FIRST", "text": "Too much debt"}, "B2": {"columns": "bank_second"}},
    "telco": {"-T": {"columns": ["telco_first", "telco_second"], "text": FORMULA}},
    "shop": {},
}


@pytest.fixture(scope="module")
def datasets(cluster, trained):
    """The bank knows one more person than the others."""
    tables = dict(cluster.people.tables)
    tables["bank"] = {name: [*cells, "new" if name == "id" else 0] for name, cells in tables["bank"].items()}
    return tuple(cluster.offer(party, "coded", tables[party], codes=CODES[party]) for party in tables)


@pytest.fixture(scope="module")
def amounts(cluster, trained):
    """By ID, what xgboost credits to each party's code."""
    people, params = cluster.people, dict(PARAMS, tree_method="hist", nthread=1)
    matrix, rounds = xgboost.DMatrix(people.features, people.labels), params.pop("rounds")
    found = xgboost.train(params, matrix, rounds).predict(matrix, pred_contribs=True, approx_contribs=True)
    aliases = cluster.owner("shop").model("shared").aliases
    codes = [
        ("bank", "B1"),
        ("bank", "B2"),
        ("telco", "-T"),
        *(("shop", aliases[n]) for n in sorted(aliases)),
    ]
    sums = np.add.reduceat(found[:, :6], [0, 1, 2, 4, 5], axis=1)
    return {key: dict(zip(codes, row, strict=True)) for key, row in zip(people.ids, sums, strict=True)}


def ranked(amounts, top=4, sign=1):
    return sorted(
        (code for code in amounts if sign * amounts[code] > 1e-6), key=lambda c: -sign * amounts[c]
    )[:top]


def test_a_batch_has_each_persons_codes_as_text(cluster, datasets, amounts):
    job = cluster.wait(cluster.api.score(ScoreRequest(model="shared", datasets=datasets, codes=True)))
    assert (job.state, job.codes.top) == ("succeeded", 4)
    text, sheet = (b"".join(cluster.api.download(job.id, f"scores.{kind}")) for kind in ("csv", "json"))
    *rows, stranger = csv.DictReader(io.StringIO(text.decode()))
    assert list(stranger)[:5] == ["id", "score", "code_1_party", "code_1", "code_1_text"]
    assert list(stranger.values()) == ["new"] + [""] * 13
    assert {row["code_1_text"] for row in rows if row["code_1"] == "'-T"} == {"'" + FORMULA}
    sheet = json.loads(sheet)
    codes = [(code["party"], code["code"]) for code in sheet["codes"]]
    for row, positions in zip(rows, np.transpose(sheet["code_positions"]), strict=False):
        cells = [(row[f"code_{n}_party"], row[f"code_{n}"].lstrip("'")) for n in "1234" if row[f"code_{n}"]]
        assert cells == ranked(amounts[row["id"]]) == [codes[at] for at in positions if at >= 0]
    for party in cluster.parties:
        told = [one for line in cluster.audit(party, job.id) for one in line.get("revealed", ())]
        assert {one["to"] for one in told if one["kind"] in ("adverse codes", "scores")} == {"bank"}
        assert not {"mean margin", "scores and reasons"} & {one["kind"] for one in told}
    assert cluster.owner("telco").job(job.id).files == []


def test_lookups_give_codes_and_with_reasons_their_amounts(cluster, datasets, amounts):
    people = ["person-7", "nobody", "person-4", "person-9"]
    asked = {"model": "shared", "datasets": datasets, "reasons": True, "codes": {"top": 2, "adverse": "low"}}
    rows = cluster.owner("bank").lookup(LookupRequest(**asked, ids=people)).rows
    assert rows.pop(1).codes == []
    assert any(row.codes for row in rows)
    for row in rows:
        expected = {code: amounts[row.id][code] for code in ranked(amounts[row.id], 2, -1)}
        assert [(one.party, one.code) for one in row.codes] == list(expected)
        assert [one.amount for one in row.codes] == pytest.approx(list(expected.values()), abs=1e-5)
        assert row.scores["reason_telco"] == pytest.approx(amounts[row.id]["telco", "-T"], abs=1e-5)
    headers = {"Authorization": f"Bearer {cluster.token}"}
    answer = httpx.post(f"http://{cluster.rest}/v1/lookup", json=asked | {"ids": people[:1]}, headers=headers)
    # Another session may round each node's mean one step of 2^-32 the other way.
    same = [pytest.approx(one.model_dump(), abs=1e-8) for one in rows[0].codes]
    assert answer.json()["rows"][0]["codes"] == same


def test_codes_need_their_own_consent_and_hide_names_by_default(cluster, datasets, amounts):
    person = next(key for key, own in amounts.items() if "shop" in dict(ranked(own)))
    request, bank = (
        LookupRequest(model="shared", datasets=datasets, ids=[person], codes=True),
        cluster.owner("bank"),
    )

    def shops_text():
        return next(one.text for one in bank.lookup(request).rows[0].codes if one.party == "shop")

    assert shops_text() in ("shop_first", "shop_second")
    with cluster.policy("shop", hide_column_names=True, allow_reason_codes=False):
        assert shops_text() == ""
        with pytest.raises(ServiceError, match="allow_reason_codes"):
            bank.lookup(request.model_copy(update={"reasons": True}))
    with (
        cluster.policy("shop", allow_adverse_codes=False),
        pytest.raises(ServiceError, match="allow_adverse_codes"),
    ):
        bank.lookup(request)


@pytest.mark.parametrize(
    ("codes", "detail"),
    [
        ({"T": {"columns": "telco_frist"}}, "'telco_frist', which is no column"),
        ({"T": {"columns": "telco_first"}, "U": {"columns": "Telco_First"}}, "has the codes 'T' and 'U'"),
    ],
)
def test_only_the_owner_is_told_what_is_wrong_with_its_codes(cluster, datasets, codes, detail):
    wrong = cluster.offer("telco", "miscoded", cluster.people.tables["telco"], codes=codes)
    request = ScoreRequest(model="shared", datasets=(datasets[0], wrong, datasets[2]), codes=True)
    job = cluster.wait(cluster.api.score(request))
    assert (job.error.code, job.error.party) == ("data", "telco")
    assert "telco_" not in job.error.message
    assert detail in cluster.owner("telco").job(job.id).error


def test_several_outputs_are_refused(cluster, trained):
    params = {"objective": "multi:softprob", "rounds": 1, "max_depth": 1}
    model = cluster.train(cluster.datasets, params).model
    with pytest.raises(ServiceError, match="need a model with one score"):
        cluster.api.lookup(
            LookupRequest(model=model, datasets=cluster.datasets, ids=["person-1"], codes=True)
        )


@pytest.mark.parametrize(("code", "text"), [("", ""), ("é" * 17, ""), ("A", "x" * 287), ("A", "two\nlines")])
def test_a_code_and_its_text_are_one_short_line(code, text):
    with pytest.raises(ValidationError):
        SharedDataset(path="a.csv", codes={code: {"columns": "x", "text": text}})

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.boosting.disclosure.coding import PARTIES, codebooks, give_codes
from tests.boosting.disclosure.support import counted, explain, exported, named_matrix, trained
from tests.boosting.oracle import Data, make_data, score, train_shared, train_xgboost
from veilboost.boosting.disclosure import codes, credits
from veilboost.boosting.disclosure.codebook import MAX_CODE_BYTES, MAX_TEXT_BYTES, NO_CODE, Code, aliases
from veilboost.boosting.model import ModelPart
from veilboost.mpc import ranking


def assert_ranked(given, books, contributions, top=4, adverse="high"):
    """`contributions` are xgboost's (rows, columns). Only amounts that float32 cannot tell apart may swap."""
    every = [code for book in books for code in book.values()]
    distinct = list(dict.fromkeys(every))
    sums = contributions[:, : len(every)].astype(float) @ [[a == b for b in distinct] for a in every]
    against = np.pad(sums if adverse == "high" else -sums, [(0, 0), (0, top)])  # zeros stand for no code
    expected = -np.sort(-against)[:, :top]
    places = np.array([*map(distinct.index, given.codes), -1])[given.chosen.T]
    found = np.take_along_axis(against, places, 1)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert (found[places >= 0] > 0).all()
    assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in places)
    assert expected[:, 0].any()
    if given.amounts is not None:
        amounts = np.where(places >= 0, np.take_along_axis(sums, np.maximum(places, 0), 1), np.nan)
        np.testing.assert_allclose(given.amounts.T, amounts, atol=1e-5)


def contributions(booster, matrix):
    return booster.predict(matrix, pred_contribs=True, approx_contribs=True)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("binary", {}),
        ("gamma", {"top": 10}),
        ("missing", {"adverse": "low"}),
        ("base margin", {"top": 1}),
        ("parallel trees", {"top": 2, "adverse": "low"}),
    ],
)
def test_the_order_is_that_of_xgboosts_contributions_summed_by_code(case, options):
    data, params, parts = trained(case)
    books, rows = codebooks(parts, together=("c2", "c3")), data[:300]
    found, *others = give_codes(parts, rows.tables(3), books, rows.margin_rows(), **options)
    assert others == [None, None]
    assert found.names == ("score",)
    assert found.given.amounts is None
    np.testing.assert_array_equal(found.values[0], score(parts, rows))
    assert_ranked(found.given, books, contributions(train_xgboost(data, params), rows.matrix()), **options)


@pytest.mark.parametrize("case", ["dart", "post-pruning"])
def test_amounts_come_with_the_reasons_in_many_batches(case, monkeypatch):
    monkeypatch.setattr(credits, "LEAVES_AT_ONCE", 16)
    monkeypatch.setattr(codes, "_NUMBERS_AT_ONCE", 1 << 16)
    monkeypatch.setattr(ranking, "_COMPARISONS_AT_ONCE", 1)
    data, params, parts = trained(case)
    books, rows, booster = codebooks(parts), data[:130], exported(parts, params)
    found, by_party = (
        give_codes(parts, rows.tables(3), books, amounts=True)[0],
        explain(parts, rows.tables(3))[0],
    )
    assert found.names == by_party.names
    np.testing.assert_allclose(found.values, by_party.values, rtol=0, atol=1e-7)
    assert_ranked(found.given, books, contributions(booster, named_matrix(rows, booster)))


def test_many_columns_of_which_the_model_needs_few():
    data, params = make_data(rows=300, columns=70, levels=3), {"rounds": 3, "max_depth": 3}
    parts = counted(train_shared(data, params))
    assert len(parts[0].used_features) < 20
    books = codebooks(parts)
    given = give_codes(parts, data.tables(2), books)[0].given
    assert_ranked(given, books, contributions(train_xgboost(data, params), data.matrix()))


def test_the_longest_text_arrives_whole_wherever_the_label_is():
    data = make_data(rows=200)
    data.table[:, :3] = 1
    first, second = train_shared(data, {"rounds": 2, "max_depth": 1})
    parts = [replace(first, link=None), replace(second, link=first.link)]
    longest = Code(PARTIES[1], "é" * (MAX_CODE_BYTES // 2), "ß" * (MAX_TEXT_BYTES // 2))
    books = [codebooks(parts)[0], dict.fromkeys(("c3", "c4", "c5"), longest)]
    nothing, found = give_codes(parts, data.tables(2), books)
    assert nothing is None
    assert found.given.codes == [longest]
    assert set(found.given.chosen[0]) == {0, NO_CODE}
    assert (found.given.chosen[1:] == NO_CODE).all()


def test_an_alias_belongs_to_a_model_and_owes_nothing_to_the_name():
    part, other = trained("binary")[2][1], trained("missing")[2][1]
    renamed = replace(part, features=tuple(replace(one, name=one.name * 2) for one in part.features))
    assert list(aliases(part).values()) == list(aliases(renamed).values())
    assert len({*aliases(part).values(), *aliases(other).values()}) == 4


def test_a_model_of_format_1_with_categories():
    folder = Path(__file__).parents[1] / "stored"
    parts = [ModelPart.from_bytes((folder / f"format1-party{n}.part").read_bytes(), n, 2) for n in range(2)]
    table = np.array(json.loads((folder / "format1.json").read_text())["rows"], np.float32)
    rows, books, shape = Data(table, None, categorical=(0,)), codebooks(parts), parts[0].shape
    booster = exported(parts, {"rounds": shape.rounds, "max_depth": shape.depth})
    given = give_codes(parts, rows.tables(2), books)[0].given
    assert_ranked(given, books, contributions(booster, named_matrix(rows, booster)))

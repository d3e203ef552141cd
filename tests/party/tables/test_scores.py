import csv
import io
import json

import numpy as np
import pytest

from veilboost.boosting import long_arrays
from veilboost.boosting.disclosure.codebook import Code
from veilboost.party.results import Results
from veilboost.party.tables.scores import ScoreSheet, in_file_order


def rows_of(sheet, delimiter=","):
    text = b"".join(sheet.csv_chunks()).decode()
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))


def sheet_of(*ids):
    return ScoreSheet("id", ids, ("score",), np.zeros((1, len(ids))))


def test_the_scores_and_codes_of_all_batches_stand_beside_their_ids_in_file_order(
    read, tmp_path, monkeypatch
):
    table, late, poor = read("ID\n10\n2\n1\n7\n5\n"), Code("telco", "L", "late"), Code("bank", "P", "poor")
    monkeypatch.setattr(long_arrays, "ROWS", 2)
    batches = [
        ScoreSheet("", [], ("score",), np.array([[0.1, 1 / 3]]), [late], [np.array([0, -1])]),
        ScoreSheet("", [], ("score",), np.array([[0.5, 0.7]]), [poor, late], [np.array([0, 1])]),
    ]
    results = Results("bank", tmp_path)
    results.save_scores("job", in_file_order(table, np.array([4, 0, 3, 2]), batches))
    text, whole = (b"".join(results.read("job", f"scores.{kind}")).decode() for kind in ("csv", "json"))
    assert text.splitlines()[1:] == [
        f"10,{1 / 3},,,",
        "2,,,,",
        "1,0.7,telco,L,late",
        "7,0.5,bank,P,poor",
        "5,0.1,telco,L,late",
    ]
    assert json.loads(whole) == {
        "id_column": "ID",
        "ids": ["10", "2", "1", "7", "5"],
        "scores": {"score": [1 / 3, None, 0.7, 0.5, 0.1]},
        "codes": [late._asdict(), poor._asdict()],
        "code_positions": [[-1, -1, 0, 1, 0]],
    }


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", '=T("a,b")', "'=1+1"])
def test_no_cell_is_a_formula(text):
    sheet = ScoreSheet(text, [text], (text,), np.zeros((1, 1)))
    assert rows_of(sheet) == [["'" + text] * 2, ["'" + text, "0.0"]]


def test_no_formula_hides_behind_a_semicolon():
    assert len(rows_of(sheet_of("a;=1+1"), ";")[1]) == 1


def test_other_ids_come_back_unchanged():
    ids = ["007", "+4915112345", "-5", 'a "b", c', "two\nlines", "é", *map(str, range(20_000))]
    assert [row[0] for row in rows_of(sheet_of(*ids))[1:]] == ids

"""IDs of several columns, columns to match on, and the rows of a request."""

import json

import numpy as np
import pytest

from tests.party.tables.support import cells, features_of
from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables.rows import read_requests, read_rows
from veilboost.party.tables.scores import ScoreSheet, json_chunks

LOANS = (
    "customer,month,phone,x\n1,2024-01,555,1\n1,2024-02,,2\n2,2024-01,555.0,3\n3,=1,NULL,4\n4,2024-01,,5\n"
)
KEYS = {"id": ["customer", "MONTH"], "match": {"telco": "phone"}}


def test_an_id_of_several_columns(read, refusal):
    table = read(LOANS, **KEYS)
    assert [column.name for column in table.columns] == ["x"]
    asked = ['["2", "2024-01"]', '[1.0, "2024-02"]', '["2", "2024-02"]', "2", '["1"]']
    assert table.find(asked).tolist() == [2, 1, -1, -1, -1]
    assert "line 2" in refusal(LOANS + "1.0,2024-01,7,6\n", **KEYS)
    assert "'month' is blank in line 7" in refusal(LOANS + "5,,7,6\n", **KEYS)
    assert len(read("a,b\n1,23\n12,3\n", id=["a", "b"])) == 2


def test_scores_carry_every_part_of_the_id(read):
    table = read(LOANS, **KEYS)
    sheet = ScoreSheet(table.id_name, list(table.ids[2:4]), ("score",), np.array([[0.5, 1]]))
    assert b"".join(sheet.csv_chunks()) == b"customer,month,score\n2,2024-01,0.5\n3,'=1,1.0\n"
    stored = json.loads(b"".join(json_chunks([sheet])))
    assert (stored["id_column"], stored["ids"][1]) == (["customer", "month"], ["3", "=1"])


def test_a_match_may_repeat_and_a_blank_matches_nobody(read):
    table, rows = read(LOANS, **KEYS), np.arange(5)
    (phone,) = read("id\n555\n").digests
    digests = table.match_digests("telco", rows)
    assert (digests == phone).tolist() == [True, False, True, False, False] and len(set(digests)) == 4
    assert (table.match_digests("shop", rows) == table.digests).all()
    assert read(LOANS, **KEYS).fingerprint() == table.fingerprint()
    assert read(LOANS.replace("555.0", "556"), **KEYS).fingerprint() != table.fingerprint()


def test_rows_that_share_a_customer_or_a_phone_are_one_person(read):
    header, *lines = LOANS.splitlines(keepends=True)
    found = []
    for order in (1, -1):
        table = read("".join([header, *lines[::order]]), **KEYS)
        found.append(table.ids[table.persons].tolist()[::order])
    assert found[0] == found[1] and len(set(found[0][:3])) == 1 and len(set(found[0])) == 3


@pytest.fixture
def ask(read):
    content = "id;sum;day;town;flag;rate\na;1.234,5;31/01/2024;Bern;true;5%\nb;-9;01/02/2024;Genf;false;6%\n"
    table = read(content, missing=-9)
    usual = {"id": "a", "sum": 1, "day": None, "town": "Bern", "flag": True, "rate": "5%"}

    def ask(*requests):
        filled = [[usual | row for row in rows] for rows in requests]
        return read_requests(table.config, filled, features_of(table))

    return ask


def test_a_request_is_read_as_a_file_is(ask):
    first = [{"sum": 1.125, "day": "01/02/2024", "town": "GENF", "flag": 0}, {"sum": -9, "town": None}]
    second = [{"id": 7, "sum": "1.125", "day": "2024-02-01T08:00:00+02:00", "more": []}]
    table, errors = ask([], first, second)
    assert not errors and table.ids.tolist() == ["a", "a", "7"]
    assert list(map(cells, table.columns)) == [
        [1.125, None, 1125],
        [45323, None, 45323.25],
        ["Genf", None, "Bern"],
        ["false", "true", "true"],
        [5, 5, 5],
    ]


def test_json_numbers_among_texts_keep_their_decimal_point(ask):
    assert cells(ask([{"sum": 1.125}, {"sum": "1.125"}])[0].columns[0]) == [1.125, 1125]


def test_no_request_changes_how_another_is_read(ask):
    rows = [{"sum": value} for value in (2.5, -9, None, 0, True, 1e39, "1.125", "1.5", "much")]
    rows += [{"day": "01/02/2024"}, {"day": "02/13/2024"}, {"flag": 1}, {"flag": "maybe"}, {"town": "Thun"}]
    rows += [{"id": None}, {"sum ": 2}, {"ID": 1}]

    def outcome(*chosen):
        table, errors = ask(*([row] for row in chosen))
        read = iter(zip(*map(cells, table.columns), strict=True))
        return [errors[number].detail if number in errors else next(read) for number in range(len(chosen))]

    alone = [outcome(row)[0] for row in rows]
    assert [one[0] for one in alone[:4]] == [2.5, None, None, 0]
    for chosen in np.random.default_rng(0).integers(len(rows), size=(40, 3)):
        assert outcome(*(rows[number] for number in chosen)) == [alone[number] for number in chosen]


@pytest.mark.parametrize(
    "row", [{"sum": "much"}, {"sum": 10**400}, {"sum": [1]}, {"rate": 0.05}, {"day": 5}, {"id": None}]
)
def test_a_bad_value_in_a_request_is_named(ask, row):
    table, errors = ask([{}], [{}, row])
    assert len(table) == 1 and repr(*row) in errors[1].detail and "row 2" in errors[1].detail


def test_a_misspelt_or_absent_column_in_a_request_is_named(read):
    table = read("id,income\na,1\n")
    for rows in ([{"id": "a", "incme": 1}], [{"id": "a", "income": 1}, {"id": "b"}]):
        with pytest.raises(OwnDataError) as caught:
            read_rows(table.config, rows, features_of(table))
        assert "no column 'income'" in caught.value.detail

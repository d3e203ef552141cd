"""`where`: which rows it keeps, and that the others count for nothing."""

import numpy as np
import pytest

from tests.party.tables.support import contents, features_of, write_parquet
from veilboost.party.tables import DatasetConfig, read_table

LOANS = """id;opened;Amount (EUR);zip;active;closed;year;note;y
a;31/01/2023;1.200,50;01234;true;;2023;it's;0
b;02/03/2023;90,25;10115;false;;2023;y;1
c;01/01/2024 06:00;NA;01999;TRUE;;2024;;1
d;13/02/2024;-999;;false;;2024;new;0
"""


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("opened < '2023-03-02'", "a"),
        ("OPENED BETWEEN DATE '2023-03-02' AND '2024-01-01 06:00'", "bc"),
        ("year(opened) = 2024 AND opened < current_date - INTERVAL 1 YEAR", "cd"),
        ('"Amount (EUR)" > 100', "a"),
        ('"amount (eur)" IS NULL', "cd"),
        ("zip LIKE '01%' AND zip < 1500", "a"),
        ("zip = '01234' OR zip = 10115", "ab"),
        ("NOT active AND year=2023", "b"),
        ("closed IS NULL OR closed > '2024-01-01'", "abcd"),
        ("note IN ('it''s', 'y') -- nor is it's zip", "ab"),
        ("note != 'new'", "ab"),
        ("active != 'FALSE'", "ac"),
        ("year IN (SELECT 2024)", "cd"),
        ("y != 'pending' AND id NOT IN ('a')", "bcd"),
    ],
)
def test_cells_are_compared_as_what_they_mean(read, where, kept):
    assert read(LOANS, where=where, missing=-999).ids.tolist() == list(kept)


def test_typed_columns_are_compared_alike(tmp_path):
    columns = "i AS id, (i / 10)::FLOAT AS x, DATE '2024-01-01' + i::INTEGER AS day, i % 2 = 1 AS odd"
    path = write_parquet(tmp_path / "t.parquet", f"SELECT {columns} FROM range(9) t(i)")
    config = DatasetConfig(path=path, where="x <= 0.3 AND day >= '2024-01-02' AND odd AND id % 3 = 0")
    assert read_table(config).ids.tolist() == ["3"]


def test_rows_that_are_left_out_cause_no_error_and_change_no_fingerprint(read):
    whole = read("id,x,y\na,1,0\na,soon,pending\n,2,\nb,3,1\n", label="y", where="y <> 'pending'")
    assert whole.fingerprint() == read("id,x,y\na,1,0\nb,3,1\n", label="y").fingerprint()


def test_scoring_needs_no_column_but_the_models_and_the_conditions(read):
    features = features_of(read("id,x\na,1\nb,2\n"))
    table = read("id,x,region\na,1,north\nb,2,south\n", features=features, where="region = 'south'")
    assert contents(table) == {"id": ["b"], "x": [2]}


@pytest.mark.parametrize("seed", range(3))
def test_any_files_give_the_rows_that_numpy_keeps(tmp_path, seed):
    random = np.random.default_rng(seed)
    values = random.integers(0, 3000, 5000)
    for part, rows in enumerate(np.split(np.arange(5000), np.sort(random.integers(0, 5000, 3)))):
        # Mixed line ends and late separators make the reader start again.
        lines = (
            f'{row},"{values[row]:{"," * (row > 4000)}}"' + "\r" * (row % 2999 == 0) for row in rows.tolist()
        )
        (tmp_path / f"{part}.csv").write_text("\n".join(["id,x", *lines, "", ""]), newline="")
    found = contents(read_table(DatasetConfig(path=tmp_path, where="x % 3 = 1", decimal=".")))
    assert found == {
        "id": [str(row) for row in np.flatnonzero(values % 3 == 1)],
        "x": [*values[values % 3 == 1]],
    }


@pytest.mark.parametrize(
    ("where", "said"),
    [
        ("x > 1", "'b' stands in line 3 of"),
        ("x > 9", "None of the 3 rows"),
        ("max(x) > 1", "cannot contain aggregates"),
        ("x >", "syntax error"),
        ("z > 1", "names none of the columns"),
        ("x > 1 AND z > 1", '"z" not found'),
        ("id > 1", "'id' as category"),
        ("day < '2024-01-01'", "'soon' in line 4"),
        ("card = 9007199254740993", "too long to compare"),
    ],
)
def test_a_refusal_names_its_cause(refusal, where, said):
    rows = ["id,x,day,card", "a,1,31/01/2024,9007199254740992", "b,2,30/01/2024,1", "b,3,soon,2", ""]
    assert said in refusal("\n".join(rows), where=where)


@pytest.mark.parametrize(("where", "kept"), [("flag = 'yes'", "ab"), ("flag != 'Yes'", "c")])
def test_yes_and_no_are_compared_in_any_letter_case(read, where, kept):
    assert read("id,flag\na,yes\nb,YES\nc,No\n", where=where).ids.tolist() == list(kept)

from datetime import datetime

import numpy as np
import pytest

from tests.party.tables.support import cells, one_column
from veilboost.boosting.binning import bin_columns
from veilboost.boosting.errors import DataError
from veilboost.boosting.features import Feature, feature_values
from veilboost.boosting.params import Params


def serial(*moment):
    return float(np.float32((datetime(*moment) - datetime(1899, 12, 30)).total_seconds() / 86400))


def trained(categories=None):
    return [Feature("x", categories)]


@pytest.mark.parametrize("word", ["", " ", "NA", "NaN", "null", "?", " ? ", "N/A", "#N/A", "\\N", "None"])
def test_words_for_missing_in_a_number_column(read, word):
    assert cells(read(one_column(["1.5", word, "2e3"])).columns[0]) == [1.5, None, 2000]


@pytest.mark.parametrize("rows_before", [2, 3000])
@pytest.mark.parametrize("word", ["oops", "12 kg", "#DIV/0!", "inf", "1e39", "2020_01", "1,5", "(4)"])
def test_a_stray_cell_is_named_with_its_column_and_line(refusal, word, rows_before):
    content = "Title\n\n" + one_column(["1.5"] * rows_before + [word, "2.5"]).replace("\nr1,", "\n\n,\nr1,")
    message = refusal(content)
    assert "Column 'x'" in message and f"line {rows_before + 6:,} of" in message and repr(word) in message


def test_the_remedies_for_a_stray_cell_work(read):
    content = one_column(["1", "2", "3+"])
    assert cells(read(content, categories="x").columns[0]) == ["1", "2", "3+"]
    assert cells(read(content, missing="3+").columns[0]) == [1, 2, None]


def test_a_number_that_stands_for_missing(read):
    assert cells(read(one_column(["-999", "-999.0", "5"]), missing=-999).columns[0]) == [None, None, 5]


@pytest.mark.parametrize("values", [["$5.00", "$1,200.00"], ["5%", "12.5 %"], ["1/2/24", "3/4/24"]])
def test_dressed_up_numbers_do_not_become_categories(refusal, values):
    assert "line 2" in refusal(one_column(values))


@pytest.mark.parametrize(
    ("delimiter", "values", "expected"),
    [
        (",", ["1,234.5", "12"], [1234.5, 12]),
        (",", ["1,234,567", "1,234"], [1234567, 1234]),
        (",", ["12,34,567", "1"], [1234567, 1]),
        (",", ["1,5", "2"], [1.5, 2]),
        (",", ["1.125", "2"], [1.125, 2]),
        ("\t", ["1.125", "2"], [1.125, 2]),
        (";", ["1.125", "0.5"], [1.125, 0.5]),
        (";", ["1.125", "2,5"], [1125, 2.5]),
        (";", ["1\u00a0234,5", "\u22123"], [1234.5, -3]),
        (";", ["1'234.5", "1.5E+2"], [1234.5, 150]),
        (";", ["7"] * 500 + ["1,5"], [7] * 500 + [1.5]),
    ],
)
def test_decimal_marks_and_thousands(read, delimiter, values, expected):
    assert cells(read(one_column(values, delimiter)).columns[0]) == expected


@pytest.mark.parametrize(("delimiter", "cell"), [(";", "1.125"), (";", "1,125"), (",", "1,125")])
def test_a_number_with_two_readings_needs_its_setting(read, refusal, delimiter, cell):
    content = one_column(["7", cell], delimiter)
    assert "`decimal`" in refusal(content) and "line 3" in refusal(content)
    for mark in ".,":
        assert cells(read(content, decimal=mark).columns[0]) == [7, 1.125 if mark in cell else 1125]


def test_another_column_settles_the_decimal_mark(read):
    assert cells(read("id;x;rate\na;1.125;0,5\n").columns[0]) == [1125]
    assert cells(read("id;x;rate\na;1.125;0.5\n").columns[0]) == [1.125]


@pytest.mark.parametrize(
    "values",
    [
        ["2024-01-31", "2024-02-03 06:00:00"],
        ["2024-01-31T00:00:00Z", "2024-02-03T08:00:00+02:00"],
        ["2024/01/31", "2024/02/03 06:00"],
        ["31/01/2024", "03/02/2024 06:00"],
        ["1/31/2024", "2/3/2024 6:00:00 AM"],
        ["31.01.2024", "03.02.2024 06:00:00"],
        ["31 Jan 2024", "03-FEB-2024 06:00"],
        ["January 31, 2024", "03FEB2024:06:00:00"],
        ["45322", "45325.25"],
    ],
)
def test_dates_count_days(read, values):
    expected = [serial(2024, 1, 31), serial(2024, 2, 3, 6), None]
    assert cells(read(one_column([*values, "NA"])).columns[0]) == expected


def test_a_date_with_two_readings_needs_its_setting(read, refusal):
    content = one_column(["01/02/2024"])
    assert "`date_format`" in refusal(content)
    assert cells(read(content, date_format="%d/%m/%Y").columns[0]) == [serial(2024, 2, 1)]
    assert cells(read(content, date_format="%m/%d/%Y").columns[0]) == [serial(2024, 1, 2)]
    assert "`date_format`" in refusal(content, date_format="%Q")


def test_an_impossible_date_is_a_stray_cell(refusal):
    assert "line 3" in refusal(one_column(["2024-01-31", "2024-02-30", "2024-03-01"]))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([" e\u0301 ", "é", "", "NA", "7"], ["é", "é", None, "NA", "7"]),
        (["TRUE", "true", "False", "NA"], ["true", "true", "false", None]),
        (["Yes", "yes", "No"], ["Yes", "Yes", "No"]),
        (["a", "A"], ["a", "A"]),
        (["18-25", "26-40", "65+"], ["18-25", "26-40", "65+"]),
        ([""] * 500 + ["late"], [None] * 500 + ["late"]),
    ],
)
def test_categories(read, values, expected):
    assert cells(read(one_column(values)).columns[0]) == expected


def test_codes_declared_as_categories(read):
    table = read(one_column(["1", "1.0", "01", "NA"]), categories="X")
    assert cells(table.columns[0]) == ["1", "1", "01", None]


def test_scoring_keeps_the_kind_of_training(read, refusal):
    assert cells(read(one_column(["7", "NA"]), features=trained(("7", "NA", "a"))).columns[0]) == ["7", "NA"]
    assert cells(read(one_column(["NA"]), features=trained(("1", "2"))).columns[0]) == [None]
    assert cells(read(one_column(["YES"]), features=trained(("No", "Yes"))).columns[0]) == ["Yes"]
    assert read(one_column([""]), features=trained(("a",))).columns[0].categories == ()
    assert cells(read(one_column(["2024-01-31"]), features=trained()).columns[0]) == [serial(2024, 1, 31)]
    assert "held numbers in training" in refusal(one_column(["word"]), features=trained())


def features_of(table):
    return bin_columns(table.columns, Params()).features


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_a_batch_that_hides_its_decimal_mark_is_not_guessed_against_training(read, refusal, delimiter):
    features = features_of(read("id\tx\n1\t1.234.567\n2\t12.500\n"))
    batch = f"id{delimiter}x\n1{delimiter}12.500\n"
    assert "`decimal`" in refusal(batch, features=features)
    assert cells(read(batch, features=features, decimal=",").columns[0]) == [12500]
    assert cells(read(batch.replace("12.500", "12.5"), features=features).columns[0]) == [12.5]


@pytest.mark.parametrize(("training", "scoring"), [("20240131", "2024-01-31"), ("2024-01-31", "20240131")])
def test_dates_and_numbers_cannot_stand_in_for_each_other(read, training, scoring):
    features = features_of(read(one_column([training])))
    feature_values(features, read(one_column([training]), features=features).columns, 1)
    with pytest.raises(DataError, match="changed its type"):
        feature_values(features, read(one_column([scoring]), features=features).columns, 1)

from datetime import datetime

import numpy as np
import pytest

from tests.party.tables.support import cells, features_of, one_column


def serial(*moment):
    return float(np.float32((datetime(*moment) - datetime(1899, 12, 30)).total_seconds() / 86400))


@pytest.mark.parametrize("word", ["", " ", "NA", "NaN", "null", "?", " ? ", "N/A", "#N/A", "\\N", "None"])
def test_words_for_missing_in_a_number_column(read, word):
    assert cells(read(one_column(["1.5", word, "2e3"])).columns[0]) == [1.5, None, 2000]


@pytest.mark.parametrize("rows_before", [2, 3000])
@pytest.mark.parametrize("word", ["oops", "12 kg", "#DIV/0!", "inf", "1e39", "2020_01", "1,5", "12,-"])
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


AMOUNTS = [1000.5 + 77.25 * step for step in range(20)]
MONTHS = [datetime(1990 + step, 1 + step % 12, 1) for step in range(24)]


@pytest.mark.parametrize(
    "form",
    "{:.2f}%;{} %;${:,};R$ {};\uffe5{:,};{}元;{} EUR;THB {};Rs.{};{} kg;{}m²;{} km/h;'{}".split(";"),  # noqa: SIM905
)
def test_numbers_with_one_unit_are_numbers(read, form):
    assert cells(read(one_column([*map(form.format, AMOUNTS), "0", "NA"])).columns[0]) == [*AMOUNTS, 0, None]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["($1,200.50)", "-$3", "$-4", "5-", "$6", "7"], [-1200.5, -3, -4, -5, 6, 7]),
        (["1.234,50 €", "\u20133 €"], [1234.5, -3]),
        (["١٢٣\u066b\u0665", "\uff14\uff12"], [123.5, 42]),
        (["3 days 06:00:00", "-2 days +12:00:00", "1 day, 0:00:00"], [3.25, -1.5, 1]),
    ],
)
def test_signs_scripts_and_durations(read, values, expected):
    assert cells(read(one_column(values)).columns[0]) == expected


@pytest.mark.parametrize(("usual", "odd"), [("{} kg", "500 g"), ("${}", "€5"), ("{}%", "0.5"), ("{}", "5%")])
def test_two_units_in_a_column_are_refused(refusal, usual, odd):
    assert f"{odd!r} in line 22" in refusal(one_column([*map(usual.format, AMOUNTS), odd]))


@pytest.mark.parametrize(
    "form", ["%b-%Y", "%Y-%m", "%m/%Y", "%B %Y", "%Y年%m月%d日", "%Y년 %m월", "%a, %d %b %Y"]
)
def test_months_are_dates(read, form):
    expected = [serial(month.year, month.month, 1) for month in MONTHS]
    assert cells(read(one_column([month.strftime(form) for month in MONTHS])).columns[0]) == expected


def test_quarters_and_weeks_are_dates(read):
    expected = [serial(2024, 4, 1), serial(2024, 7, 1), serial(2024, 1, 29)]
    assert cells(read(one_column(["2024Q2", "Q3 2024", "2024-W05"])).columns[0]) == expected


@pytest.mark.parametrize(
    "values",
    [
        [*AMOUNTS, *["-"] * 80],
        [*AMOUNTS, *["(null)"] * 80],
        [*MONTHS, *["never"] * 80],
        [f"{'абвгдежзиклм'[month.month - 1] * 3} {month.year}" for month in MONTHS],
        ["1/2/24", "3/4/24"],
        ["Dec-85", "Jan-01"],
    ],
)
def test_numbers_and_dates_that_cannot_be_read_do_not_become_categories(read, refusal, values):
    assert "Column 'x'" in refusal(one_column(values))
    assert read(one_column(values), categories="x").columns[0].categories


@pytest.mark.parametrize(
    "form", ["Zone {}", "T{}", "E{}.9", "{0}-{0}", "10.0.0.{}", "{0} Street {0}", "A-{}", "AB{}X"]
)
def test_names_with_numbers_in_them_are_categories(read, form):
    assert len(read(one_column([form.format(number) for number in range(40)])).columns[0].categories) == 40


def test_two_digit_years_wait_for_their_century(read, refusal):
    births = one_column(["04JUL62", "29FEB00", "01JAN85"])
    assert "`century_start`" in refusal(births, date_format="%d%b%y")
    table = read(births, date_format="%d%b%y", century_start=1930)
    assert cells(table.columns[0]) == [serial(1962, 7, 4), serial(2000, 2, 29), serial(1985, 1, 1)]
    assert cells(read(one_column(["04JUL62"]), features=features_of(table)).columns[0]) == [
        serial(1962, 7, 4)
    ]
    assert cells(read(one_column(["04JUL12"]), date_format="%d%b%y").columns[0]) == [serial(2012, 7, 4)]
    assert "line 2" in refusal(one_column(["01/02/24"]), date_format="%d/%m/%Y")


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

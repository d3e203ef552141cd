"""Scoring reads each column as training did, or refuses it by name."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import TypeAdapter

from tests.party.tables.support import cells, features_of, one_column
from veilboost.boosting.binning import bin_columns
from veilboost.boosting.features import Feature
from veilboost.boosting.params import Params
from veilboost.frames import write_parquet
from veilboost.party.tables import DatasetConfig, read_table

STORED = TypeAdapter(tuple[Feature, ...])
TOWNS = ["Bern", "Genf", "Chur"] * 20


@pytest.fixture
def trained(read):
    """The features of a column, after a journey through a model part's header."""
    return lambda values, **settings: STORED.validate_json(
        STORED.dump_json(features_of(read(one_column(values), **settings)))
    )


def format_1(notation="plain", categories=None):
    return STORED.validate_json(
        json.dumps([{"name": "x", "categories": categories, "rare": [], "notation": notation}])
    )


@pytest.mark.parametrize(
    ("training", "settings", "batch", "expected"),
    [
        (["true", "false"], {}, ["1", "0.0", "NA"], ["true", "false", None]),
        (["Y", "N"], {}, ["TRUE", "no"], ["Y", "N"]),
        (["1", "0"], {}, ["True", "false"], [1, 0]),
        (TOWNS, {}, ["BERN", "Sion", "Chur"], ["Bern", "Sion", "Chur"]),
        (["007", "012"], {"categories": "x"}, ["7", "NA"], ["007", None]),
        (["7", "NA", "a", "b", "c"], {}, ["7", "NA"], ["7", "NA"]),
        (["31/01/2024"], {}, ["01/02/2024"], [45323]),
        (["01/31/2024"], {}, ["01/02/2024"], [45293]),
        (["01/31/2024"], {}, ["31/01/2024", "01/02/2024"], [45322, 45323]),
        (["20240131"], {"date_format": "%Y%m%d"}, ["20240201"], [45323]),
        (["1,234,567"], {}, ["1,234"], [1234]),
        (["1.234.567"], {}, ["12.500"], [12500]),
        (["1.234.567"], {}, ["12.5"], [12.5]),
        (["$5", "$6"], {}, ["7"], [7]),
        (["5", "-999"], {"missing": -999}, ["-999", "6"], [None, 6]),
        (["a", "b", "-"], {"missing_in": {"x": "-"}}, ["-", "a"], [None, "a"]),
        (["", ""], {}, ["anything"], [None]),
    ],
)
def test_a_batch_is_read_as_training_was(read, trained, training, settings, batch, expected):
    assert cells(read(one_column(batch), features=trained(training, **settings)).columns[0]) == expected


@pytest.mark.parametrize(
    ("training", "batch"),
    [
        (["5%", "6%"], ["0.05"]),
        (["0.05", "0.06"], ["5%"]),
        (["$5"], ["€5"]),
        (["1", "2"], ["true"]),
        (["20240131"], ["2024-01-31"]),
        (["2024-01-31"], ["20240131"]),
        (["3 days 06:00:00"], ["280800000000000"]),
        (["true", "false"] * 20, ["ja"]),
        (TOWNS, ["1", "2"]),
        (TOWNS, ["BE", "GE", "Chur"] * 20),
    ],
)
def test_a_batch_in_another_form_is_refused(refusal, trained, training, batch):
    assert "Column 'x'" in refusal(one_column(batch), features=trained(training))


@pytest.mark.parametrize(
    ("training", "batch"),
    [
        (TOWNS, ["Sion"] * 10),
        (TOWNS, ["Sion", "Bern", "Chur"] * 40),
        (["spring"] * 60, ["autumn"] * 60),
        ([f"Ann {number}" for number in range(60)], [f"Bob {number}" for number in range(60)]),
    ],
)
def test_new_categories_that_prove_nothing_are_scored(read, trained, training, batch):
    assert cells(read(one_column(batch), features=trained(training)).columns[0]) == batch


def test_other_columns_that_have_changed_their_form_cast_doubt(read, refusal):
    features = features_of(read("id;x;z\na;1.234,5;0,5\n"))
    assert "`decimal`" in refusal("id;x;z\na;1.125;0.5\n", features=features)
    mixed = features_of(read("id;x;z\na;1.234,5;0.5\n"))
    assert cells(read("id;x;z\na;1.125;0.5\n", features=mixed).columns[0]) == [1125]


def test_added_rounds_read_the_earlier_columns_as_the_model_did(read, trained):
    earlier = trained(["yes", "no"])
    table = read_table(read("id,x,new\na,1,5\nb,0,6\n").config, earlier=earlier)
    assert [cells(column) for column in table.columns] == [["yes", "no"], [5, 6]]


def test_features_of_format_1_read_as_before(read, refusal):
    assert cells(read(one_column(["1,5"]), features=format_1("decimal comma")).columns[0]) == [1.5]
    assert cells(
        read(one_column(["1/1/52"]), features=format_1("date"), date_format="%d/%m/%y").columns[0]
    ) == [55519]
    assert cells(read(one_column(["20240131"]), features=format_1(), date_format="%Y%m%d").columns[0]) == [
        20240132
    ]
    assert (
        cells(read(one_column(["A"] * 50), features=format_1(categories=["a", "b"])).columns[0]) == ["A"] * 50
    )
    assert "held numbers in training" in refusal(one_column(["5%"]), features=format_1())


@pytest.fixture
def from_frame(tmp_path):
    def from_frame(library, values, features=None):
        path = tmp_path / "frame.parquet"
        write_parquet(library.DataFrame({"id": range(len(values)), "x": values}), path, ["id"], "bank")
        return read_table(DatasetConfig(path=path), features)

    return from_frame


@pytest.mark.parametrize("days", [[400.5, 0.25], [-1.5, 20_000], [2**-20, 3]])
def test_durations_count_days_wherever_they_come_from(from_frame, read, days):
    spans = [timedelta(days=one) for one in days]
    features = features_of(from_frame(pd, spans))
    tables = [from_frame(pd, spans, features), read(one_column(map(pd.Timedelta, spans)), features=features)]
    tables += [from_frame(pl, pl.Series(spans, dtype=pl.Duration(unit)), features) for unit in ("us", "ns")]
    for table in tables:
        np.testing.assert_allclose(table.columns[0].values, days, rtol=0, atol=1e-6 / 86400)


def test_a_model_of_format_1_keeps_the_ticks_that_it_was_trained_on(from_frame):
    spans = pl.Series([timedelta(seconds=2)], dtype=pl.Duration("ms"))
    assert cells(from_frame(pl, spans).columns[0]) == [pytest.approx(2 / 86400)]
    assert cells(from_frame(pl, spans, format_1()).columns[0]) == [2000]


def test_periods_and_wide_integers(from_frame, tmp_path):
    months = pd.period_range("2024-01", periods=2, freq="M")
    for values in (months, months.astype(object)):
        assert cells(from_frame(pd, values).columns[0]) == [45292, 45323]
    assert cells(from_frame(pl, pl.Series([-5, 2**70], dtype=pl.Int128)).columns[0]) == [-5, 2**70]
    note = {"columns": [{"field_name": "x", "numpy_type": "period[M]"}]}
    path = tmp_path / "months.parquet"
    pl.DataFrame({"id": [1, 2], "x": months.asi8}).write_parquet(path, metadata={"pandas": json.dumps(note)})
    assert cells(read_table(DatasetConfig(path=path)).columns[0]) == [45292, 45323]


def test_the_table_of_training_is_scored_although_most_of_it_took_no_part(read):
    table = read(one_column(TOWNS + ["Sion"] * 100))
    features = bin_columns(table.take(np.arange(len(TOWNS))), Params(), table.columns).features
    assert cells(read_table(table.config, features).columns[0]) == cells(table.columns[0])

import gzip

import duckdb
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.party.tables.support import cells, contents, write_parquet
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.features import Feature
from veilboost.boosting.params import Params
from veilboost.cli.check import commands
from veilboost.party.tables import DatasetConfig, read_table
from veilboost.party.tables.check import check_dataset
from veilboost.party.tables.reader import column_names

WIDE = "id,a,b,c,w,y\n1,1,2,3,0.5,no\n2,4,5,6,2,yes\n"


def test_a_folder_of_shards_in_different_formats(tmp_path):
    (tmp_path / "1.csv").write_text("id,x,kind\n1,0.5,7\n")
    (tmp_path / "2.tsv.gz").write_bytes(gzip.compress(b"KIND\tID\tX\nb\t2\t1,5\n"))
    (tmp_path / "3.csv").write_text("id,x,kind\n")
    write_parquet(tmp_path / "4.parquet", "SELECT 3 AS id, NULL::DOUBLE AS x, 'c' AS kind")
    for other in ("_SUCCESS", ".1.csv", "README.md"):
        (tmp_path / other).write_text("no table")
    expected = {"id": ["1", "2", "3"], "x": [0.5, 1.5, None], "kind": ["7", "b", "c"]}
    assert contents(read_table(DatasetConfig(path=tmp_path))) == expected


def test_partition_folders_are_columns(tmp_path):
    folder = tmp_path / "above=no"
    write_parquet(folder / "region=far%20north" / "year=2023" / "part.parquet", "SELECT 1 AS id")
    write_parquet(folder / "region=south" / "year=2024" / "part.parquet", "SELECT 2 AS id")
    expected = {"id": ["1", "2"], "region": ["far north", "south"], "year": [2023, 2024]}
    assert contents(read_table(DatasetConfig(path=folder))) == expected


@pytest.mark.parametrize("order", [1, -1])
def test_shards_must_have_the_same_columns(tmp_path, order):
    (tmp_path / "a.csv").write_text("id,x\n1,1\n")
    (tmp_path / "b.csv").write_text("id,x,more\n2,2,2\n")
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"][::order]
    (problem,) = check_dataset(DatasetConfig(path=paths)).problems
    assert "a.csv has no column 'more'" in problem
    assert len(read_table(DatasetConfig(path=paths, exclude="more"))) == 2


def test_parquet_types_read_as_their_text_does(tmp_path, read):
    query = """SELECT 12345678901234567 AS id, 1.25::DECIMAL(5, 2) AS d, 3::UTINYINT AS n, true AS b,
        DATE '2024-01-31' AS day, TIMESTAMPTZ '2024-01-31 08:00:00+02' AS moment, 4.0::DOUBLE AS code"""
    config = DatasetConfig(path=write_parquet(tmp_path / "t.parquet", query), categories="code")
    text = "id,d,n,b,day,moment,code\n12345678901234567,1.25,3,True,2024-01-31,2024-01-31 06:00:00,4\n"
    assert contents(read_table(config)) == contents(read(text, categories="code"))


@pytest.mark.parametrize("value", ["7", "7::DOUBLE", "7::DECIMAL(9, 2)", "' 7'"])
def test_parquet_ids_are_text(tmp_path, value):
    path = write_parquet(tmp_path / "t.parquet", f"SELECT {value} AS id")
    assert read_table(DatasetConfig(path=path)).ids.tolist() == ["7"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT 1e17::DOUBLE AS id", "Store them as text"),
        ("SELECT 1 AS id, [1, 2] AS x", "`exclude`"),
        ("SELECT 1 AS id, 'inf'::DOUBLE AS x", "row 1 of"),
        ("SELECT 1 AS key", "no column 'id'"),
    ],
)
def test_parquet_that_cannot_be_used(tmp_path, query, cause):
    (problem,) = check_dataset(DatasetConfig(path=write_parquet(tmp_path / "t.parquet", query))).problems
    assert cause in problem


@pytest.mark.parametrize(
    ("name", "cause"), [("t.parquet", "Cannot read"), ("t.xls", "Save it as CSV"), ("t.xlsx", "Cannot read")]
)
def test_files_that_are_no_table(refusal, name, cause):
    assert cause in refusal(b"PK\x03\x04" * 10, name=name)


def test_an_address_of_another_kind_is_refused():
    with pytest.raises(ValueError, match="files are local or at s3://"):
        DatasetConfig(path="nosuchscheme://folder/data.csv")


def test_names_and_paths_stay_text(read):
    read("id,x\nother,1\n", name="it's/a1.csv")
    name = "x'); DROP TABLE cells0; -- \"?$1{}"
    table = read('id,"{}"\n1,2\n2,\'\n'.format(name.replace('"', '""')), name="it's/a[1]*.csv", missing="'")
    assert (table.columns[0].name, cells(table.columns[0])) == (name, [2, None])


@pytest.mark.parametrize(
    ("chosen", "features"),
    [({}, "abc"), ({"include": ["C", "a", "y"]}, "ac"), ({"exclude": "B"}, "ac")],
)
def test_choosing_columns(read, chosen, features):
    table = read(WIDE, label="y", weight="w", **chosen)
    assert [column.name for column in table.columns] == list(features)


@pytest.mark.parametrize("setting", ["include", "exclude", "categories", "label", "weight"])
def test_a_misspelt_column_is_refused(refusal, setting):
    assert f"'aa', which `{setting}` names. The nearest is 'a'" in refusal(WIDE, **{setting: "aa"})


def test_two_columns_of_one_name(read, refusal):
    assert "2 columns called 'x'" in refusal("id,x,x\n1,2,3\n")
    assert read("id,x,x\n1,2,3\n", exclude="x").columns == []
    assert [cells(column) for column in read("id,x,X\n1,2,3\n").columns] == [[2], [3]]


def test_scoring_finds_columns_by_name_and_reads_no_others(read, refusal):
    features = [Feature(name) for name in ("a", "b")]
    table = read("B,junk,ID,a\n2,1,p,1\n4,oops,q,3\n", features=features, label="y", weight="w", exclude="z")
    assert [(column.name, cells(column)) for column in table.columns] == [("a", [1, 3]), ("b", [2, 4])]
    assert "no column 'b', which the model uses" in refusal("id,a\n1,1\n", features=features)


def test_labels_and_extra_columns_on_request(read):
    content = "id,a,seen,y\n1,5,2024-01-31 00:00:01,no\n"
    table = read(content, label="y")
    config = table.config
    held_back = read(content, label="y", holdout_by="SEEN")
    assert [column.name for column in held_back.columns] == ["a"]
    assert cells(held_back.extras[0]) == [pytest.approx(45322 + 1 / 86400, abs=1e-9)]
    assert cells(read_table(config, [], labelled=True).labels[0]) == ["no"]


def test_a_base_margin_is_no_feature_and_is_read_in_scoring_too(read, refusal):
    table = read(WIDE, label="y", base_margin="W")
    assert [column.name for column in table.columns] == list("abc")
    rows, params = np.array([1, 0]), Params(objective="binary:logistic")
    assert table.targets(rows, params).base_margin.tolist() == [[2, 0.5]]
    assert read_table(table.config, []).base_margin(rows, 3).tolist() == [[2, 0.5]]
    assert "base margin 'w' is missing in line 2" in refusal("id,w\n1,\n", base_margin="w")
    with pytest.raises(OwnDataError, match="base margin"):
        read(WIDE, label="y", base_margin=["a", "b"]).targets(rows, params)


def test_constraints_ride_on_their_columns_and_count_in_the_fingerprint(read, refusal):
    directions, groups = (
        {"monotone_constraints": {"A": -1}},
        {"interaction_constraints": {"a": [0, 2], "b": 1}},
    )
    table = read(WIDE, include=["a", "b"], **directions, **groups)
    assert [(one.monotone, one.groups) for one in table.take(np.array([0]))] == [(-1, (0, 2)), (0, (1,))]
    assert len({read(WIDE, **chosen).fingerprint() for chosen in ({}, directions, groups)}) == 3
    assert "not trained on" in refusal(WIDE, exclude="a", **directions)


def test_ids_are_trimmed_and_normalised_text(read):
    table = read("\ufeffid,x\n e\u0301 ,1\n007,2\n7,3\nN1,4\n")
    assert table.ids.tolist() == ["é", "007", "7", "N1"]
    assert table.find(["7", "e\u0301\u00a0", "07", "\ud800"]).tolist() == [2, 0, -1, -1]


def test_repeated_ids_are_named_with_their_lines(tmp_path):
    (tmp_path / "a.csv").write_text('id,x\nb,"two\nlines"\na,p\n\n a,q\n')
    (tmp_path / "b.csv").write_text("id,x\na,r\n")
    report = check_dataset(DatasetConfig(path=tmp_path))
    assert report.repeated_ids == 1
    places = f"line 4 of {tmp_path / 'a.csv'}, line 6 of {tmp_path / 'a.csv'}, line 2 of {tmp_path / 'b.csv'}"
    assert f"'a' stands in {places}." in report.problems[0]


def test_a_blank_id_is_refused(refusal):
    assert "blank in line 3" in refusal("id,x\n1,1\n ,2\n")


@pytest.mark.parametrize("labels", [("0", "1"), ("no", "yes"), ("good", "bad")])
@pytest.mark.parametrize("gap", ["", "NA", "?"])
def test_a_missing_label_is_refused(refusal, labels, gap):
    assert "'y' is missing in line 3" in refusal(f"id,y\n1,{labels[0]}\n2,{gap}\n3,{labels[1]}\n", label="y")


def test_any_two_values_are_a_label(read):
    targets = read("id,y\n1,0\n2,0\n3,fraud\n", label="y").targets(
        np.array([2, 0]), Params(objective="binary:logistic")
    )
    assert targets.classes == ("0", "fraud") and targets.labels.tolist() == [[1, 0]]


def test_labels_and_weights_keep_double_precision(read):
    table = read("id,y,w\n1,1000000001.5,0.1\n", label="y", weight="w")
    targets = table.targets(np.array([0]), Params())
    assert targets.labels.tolist() == [[1000000001.5]] and targets.weights.tolist() == [0.1]


@pytest.mark.parametrize("weight", ["", "-1", "heavy"])
def test_a_bad_weight_is_refused(refusal, weight):
    assert "line 3" in refusal(f"id,w\n1,1\n2,{weight}\n", weight="w")


def test_the_fingerprint_follows_the_data_and_not_its_order(read):
    before = read("id,x,y\n1,a,1\n2,,0\n", label="y").fingerprint()
    assert read("id;x;y\n2;;0\n1;a;1\n", label="y").fingerprint() == before
    for changed in ("1,b,1\n2,,0", "1,a,0\n2,,1", "1,a,1\n3,,0"):
        assert read(f"id,x,y\n{changed}\n", label="y").fingerprint() != before


def test_a_table_knows_when_its_files_have_changed(tmp_path):
    (tmp_path / "a.csv").write_text(WIDE)
    config = DatasetConfig(path=tmp_path)
    table = read_table(config)
    assert table.is_current() and column_names(config) == ["id", *"abcwy"]
    (tmp_path / "b.csv").write_text(WIDE)
    assert not table.is_current()


def test_check_describes_every_column_and_every_problem(tmp_path):
    rows = ["a,1,1,2024-01-31,n,0,no", "a,,x,2024-02-01,n,0,no", "b,3,2,,s,0,yes", "c,4,3,,,0,no"]
    (tmp_path / "t.csv").write_text("\n".join(["id,age,bad,day,region,skip,y", *rows]))
    report = check_dataset(DatasetConfig(path=tmp_path, label="y", exclude="skip"))
    assert (report.rows, report.repeated_ids, len(report.problems)) == (4, 1, 2)
    assert [tuple(column.model_dump().values()) for column in report.columns] == [
        ("id", "id", "text", 0, "such as 'a', 'a'; 1 repeated"),
        ("age", "feature", "number", 0.25, "1 to 4"),
        ("bad", "feature", "unreadable", None, ""),
        ("day", "feature", "date", 0.5, "2024-01-31 to 2024-02-01"),
        ("region", "feature", "category", 0.25, "2 values, most often 'n', 's'"),
        ("skip", "unused", "", None, ""),
        ("y", "label", "category", 0, "positive is 'yes' (25.0% of rows), negative is 'no'"),
    ]


PIECES = [
    *b'", ; \t \n \r 1 .5 ,5 - NA id y e9 2024-01-31 /2/ \xff \x00 \xef\xbb\xbf \xc2\xa0'.split(b" "),
    b" ",
    b",",
]


@settings(max_examples=80, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(0, 70), st.integers(0, 3), st.sampled_from(PIECES)), max_size=4))
def test_a_damaged_file_is_read_or_its_problem_is_named(tmp_path, edits):
    content = bytearray(b'id,x,day,k,y\na,1.5,2024-01-31,"p q",0\nb,2,2024-02-01,r,1\nc,,,r,1\n')
    for start, length, piece in edits:
        content[start : start + length] = piece
    (tmp_path / "t.csv").write_bytes(content)
    report = check_dataset(DatasetConfig(path=tmp_path / "t.csv", label="y"))
    assert report.rows or report.problems
    assert not any("Cannot read" in problem or " in . " in problem for problem in report.problems)


def test_the_keys_that_sampling_follows_do_not_depend_on_the_order_of_the_file(tmp_path):
    keys = []
    for name, text, rows in [("a.csv", "id,y\n1,5\n2,6\n", [0, 1]), ("b.csv", "id,y\n2,6\n1,5\n", [1, 0])]:
        (tmp_path / name).write_text(text)
        table = read_table(DatasetConfig(path=tmp_path / name, label="y"))
        keys.append(table.targets(np.array(rows), Params()).keys.tolist())
    assert keys[0] == keys[1]
    assert len(set(keys[0])) == 2
    # Partners are told the samples, so a key must not follow from the IDs that take part.
    (tmp_path / "c.csv").write_text("id,y\n1,5\n2,6\n3,7\n")
    table = read_table(DatasetConfig(path=tmp_path / "c.csv", label="y"))
    assert not set(table.targets(np.array([0, 1]), Params()).keys.tolist()) & set(keys[0])


def test_a_withheld_column_is_never_a_feature(read):
    config = read(WIDE, label="y").config
    assert [one.name for one in read_table(config, withheld=[" B", "absent"]).columns] == list("acw")
    for asking, features in [(config.model_copy(update={"include": ("b",)}), None), (config, [Feature("b")])]:
        with pytest.raises(OwnDataError, match="a label among the features"):
            read_table(asking, features, withheld=["B"])


@pytest.mark.parametrize("as_parquet", [False, True])
def test_settings_take_effect_in_every_format(tmp_path, as_parquet):
    query = """FROM (VALUES (1, -999.9::FLOAT, TIMESTAMP '9999-12-31 23:59:59', -9, -9, 20240131,
        99999999::FLOAT), (2, 0.5, TIMESTAMP '2024-01-31', 5, 5, 20240201, 1))
        t(id, ratio, closed, months, balance, day, code)"""
    path = tmp_path / "table"
    duckdb.connect().execute(
        f"COPY ({query}) TO ? (FORMAT {'parquet' if as_parquet else 'csv'})", [str(path)]
    )
    missing = [-999.9, "9999-12-31", 99999999 if as_parquet else 1e8]
    config = DatasetConfig(path=path, missing=missing, missing_in={"MONTHS": -9}, date_format="%Y%m%d")
    expected = [[None, 0.5], [None, 45322], [None, 5], [-9, 5], [45322, 45323], [None, 1]]
    assert [cells(column) for column in read_table(config).columns] == expected


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"holdout_by": "aa"}, "which `holdout_by` names"),
        ({"holdout_by": "town"}, "has no order"),
        ({"holdout_by": "gap"}, "missing in line 3"),
        ({"monotone_constraints": {"town": 1}}, "no order to keep"),
        ({"interaction_constraints": {"a": 64}}, "0 to 63"),
        ({"missing_in": {"aa": 1}}, "which `missing_in` names"),
        ({"weight": "a", "categories": "a"}, "must hold numbers"),
    ],
)
def test_check_refuses_the_settings_that_a_job_does(refusal, tmp_path, settings, cause):
    message = refusal("id,a,town,gap\n1,1,Bern,1\n2,2,Genf,\n", **settings)
    assert cause in message
    assert check_dataset(DatasetConfig(path=tmp_path / "data.csv", **settings)).problems == [message]


def test_the_fingerprint_is_the_one_in_checkpoints_of_format_1(read):
    content = "id,a,day,town,flag,w,m,t,y\n1,1.5,31/01/2024,Bern,true,1,0.1,5,no\n"
    content += "b,,01/02/2024 06:30,,false,2,0,6,yes\n"
    chosen = {"label": "y", "weight": "w", "base_margin": "m", "monotone_constraints": {"a": 1}}
    assert (
        read(content, holdout_by="t", **chosen).fingerprint()
        == "05d3e384487c3bf102e649154952334d52ea84eaa18537d4514886793a9590b5"
    )
    for old, new in [("true,1", "true,3"), (",0.1,", ",0.2,"), (",5,", ",7,")]:
        assert (
            read(content.replace(old, new), holdout_by="t", **chosen).fingerprint()
            != read(content, holdout_by="t", **chosen).fingerprint()
        )


def test_somebody_who_is_not_in_the_table_has_missing_values(read):
    (column,) = read("id,x\na,1\nb,2\n").take(np.array([1, -1]))
    assert cells(column) == [2, None] and column.values.dtype == np.float32


def test_the_command_checks_a_hold_out_column(tmp_path):
    (tmp_path / "t.csv").write_text("id,town\n1,Bern\n")
    result = CliRunner().invoke(commands, [str(tmp_path / "t.csv"), "--holdout-by", "town", "--json"])
    assert result.exit_code == 1 and "has no order" in result.output

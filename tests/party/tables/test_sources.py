"""Databases, buckets, Delta tables, workbooks and SAS files, against real servers and real writers."""

import json
import sys
import threading
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from deltalake import DeltaTable, write_deltalake
from pydantic import ValidationError

from tests.boosting.oracle import TOLERANCE
from tests.extent import FULL
from tests.party.tables.stores import PASSWORD
from tests.party.tables.support import contents, features_of
from tests.servers import HUB, Proxy, eventually
from veilboost.boosting.errors import OwnDataError
from veilboost.mpc.stopping import StoppedError, StopSignal
from veilboost.party.config import PartyConfig
from veilboost.party.tables import DatasetConfig, read_table, reader
from veilboost.party.tables.check import check_dataset
from veilboost.party.tables.sources import arrow, buckets
from veilboost.services.api import LookupRequest

TABLE = pl.DataFrame({"id": ["a", "b", "c"], "x": [1, 2, 3], "part": ["p", "p", "q"]})


def table_of(settings, **more):
    return read_table(DatasetConfig(**settings | more))


def problem(settings, **more):
    with pytest.raises(OwnDataError) as caught:
        table_of(settings, **more)
    return caught.value.detail


def write_book(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, int(row != ["Loans"]), row)  # A title stands further left.
    return {"path": path}


@pytest.fixture
def sources(tmp_path, postgres, minio):
    """Stores a frame in every kind of source. `columns` are its types in PostgreSQL."""

    def store(frame, columns):
        name = tmp_path.name
        frame.write_csv(tmp_path / "t.csv")
        frame.write_parquet(tmp_path / "t.parquet")
        postgres.run(f"CREATE TABLE {name} ({columns})")
        with (tmp_path / "t.csv").open() as rows:
            postgres.run(f"COPY {name} FROM STDIN CSV HEADER", rows)
        minio.store.put(f"{name}/files/0.csv", frame[:9].write_csv().encode())
        minio.store.put(f"{name}/files/1.csv", frame[9:].write_csv().encode())
        write_deltalake(tmp_path / "delta", frame)
        write_deltalake(f"s3://lake/{name}/delta", frame, storage_options=minio.options)
        words = pl.col(pl.Boolean).cast(pl.String)  # SAS has no truth values.
        pyreadstat.write_sas7bdat(frame.with_columns(words), tmp_path / "t.sas7bdat")
        return {
            **{kind: {"path": tmp_path / kind} for kind in ("t.csv", "t.parquet", "t.sas7bdat", "delta")},
            "excel": write_book(tmp_path / "t.xlsx", rows=[frame.columns, *frame.rows()]),
            "postgres": postgres.dataset(f"SELECT * FROM {name}"),
            "s3": minio.dataset(f"{name}/files"),
            "s3-delta": minio.dataset(f"{name}/delta"),
        }

    return store


def test_every_source_gives_the_same_table(sources):
    random, rows = np.random.default_rng(0), 300
    drawn = {
        "amount": (random.integers(0, 10**7, rows) / 1000).tolist(),
        "ratio": random.normal(size=rows).tolist(),
        "visits": random.integers(-5, 5, rows).tolist(),
        "opened": [date(1950, 1, 1) + timedelta(days) for days in random.integers(0, 30000, rows).tolist()],
        "seen": [
            datetime(2024, 1, 1) + timedelta(minutes=one) for one in random.integers(0, 10**6, rows).tolist()
        ],
        "active": (random.random(rows) < 0.5).tolist(),
        "city": random.choice(["Köln", "007", "a,b", "NA"], rows).tolist(),
        "nothing": [None] * rows,
    }
    gaps = {name: [None if random.random() < 0.2 else one for one in own] for name, own in drawn.items()}
    frame = pl.DataFrame({"id": 10**12 + np.arange(rows), **gaps}, schema_overrides={"nothing": pl.Float64})
    columns = "id numeric(20, 2), amount numeric, ratio float8, visits int2, opened date, seen timestamp, "
    stored = sources(frame, columns + "active bool, city text, nothing int")
    where = "amount > 1000.5 AND opened < '2020-01-01' AND (active OR city = 'Köln')"
    kept = frame.filter(
        pl.col("amount") > 1000.5,
        pl.col("opened") < date(2020, 1, 1),
        pl.col("active") | (pl.col("city") == "Köln"),
    )
    expected = table_of(stored["t.csv"])
    for kind, settings in stored.items():
        assert table_of(settings).fingerprint() == expected.fingerprint(), kind
        scored = read_table(DatasetConfig(**settings, where=where), features_of(expected))
        assert sorted(scored.ids) == kept["id"].cast(pl.String).to_list(), kind


def test_every_source_gives_xgboosts_model(cluster, sources):
    frame, expected = pl.DataFrame(cluster.people.tables["telco"]), cluster.people.xgboost_scores()
    stored = sources(frame, "id text, telco_first int, telco_second numeric")
    for kind in stored if FULL else ["postgres"]:
        datasets, settings = list(cluster.datasets), stored[kind]
        datasets[1] = cluster.offer("telco", "source", settings.pop("path"), **settings)
        job = cluster.train(datasets, model=f"from-{kind.removeprefix('t.')}")
        assert job.state == "succeeded", (kind, job.error)
        assert cluster.scores(job.model, datasets) == pytest.approx(expected, abs=TOLERANCE), kind


def test_postgresqls_own_types(postgres):
    columns = """'6bb30235-d7ad-4b2c-b534-04f5485231b0'::uuid AS id, 1.234::numeric AS n,
        'NaN'::numeric AS gap, '1,5' AS comma, interval '400 days 12 hours' AS age,
        '1900-01-01 06:00+06'::timestamptz AS moment, 'ab'::char(4) AS padded,
        1::money AS cash, 'infinity'::date AS until, ARRAY[1] AS list"""
    settings, refused = postgres.dataset(f"SELECT {columns};"), ["cash", "until", "list"]
    assert contents(table_of(settings, exclude=refused)) == {
        "id": ["6bb30235-d7ad-4b2c-b534-04f5485231b0"],
        **{"n": [np.float32(1.234)], "gap": [None], "comma": [1.5], "age": [400.5], "moment": [2]},
        "padded": ["ab"],
    }
    for name, said in zip(refused, ["Cast it", "column 9 has an infinite date", "holds lists"], strict=True):
        assert said in problem(settings, include=name)
    long = "12345678901234567891"
    assert table_of(postgres.dataset(f"SELECT {long}::numeric AS id")).ids.tolist() == [long]


def test_a_withheld_label_stays_withheld_when_a_join_repeats_it(postgres):
    config = DatasetConfig(**postgres.dataset("SELECT 1 AS id, 2 AS x, 0 AS y, 0 AS y"))
    assert [column.name for column in read_table(config, withheld=["y"]).columns] == ["x"]


def test_another_driver_is_loaded_by_name(postgres, monkeypatch):
    import adbc_driver_postgresql

    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    settings = postgres.dataset("SELECT 1 AS id")
    assert len(table_of(settings, options={"driver": adbc_driver_postgresql._driver_path()})) == 1
    assert "Could not load `nothing`" in problem(settings, options={"driver": "nothing"})


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("pg_terminate_backend(pg_backend_pid())", "terminating connection"),
        ("1 / (i - 30000) > 0", "division by zero"),
        ("nothing", '"nothing" does not exist'),
    ],
)
def test_a_query_that_fails_in_mid_read_gives_no_table(postgres, fault, said):
    # The rows before the fault fill more than one of the driver's batches.
    columns = f"i AS id, repeat('x', 700) AS x, CASE WHEN i = 30000 THEN {fault} END AS y"
    assert said in problem(postgres.dataset(f"SELECT {columns} FROM generate_series(1, 40000) i"))


def while_sleeping(postgres, act):
    """A query that stalls after many rows, at which `act` is called."""
    sleeping = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE '%{}%'"
    mark = f"stall_{id(act)}"
    threading.Thread(
        target=lambda: eventually(lambda: int(postgres.run(sleeping.format(mark)))) and act()
    ).start()
    return (
        f"SELECT i AS id, CASE WHEN i = 9000 THEN pg_sleep(60) END AS {mark} FROM generate_series(1, 9999) i"
    )


def test_a_link_that_is_cut_or_down_gives_no_table(postgres):
    proxy = Proxy(postgres.address)
    settings = postgres.dataset(while_sleeping(postgres, proxy.close), proxy.address)
    assert "server closed the connection" in problem(settings)
    assert "Connection refused" in problem(settings)


def test_a_stop_cancels_the_query(postgres):
    signal = StopSignal()
    with signal.heeded(), pytest.raises(StoppedError):
        table_of(postgres.dataset(while_sleeping(postgres, signal.set)))


def test_too_many_rows_are_refused_without_reading_them_all(postgres, monkeypatch):
    for module in (reader, arrow):
        monkeypatch.setattr(module, "MAX_ROWS", 1000)
    endless = "SELECT generate_series(1, 1e12::int8) AS id, repeat('x', 999) AS x"
    assert "may have 1,000 rows" in problem(postgres.dataset(endless))


@pytest.mark.parametrize(
    "settings",
    [
        {"path": "postgresql://risk:hunter/2@127.0.0.1/db", "query": "SELECT 1"},
        {"path": "postgresql://127.0.0.1/db?sslmode=require&password=hunter", "query": "SELECT 1"},
        {"path": "s3://lake", "options": {"aws_secret_access_key": "hunter"}},
    ],
)
def test_a_config_holds_no_secret(settings):
    with pytest.raises(ValidationError, match="the environment or a file") as caught:
        DatasetConfig(**settings)
    assert "hunter" not in str(caught.value)


def test_a_secret_comes_from_beside_the_config_or_the_environment(tmp_path, postgres, monkeypatch):
    dataset = postgres.dataset("SELECT 1 AS id") | {"options": {"password": {"file": "password"}}}
    PartyConfig(name="bank", listen="127.0.0.1:1", datasets={"d": dataset}).write(tmp_path / "party.toml")
    (tmp_path / "password").write_text(PASSWORD + "\n")
    assert check_dataset(PartyConfig.load(tmp_path / "party.toml").datasets["d"]).rows == 1
    options = {"password": {"env": "RISK"}}
    assert "variable RISK, which is empty" in problem(dataset, options=options)
    monkeypatch.setenv("RISK", PASSWORD)
    assert len(table_of(dataset, options=options)) == 1


def test_a_secret_that_a_driver_quotes_reaches_nobody(cluster, postgres):
    settings = postgres.dataset("SELECT 1 AS id")
    settings["options"] = settings["options"] | {"sslmode": settings["options"]["password"]}
    job = cluster.train(
        [cluster.datasets[0], cluster.offer("telco", "source", settings.pop("path"), **settings)]
    )
    assert job.error.message.startswith("telco cannot use its data set: a source that cannot be read;")
    assert 'invalid sslmode value: "***"' in cluster.owner("telco").job(job.id).error
    for member in ("bank", "telco", HUB):
        stored = b"".join(path.read_bytes() for path in (cluster.root / member).rglob("*") if path.is_file())
        assert b"s3cr" not in stored
        assert (postgres.address.encode() in stored) == (member == "telco")


def test_lookups_follow_a_database_and_outlast_it(cluster, trained, postgres):
    postgres.run("CREATE TABLE live AS SELECT 'person-1' AS id, 1 AS shop_first, 1 AS shop_second")
    proxy = Proxy(postgres.address)
    settings = postgres.dataset("TABLE live", proxy.address)
    source = cluster.offer("shop", "live", settings.pop("path"), refresh_seconds=0.1, **settings)
    request = LookupRequest(model="shared", datasets=(*cluster.datasets[:2], source), ids=["person-2"])

    def matched():
        return cluster.api.lookup(request).rows[0].matched

    assert not matched()
    postgres.run("UPDATE live SET id = 'person-2'")
    eventually(matched)
    proxy.close()
    eventually(lambda: matched() and "cannot look for changes" in cluster.log("shop"))
    assert matched()


def test_a_source_is_asked_when_that_is_due_and_read_when_it_differs(postgres, minio):
    def is_current(table, seconds):
        config = table.config.model_copy(update={"refresh_seconds": seconds})
        table.version.is_superseded(config)
        eventually(lambda: all(thread.name != "watch" for thread in threading.enumerate()))
        return table.is_current()

    postgres.run("CREATE TABLE watched AS SELECT 1 AS id, 1 AS x")
    minio.store.put("watched/a.csv", b"id,x\n1,1\n")
    tables = [table_of(postgres.dataset("TABLE watched")), table_of(minio.dataset("watched"))]
    assert all(is_current(table, 0) for table in tables)
    postgres.run("UPDATE watched SET x = 2")
    minio.store.put("watched/a.csv", b"id,x\n1,2\n")
    assert all(is_current(table, 300) and not is_current(table, 0) for table in tables)


def test_a_bucket_is_read_as_a_folder_is(minio, monkeypatch):
    monkeypatch.setattr(buckets, "_PIECE_BYTES", 5)
    objects = {
        "t/r=a b/1.csv": "id,x\n1,1",
        "t/r=c/2.csv": "id,x\n2,2\n",
        "t/_SUCCESS": "",
        "t2/3.csv": "id\n4\n4\n",
    }
    for key, text in objects.items():
        minio.store.put(f"folders/{key}", text.encode())
    assert contents(table_of(minio.dataset("folders/t/"))) == {
        "id": ["1", "2"],
        "x": [1, 2],
        "r": ["a b", "c"],
    }
    assert table_of(minio.dataset("folders/t/*/2*.csv")).ids.tolist() == ["2"]
    assert "line 2 of s3://lake/folders/t2/3.csv" in problem(minio.dataset("folders/t2/3.csv"))
    assert "There is nothing at s3://lake/folders/t3" in problem(minio.dataset("folders/t3"))
    assert "403" in problem(minio.dataset("folders/t", access_key_id="nobody"))


def test_an_object_that_is_replaced_while_it_is_copied_gives_no_table(minio, monkeypatch):
    minio.store.put("replaced.csv", b"id,x\n1,1\n")
    monkeypatch.setattr(buckets, "check_stop", lambda: minio.store.put("replaced.csv", b"id,x\n1,2\n2,2\n"))
    assert "still being written" in problem(minio.dataset("replaced.csv"))


def test_a_delta_table_has_its_current_rows_alone(tmp_path):
    write_deltalake(tmp_path, TABLE, partition_by="part")
    before = table_of({"path": tmp_path})
    assert before.is_current()
    DeltaTable(tmp_path).delete("id = 'a'")
    assert not before.is_current() and sorted(table_of({"path": tmp_path}).ids) == ["b", "c"]
    next(tmp_path.glob("part=q/*")).unlink()
    assert "Cannot read" in problem({"path": tmp_path})


def test_rows_in_a_deletion_vector_are_gone(tmp_path):
    """The library writes none, so the commit is made here. Its bitmap holds the rows 1 and 3."""
    write_deltalake(tmp_path, pl.DataFrame({"id": list("abcde"), "x": range(5)}))
    log, features = tmp_path / "_delta_log", ["deletionVectors"]
    [add] = (
        one["add"]
        for one in map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
        if "add" in one
    )
    bitmap = "^Bg9^0rr910000000000iXQKl0rr91000315c8Xg0rri4"
    vector = {"storageType": "i", "pathOrInlineDv": bitmap, "sizeInBytes": 36, "cardinality": 2}
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    actions = (
        {"protocol": protocol | {"readerFeatures": features, "writerFeatures": features}},
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": add | {"deletionVector": vector}},
    )
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    assert sorted(table_of({"path": tmp_path}).ids) == ["a", "c", "e"]


@pytest.mark.parametrize("key", ["", "/t/part=p", "/t/*/*.parquet"])
def test_the_files_of_a_delta_table_in_a_bucket_are_refused(minio, key):
    write_deltalake("s3://lake/d/t", TABLE, partition_by="part", mode="ignore", storage_options=minio.options)
    assert "s3://lake/d/t is a Delta table" in problem(minio.dataset(f"d{key}"))
    minio.store.put("d/beside.csv", b"id\n1\n")
    assert len(table_of(minio.dataset("d/*.csv"))) == 1


def test_a_sheet_as_people_keep_it(tmp_path):
    rows = [[], ["Loans"], [], ["ID", "x", "day", None, "code"], [7, 1.5, date(1900, 3, 1), "see me", 1], []]
    rows += [
        ["008", "$1,200.25", "1900-03-02", None, "A"],
        *([row, row] for row in range(10, 1100)),
        [9, "n/a"],
    ]
    book = write_book(tmp_path / "t.xlsx", notes=[], loans=rows, twice=[*rows[:7], [7]])
    found = contents(
        table_of(book, sheet="Loans", categories="code", where="x < 10 OR x > 1100 OR x IS NULL")
    )
    assert found == {
        "id": ["7", "008", "9"],
        "x": [1.5, 1200.25, None],
        "day": [61, 62, None],
        "code": ["1", "A", None],
    }
    assert "has the sheets 'notes', 'loans', 'twice'" in problem(book)
    assert "no ID column" in problem(book, sheet="notes")
    assert f"row 5 of {book['path']}, row 8 of" in problem(book, sheet="twice", categories="code")


@pytest.mark.parametrize(
    ("name", "library", "extra"), [("t.xlsx", "fastexcel", "excel"), ("t.sas7bdat", "polars", "sas")]
)
def test_a_file_that_is_cut_and_a_missing_extra_are_named(tmp_path, monkeypatch, name, library, extra):
    path, frame = tmp_path / name, pl.DataFrame({"id": range(3000)})
    frame.write_excel(path) if extra == "excel" else pyreadstat.write_sas7bdat(frame, path)
    path.write_bytes(path.read_bytes()[:-4096])
    assert f"Cannot read {path}" in problem({"path": path})
    monkeypatch.setitem(sys.modules, library, None)
    assert f"pip install '.[{extra}]'" in problem({"path": path})

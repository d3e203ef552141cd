"""Which files are read, in which version, and up to which size."""

import gzip
import os
import threading

import pytest

from tests.party.tables.support import cells, contents, write_parquet
from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables import DatasetConfig, files, read_table, reader
from veilboost.party.tables.cells import Cells
from veilboost.party.tables.check import check_dataset


def problem(path, **limits):
    (found,) = check_dataset(DatasetConfig(path=path), **limits).problems
    return found


def test_every_data_file_of_a_folder_is_read_whatever_its_name(tmp_path):
    write_parquet(tmp_path / "000000_0", "SELECT 1 AS id, 'a' AS x")
    (tmp_path / "part-1").write_bytes(gzip.compress(b"id,x\n2,b\n"))
    (tmp_path / "part-2.csv").touch()
    (tmp_path / "part-3.txt").write_text('id,x\n3,"The \\"Blue\\", \\"Red\\""\n')
    assert contents(read_table(DatasetConfig(path=tmp_path))) == {
        "id": list("123"),
        "x": ["a", "b", 'The "Blue", "Red"'],
    }


@pytest.mark.parametrize(
    "name", ["more.xlsx", "notes.txt", "_2024.csv", "_temporary/0/part.csv", "b.csv.part"]
)
def test_a_file_that_may_hold_rows_is_refused_by_name(tmp_path, name):
    (tmp_path / "a.csv").write_text("id,x\n1,1\n")
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("2,2\n")
    assert name.partition("/")[0] in problem(tmp_path)


@pytest.mark.parametrize("path", ["year=2024", "*/*.parquet"])
def test_a_part_of_a_delta_table_is_refused(tmp_path, path):
    write_parquet(tmp_path / "year=2024" / "part.parquet", "SELECT 1 AS id")
    (tmp_path / "_delta_log").mkdir()
    assert "is a Delta table" in problem(tmp_path / path)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_file_that_changes_between_two_passes_is_read_afresh(tmp_path, monkeypatch, in_place):
    rows = [f'{row},"{row:,}",{row}\n' for row in range(1001)]
    path, load = tmp_path / "t.csv", Cells.load
    path.write_text("".join(["id,x,z\n", *rows]))
    before = path.stat()

    def load_and_change(*arguments):
        monkeypatch.setattr(Cells, "load", load)
        loaded, target = load(*arguments), path if in_place else tmp_path / "new"
        target.write_text("".join(["id,x,z\n", *reversed(rows)]))
        os.utime(target, ns=(before.st_atime_ns, before.st_mtime_ns))
        target.replace(path)
        return loaded

    monkeypatch.setattr(Cells, "load", load_and_change)
    found = contents(read_table(DatasetConfig(path=path, decimal=".")))
    assert found["x"] == found["z"] == list(map(int, found["id"]))


def test_a_file_that_is_being_written_is_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CUT_QUIET_SECONDS", 60)
    with (tmp_path / "t.csv").open("w") as stream:
        print("id,x\na,8", end="", file=stream, flush=True)
        threading.Timer(0.2, print, ["4"], {"file": stream, "flush": True}).start()
        assert cells(read_table(DatasetConfig(path=tmp_path)).columns[0]) == [84]


def test_a_whole_version_stays_current_until_the_next_is_whole(read):
    table = read("id,x\na,84\n")
    for content, current in [("", True), ("id,x\na,3", True), ("id,x\na,32\n", False)]:
        table.config.path[0].write_text(content)
        assert table.is_current() == current


def test_files_that_never_settle_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "PATIENCE_SECONDS", 0)
    (tmp_path / "a").write_text("id\n1\n")
    with pytest.raises(OwnDataError, match="keep changing"):
        files.read_settled(
            DatasetConfig(path=tmp_path), lambda seen: (tmp_path / str(len(seen.files))).touch()
        )


@pytest.mark.parametrize("name", ["t.parquet", "t.csv", "t.csv.gz"])
def test_too_many_rows_are_refused_before_any_is_loaded(tmp_path, monkeypatch, name):
    path, text = tmp_path / name, ("id,x\n" + "".join(f"{row},1\n" for row in range(1000))).encode()
    path.write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    if name.endswith("parquet"):
        write_parquet(path, "SELECT i AS id, 1 AS x FROM range(1000) t(i)")
    monkeypatch.setattr(reader, "MAX_ROWS", 1000)
    assert len(read_table(DatasetConfig(path=path))) == 1000
    monkeypatch.delattr(Cells, "load")
    assert "`max_memory_gib`" in problem(path, max_bytes=100_000)
    monkeypatch.setattr(reader, "MAX_ROWS", 999)
    assert "may have 999 rows" in problem(path)

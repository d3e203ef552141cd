"""Which files make up a data set, and whether they hold one whole version of it."""

import glob
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar
from urllib.parse import unquote

from veilboost.boosting.errors import OwnDataError
from veilboost.mpc.stopping import check_stop
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.text import normalise

T = TypeVar("T")
Form = Literal["text", "parquet", "excel", "sas", "delta", "query"]

UNREADABLE = "a file that cannot be read"
CHANGING = "files that keep changing"
PASS_OVER = "If the file is no part of the table, move it, or set `path` to a pattern such as folder/*.csv."

# How long a file must have been left alone: one that ends as a whole file does, and one that does not.
QUIET_SECONDS = 0.2
CUT_QUIET_SECONDS = 5.0
# How long to wait for files to settle, and to keep a whole version in place of one that seems cut.
PATIENCE_SECONDS = 60.0

_OTHER_FORMATS = re.compile(r".*\.(xlsb?|ods|zip|bz2|xz|zst|jsonl?|feather|orc|avro)", re.IGNORECASE)
_NO_DATA = re.compile(r"(\.|~\$).*|(readme|license)(\..*)?|.*\.(md|crc|md5|sha\d+)|_[^=]*", re.IGNORECASE)
_TABLE = re.compile(r".*\.([ct]sv(\.gz)?|parquet|pq)", re.IGNORECASE)
_SUFFIXES: dict[str, Form] = {".xlsx": "excel", ".xlsm": "excel", ".sas7bdat": "sas"}

DELTA_LOG = "_delta_log"
# Such a table keeps its deleted rows in its files, and only its log says which they are.
LOGS = {
    DELTA_LOG: "Delta table, whose files still hold deleted rows. Name its whole folder, and use `where`",
    ".hoodie": "Hudi table, whose files still hold deleted rows. Export its current rows to Parquet or CSV",
}


@dataclass(frozen=True)
class File:
    """`partition` holds the cells that folders such as `region=north` give to every row."""

    path: Path
    form: Form
    is_gzipped: bool = False
    size: int = 0
    seems_cut: bool = False
    modified: float = 0
    identity: tuple[int, int] = (0, 0)
    partition: dict[str, str] = field(default_factory=dict)
    address: str | None = None  # Where it came from, if it is not the owner's local file.

    def __str__(self) -> str:
        return self.address or str(self.path)


@dataclass
class Version:
    """A data set's files at one moment. It changes when one is added, removed, replaced or written."""

    files: list[File]

    def wait(self, cut_seconds: float) -> float:
        """For how much longer the files must be left alone."""
        # Parquet shows by its footer that it is whole, but more parts may follow it.
        doubtful = [
            one for one in self.files if one.seems_cut or one.form != "parquet" or len(self.files) > 1
        ]
        quiet = [
            (cut_seconds if one.seems_cut else QUIET_SECONDS, time.time() - one.modified) for one in doubtful
        ]
        return max((seconds - age for seconds, age in quiet if age > -seconds), default=0)

    def is_superseded(self, config: DatasetConfig) -> bool:
        now = find_files(config)
        cut = [any(one.seems_cut for one in version.files) for version in (self, now)]
        return now != self and (cut != [False, True] or now.wait(PATIENCE_SECONDS) <= 0)


def read_settled(config: DatasetConfig, read: Callable[[Version], T]) -> T:
    """Read files that have been left alone, and again if they changed meanwhile."""
    deadline, reads = time.monotonic() + PATIENCE_SECONDS, 0
    while reads < 2 or time.monotonic() < deadline:
        version, reads = find_files(config), reads + 1
        settled = time.monotonic() + version.wait(CUT_QUIET_SECONDS)
        while (unchanged := find_files(config) == version) and time.monotonic() < settled:
            check_stop()
            time.sleep(0.05)
        try:
            if unchanged and (result := read(version), find_files(config))[1] == version:
                return result
        except OwnDataError:
            if find_files(config) == version:
                raise
    raise OwnDataError(CHANGING, f"{config.path[0]} is still being written. Try again later.")


def find_files(config: DatasetConfig) -> Version:
    files = []
    for given in config.files:
        try:
            if given.is_file():
                found = [_file(given, {})]
            elif (given / DELTA_LOG).is_dir():  # Each commit adds a file to the log.
                log = (given / DELTA_LOG).stat()
                found = [File(given, "delta", modified=log.st_mtime, identity=(log.st_ino, log.st_ctime_ns))]
            else:
                paths = [given] if given.exists() else sorted(map(Path, glob.glob(str(given))))
                found = [file for path in paths for file in _files_in(path, {}, path == given)]
        except OSError as error:
            raise OwnDataError(UNREADABLE, f"Cannot read {error.filename}: {error.strerror}.") from error
        if not found:
            raise OwnDataError(
                UNREADABLE, f"There is no file or folder {given} with data. Check the data set's `path`."
            )
        files += found
    return Version(files)


def _files_in(path: Path, partition: dict[str, str], named: bool) -> list[File]:
    if path.name == "_temporary" and any(one.is_file() for one in path.rglob("*")):
        raise OwnDataError(
            UNREADABLE, f"{path} shows that the export is not finished. Wait for it, or repeat it."
        )
    if not named and _NO_DATA.fullmatch(path.name):
        if path.name.startswith("_") and _TABLE.fullmatch(path.name):
            raise OwnDataError(
                UNREADABLE, f"{path} may be a part of the table. If it is, rename it. {PASS_OVER}"
            )
        return []
    if not path.is_dir():
        return [_file(path, partition)]
    name, equals, value = path.name.partition("=")
    if equals and not named:
        value = "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        partition = partition | {normalise(unquote(name)): value}
    return [file for child in sorted(path.iterdir()) for file in _files_in(child, partition, False)]


def refuse_table_formats(files: list[File], config: DatasetConfig) -> None:
    folders = {
        folder for one in files if one.path not in config.path for folder in one.path.absolute().parents
    }
    for folder in sorted(folders):
        for log, kind in LOGS.items():
            if os.path.isdir(folder / log):
                raise OwnDataError(UNREADABLE, f"{folder} is a {kind}.")


def _file(path: Path, partition: dict[str, str]) -> File:
    if _OTHER_FORMATS.fullmatch(path.name) or not path.is_file():
        raise OwnDataError(
            UNREADABLE, f"{path} is in a format that is not read. Save it as CSV or Parquet. {PASS_OVER}"
        )
    with path.open("rb", buffering=0) as stream:
        state, start = os.fstat(stream.fileno()), stream.read(4)
        stream.seek(max(state.st_size - 4, 0))
        end = stream.read(4)
    parquet = start == b"PAR1" or (bool(start) and path.suffix.lower() in (".parquet", ".pq"))
    gzipped = start.startswith(b"\x1f\x8b")
    whole = end == b"PAR1" if parquet else gzipped or end.rstrip(b"\0").endswith((b"\n", b"\r"))
    identity = state.st_ino, state.st_ctime_ns
    form = _SUFFIXES.get(path.suffix.lower(), "parquet" if parquet else "text")
    cut = not whole and form in ("parquet", "text")  # The others' readers refuse a file that is cut.
    return File(path, form, gzipped, state.st_size, cut, state.st_mtime, identity, partition)

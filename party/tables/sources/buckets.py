"""Files on S3-compatible storage. They are copied to a private folder, and read there as any files are."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from veilboost.boosting.errors import OwnDataError
from veilboost.mpc.stopping import check_stop
from veilboost.party.tables.cells import TOO_LARGE
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.files import CHANGING, DELTA_LOG, LOGS, UNREADABLE, File, find_files
from veilboost.party.tables.sources.access import reading
from veilboost.party.tables.sources.watching import Watched

if TYPE_CHECKING:
    from obstore import ObjectMeta

# Plain HTTP is used only where the owner's own endpoint asks for it.
STORE_OPTIONS = {"allow_http": "true"}
_PIECE_BYTES = 8 << 20  # A request may take 30 s.


class _Objects(Watched):
    def _stamp_now(self, config: DatasetConfig) -> object:
        with _bucket(config) as bucket:
            return bucket.objects()


@contextmanager
def fetched(config: DatasetConfig) -> Iterator[Watched]:
    with TemporaryDirectory(prefix="veilboost-") as folder:
        with _bucket(config) as bucket:
            objects = bucket.objects()
            if objects[0][0].startswith(f"{bucket.log}/"):
                files = [File(Path(), "delta", address=config.address)]
            else:
                files = _copies(config, bucket.copy(objects, Path(folder, bucket.name)), folder)
        yield _Objects(files, objects)


def _copies(config: DatasetConfig, path: Path, folder: str) -> list[File]:
    def addressed(text: object) -> str:
        return str(text).replace(f"{folder}/", "s3://")

    try:
        files = find_files(config.model_copy(update={"path": (path,)})).files
    except OwnDataError as error:
        raise OwnDataError(error.kind, addressed(error.detail)) from None
    return [replace(file, address=addressed(file)) for file in files]


@contextmanager
def _bucket(config: DatasetConfig) -> Iterator["_Bucket"]:
    assert config.address
    with reading(config, config.address, "s3") as options:
        yield _Bucket(config.address, options)


class _Bucket:
    def __init__(self, address: str, options: dict[str, str]) -> None:
        from obstore.store import S3Store

        self._address = address
        self.name, _, path = address.removeprefix("s3://").partition("/")
        self.path = PurePosixPath(path)
        self.log = self.path / DELTA_LOG
        settings: Any = STORE_OPTIONS | options
        self._store = S3Store(self.name, config=settings)

    def objects(self) -> list[tuple[str, int, str | None]]:
        """The key, size and ETag of each of the data set's objects. A Delta table's are those of its log."""
        from obstore.exceptions import PermissionDeniedError

        # Keys that open a folder alone may not ask for an object of its name.
        with suppress(FileNotFoundError, PermissionDeniedError):
            if self.path.name and (one := self._store.head(str(self.path)))["size"]:
                return _described([one])
        if log := self._under(self.log):
            return _described(log)
        fixed = PurePosixPath(re.sub(r"[^/]*[*?[].*", "", str(self.path)))
        found = self._under(fixed)
        wanted = [
            one
            for one in found
            if len(parts := one["path"].split("/")) >= len(self.path.parts)
            and all(map(fnmatchcase, parts, self.path.parts))
        ]
        if not wanted:
            raise OwnDataError(
                UNREADABLE, f"There is nothing at {self._address}. Check the data set's `path`."
            )
        self._refuse_table_formats(fixed, found, wanted)
        return _described(wanted)

    def copy(self, objects: list[tuple[str, int, str | None]], folder: Path) -> Path:
        """Returns the `path` of the copy."""
        if (size := sum(size for _, size, _ in objects)) > shutil.disk_usage(folder.parent).free:
            raise OwnDataError(
                TOO_LARGE, f"{self._address} holds {size:,} bytes. Name fewer files, or a larger TMPDIR."
            )
        for key, size, _ in objects:
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            with (folder / key).open("wb") as stream:
                for start in range(0, size, _PIECE_BYTES):
                    check_stop()
                    stream.write(self._store.get_range(key, start=start, end=min(start + _PIECE_BYTES, size)))
        if self.objects() != objects:
            raise OwnDataError(CHANGING, f"{self._address} is still being written. Try again later.")
        return folder / self.path

    def _under(self, folder: PurePosixPath) -> list["ObjectMeta"]:
        """An empty object holds no rows, and may stand for a folder."""
        return [one for one in self._store.list("/".join(folder.parts)).collect() if one["size"]]

    def _refuse_table_formats(
        self, folder: PurePosixPath, found: list["ObjectMeta"], wanted: list["ObjectMeta"]
    ) -> None:
        from obstore.exceptions import BaseError

        holders = {above for one in wanted for above in PurePosixPath(one["path"]).parents}
        for log, kind in LOGS.items():
            for above in folder.parents:
                with suppress(BaseError):  # The owner's keys may open this folder alone.
                    found = found + self._under(above / log)
            logs = {
                above for one in found for above in PurePosixPath(one["path"]).parents if above.name == log
            }
            for table in sorted(holders & {one.parent for one in logs}):
                raise OwnDataError(UNREADABLE, f"s3://{self.name / table} is a {kind}.")


def _described(objects: list["ObjectMeta"]) -> list[tuple[str, int, str | None]]:
    return sorted((one["path"], one["size"], one["e_tag"]) for one in objects)

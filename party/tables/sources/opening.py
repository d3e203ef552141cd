"""From a data set's settings to one version of it, and from that to its shards."""

from collections.abc import Callable
from typing import TypeVar

from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.delimited import TextShard, find_layout
from veilboost.party.tables.files import Version, read_settled, refuse_table_formats
from veilboost.party.tables.parquet import ParquetShard
from veilboost.party.tables.shards import MALFORMED, FileShard, Scan
from veilboost.party.tables.sources import buckets, databases, formats

T = TypeVar("T")


def read_version(config: DatasetConfig, read: Callable[[Version], T]) -> T:
    def read_files(version: Version) -> T:
        refuse_table_formats(version.files, config)
        return read(version)

    if config.query:
        return read(databases.Answer())
    if config.address:
        with buckets.fetched(config) as version:
            return read(version)
    return read_settled(config, read_files)


def open_shards(scan: Scan, version: Version) -> list[FileShard]:
    if isinstance(version, databases.Answer):
        return [version.fetch(scan)]
    shards: list[FileShard] = []
    for file in version.files:
        if file.form != "text":
            shards.append(_READERS[file.form](scan, file))
        elif layout := find_layout(file, scan.config):
            shards.append(TextShard(scan, file, layout))
        elif file.path in scan.config.path or (not shards and file is version.files[-1]):
            raise OwnDataError(MALFORMED, f"{file} is empty. Export it again.")
    return shards


_READERS = {"parquet": ParquetShard, "excel": formats.excel, "sas": formats.sas, "delta": formats.delta}

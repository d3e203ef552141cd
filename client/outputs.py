"""Writing a result where the caller wants it."""

import os
from collections.abc import Iterable
from pathlib import Path

from veilboost.datasets import Dataset, File, Tables
from veilboost.errors import InputError
from veilboost.party.config import PartyConfig
from veilboost.services.files import replacing


def check_output(path: File, tables: Tables | None = None, configs: Iterable[Path] = ()) -> None:
    """Refuse a path that cannot be written, before a job spends time on it.

    It may not harm `tables`, nor the key or the data sets of a party whose config is among `configs`.
    """
    target = Path(path).resolve()
    if _is_stream(Path(path)):
        return
    if target.is_dir():
        raise InputError(f"{path} is a folder; name a file in it")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is missing or read-only")
    inputs = [(party, file) for party, table in (tables or {}).items() for file in Dataset.of(table).files]
    for config in configs:
        party = PartyConfig.load(config)
        shared = [file for dataset in party.datasets.values() for file in dataset.files]
        inputs += [(party.name, file) for file in (config, party.key, *shared)]
    for owner, file in inputs:
        if target.exists() and (target == file.resolve() or target.match(str(file))):
            raise InputError(
                f"{path} is one of {owner}'s inputs, and would be overwritten; name another file"
            )
        if file.resolve() in target.parents and (target.exists() or target.suffix.lower() == ".csv"):
            raise InputError(f"{path} would be read as part of {owner}'s table; write it outside {file}")


def save(pieces: Iterable[bytes], path: File, configs: Iterable[Path]) -> None:
    """A file is written whole or not at all, and only its owner can read it."""
    check_output(path, configs=configs)
    target = Path(path)
    if _is_stream(target):
        with target.open("wb") as stream:
            stream.writelines(pieces)
    else:
        with replacing(target.resolve()) as draft, draft.open("wb") as file:
            file.writelines(pieces)


def _is_stream(path: Path) -> bool:
    return path.exists() and not (path.is_file() or path.is_dir())

"""One model of a local federation as plain bytes, which is how an estimator is pickled."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Literal, TypedDict

from veilboost.errors import InputError
from veilboost.local.federation import LocalFederation
from veilboost.model import Model
from veilboost.services.files import private_folder, write_file

_KEPT = ("members/.cards/*", "members/*/*.toml", "members/*/*.pem", "members/*/state/*.db")


class Snapshot(TypedDict):
    """It holds every party's part, and so gives away as much as the plain model would."""

    version: Literal[1]
    model: str
    files: dict[str, bytes]


def take_snapshot(model: Model) -> Snapshot:
    assert isinstance(model.federation, LocalFederation)
    root = model.federation.folder
    for party in model.parties:
        model.own_part(party)  # raises unless the party holds it
    patterns = (*_KEPT, *(f"members/*/state/{folder}/{model.id}.*" for folder in ("models", "split_counts")))
    files = {path.relative_to(root).as_posix(): _read(path) for one in patterns for path in root.glob(one)}
    return Snapshot(version=1, model=model.id, files=files)


def restore_snapshot(snapshot: Snapshot) -> Model:
    """The model, in a new temporary federation."""
    if snapshot["version"] != 1:
        raise InputError("this model was saved by a later release; upgrade Veilboost")
    federation = LocalFederation()
    for name, content in snapshot["files"].items():
        path = federation.folder / name
        private_folder(path.parent)
        write_file(path, content)
    return federation.model(snapshot["model"])


def _read(path: Path) -> bytes:
    if path.suffix != ".db":
        return path.read_bytes()
    with closing(sqlite3.connect(path)) as database:  # its server may be writing
        return database.serialize()

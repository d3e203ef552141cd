"""A caller's frames and files as data sets in the configs of local parties."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from veilboost.datasets import Dataset
from veilboost.errors import InputError
from veilboost.frames import library_of, write_parquet
from veilboost.local.folder import Folder
from veilboost.party.config import SharedDataset
from veilboost.services.files import private_folder

_FRAMES = "frames"
# A later table is read as the earlier one was, but has rows of its own.
_NOT_INHERITED = {"path", "query", "options", "partners", "leaders"}


class Offers:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.held = Counter[str]()  # the PARTY/DATASET names that calls are using now

    def settings_of(self, source: str) -> dict[str, Any]:
        party, _, name = source.partition("/")
        dataset = self._folder.datasets(party).get(name)
        return dataset.model_dump(exclude=_NOT_INHERITED, exclude_defaults=True) if dataset else {}

    def frame_folder(self, party: str) -> Path:
        return self._folder.members / party / _FRAMES

    def describe(self, party: str, table: Dataset, settings: Mapping[str, Any]) -> SharedDataset:
        """A frame is copied into its party's folder. Files are read where they are."""
        if table.path:
            return SharedDataset.model_validate({**settings, "path": table.path})
        if not library_of(table.source):
            raise InputError(
                f"{party}'s table is a {type(table.source).__name__}; give a pandas or Polars frame, or paths"
            )
        path = private_folder(self.frame_folder(party)) / f"{secrets.token_hex(8)}.parquet"
        dataset = SharedDataset.model_validate({**settings, "path": path})
        typed = write_parquet(table.source, path, dataset.id, party)
        added = [
            name for name in typed if name not in (*dataset.key_columns, dataset.weight, *dataset.categories)
        ]
        return dataset.model_copy(update={"categories": (*dataset.categories, *added)})

    def add(self, party: str, dataset: SharedDataset) -> str:
        name = hashlib.sha256(repr(dataset).encode()).hexdigest()[:12]
        if name not in (datasets := self._folder.datasets(party)):
            self._folder.set_datasets(party, datasets | {name: dataset})
        self.held[f"{party}/{name}"] += 1
        return f"{party}/{name}"

    def tidy(self, needed: Collection[str], remembered: Collection[str]) -> None:
        """Drop each data set that is not held or `needed`. Of those `remembered`, the settings stay."""
        needed = {*needed, *+self.held}
        wanted = {*needed, *remembered}
        for party in self._folder.parties():
            datasets = self._folder.datasets(party)
            kept = {name: one for name, one in datasets.items() if f"{party}/{name}" in wanted}
            if len(kept) < len(datasets):
                self._folder.set_datasets(party, kept)
            copies = {
                file.name for name, one in kept.items() if f"{party}/{name}" in needed for file in one.files
            }
            for path in self.frame_folder(party).glob("*.parquet"):
                if path.name not in copies:
                    path.unlink()

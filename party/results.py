"""What jobs leave at a party for its owner to fetch."""

import json
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from veilboost.boosting.disclosure.codebook import Code
from veilboost.party.tables.scores import ScoreSheet, json_chunks
from veilboost.services.comparison import METRICS_FILE, HeldOutMetrics
from veilboost.services.errors import ServiceError
from veilboost.services.files import private_folder, replacing, write_file
from veilboost.services.names import checked_name
from veilboost.services.wire import pieces

SCORE_FILES = ("scores.csv", "scores.json")
_SHEET, _VALIDATION = "scores.npz", "validation.json"
_BATCHES = ".batches-"
_FORMS = {_SHEET: SCORE_FILES, _VALIDATION: (METRICS_FILE, _VALIDATION)}


class Results:
    def __init__(self, party: str, state: Path) -> None:
        self._party = party
        self._root = private_folder(state / "results")

    def save(self, job: str, file: str, data: bytes) -> None:
        write_file(private_folder(self._folder(job)) / checked_name(file), data)

    def save_scores(self, job: str, sheets: Iterable[ScoreSheet]) -> None:
        """Stored once, and written as CSV or JSON when fetched. They take the place of the batches."""
        _SheetFile(self._party, self._folder(job) / _SHEET).write(sheets)
        self._drop_batches(job)

    def batches(self, job: str, mark: str) -> "Batches":
        """Of the tables that have this mark. Those of any others are dropped."""
        self._drop_batches(job, but=(folder := self._folder(job) / (_BATCHES + mark)))
        return Batches(self._party, folder)

    def files(self, job: str) -> list[str]:
        stored = sorted(path.name for path in self._folder(job).glob("[!.]*"))
        return [name for file in stored for name in _FORMS.get(file, [file])]

    def read(self, job: str, file: str) -> Iterator[bytes]:
        if file not in (files := self.files(job)):
            offered = ", ".join(files) or "nothing"
            raise ServiceError(
                "not_found", f"{self._party} has no {file[:70]!r} for job {job}; it has {offered}"
            )
        sheets = _SheetFile(self._party, self._folder(job) / _SHEET)
        parts: Iterator[bytes]
        match file:
            case "scores.csv":
                parts = chain.from_iterable(one.csv_chunks(not number) for number, one in enumerate(sheets))
            case "scores.json":
                parts = json_chunks(sheets)
            case "metrics.json":
                whole = (self._folder(job) / _VALIDATION).read_bytes()
                parts = iter([HeldOutMetrics.model_validate_json(whole).model_dump_json().encode()])
            case _:
                parts = iter([(self._folder(job) / file).read_bytes()])
        return (piece for part in parts for piece, _ in pieces(part))

    def drop(self, job: str) -> None:
        if self._folder(job).exists():
            shutil.rmtree(self._folder(job))

    def _folder(self, job: str) -> Path:
        return self._root / checked_name(job)

    def _drop_batches(self, job: str, but: Path | None = None) -> None:
        for folder in set(self._folder(job).glob(_BATCHES + "*")) - {but}:
            shutil.rmtree(folder)


class Batches:
    """The finished batches of a scoring job, which a later attempt need not score again."""

    def __init__(self, party: str, folder: Path) -> None:
        self._party, self._folder = party, folder

    def __len__(self) -> int:
        return len(list(self._folder.glob("*.npz")))

    def __iter__(self) -> Iterator[ScoreSheet]:
        return chain.from_iterable(map(self._file, range(len(self))))

    def add(self, sheet: ScoreSheet) -> None:
        private_folder(self._folder.parent)
        self._file(len(self)).write([sheet])

    def _file(self, number: int) -> "_SheetFile":
        return _SheetFile(self._party, self._folder / f"{number}.npz")


class _SheetFile:
    """The arrays of each sheet but the first have its number behind their names."""

    def __init__(self, party: str, path: Path) -> None:
        self._party, self._path = party, path

    def write(self, sheets: Iterable[ScoreSheet]) -> None:
        private_folder(self._path.parent)
        with replacing(self._path) as draft, ZipFile(draft, "w") as archive:
            for number, sheet in enumerate(sheets):
                about = {"version": 2, "id_name": sheet.id_name, "names": sheet.names, "ids": list(sheet.ids)}
                text = np.frombuffer(json.dumps(about | {"codes": sheet.codes}).encode(), np.uint8)
                for name, array in (("about", text), ("values", sheet.values), ("chosen", sheet.chosen)):
                    with archive.open(f"{name}{number or ''}.npy", "w", force_zip64=True) as file:
                        np.save(file, array)

    def __iter__(self) -> Iterator[ScoreSheet]:
        (sheet, count) = self._first
        yield sheet
        yield from (self._read(str(number))[0] for number in range(1, count))

    @cached_property
    def _first(self) -> tuple[ScoreSheet, int]:
        return self._read("")

    def _read(self, number: str) -> tuple[ScoreSheet, int]:
        """With the number of sheets."""
        try:
            with np.load(self._path) as stored:
                about, values = json.loads(stored["about" + number].tobytes()), stored["values" + number]
                sheet = ScoreSheet(about["id_name"], about["ids"], tuple(about["names"]), values)
                if about["version"] > 1:
                    codes = list(map(Code._make, about["codes"]))
                    sheet = replace(sheet, codes=codes, chosen=list(stored["chosen" + number]))
                return sheet, sum(name.startswith("about") for name in stored)
        except (BadZipFile, EOFError, KeyError, ValueError):
            raise ServiceError(
                "storage", f"{self._party}'s scores of this job are damaged; score again"
            ) from None

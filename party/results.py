"""What jobs leave at a party for its owner to fetch."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from veilboost.boosting.disclosure.codebook import Code
from veilboost.party.tables.scores import ScoreSheet
from veilboost.services.comparison import METRICS_FILE, HeldOutMetrics
from veilboost.services.errors import ServiceError
from veilboost.services.files import private_folder, replacing, write_file
from veilboost.services.names import checked_name
from veilboost.services.wire import pieces

SCORE_FILES = ("scores.csv", "scores.json")
_SHEET, _VALIDATION = "scores.npz", "validation.json"
_FORMS = {_SHEET: SCORE_FILES, _VALIDATION: (METRICS_FILE, _VALIDATION)}


class Results:
    def __init__(self, party: str, state: Path) -> None:
        self._party = party
        self._root = private_folder(state / "results")

    def save(self, job: str, file: str, data: bytes) -> None:
        write_file(private_folder(self._folder(job)) / checked_name(file), data)

    def save_scores(self, job: str, sheet: ScoreSheet) -> None:
        """Stored once, and written as CSV or JSON when fetched."""
        about = {"version": 2, "id_name": sheet.id_name, "names": sheet.names, "ids": list(sheet.ids)}
        text = json.dumps(about | {"codes": sheet.codes}).encode()
        with replacing(private_folder(self._folder(job)) / _SHEET) as draft, draft.open("wb") as file:
            np.savez(file, about=np.frombuffer(text, np.uint8), values=sheet.values, chosen=sheet.chosen)

    def files(self, job: str) -> list[str]:
        stored = sorted(path.name for path in self._folder(job).glob("[!.]*"))
        return [name for file in stored for name in _FORMS.get(file, [file])]

    def read(self, job: str, file: str) -> Iterator[bytes]:
        if file not in (files := self.files(job)):
            offered = ", ".join(files) or "nothing"
            raise ServiceError(
                "not_found", f"{self._party} has no {file[:70]!r} for job {job}; it has {offered}"
            )
        match file:
            case "scores.csv":
                parts = self._sheet(job).csv_chunks()
            case "scores.json":
                parts = iter([self._sheet(job).as_json()])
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

    def _sheet(self, job: str) -> ScoreSheet:
        try:
            with np.load(self._folder(job) / _SHEET) as stored:
                about = json.loads(stored["about"].tobytes())
                sheet = ScoreSheet(about["id_name"], about["ids"], tuple(about["names"]), stored["values"])
                if about["version"] == 1:
                    return sheet
                return replace(
                    sheet, codes=list(map(Code._make, about["codes"])), chosen=list(stored["chosen"])
                )
        except (BadZipFile, EOFError, KeyError, ValueError):
            raise ServiceError(
                "storage", f"{self._party}'s scores of job {job} are damaged; score again"
            ) from None

"""Guarding the table of a scoring attempt, and reporting the drift of what it scores."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.data import Column
from veilboost.boosting.disclosure.codebook import aliases
from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.prediction import Scores
from veilboost.party.attempt import PartyAttempt
from veilboost.party.drift.guards import broken_columns
from veilboost.party.drift.profiles import FEWEST_ROWS, Bins, Profile, profiles_of
from veilboost.party.models import StoredPart
from veilboost.party.tables import Table
from veilboost.party.tables.text import name_positions, shown
from veilboost.services.metrics import DRIFT

_REFERENCE_ROWS = 1000
_WINDOW_ROWS = 1000
_MOST_SHOWN = 20


class DriftMonitor:
    def __init__(self, attempt: PartyAttempt, model: StoredPart) -> None:
        self._attempt, self._records, self._header = attempt, attempt.party.drift, model.header
        self._model, self._part = model.header.spec.id, model.part
        self._dataset = attempt.spec.datasets[attempt.links.index].partition("/")[2]
        self._seen = {feature.name: frozenset(feature.seen) for feature in model.part.used_features}
        self._aliases = aliases(model.part)
        self._profiles: dict[str, dict[str, Profile]] = {
            "columns": model.header.trained_profiles,
            "scores": {},
        }
        self._unreported = 0
        self._find_reference(())

    def guard(self, table: Table) -> None:
        """Call it before anything of the table is sent."""
        job, [dataset] = self._attempt.spec.id, self._attempt.admission.datasets
        names = [column.name for column in table.columns]
        unguarded = {names[position] for name in dataset.accept for position in name_positions(name, names)}
        broken = broken_columns(table.columns, self._header.table_profiles)
        with self._records.editing(self._model) as record:
            accepted = record.accepted.get(self._dataset, {}).items()
            if accepted and len(table) >= FEWEST_ROWS:  # A column that has been mended is guarded again.
                record.accepted[self._dataset] = dict(accepted & {(one.column, one.kind) for one in broken})
            new = [
                one
                for one in broken
                if (one.column, one.kind) not in accepted and one.column not in unguarded
            ]
            new = new[:_MOST_SHOWN]  # The owner accepts only what it was shown.
            record.refused.pop(job, None)
            if new:
                record.refused[job] = self._dataset, {one.column: one.kind for one in new}
        if new:
            raise OwnDataError(
                "a column is far from what training saw",
                "".join(f"Column {shown(one.column)} {one.detail}. " for one in new)
                + f"Export the table again. If it is right, run `veilboost owner accept {job}`, or name the "
                "column in the `accept` setting (`--accept` in `veilboost local predict`).",
            )

    def observe(self, columns: Sequence[Column], rows: NDArray[np.intp], scores: Scores | None) -> None:
        """`columns` hold the job's rows. Those at -1 are people whom this party lacks, and do not count."""
        names = self._part.score_names if scores else ()
        outputs = [Column(name, scores.values[scores.names.index(name)]) for name in names if scores]
        spec, present = self._attempt.spec, rows >= 0
        if spec.kind == "score":
            self._find_reference(outputs if len(rows) >= _REFERENCE_ROWS else ())
        bins = {
            (group, one.name): profile.bins(one, self._seen.get(one.name, ()))[present]
            for group, found in (("columns", columns), ("scores", outputs))
            for one in found
            if (profile := self._profiles[group].get(one.name))
        }
        if spec.kind == "score":
            self._report(bins)
            return
        earlier = self._records.windows.get(spec.id, {})
        window = self._records.windows[spec.id] = {
            key: np.concatenate([earlier.get(key, new[:0]), new])[-_WINDOW_ROWS:] for key, new in bins.items()
        }
        # Due by all the rows, so that the time taken does not show whether this party knows a person.
        self._unreported += len(rows)
        if not earlier or self._unreported >= FEWEST_ROWS:
            self._unreported = 0
            self._report(window)
            self._find_reference(())

    def _find_reference(self, outputs: Sequence[Column]) -> None:
        """Training opens no row's score, so later scores are compared with the first large batch."""
        if self._attempt.is_label_party and not self._profiles["scores"]:
            with self._records.editing(self._model) as record:
                self._profiles["scores"] = record.scores = record.scores or profiles_of(outputs)

    def _report(self, bins: dict[tuple[str, str], Bins]) -> None:
        attempt, report = self._attempt, dict[str, dict[str, dict[str, float]]]()
        for (group, name), found in bins.items():
            if len(found):
                figures = self._profiles[group][name].figures(found)
                report.setdefault(group, {})[name] = {"rows": len(found), **figures}
                labels = self._model, self._dataset, attempt.spec.kind, self._label(group, name)
                for figure, gauge in DRIFT.items():
                    gauge.labels(*labels).set(figures.get(figure, np.nan))
        if report:
            attempt.summarise(drift=report)

    def _label(self, group: str, name: str) -> str:
        """Metrics need no token, so they hold no name of a column or class."""
        if group == "columns":
            return self._aliases[name]
        names = self._part.score_names
        return "score" if len(names) == 1 else f"score-{names.index(name)}"

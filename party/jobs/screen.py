"""Telling the label party how well each column alone predicts its label."""

from collections.abc import Iterator

import numpy as np

from veilboost.boosting.errors import OwnDataError
from veilboost.boosting.params import Params
from veilboost.boosting.screening import MAX_COLUMNS, Figures, ScreeningNeeds, ScreeningPlan, screen
from veilboost.party.aliases import column_aliases
from veilboost.party.alignment import Alignment
from veilboost.party.attempt import PartyAttempt
from veilboost.party.policy import check_minimum, refusal
from veilboost.party.tables import Table
from veilboost.services.screening import SCREENING_FILE, ScreenedColumn, Screening
from veilboost.services.specs import ScreenSpec
from veilboost.services.steps import Disclosed, Step


def steps(attempt: PartyAttempt, spec: ScreenSpec) -> Iterator[Step]:
    config, [dataset] = attempt.config, attempt.admission.datasets
    yield from attempt.open(None)
    alignment = Alignment(attempt)
    table, names = alignment.table, [column.name for column in alignment.table.columns]
    if len(names) > MAX_COLUMNS:
        raise refusal(config, f"it screens at most {MAX_COLUMNS:,} columns at once; offer them in parts")
    if attempt.is_label_party:
        _check_label(table)
    aliases = column_aliases(config, attempt.party.identity.key, dataset, names)
    rows = (yield from alignment.rows())[:]
    check_minimum(config, "min_common_rows", len(rows), "common rows")
    check_minimum(config, "min_metric_rows", len(rows), "rows behind a metric")
    targets = table.targets(rows, Params(objective="binary:logistic")) if attempt.is_label_party else None

    own = ScreeningNeeds.of(len(names), config.policy.min_metric_rows)
    attempt.audit.reveal("padded column count", "everyone")
    yield own
    plan = attempt.expect(ScreeningPlan)
    if len(plan.needs) != len(spec.parties) or plan.needs[attempt.links.index] != own:
        raise attempt.bad_plan()
    attempt.accept(plan, plan.estimate.party_memory_bytes, rows=len(rows), max_bin=spec.max_bin)
    found = screen(attempt.new_session(), plan, dict(zip(aliases, table.take(rows), strict=True)), targets)
    report = Disclosed(cost=attempt.cost())  # on record before anyone can fetch it
    if targets:
        result = _result(spec, plan, found, dict(zip(aliases, names, strict=True)))
        attempt.party.results.save(spec.id, SCREENING_FILE, result.model_dump_json().encode())
    attempt.done = True
    yield report


def _check_label(table: Table) -> None:
    """On the whole table, so that a refusal says nothing of who takes part."""
    if table.labels and [len(np.unique(label.values)) for label in table.labels] != [2]:
        raise OwnDataError(
            "screening needs one label with two values",
            "Screening needs one label with two values. Offer a data set whose `label` is such a flag, like "
            "whether an amount is above its median.",
        )


def _result(
    spec: ScreenSpec, plan: ScreeningPlan, found: list[dict[str, Figures]], own_names: dict[str, str]
) -> Screening:
    columns = [
        ScreenedColumn(
            party=party,
            alias=f"{party}.{alias}",
            name=own_names[alias] if party == spec.label_party else None,
            **figures._asdict(),
        )
        for party, by_alias in zip(spec.parties, found, strict=True)
        for alias, figures in by_alias.items()
    ]
    columns.sort(key=lambda column: -(column.information_value or 0))
    notes = [
        "Too few people stand behind a class, by weight, for the parties' min_metric_rows. So no column has "
        "an information value or an AUC."
    ] * any(column.auc is None for column in columns)
    return Screening(job=spec.id, rows=plan.rows, columns=columns, notes=notes)

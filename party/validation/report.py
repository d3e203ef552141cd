"""A validation as one HTML file that needs nothing else."""

from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from veilboost.boosting.data import Targets
from veilboost.boosting.plans import TrainingPlan
from veilboost.party.tables import Table
from veilboost.party.validation import tables
from veilboost.party.validation.result import Validation
from veilboost.services.pages.charts import Chart, Line, by_round
from veilboost.services.pages.templates import templates
from veilboost.services.specs import TrainSpec

_TEMPLATES = templates(Path(__file__).parent)


def render(
    validation: Validation, spec: TrainSpec, plan: TrainingPlan, table: Table, targets: Targets
) -> str:
    return _TEMPLATES.get_template("report.html").render(
        validation=validation,
        spec=spec,
        plan=plan,
        columns=table.columns,
        config=table.config,
        positive=targets.classes[1] if targets.classes and not spec.params.multiclass else None,
        tables=tables,
        release=version("veilboost"),
        charts=_charts(validation, spec),
        made=datetime.now(UTC),
    )


def _charts(validation: Validation, spec: TrainSpec) -> list[Chart]:
    models = [
        ("together", validation.joint, "first"),
        (f"{validation.label_party} alone", validation.alone, "second"),
    ]
    charts = []
    if validation.joint.roc:
        lines = [Line("chance", [(0, 0), (1, 1)], "guide dashed")]
        lines += [Line(name, curves.roc, style) for name, curves, style in models]
        charts.append(Chart("ROC curve", "false positive rate", "true positive rate", lines))

    values = [value for _, curves, _ in models for point in curves.calibration for value in point]
    lines = [Line("perfect", [(min(values, default=0),) * 2, (max(values, default=1),) * 2], "guide dashed")]
    lines += [Line(name, curves.calibration, f"{style} dotted") for name, curves, style in models]
    multiclass = spec.params and spec.params.multiclass
    axes = (
        ("probability of the likeliest class", "share right") if multiclass else ("mean score", "mean label")
    )
    charts.append(Chart("Calibration, in tenths by score", *axes, lines))

    lines = [
        Line(f"{name}, {rows}", by_round(losses), f"{style} {dashes}")
        for name, curves, style in models
        for rows, losses, dashes in (("held out", curves.holdout, ""), ("training", curves.train, "dashed"))
    ]
    return [*charts, Chart("Learning curves", "round", validation.learning_metric, lines, rounds=True)]

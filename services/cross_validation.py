"""What a cross-validation showed. It stays with the label party, unless that party releases its metrics."""

# mypy: disable-error-code="prop-decorator"

from collections.abc import Sequence
from statistics import fmean, pstdev
from typing import Any, Literal

from pydantic import BaseModel, Field, computed_field

from veilboost.boosting.params import RANKING_METRICS, Params
from veilboost.services.comparison import Table, aligned

CV_FILE = "cv.json"
_JUDGING = ("early_stopping_rounds", "eval_metric")


class Trial(BaseModel):
    """Of one parameter set."""

    params: dict[str, Any] = Field(description="What it changes of the job's parameters.")
    history: dict[str, list[float | None]] = Field(
        description="As xgboost.cv gives it: a value for each round, under keys like test-logloss-mean."
    )
    folds: dict[str, list[float]] = Field(description="Each fold's metrics in the last of those rounds.")

    @staticmethod
    def of(params: dict[str, Any], rounds: Sequence[Sequence[dict[str, float]]]) -> "Trial":
        """From each round's metrics in each fold. One that some fold lacks is left out."""
        history: dict[str, list[float | None]] = {}
        folds = {}
        for key in rounds[-1][0]:
            name = key.replace("holdout-", "test-")
            found = [
                [fold[key] for fold in one] if all(key in fold for fold in one) else [] for one in rounds
            ]
            if found[-1]:
                folds[name] = found[-1]
                history[f"{name}-mean"] = [fmean(values) if values else None for values in found]
                history[f"{name}-std"] = [pstdev(values) if values else None for values in found]
        return Trial(params=params, history=history, folds=folds)

    @computed_field
    @property
    def rounds(self) -> int:
        """After early stopping, the best round."""
        return max(map(len, self.history.values()))


class CrossValidation(BaseModel):
    version: Literal[1] = 1
    params: Params
    fold_rows: tuple[int, ...]
    trials: list[Trial] = Field(description="In the order asked. Until the job ends, those that are done.")
    notes: list[str]
    inputs: str = Field(description="Stands for the parties' tables, so that a job can go on from these.")
    private_params: dict[str, Any] = Field(
        default={}, exclude=True, description="Those that a local federation moved to its parties' configs."
    )

    @computed_field
    @property
    def metric(self) -> str:
        """What sets are compared by: the last `eval_metric`, or the objective's default."""
        found = list(self.trials[0].folds)
        asked = [key for name in self.params.eval_metric if (key := f"test-{name}") in found]
        return (asked or found)[-1]

    @property
    def higher_is_better(self) -> bool:
        return self.metric.removeprefix("test-") in RANKING_METRICS

    @computed_field
    @property
    def scores(self) -> list[float]:
        """Each set's mean of that metric."""
        return [fmean(trial.folds[self.metric]) for trial in self.trials]

    @property
    def best(self) -> Trial:
        """Of equal ones, the first."""
        return self.trials[self.scores.index((max if self.higher_is_better else min)(self.scores))]

    @computed_field
    @property
    def best_params(self) -> dict[str, Any]:
        """For training the best set on all rows, for as many rounds as it kept."""
        chosen = self.params.model_dump(mode="json", exclude_defaults=True) | self.best.params
        chosen |= {"rounds": self.best.rounds, **self.private_params}
        return {name: value for name, value in chosen.items() if name not in _JUDGING}

    @property
    def headline(self) -> str:
        which = f", the best of {len(self.trials)} sets" * (len(self.trials) > 1)
        return (
            f"{self.metric} is {_spread(self.best.folds[self.metric])} over {len(self.fold_rows)} folds of "
            f"{sum(self.fold_rows):,} rows, with {settings_text(self.best_params)}{which}."
        )

    def table(self) -> Table:
        """A row for each set, with means and standard deviations over the folds."""
        names, best = list(self.trials[0].folds), self.best
        rows = [
            [
                f"{number}{' *' * (trial is best)}",
                str(trial.rounds),
                *(_spread(trial.folds[name]) for name in names),
                settings_text(trial.params),
            ]
            for number, trial in enumerate(self.trials, 1)
        ]
        return [["Set", "Rounds", *names, "Parameters"], *rows]

    def __repr__(self) -> str:
        return "\n".join([self.headline, *aligned(self.table()), *self.notes])

    __str__ = __repr__


def _spread(values: list[float]) -> str:
    return f"{fmean(values):#.4g} ± {pstdev(values):#.2g}"


def settings_text(params: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())

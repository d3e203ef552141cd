"""Each round's metrics, and early stopping."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from veilboost.boosting.evaluation.means import Linear, Sums, aggregate
from veilboost.boosting.evaluation.ranking import rank_classes
from veilboost.boosting.evaluation.rounding import LARGEST, POINT, Aggregate, open_rounded
from veilboost.boosting.margins import Margins
from veilboost.boosting.metrics import Activation, Metric
from veilboost.boosting.objectives.base import Objective
from veilboost.boosting.plans import TrainingPlan
from veilboost.mpc.bits import Bits
from veilboost.mpc.gathering import Gathering
from veilboost.mpc.rings import WIDE
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Shared

_NOISE = 2.0**-62  # Rounding can part two equal sums by this much.


class Monitor:
    """Measures every set of rows. What judges a round is the last metric on the last of them."""

    def __init__(self, session: Session, objective: Objective, sets: Sequence[Margins]) -> None:
        self._session, self._objective, self._plan, self._sets = session, objective, objective.plan, sets
        self._key, metrics = object(), objective.metrics(self._plan.params)
        self._means = [
            (place, name, metrics[name], self._sums(margins, metrics[name]))
            for place, margins in enumerate(sets)
            for name in self._plan.metrics
        ]
        self._ranked = _RankedSet(session, objective, sets[-1]) if self._plan.params.stops_by_rank else None

    def _sums(self, margins: Margins, metric: Metric) -> Sums:
        sums = [Linear.of(metric, sample) for sample in margins.samples.values()]
        return Sums(self._session, self._plan.label_party, margins.blocks, sums)

    def measure(self) -> tuple[dict[str, Aggregate], Aggregate]:
        """Shared values keyed like "train-logloss", and the one that judges, of which less is better."""
        activations, found = self._session.repeat(("metrics", self._key), self._measure)
        for margins, own in zip(self._sets, activations, strict=True):
            margins.activations = own
        values = [*found.values()]
        if not self._ranked:
            return found, values[-1]
        *_, loss, rank = values  # With too few of a class there is no rank, and the loss judges.
        absent = Bits.input(self._session, [self._ranked.absent])
        return found, replace(rank, values=(loss.values + rank.values) * absent - rank.values)

    def _measure(self) -> tuple[list[list[Activation]], dict[str, Aggregate]]:
        session = self._session
        activations = session.map(Margins.activate, self._sets)

        def mean(place: int, name: str, metric: Metric, sums: Sums) -> dict[str, Aggregate]:
            margins = self._sets[place]
            values = sums.of(margins.blocks.map(partial(margins.functions, metric, activations[place]))).sum(
                1
            )
            return {
                f"{part}-{name}": aggregate(metric, sample, values[number], sums.units[number])
                for number, (part, sample) in enumerate(margins.samples.items())
            }

        means = session.map(lambda step: mean(*step), self._means)
        found = {name: value for some in means for name, value in some.items()}
        return activations, found | (self._ranked.measure() if self._ranked else {})

    def report(self, found: dict[str, Aggregate]) -> dict[str, float]:
        """Rounded at the label party, and empty at the others."""
        label_party = self._plan.label_party
        values = self._session.repeat(
            ("report", self._key), lambda: open_rounded(label_party, [*found.values()])
        )
        told = {name: float(value[0]) for name, value in zip(found, values, strict=True)}
        if self._ranked and self._ranked.absent:
            told.popitem()
        return told if self._session.index == label_party else {}


class _RankedSet:
    """AUC or KS of a set's last part, which takes a sort each round."""

    def __init__(self, session: Session, objective: Objective, margins: Margins) -> None:
        plan, self._objective, self._margins = objective.plan, objective, margins
        self._metric = plan.params.eval_metric[-1]
        part, self._sample = list(margins.samples.items())[-1]
        self._name, self._gathering = f"{part}-{self._metric}", None
        if len(margins.samples) > 1:
            self._gathering = Gathering(session, plan.label_party, margins.held_out, plan.held_out_rows)
            self._sample = self._sample[self._gathering.rows]
        # Private. A refusal would tell a partner, which chooses who matches, how many are of each class.
        self.absent = bool(self._sample.truth.known and not self._sample.ranked.any())

    def measure(self) -> dict[str, Aggregate]:
        margin = Shared.concatenate(self._margins.by_block, axis=1)
        margin = self._gathering.of(margin) if self._gathering else margin
        total = rank_classes(self._objective, margin, self._sample).metric(self._metric).sum(0)
        return {self._name: Aggregate(total, self._sample.step, unit=self._sample.per_ranked)}


class EarlyStopping:
    """Compares rounds on shares, unrounded, so that it stops where XGBoost would.

    The label party learns whether each round is the best so far. The others are told only when to stop.
    """

    def __init__(self, session: Session, plan: TrainingPlan, judged: Sequence[Margins]) -> None:
        self._session, self._plan, self._judged, self._key = session, plan, judged, object()
        self._best = Shared.public(session, LARGEST, POINT, WIDE)
        self._best_rounds = 0
        self.best_margins = [margins.by_block for margins in judged]
        self.kept = 0  # Once training has ended, the rounds of the model.

    def observe(self, value: Shared, rounds: int) -> None:
        session, label_party, params = self._session, self._plan.label_party, self._plan.params
        if session.repeat(("stopping", self._key), lambda: self._compare(value)):
            self._best_rounds = rounds
        ended = rounds == params.rounds or rounds - self._best_rounds >= (params.early_stopping_rounds or 0)
        # Dart has reweighted the earlier trees, so it cannot go back to its best round.
        kept = np.array([ended * (rounds if params.rate_drop else self._best_rounds)], np.uint64)
        self.kept = int(session.tell("stopping", label_party, None, kept)[0])

    def _improves(self, change: Shared) -> Bits:
        return change < -_NOISE

    def _compare(self, value: Shared) -> bool:
        better = self._improves(value - self._best)
        self._best += (value - self._best) * better

        self.best_margins = self._session.map(partial(self._choose, better), range(len(self._judged)))
        return bool(better.reveal("best round", self._plan.label_party)[0])

    def _choose(self, better: Bits, number: int) -> list[Shared]:
        old, new = self.best_margins[number], self._judged[number].by_block
        if self._plan.params.rate_drop:
            return new
        return self._judged[number].blocks.map(
            lambda block: old[block] + (new[block] - old[block]) * better.broadcast(new[block].shape[1:])
        )

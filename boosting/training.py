"""The boosting loop. Every party runs it on its shares, and the dealer runs it on nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from veilboost.boosting import dart
from veilboost.boosting.binning import Binned, bin_columns, candidate_step
from veilboost.boosting.blocks import Blocks
from veilboost.boosting.context import Context
from veilboost.boosting.data import Evaluation, Targets
from veilboost.boosting.errors import DataError
from veilboost.boosting.features import feature_values, merge_features
from veilboost.boosting.labels import UNUSABLE_LABELS
from veilboost.boosting.margins import Margins
from veilboost.boosting.model import ModelPart, Trees
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.params import Params
from veilboost.boosting.plans import MAX_GROUPS, MAX_OUTPUTS, Declaration, Stage, TrainingPlan
from veilboost.boosting.rounds import RoundGrower
from veilboost.boosting.routing import Router
from veilboost.boosting.scaling import make_link
from veilboost.mpc.dealer import DealerSession
from veilboost.mpc.selection import block_size
from veilboost.mpc.session import Session
from veilboost.mpc.subset_sums import PrivateSubsets


@dataclass(frozen=True)
class RoundReport:
    metrics: dict[str, float]  # Keyed like "train-logloss", "holdout-logloss" and "eval0-logloss".


def declare(
    binned: Binned,
    targets: Targets | None,
    params: Params,
    min_rounds: int = 1,
    min_metric_rows: int = 0,
    start: ModelPart | None = None,
) -> Declaration:
    """All that a party makes public about its inputs."""
    for column in binned.columns:
        if column.monotone and column.categories is not None:
            raise DataError(
                _UNUSABLE_CONSTRAINT, f"{column.name!r} holds categories, which have no order to keep"
            )
        if not all(0 <= group < MAX_GROUPS for group in column.groups):
            raise DataError(
                _UNUSABLE_CONSTRAINT, f"number the groups of {column.name!r} from 0 to {MAX_GROUPS - 1}"
            )
    own = Declaration(
        candidates=binned.padded_count,
        stages=start.shape.stages if start else (),
        min_metric_rows=min_metric_rows,
        min_rounds=max(min_rounds, 1) if params.early_stopping_rounds else 1,
        monotone=any(column.monotone for column in binned.columns),
        interaction_groups=1
        + max((group for column in binned.columns for group in column.groups), default=-1),
    )
    if targets is None:
        return own
    outputs = len(targets.classes or ()) if params.multiclass else len(targets.labels)
    if not 1 <= outputs <= MAX_OUTPUTS or outputs != (params.num_class or outputs):
        allowed = f"num_class is {params.num_class}" if params.num_class else f"the limit is {MAX_OUTPUTS}"
        raise DataError(UNUSABLE_LABELS, f"there are {outputs} classes or labels, and {allowed}")
    if not targets.training_weights.any():
        raise DataError("no rows to train on", "every common row is held out or has a weight of 0")
    held_out = 0 if targets.held_out is None else int(targets.held_out.sum())
    return own.model_copy(
        update={"weighted": targets.weighted, "outputs": outputs, "held_out_rows": held_out}
    )


_UNUSABLE_CONSTRAINT = "an unusable constraint"


class Trainer:
    """Making one runs the set-up exchange. With `start`, training goes on from that model part."""

    def __init__(
        self,
        session: Session,
        plan: TrainingPlan,
        binned: Binned,
        targets: Targets | None,
        start: ModelPart | None = None,
        evaluations: Sequence[Evaluation] = (),
    ) -> None:
        self._session, self._plan = session, plan
        objective = objective_class(plan.params.objective)(plan)
        if start and plan.rounds_done:
            model, binned = _carry_over(start.first_rounds(plan.rounds_done), binned, plan.rows)
            assert model.shape == plan.shape_done
        else:
            link = make_link(objective, targets) if targets else None
            model = ModelPart(plan.shape, binned.features, link, (), Trees.none(plan.shape))
        self._model = _with_own_stage(model, plan, binned)
        link, width = self._model.link, plan.shape.leaves // 2 * plan.shape.leaf_size
        blocks = Blocks(session, plan.rows, max(2 * width, 16 * plan.outputs))
        names = ["train", "holdout"] if plan.held_out_rows else ["train"]
        router = Router(session, binned.values, plan.rows)
        left_rows = router.keep(self._model)
        self._margins = [Margins(session, objective, router, blocks, names, targets, link)]
        for number, (rows, evaluation) in enumerate(zip(plan.evaluation_rows, evaluations, strict=True)):
            router = Router(session, feature_values(binned.features, evaluation.columns, rows), rows)
            router.keep(self._model)
            own_blocks = Blocks(session, rows, 16 * plan.outputs)
            self._margins.append(
                Margins(session, objective, router, own_blocks, [f"eval{number}"], evaluation.targets, link)
            )
        candidates = PrivateSubsets(session, plan.candidates, plan.rows, binned.left_rows)
        context = Context(
            session,
            plan,
            objective.precision,
            binned,
            self._model.shape.stages[-1],
            candidates,
            left_rows,
            blocks,
            targets is not None,
        )
        self._rounds = RoundGrower(context, objective, self._margins[0], targets, link)
        self._restore_dart_weights()
        for margins in self._margins:
            margins.add_trees(self._model, range(len(self._model.trees)))

    @property
    def finished(self) -> bool:
        rounds, params = self._model.shape.rounds, self._plan.params
        return rounds >= params.rounds or rounds - self._best_rounds() >= (params.early_stopping_rounds or 1)

    @property
    def model(self) -> ModelPart:
        """Early stopping ends with the best round's model, except under dart, which reweights past trees."""
        if self.finished and not self._plan.params.rate_drop:
            return self._model.first_rounds(self._best_rounds())
        return self._model

    def _best_rounds(self) -> int:
        """By the last metric on the last set of rows, among the models that every party's policy allows."""
        plan, history = self._plan, self._model.history
        fewest = plan.inherited_rounds + plan.min_rounds
        if not plan.params.early_stopping_rounds or len(history) < fewest:
            return len(history)
        return fewest + int(np.argmin([list(metrics.values())[-1] for metrics in history[fewest - 1 :]]))

    def boost(self) -> RoundReport:
        """Add one round of trees to `model`."""
        session, plan, number = self._session, self._plan, self._model.shape.rounds
        dropped = dart.dropped_trees(plan, number)
        for margins in self._margins:
            margins.add_trees(self._model, dropped, -1)
        weight = float(dart.tree_weights(plan, number + 1)[-1])
        kind = number == 0 and plan.params.first_tree == "label_party", weight == 1
        trees = session.repeat(("round", kind), lambda: self._rounds.grow(number, weight))
        added = range(len(self._model.trees), len(self._model.trees) + len(trees))
        model = self._model.with_round(trees, {})
        if dropped:
            model = dart.reweighted(session, plan, model, dropped)
        self._margins[0].add_trees(model, dropped)
        for margins in self._margins[1:]:
            margins.add_trees(model, [*dropped, *added])
        metrics = session.repeat("metrics", self._evaluate)
        self._model = replace(model, history=(*model.history[:-1], metrics))
        return RoundReport(metrics)

    def _evaluate(self) -> dict[str, float]:
        return {name: value for margins in self._margins for name, value in margins.evaluate().items()}

    def _restore_dart_weights(self) -> None:
        """Tables in a part that was cut short carry the weights of later rounds."""
        if self._plan.params.rate_drop:
            first = self._plan.inherited_rounds * self._plan.shape.trees_per_round
            own = list(range(first, len(self._model.trees)))
            self._model = dart.reweighted(self._session, self._plan, self._model, own)


def _carry_over(start: ModelPart, binned: Binned, rows: int) -> tuple[ModelPart, Binned]:
    """Number the earlier trees and today's columns alike."""
    features = merge_features(binned.features, start.in_use.features)
    if features != binned.features:
        candidates = binned.candidates.recoded(binned.features, features)
        values = feature_values(features, binned.columns, rows)
        binned = replace(binned, features=features, values=values, candidates=candidates)
    return start.with_features(features), binned


def _with_own_stage(model: ModelPart, plan: TrainingPlan, binned: Binned) -> ModelPart:
    """A job's trees are one stage, however often it is resumed."""
    if plan.rounds_done == plan.inherited_rounds or model.shape.stages[-1].converted:
        block = block_size(sum(plan.candidates), candidate_step(plan.params))
        return model.with_stage(Stage(trees=0, candidates=plan.candidates, block=block), binned.candidates)
    if model.shape.stages[-1].candidates != plan.candidates or not model.candidates[-1].equals(
        binned.candidates
    ):
        raise DataError(
            "the data has changed since the checkpoint",
            "the columns give other candidate splits than they did then; restore them or start a new job",
        )
    return model


def deal_training(session: DealerSession, plan: TrainingPlan) -> None:
    start = ModelPart.blank(plan.shape_done)
    evaluations = [Evaluation([], None)] * len(plan.evaluation_rows)
    trainer = Trainer(session, plan, bin_columns([], plan.params), None, start, evaluations)
    session.flush()
    for _ in range(plan.rounds_done, plan.params.rounds):
        trainer.boost()
        session.flush()

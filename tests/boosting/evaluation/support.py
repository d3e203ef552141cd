"""A job with a validation over in-memory links, and the same measures in plaintext."""

import numpy as np

from tests.boosting.oracle import public
from veilboost.boosting.baseline import plans_without, train_alone
from veilboost.boosting.binning import bin_columns
from veilboost.boosting.data import Evaluation
from veilboost.boosting.evaluation.validation import deal_validation, validate
from veilboost.boosting.plans import TrainingPlan
from veilboost.boosting.training import Trainer, deal_training, declare
from veilboost.mpc.memory import run_in_memory


def validated(data, params, parties=2, evaluations=(), min_metric_rows=0, leader=1, segments=None, **more):
    """The parts, what the label party finds, and what was opened. The label party has the first columns."""

    def tables(rows):
        own, *others = rows.tables(parties, params)
        return [*others[:leader], own, *others[leader:]]

    targets = data.targets(params)
    binned = [bin_columns(columns, public(params)) for columns in tables(data)]
    plan = TrainingPlan.of(
        [
            declare(own, targets if party == leader else None, public(params), min_metric_rows)
            for party, own in enumerate(binned)
        ],
        rows=len(data.table),
        label_party=leader,
        segmented=segments is not None,
        params=public(params),
        evaluation_rows=[len(other.table) for other in evaluations],
        **more,
    )

    def train(session):
        leads = session.index == leader
        sets = [
            Evaluation(tables(other)[session.index], other.targets(params) if leads else None)
            for other in evaluations
        ]
        trainer = Trainer(session, plan, binned[session.index], targets if leads else None, None, sets)
        while not trainer.finished:
            trainer.boost()
        return trainer.model, trainer.judged, session.revealed

    parts, judged, shown = zip(
        *run_in_memory(parties, train, lambda dealer: deal_training(dealer, plan)), strict=True
    )
    alone = train_alone(plan, binned[leader], targets)[0] if plan.held_out_rows else None

    def without(absent, own_plan):
        def train(session):
            own = bin_columns([], plan.params) if session.index == absent else binned[session.index]
            trainer = Trainer(session, own_plan, own, targets if session.index == leader else None)
            while not trainer.finished:
                trainer.boost()
            return trainer.judged[0]

        return run_in_memory(parties, train, lambda dealer: deal_training(dealer, own_plan))

    rivals = {absent: without(absent, own_plan) for absent, own_plan in plans_without(plan).items()}

    def judge(session):
        own = (alone, segments) if session.index == leader else (None, None)
        theirs = {absent: shares[session.index] for absent, shares in rivals.items()}
        findings = validate(session, plan, judged[session.index], *own, theirs)
        shown[session.index].update(session.revealed)
        return findings

    others = run_in_memory(parties, judge, lambda dealer: deal_validation(dealer, plan, rivals))
    findings = others.pop(leader)
    assert not any(other.contest or other.metrics for other in others)
    return parts, findings, shown[0]


def tenths(scores, labels, weights):
    """Sums (3, 10) of weights, scores and labels. Equal scores go where the middle of their weight falls."""
    _, group = np.unique(scores, return_inverse=True)
    shares = np.bincount(group, weights)
    bands = ((shares.cumsum() - shares / 2) * 10 + 1e-8).astype(int)[group]
    return np.array([np.bincount(bands, weights * values, 10) for values in (1, scores, labels)])


def jackknife_reach(difference, weights):
    """Half a 95% interval, from how `difference(weights)` moves with each row's weight."""
    centre, nudges = difference(weights), 1e-5 * np.diag(weights)
    return 1.96 * np.linalg.norm([(difference(weights + nudge) - centre) / 1e-5 for nudge in nudges])

"""The split search and the leaves on sums at the edges of their bounds, as the most rows would give."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.mpc.harness import reals, run
from veilboost.boosting.histograms import Level
from veilboost.boosting.params import MAX_TREES, Params
from veilboost.boosting.plans import MAX_ROWS, TrainingPlan
from veilboost.boosting.precision import MAX_LEAF, WEIGHT_POINT, Precision
from veilboost.boosting.scaling import Penalties
from veilboost.boosting.search import Search
from veilboost.boosting.weights import NodeFitter


def plan_of(rows, **params):
    return TrainingPlan(rows=rows, label_party=0, params=Params(max_depth=10, **params), candidates=(32,) * 8)


@pytest.mark.parametrize("rows", [1, 100_000, MAX_ROWS])
@pytest.mark.parametrize(
    "options", [{}, {"max_delta_step": 1e9}, {"alpha": 1e-30}], ids=["plain", "clipped", "divided"]
)
@pytest.mark.parametrize(("reg_lambda", "gamma"), [(0, 0), (1 / 4, 0), (1 / 4, 3 / 4), (1e-8, 1 / 1000)])
def test_gains_and_weights_at_the_bounds(rows, options, reg_lambda, gamma):
    penalty = reg_lambda * Precision.of(plan_of(rows)).bound
    plan = plan_of(rows, reg_lambda=penalty, **options)
    precision = Precision.of(plan)
    bound, random = precision.bound, np.random.default_rng(0)
    # Each node has a size of its own, from the bound down. The first has all of abs(g) in opposite children.
    sizes = bound / 2 * np.geomspace(1, 1e-5, 12)[:, None]
    share, tilt = random.uniform(0.01, 0.99, (12, 32)), random.uniform(-1, 1, (12, 32))
    share[0, 7], tilt[0, 7] = 1e-3, 1
    left = np.stack([tilt * sizes / 2, share * sizes])
    total = np.stack([np.arange(12)[:, None] % 2 * sizes / 2, sizes])
    reg_lambda, gamma, least = reg_lambda * bound, gamma * bound + 1e-6, precision.noise

    def protocol(total, left, penalties, step):
        fitter = NodeFitter.of(plan, Penalties(*penalties, step))
        ground = SimpleNamespace(
            session=total.session, plan=plan, precision=precision, candidates=SimpleNamespace(total=32)
        )
        choice = Search(ground, fitter, None).best_splits(Level(total[:, None, :, 0], left[:, None]), [])
        return choice.winner, fitter.fit(left).weight

    inputs = [reals(values, precision.point) for values in (total, left, [reg_lambda, 0, least, gamma])]
    winner, weight = run(2, protocol, *inputs, reals([MAX_LEAF], WEIGHT_POINT))

    def value(sums):
        return sums[0] ** 2 / (sums[1] + reg_lambda)

    gains = value(left) + value(total - left) - value(total)
    assert (winner == (gains == gains.max(axis=1, keepdims=True)) & (gains > gamma)).all()
    # The inputs themselves are rounded to the precision's point.
    assert weight == pytest.approx(-left[0] / (left[1] + reg_lambda), rel=1e-8, abs=1e-9)


def test_the_most_trees_of_the_largest_leaves_fit_a_margin():
    assert MAX_TREES * MAX_LEAF / 2 + 100 < 2**29


def test_the_noise_at_the_most_rows_and_parties():
    assert Precision.of(plan_of(MAX_ROWS)).noise < 2**-11
    assert Precision.of(plan_of(MAX_ROWS, reg_lambda=0, min_child_weight=0)).scheme.sent_bits == 64

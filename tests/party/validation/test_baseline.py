from itertools import islice

import numpy as np
import pytest

from tests.boosting.options import DETERMINISTIC, OWN, RANDOM, build
from tests.boosting.oracle import assert_close, public, train_xgboost
from veilboost.boosting.binning import bin_columns
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.plans import TrainingPlan
from veilboost.boosting.scaling import make_link
from veilboost.boosting.training import declare
from veilboost.party.validation.baseline import boost, unapplied

WITHOUT = {
    "vector leaves": ["multi_strategy"],
    "lossguide": ["max_leaves"],
    "depthwise leaves": ["max_leaves"],
    "interactions": ["interaction_constraints"],
    "partition": ["max_cat_to_onehot"],
    "dart": ["rate_drop"],
    "oblivious": ["grow_policy"],
    "post-pruning": ["pruning_mode"],
    "layers": ["growing_mode"],
}


def train_alone(data, given):
    params, targets = public(given), data.targets(given)
    binned = bin_columns(data.tables(1, given)[0], params)
    plan = TrainingPlan.of(
        [declare(binned, targets, params)] * 2, rows=len(data.table), label_party=0, params=params
    )
    objective = objective_class(params.objective)(plan)
    labels = objective.labels(targets)
    first = make_link(objective, targets).margins(np.zeros(labels.shape), targets.base_margin)
    *_, scores = islice(boost(binned, targets, labels, first, params), params.rounds)
    return scores.T.squeeze(), unapplied(params, binned)


@pytest.mark.parametrize("case", [case for case in DETERMINISTIC if case not in WITHOUT])
def test_it_is_the_model_that_xgboost_trains(case):
    data, params = build(DETERMINISTIC[case] | {"rounds": 5, "max_depth": 4})
    scores, without = train_alone(data, params)
    assert without == []
    assert_close(scores, train_xgboost(data, params).predict(data.matrix()), data, params)


@pytest.mark.parametrize("case", [case for case in RANDOM if case not in WITHOUT])
def test_sampling_changes_the_trees_and_fits_as_well_as_in_xgboost(case):
    data, params = build(RANDOM[case] | {"rounds": 40}, rows=3000)
    scores = train_alone(data, params)[0]
    assert not np.allclose(scores, train_alone(data, build({"rounds": 40})[1])[0], atol=0.01)
    theirs = train_xgboost(data, params).predict(data.matrix())
    assert np.std(scores - data.labels) == pytest.approx(np.std(theirs - data.labels), rel=0.1)


@pytest.mark.parametrize("case", WITHOUT)
def test_it_names_the_options_that_it_does_without(case):
    data, params = build((DETERMINISTIC | RANDOM | OWN)[case])
    scores, without = train_alone(data, params)
    assert without == WITHOUT[case]
    assert np.std(scores - data.labels) < 0.9 * data.labels.std()

"""What the parties see while they sort, validate and stop by AUC."""

import numpy as np
import pytest

from tests.boosting.evaluation.support import validated
from tests.boosting.options import DETERMINISTIC, build
from tests.extent import long
from tests.privacy import checks
from tests.privacy.test_options import check_coalitions, record

BY_AUC = DETERMINISTIC["binary"] | {"eval_metric": "auc", "early_stopping_rounds": 2}


@pytest.mark.parametrize(
    "case", [BY_AUC, *(pytest.param(DETERMINISTIC[name], marks=long) for name in ("softprob", "poisson"))]
)
def test_a_validation_opens_nothing_but_rounded_aggregates(case):
    def job(seed):
        data, params = build(case | {"rounds": 1, "max_depth": 1}, seed, rows=300)
        held_out = np.random.default_rng(seed).permutation(300) < 100
        segments = np.arange(300) % (2, 40)[seed]  # Two that are shown, or more than there are slots.
        return validated(data.but(held_out=held_out), params, leader=checks.LABEL_PARTY, segments=segments)

    other, _ = record(lambda: job(seed=1))
    checks.check_nothing_else_travels(other)
    checks.check_outputs(other, scores=0)
    checks.check_same_traffic(other, check_coalitions(lambda: job(seed=0), parties=2))

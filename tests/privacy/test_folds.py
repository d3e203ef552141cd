"""What the parties see while they cross-validate, and while they judge each partner's gain."""

import numpy as np
import pytest

from tests.boosting.evaluation.support import validated
from tests.boosting.folding import cross_validated
from tests.boosting.options import DETERMINISTIC, build
from tests.extent import long
from tests.privacy import checks
from tests.privacy.test_options import check_coalitions, record
from veilboost.boosting import plans

ROWS = 300
TINY = {"rounds": 1, "max_depth": 1}


def check(job, parties):
    other, _ = record(lambda: job(seed=1))
    checks.check_nothing_else_travels(other)
    checks.check_outputs(other, scores=0)
    checks.check_seeds_fresh(other)
    checks.check_same_traffic(other, check_coalitions(lambda: job(seed=0), parties))


@pytest.mark.parametrize(
    ("case", "at_once"),
    [({}, 1), pytest.param(DETERMINISTIC["binary"] | {"eval_metric": "auc"}, 1 << 19, marks=long)],
)
def test_folds_and_sets_open_only_rounded_metrics_and_share_no_mask(case, at_once, monkeypatch):
    monkeypatch.setattr(plans, "_ROWS_OF_FOLDS_AT_ONCE", at_once)

    def job(seed):
        data, params = build(case | TINY, seed, ROWS)
        sets = [params | {"early_stopping_rounds": 1}, params | {"eta": 1}]
        cross_validated(data, sets, np.random.default_rng(seed).permutation(ROWS) % 2)

    check(job, parties=2)


@long
def test_partners_gains_open_only_rounded_metrics():
    def job(seed):
        data, params = build(TINY, seed, ROWS)
        held_out = np.random.default_rng(seed).permutation(ROWS) < 100
        validated(data.but(held_out=held_out), params, 3, leader=checks.LABEL_PARTY, partner_gains=True)

    check(job, parties=3)

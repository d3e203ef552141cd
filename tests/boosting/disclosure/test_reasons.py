from dataclasses import replace

import numpy as np
import pytest

from tests.boosting.disclosure.support import explain, exported, named_matrix, trained
from tests.boosting.oracle import make_data, score, train_shared, train_xgboost
from veilboost.boosting import prediction
from veilboost.boosting.disclosure import credits


def assert_reasons(data, parts, booster, matrix):
    found, *others = explain(parts, data.tables(3), data.margin_rows())
    assert others == [None, None]
    scores, margin, bias, *by_party = found.values.reshape(6, -1, len(data.table))
    theirs = booster.predict(matrix, pred_contribs=True, approx_contribs=True, strict_shape=True).T
    np.testing.assert_allclose(by_party, theirs[:6].reshape(3, 2, *margin.shape).sum(1), atol=1e-5)
    np.testing.assert_allclose(bias, theirs[6], atol=1e-5)
    np.testing.assert_allclose(bias + sum(by_party), margin, rtol=0, atol=1e-12)
    np.testing.assert_allclose(scores.T.squeeze(), score(parts, data), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "case",
    ["binary", "softprob", "poisson", "parallel trees", "gamma", "lossguide", "missing", "base margin"],
)
def test_they_are_xgboosts_approximate_contributions(case):
    data, params, parts = trained(case)
    assert_reasons(data, parts, train_xgboost(data, params), data.matrix())


@pytest.mark.parametrize("case", ["vector leaves", "dart", "oblivious", "post-pruning", "layers"])
def test_they_agree_with_the_exported_model(case, monkeypatch):
    monkeypatch.setattr(credits, "LEAVES_AT_ONCE", 8)
    monkeypatch.setattr(prediction, "BATCH_BITS", 1 << 17)
    data, params, parts = trained(case)
    booster = exported(parts, params)
    assert_reasons(data, parts, booster, named_matrix(data, booster))


def test_names_follow_the_parties_wherever_the_label_is():
    data = make_data(rows=200)
    data.table[:, :3] = 1
    first, second = train_shared(data, {"rounds": 2, "max_depth": 1})
    nothing, found = explain([replace(first, link=None), replace(second, link=first.link)], data.tables(2))
    assert nothing is None
    assert found.names == ("score", "margin", "bias", "reason_bank", "reason_telco")
    assert not found.values[3].any()
    assert found.values[4].all()


def test_each_class_has_its_own_columns():
    data, _, parts = trained("softprob")
    names = explain(parts, data[:1].tables(3))[0].names
    assert names[2:5] == ("score_2", "margin_0", "margin_1")
    assert names[-1] == "reason_shop_2"


def test_eight_parties():
    data, params = make_data(rows=200, columns=8), {"rounds": 1, "max_depth": 4}
    by_party = explain(train_shared(data, params, 8), data.tables(8))[0].values[3:]
    theirs = train_xgboost(data, params).predict(data.matrix(), pred_contribs=True, approx_contribs=True)
    np.testing.assert_allclose(by_party, theirs.T[:8], atol=1e-5)

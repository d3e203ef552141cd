import json

import numpy as np
import pandas as pd
import pytest
import xgboost

from tests.boosting.disclosure.support import export, exported, frame_tables, named_matrix, trained
from tests.boosting.options import EVERY_OPTION
from tests.boosting.oracle import make_data, public, score, train_shared, train_xgboost
from veilboost.boosting.data import Column, Targets
from veilboost.boosting.memory import score_in_memory, train_in_memory

# The other options change which splits win, and not how a tree is stored.
CASES = [
    case for case in EVERY_OPTION if not case.startswith(("colsample", "interactions", "metrics", "label"))
]


@pytest.mark.parametrize("case", CASES)
def test_xgboost_gives_the_same_scores_and_shap_adds_up(case):
    data, params, parts = trained(case)
    booster = exported(parts, params)
    matrix = named_matrix(data, booster)
    assert booster.feature_names == ["bank.c0", "bank.c1", "telco.c2", "telco.c3", "shop.c4", "shop.c5"]
    assert booster.num_boosted_rounds() == params["rounds"]
    np.testing.assert_allclose(booster.predict(matrix), score(parts, data), rtol=0, atol=1e-5)
    shap = booster.predict(matrix, pred_contribs=True)
    np.testing.assert_allclose(shap.sum(-1), booster.predict(matrix, output_margin=True), atol=1e-5)


@pytest.mark.parametrize(
    "case", ["binary", "softprob", "poisson", "weights", "gamma", "lossguide", "missing"]
)
def test_covers_and_gains_are_those_of_xgboost(case):
    data, params, parts = trained(case)
    ours, theirs = exported(parts, params), train_xgboost(data, params)
    np.testing.assert_allclose(
        ours.predict(named_matrix(data, ours), pred_contribs=True),
        theirs.predict(data.matrix(), pred_contribs=True),
        atol=1e-4,
    )
    for kind in ("weight", "total_gain", "total_cover"):
        np.testing.assert_allclose(
            *(list(booster.get_score(importance_type=kind).values()) for booster in (ours, theirs)), rtol=1e-4
        )


def test_a_model_without_splits_is_one_leaf_a_tree():
    data, params = make_data(rows=200), {"rounds": 2, "max_depth": 2, "gamma": 1e9, "base_score": 3}
    parts = train_shared(data, params)
    booster = exported(parts, params)
    assert [dump.count("leaf") for dump in booster.get_dump()] == [1, 1]
    np.testing.assert_allclose(booster.predict(named_matrix(data, booster)), score(parts, data), atol=1e-5)


def test_a_first_probability_near_one_keeps_its_precision():
    params = {"objective": "binary:logistic", "rounds": 3, "max_depth": 2, "base_score": 0.99999, "eta": 1}
    params |= {"max_delta_step": 4, "min_child_weight": 0}
    data = make_data(params, rows=300)
    parts = train_shared(data, params)
    booster = exported(parts, params)
    np.testing.assert_allclose(booster.predict(named_matrix(data, booster)), score(parts, data), atol=1e-5)


def test_only_the_label_party_gets_it_and_covers_carry_no_noise():
    data, params = make_data(rows=9000, columns=2), {"rounds": 1, "max_depth": 4}
    parts = train_shared(data, params)[::-1]
    nothing, model = export(parts, params)
    assert nothing is None
    assert export(parts, params)[1] == model
    (tree,) = json.loads(model)["learner"]["gradient_booster"]["model"]["trees"]
    assert tree["sum_hessian"][0] == 9000
    assert all(cover == round(cover) for cover in tree["sum_hessian"])


@pytest.mark.parametrize("options", [{}, {"max_cat_to_onehot": 2}])
@pytest.mark.parametrize("towns", [["Aden", "Bern", "Bernau", "cork"], ["Aden", "Köln", "Zürich", "東京"]])
def test_text_in_a_pandas_frame(towns, options):
    random, rows = np.random.default_rng(0), 600
    rare = [f"{start}{number}" for start in ("A", "Bem", "Bern ", "z") for number in range(5)]
    frame = pd.DataFrame(
        {
            "bank.debt": np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows)),
            "bank.unused": "same",
            "telco.town": random.permutation([*towns * 130, *rare * 2, *[None] * 40]),
        }
    )
    labels = frame["telco.town"].map(dict(zip(towns, [3, -2, 1, -4], strict=True))).fillna(0)
    labels += frame["bank.debt"].fillna(2)
    params = {"rounds": 4, "max_depth": 3, "max_bin": 4} | options
    parts = train_in_memory(frame_tables(frame), Targets(labels.to_numpy()[None]), public(params))
    assert parts[1].features[0].categories == tuple(towns)
    booster = exported(parts, params)

    def check(some, escaped=False):
        typed = some.astype({"bank.unused": "category", "telco.town": "category"})
        if escaped:
            typed["telco.town"] = typed["telco.town"].cat.rename_categories(
                lambda name: name.encode("ascii", "backslashreplace").decode()
            )
        scores = booster.predict(xgboost.DMatrix(typed, enable_categorical=True))
        np.testing.assert_allclose(scores, score_in_memory(parts, frame_tables(some)).values[0], atol=1e-5)

    unseen = ["Ade", "Adena", "Berm", "Berna", "0", "cor", "zzz", "Bern"]
    check(frame[: len(unseen)].assign(**{"telco.town": unseen, "bank.unused": "unseen"}))
    for some in (frame, frame[~frame["telco.town"].isin(rare)]):
        check(some, escaped=not towns[-1].isascii())


@pytest.mark.parametrize("options", [{}, {"max_cat_to_onehot": 2}])
@pytest.mark.parametrize("effects", [(0, 1, 5), (5, 0, 1), (1, 5, 0)])
def test_booleans_in_a_pandas_frame(effects, options):
    """The effects are those of false, true and missing."""
    flags, other = np.arange(300) % 3, (np.arange(300) // 3 % 4).astype(np.float32)
    tables = [[Column("x", other)], [Column("flag", np.where(flags < 2, flags, np.nan), ("false", "true"))]]
    params = {"rounds": 3, "max_depth": 2} | options
    parts = train_in_memory(tables, Targets((np.take(effects, flags) + other / 9)[None]), public(params))
    frame = pd.DataFrame({"bank.x": other, "telco.flag": pd.array([False, True, None] * 100, "boolean")})
    booster, matrix = exported(parts, params), xgboost.DMatrix(frame)
    scores = score_in_memory(parts, tables).values[0]
    np.testing.assert_allclose(booster.predict(matrix), scores, atol=1e-5)
    np.testing.assert_allclose(booster.predict(matrix, pred_contribs=True).sum(1), scores, atol=1e-5)

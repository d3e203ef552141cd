import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from veilboost import InputError, VeilboostClassifier, VeilboostRegressor
from veilboost.boosting.evaluation.rounding import STEP

NAMES = ["a", "b", "c", "d"]
BY_NAME = {"bank": ["a", "b"], "telco": ["c", "d"]}
BY_POSITION = {"bank": [0, 1], "telco": slice(2, None)}
SMALL = {"n_estimators": 2, "max_depth": 2}


@pytest.fixture
def X(people):
    return pd.DataFrame(people.features, columns=NAMES, index=np.arange(300) % 7)


def test_the_classifier_equals_xgboosts_and_survives_pickling(X, people):
    weights = 1 + np.arange(300) % 3
    labels = np.array(["yes", "no"])[people.labels]
    fitted = VeilboostClassifier(BY_NAME, learning_rate=0.5, **SMALL).fit(X, labels, weights)
    oracle = XGBClassifier(learning_rate=0.5, **SMALL).fit(X, 1 - people.labels, sample_weight=weights)
    assert fitted.predict_proba(X) == pytest.approx(oracle.predict_proba(X), abs=1e-4)
    restored = pickle.loads(pickle.dumps(fitted))
    assert restored.predict(X).tolist() == np.array(["no", "yes"])[oracle.predict(X)].tolist()
    restored.model_.federation.close()


def test_the_regressor_equals_xgboosts_on_polars_with_missing_values(people):
    features = np.where(np.random.default_rng(0).random((300, 4)) < 0.2, np.nan, people.features)
    frame, target = pl.DataFrame(features, schema=NAMES), people.features @ [4.0, 3, 2, 1]
    predicted = VeilboostRegressor(BY_NAME, **SMALL).fit(frame, target).predict(frame)
    expected = XGBRegressor(**SMALL).fit(features, target).predict(features)
    assert predicted == pytest.approx(expected, abs=1e-4 * target.std())


def test_a_search_over_a_pipeline_finds_xgboosts_scores_on_one_set_of_servers(X, people):
    def search(estimator):
        pipeline = make_pipeline(StandardScaler(), estimator)
        grid = {f"{pipeline.steps[1][0]}__reg_lambda": [0.5, 50]}
        return GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise").fit(
            X, people.labels
        )

    earlier = VeilboostClassifier(BY_NAME, **SMALL).fit(X, people.labels)
    ours, theirs = search(VeilboostClassifier(BY_POSITION, **SMALL)), search(XGBClassifier(**SMALL))
    assert ours.cv_results_["mean_test_score"] == pytest.approx(
        theirs.cv_results_["mean_test_score"], abs=1e-4
    )
    federation = ours.best_estimator_[-1].model_.federation
    assert federation is earlier.model_.federation
    assert earlier.score(X, people.labels) > 0.7  # the search's models come and go without harming it


def test_cross_validation_takes_text_columns(X, people):
    X["c"] = np.where(people.labels, "high", "low")
    assert cross_val_score(VeilboostClassifier(BY_NAME, **SMALL), X, people.labels, cv=2).tolist() == [1, 1]


def test_all_the_keywords_of_an_xgboost_estimator_are_taken(X, people):
    X.iloc[::5, 2] = -999
    classes = np.digitize(people.features @ [1, 2, 3, 1], [18, 30])
    keywords = {"tree_method": "auto", "device": "cpu", "sampling_method": "uniform", "missing": -999}
    oracle = XGBClassifier(importance_type="gain", validate_parameters=True, **keywords, **SMALL)
    fitted = VeilboostClassifier(BY_NAME, **oracle.get_params()).fit(X, classes)
    assert fitted.predict_proba(X) == pytest.approx(oracle.fit(X, classes).predict_proba(X), abs=1e-4)
    in_polars = pl.DataFrame(X.to_numpy(), schema=NAMES)
    assert fitted.predict_proba(in_polars) == pytest.approx(oracle.predict_proba(X), abs=1e-4)


def test_an_eval_set_stops_training_where_xgboost_stops(X, people):
    labels = np.array(["no", "yes"])[people.labels]
    params = {"max_depth": 2, "learning_rate": 1, "early_stopping_rounds": 1}
    fitted = VeilboostClassifier(BY_NAME, **XGBClassifier(**params).get_params())
    fitted.fit(X[:100], labels[:100], eval_set=[(X[100:], labels[100:])], verbose=False)
    oracle = XGBClassifier(**params)
    oracle.fit(X[:100], people.labels[:100], eval_set=[(X[100:], people.labels[100:])], verbose=False)
    assert fitted.best_iteration == oracle.best_iteration
    ours, theirs = (one.evals_result()["validation_0"]["logloss"] for one in (fitted, oracle))
    assert ours == pytest.approx(theirs, abs=STEP)  # metrics are opened rounded to this
    with pytest.raises(InputError, match="a class that y lacks"):
        fitted.fit(X, labels, eval_set=[(X, people.labels)])


def test_parameters_are_attributes():
    estimator = VeilboostRegressor(BY_NAME, max_depth=2)
    estimator.learning_rate = 0.1
    assert (estimator.max_depth, estimator.subsample) == (2, None)
    assert clone(estimator).get_params()["learning_rate"] == 0.1
    assert not hasattr(estimator, "max_dept") and not hasattr(estimator, "model_")


def test_a_clone_has_the_parameters_but_no_model(X):
    copy = clone(VeilboostRegressor(BY_NAME, eta=0.1).set_params(gamma=2))
    assert copy.get_params() == {"parties": BY_NAME, "n_estimators": 100, "eta": 0.1, "gamma": 2}
    with pytest.raises(NotFittedError):
        copy.predict(X)


@pytest.mark.parametrize(
    ("parties", "message"),
    [
        (None, "whose each column is"),
        ({"bank": ["a", "b"], "telco": ["c"]}, "'d' is in `parties` 0 times"),
        ({"bank": ["a", "b"], "telco": ["b", "c", "d"]}, "'b' is in `parties` 2 times"),
        ({"bank": ["a", "b"], "telco": ["c", "e"]}, "'e', which X lacks"),
    ],
)
def test_every_column_needs_exactly_one_owner(X, people, parties, message):
    with pytest.raises(InputError, match=message):
        VeilboostClassifier(parties).fit(X, people.labels)

"""Options that the client has to carry to the right party."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import log_loss

import veilboost
from tests.servers import PARAMS
from veilboost.cli.train_flags import TrainFlags
from veilboost.federation import TrainKeywords
from veilboost.local.private import move_private_params
from veilboost.services.api import TrainRequest


def moved(params):
    settings = {"bank": {}, "bank.eu": {}}
    move_private_params(params, settings, "bank")
    assert not params
    return settings


@pytest.mark.parametrize("signs", ["bank.a:b:1, bank.eu.c.d:-1", {"bank.a:b": 1, "bank.eu.c.d": -1}])
def test_constraints_go_to_the_owner_of_each_column(signs):
    groups = '[["bank.a", "bank.eu.c"], ["bank.a"]]'
    assert moved({"monotone_constraints": signs, "interaction_constraints": groups}) == {
        "bank": {"monotone_constraints": {"a:b": 1}, "interaction_constraints": {"a": [0, 1]}},
        "bank.eu": {"monotone_constraints": {"c.d": -1}, "interaction_constraints": {"c": [0]}},
    }


@pytest.mark.parametrize(
    "params",
    [
        {"monotone_constraints": "(1,0,-1)"},
        {"monotone_constraints": [1, 0]},
        {"monotone_constraints": {"a": 1}},
        {"monotone_constraints": {"bank.a": 2}},
        {"interaction_constraints": ["bank.a"]},
        {"interaction_constraints": [[0, 1]]},
    ],
)
def test_a_constraint_that_names_no_owner_or_sign_is_refused(params):
    with pytest.raises(veilboost.InputError, match=next(iter(params))):
        moved(params)


def test_naming_a_party_again_starts_another_evaluation_set():
    flags = TrainFlags(evals=["bank=in/a", "bank/b", "telco=c"])
    assert flags.options["evals"] == [{"bank": "in/a", "telco": "c"}, {"bank": "b"}]


def test_every_field_of_a_training_request_is_an_option():
    composed = {"datasets", "params", "model", "evaluations", "dry_run"}
    assert TrainRequest.model_fields.keys() - TrainKeywords.__annotations__.keys() == composed


def test_an_evaluation_set_takes_the_training_settings_and_the_partners_table(federation, frames):
    early, late = frames["bank"][:200], frames["bank"][200:]
    tables = {"bank": veilboost.Dataset(early, label="y"), "telco": frames["telco"]}
    model = federation.train(tables, PARAMS, evals=[{"bank": late}], progress=False)
    scores = model.predict(frames | {"bank": late})["score"]
    assert model.job.metrics["eval0-logloss"] == pytest.approx(log_loss(late["y"], scores), abs=1e-4)


def test_local_train_carries_base_margins_several_labels_and_constraints(cli, frames, people):
    order = frames["bank"]["id"].str.removeprefix("person-").astype(int)
    labels, margins = people.features @ [[1, 2], [0, 1], [3, 0], [-2, 2]], people.features[:, :2] % 3 / 2
    added = dict(zip("yzab", np.hstack([labels, margins])[order].T, strict=True))
    frames["bank"].assign(**added).to_csv("bank.csv", index=False)
    frames["telco"].to_csv("telco.csv", index=False)
    flags = "--label y --label z --base-margin a --base-margin b -p monotone_constraints=telco.telco_second:1"
    cli(f"local train bank=bank.csv telco=telco.csv {flags} --rounds 2 -p max_depth=2")
    cli("local predict bank=bank.csv telco=telco.csv --out scores.csv")

    matrix = xgboost.DMatrix(people.features, labels, base_margin=margins)
    booster = xgboost.train({"max_depth": 2, "monotone_constraints": (0, 0, 0, 1)}, matrix, 2)
    scores = pd.read_csv("scores.csv")[["score_y", "score_z"]].to_numpy()
    assert scores == pytest.approx(booster.predict(matrix)[order], abs=1e-4 * labels.std())


def test_the_classifier_takes_classes_and_constraints_as_xgboosts_does(people):
    X, y = people.features, np.digitize(people.features @ [1, 2, 3, 1], [18, 30])
    params = {"n_estimators": 2, "max_depth": 2, "interaction_constraints": "[[0, 2], [1, 3]]"}
    fitted = veilboost.VeilboostClassifier({"bank": [0, 1], "telco": [2, 3]}, **params).fit(X, y * 5)
    oracle = xgboost.XGBClassifier(importance_type="total_gain", **params).fit(X, y)
    assert fitted.predict_proba(X) == pytest.approx(oracle.predict_proba(X), abs=1e-4)
    assert fitted.classes_.tolist() == [0, 5, 10]
    assert fitted.feature_importances_ == pytest.approx(oracle.feature_importances_, abs=1e-4)


def test_an_owner_validates_explains_and_exports_from_the_command_line(cli, at_bank, cluster):
    people = "bank/people telco/people shop/people"
    small = "--rounds 3 -p objective=binary:logistic -p max_depth=2"
    report = json.loads(cli(f"train {people} {small} --model held --report report.html --json").out)
    assert report["validation"]["held_out_rows"] == 80
    importance = json.loads(cli("importance --model held --json").out)
    assert list(importance["parties"]) == list(cluster.parties) and list(importance["columns"]) == ["bank"]
    assert "bank_" in cli("owner models").out
    cli("export --model held --out model.json")
    assert "shop.shop_first" in xgboost.Booster(model_file="model.json").feature_names
    row = '{"id": "person-1", "bank_first": 1, "bank_second": null}'
    header = cli("lookup telco/people shop/people --model held --reasons --row", row).out.split()[:7]
    assert header == ["id", "score", "margin", "bias", "reason_bank", "reason_shop", "reason_telco"]
    with cluster.policy("telco", allow_export=False):
        assert "telco refuses" in cli("export --model held --out other.json", code=1).err
    cli("models delete held")

import pytest

from veilboost.boosting.params import Params


def test_aliases_and_text_values():
    given = {"learning_rate": "0.1", "reg_lambda": 2, "min_split_loss": 3, "n_estimators": "7", "nthread": 4}
    params = Params.model_validate(given)
    assert (params.eta, params.reg_lambda, params.gamma, params.rounds) == (0.1, 2, 3, 7)
    assert Params.model_validate_json(params.model_dump_json()) == params


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"max_dept": 3}, "nearest is 'max_depth'"),
        ({"eta": 0.1, "learning_rate": 0.2}, "second time"),
        ({"max_depth": 0}, "max_depth"),
        ({"max_depth": 11}, "max_depth"),
        ({"gamma": "nan"}, "gamma"),
        ({"objective": "binary:logistic", "base_score": 1}, "between 0 and 1"),
        ({"objective": "reg:linear"}, "unknown objective 'reg:linear'; use one of reg:squarederror"),
        ({"eval_metric": "mape"}, "eval_metric=mape does not go with reg:squarederror; use rmse"),
        ({"eval_metric": ["rmse"] * 50_000}, "at most 8 names"),
        ({"eval_metric": "rmse," * 50_000}, "at most 8 names"),
        ({"scale_pos_weight": 2}, "label party's config"),
    ],
)
def test_refusals_name_the_cause(given, message):
    with pytest.raises(ValueError, match=message):
        Params.model_validate(given)

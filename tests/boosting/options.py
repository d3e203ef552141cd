"""Every option as a small case: its parameters, and what it needs of the data."""

import numpy as np

from tests.boosting.oracle import make_data

SMALL = {"rounds": 3, "max_depth": 3, "min_child_weight": 3}

# xgboost has these, and gives the same trees.
DETERMINISTIC = {
    "binary": {"objective": "binary:logistic"},
    "logistic": {"objective": "reg:logistic"},
    "softprob": {"objective": "multi:softprob", "num_class": 3},
    "poisson": {"objective": "count:poisson"},
    "gamma objective": {"objective": "reg:gamma"},
    "tweedie": {"objective": "reg:tweedie", "tweedie_variance_power": 1.3},
    "targets": {"targets": 2},
    "vector leaves": {"targets": 3, "multi_strategy": "multi_output_tree"},
    "alpha": {"alpha": 4},
    "max_delta_step": {"max_delta_step": 0.4},
    "gamma": {"gamma": 2},
    "no lambda": {"lambda": 0},
    "base_score": {"base_score": 0.7},
    "parallel trees": {"num_parallel_tree": 2},
    "lossguide": {"grow_policy": "lossguide", "max_leaves": 6, "max_depth": 4},
    "depthwise leaves": {"grow_policy": "depthwise", "max_leaves": 6},
    "monotone": {"monotone_constraints": (1, 0, -1, 0, 1, -1)},
    "interactions": {"interaction_constraints": [[0, 5], [0, 1, 3], [2, 3]]},
    "one-hot": {"categorical": (1, 3)},
    "partition": {"categorical": (1, 3), "max_cat_to_onehot": 4, "max_cat_threshold": 5, "max_bin": 16},
    "missing": {"missing": 0.15},
    "weights": {"weights": True},
    "base margin": {"base_margin": True},
}
RANDOM = {
    "subsample": {"subsample": 0.6},
    "colsample_bytree": {"colsample_bytree": 0.6},
    "colsample_bylevel": {"colsample_bylevel": 0.6},
    "colsample_bynode": {"colsample_bynode": 0.6},
    "forest": {"num_parallel_tree": 2, "subsample": 0.7, "colsample_bynode": 0.7},
    "dart": {"booster": "dart", "rate_drop": 0.3, "skip_drop": 0.2},
}
OWN = {
    "oblivious": {"grow_policy": "oblivious"},
    "post-pruning": {"pruning_mode": "post", "gamma": 8},
    "layers": {"growing_mode": "layer_by_layer"},
    "max_columns": {"max_columns": 3},
    "label party first": {"root_split": "label_party", "first_tree": "label_party"},
    "metrics": {"objective": "binary:logistic", "eval_metric": ["logloss", "error", "rmse"]},
}
EVERY_OPTION = DETERMINISTIC | RANDOM | OWN


def build(case, seed=0, rows=800):
    """The data and the parameters of a case."""
    params = SMALL | case
    needs = {
        name: params.pop(name, None)
        for name in ("targets", "categorical", "missing", "weights", "base_margin")
    }
    data = make_data(params, seed, rows, missing=needs["missing"] or 0, targets=needs["targets"] or 1)
    random = np.random.default_rng([seed, 1])
    margins = (rows, params["num_class"]) if "num_class" in params else data.labels.shape
    return data.but(
        categorical=needs["categorical"] or (),
        weights=random.lognormal(sigma=0.5, size=rows) if needs["weights"] else None,
        base_margin=random.normal(scale=0.3, size=margins) if needs["base_margin"] else None,
    ), params

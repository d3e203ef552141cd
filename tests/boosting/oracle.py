"""Pre-binned tables, and the same job run on shares and by the real xgboost."""

from dataclasses import dataclass, replace

import numpy as np
import xgboost

from veilboost.boosting.data import Column, Targets
from veilboost.boosting.memory import score_in_memory, train_in_memory
from veilboost.boosting.params import OWNERS_SETTINGS, Params

TOLERANCE = 1e-4
CATEGORIES = tuple(f"{code:03}" for code in range(300))


@dataclass(frozen=True)
class Data:
    table: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None = None
    base_margin: np.ndarray | None = None
    categorical: tuple = ()
    held_out: np.ndarray | None = None
    keys: np.ndarray | None = None
    persons: np.ndarray | None = None

    def __getitem__(self, rows):
        return replace(
            self, **{name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        )

    def but(self, **changes):
        return replace(self, **changes)

    def tables(self, parties, params=None):
        """Constraints are written as for xgboost, and go to their owners' columns."""
        count, params = self.table.shape[1], params or {}
        directions = params.get("monotone_constraints", (0,) * count)
        groups = params.get("interaction_constraints", [])
        columns = [
            Column(
                f"c{j}",
                self.table[:, j].copy(),
                CATEGORIES if j in self.categorical else None,
                directions[j],
                tuple(number for number, group in enumerate(groups) if j in group),
            )
            for j in range(count)
        ]
        return [[columns[j] for j in own] for own in np.array_split(range(count), parties)]

    def targets(self, params):
        classes = tuple(map(str, range(params["num_class"]))) if "num_class" in params else None
        return Targets(
            np.atleast_2d(self.labels.T).astype(float),
            classes=classes,
            weights=self.weights,
            scale_pos_weight=params.get("scale_pos_weight", 1),
            base_margin=self.margin_rows(),
            held_out=self.held_out,
            keys=self.keys,
            persons=self.persons,
        )

    def margin_rows(self):
        return None if self.base_margin is None else np.atleast_2d(self.base_margin.T)

    def matrix(self):
        kinds = ["c" if j in self.categorical else "q" for j in range(self.table.shape[1])]
        return xgboost.DMatrix(
            self.table,
            label=self.labels,
            weight=self.weights,
            base_margin=self.base_margin,
            feature_types=kinds,
            enable_categorical=True,
            nthread=1,
        )


def make_data(params=None, seed=0, rows=1500, columns=6, levels=12, missing=0.0, targets=1):
    """Whole numbers, so that both sides have the same bins, and noisy labels that suit the objective."""
    random, params = np.random.default_rng(seed), params or {}
    objective, outputs = params.get("objective", "reg:squarederror"), params.get("num_class", targets)
    table = random.integers(0, levels, (rows, columns)).astype(np.float32)
    centred = table / (levels - 1) * 2 - 1
    signal = centred @ random.normal(size=(columns, outputs)) * 0.6 + 1.5 * centred[:, :1] * centred[:, -1:]
    signal += random.normal(size=signal.shape) * 0.5
    table[random.random(table.shape) < missing] = np.nan
    labels = {
        "reg:squarederror": lambda: signal,
        "binary:logistic": lambda: (signal > 0.3) * 1.0,
        "reg:logistic": lambda: 1 / (1 + np.exp(-signal)),
        "multi:softprob": lambda: signal.argmax(axis=1) * 1.0,
        "count:poisson": lambda: random.poisson(np.exp(signal / 2)) * 1.0,
        "reg:gamma": lambda: np.exp(signal / 2),
        "reg:tweedie": lambda: np.exp(signal / 2) * random.poisson(0.7, signal.shape),
    }[objective]()
    return Data(table, labels.squeeze())


def public(params):
    return Params(**{name: value for name, value in params.items() if name not in OWNERS_SETTINGS})


def train_shared(data, params, parties=2, **more):
    return train_in_memory(data.tables(parties, params), data.targets(params), public(params), **more)


def train_xgboost(data, params, **more):
    settings = {"tree_method": "hist", "max_bin": 32, "max_cat_to_onehot": 1000, "nthread": 1} | params
    if "interaction_constraints" in settings:
        settings["interaction_constraints"] = str(settings["interaction_constraints"])
    rounds = settings.pop("rounds")
    return xgboost.train(settings, data.matrix(), rounds, verbose_eval=False, **more)


def score(parts, data):
    return score_in_memory(parts, data.tables(len(parts)), data.margin_rows()).values.T.squeeze()


def assert_close(scores, expected, data, params):
    """Probabilities to TOLERANCE, and other scores to that share of the labels' spread."""
    objective = params.get("objective", "reg:squarederror")
    spread = 1 if "logistic" in objective or "multi" in objective else data.labels.std(axis=0)
    assert (abs(scores - expected) / spread).max() <= TOLERANCE


def assert_same_scores(data, params, parties=2, new_rows=None):
    parts, booster = train_shared(data, params, parties), train_xgboost(data, params)
    rows = (
        data
        if new_rows is None
        else Data(np.vstack([data.table, new_rows]), None, categorical=data.categorical)
    )
    assert_close(score(parts, rows), booster.predict(rows.matrix()), data, params)
    return parts

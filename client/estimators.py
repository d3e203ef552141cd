"""scikit-learn estimators over a local federation, for one table whose columns belong to several parties."""

import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from veilboost.boosting.params import ALIASES, IGNORED, OWNERS_SETTINGS, Params
from veilboost.datasets import Dataset
from veilboost.errors import InputError, VeilboostError, translated
from veilboost.frames import library_of
from veilboost.local.federation import LocalFederation
from veilboost.local.private import read_groups
from veilboost.local.snapshots import Snapshot, restore_snapshot, take_snapshot
from veilboost.model import Model
from veilboost.party.tables.text import normalise

_ID, _LABEL, _WEIGHT = "veilboost_row", "veilboost_label", "veilboost_weight"

# Keywords that are no parameters of training. All but the first are those of XGBoost's estimators.
_ESTIMATOR_ONLY = (
    "accept",
    "device",
    "enable_categorical",
    "importance_type",
    "missing",
    "validate_parameters",
)
_KEYWORDS = {*Params.model_fields, *ALIASES, *IGNORED, *OWNERS_SETTINGS, *_ESTIMATOR_ONLY} - {"n_estimators"}
# XGBoost's names for the only way that there is here.
_IMPLIED = (("tree_method", "auto"), ("sampling_method", "uniform"))

Columns = Sequence[str | int] | slice


class _Servers:
    """Running federations by their parties, shared by all the estimators of a process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = weakref.WeakValueDictionary[tuple[int, frozenset[str]], LocalFederation]()
        self._latest: LocalFederation | None = None  # outlives its estimators, as a search drops each one
        self._abandoned: list[tuple[int, Model]] = []

    def train(self, tables: Mapping[str, Dataset], params: Mapping[str, Any], **options: Any) -> Model:
        with self._lock:
            key = os.getpid(), frozenset(tables)
            federation = self._latest = self._running[key] = self._running.get(key) or LocalFederation()
            while self._abandoned:
                process, old = self._abandoned.pop()
                if process == os.getpid() and old.federation is federation:
                    with suppress(VeilboostError), translated():
                        old.delete()
                        for party in old.parties:
                            federation.owners[party].destroy_model(old.id)
                        federation.delete_job(old.id)
        model = federation.train(tables, params, **options)
        # The garbage collector must not wait for a server, so the next fit does the deleting.
        weakref.finalize(model, self._abandoned.append, (os.getpid(), Model(federation, model.info)))
        return model


_servers = _Servers()


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self, parties: Mapping[str, Columns] | None = None, *, n_estimators: int | None = 100, **params: Any
    ) -> None:
        self.parties = parties
        self.n_estimators = n_estimators
        self._params = params

    def __getattr__(self, name: str) -> Any:
        params = vars(self).get("_params", {})
        if name in params or name in _KEYWORDS:
            return params.get(name)
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _KEYWORDS:
            self.set_params(**{name: value})
        else:
            super().__setattr__(name, value)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"parties": self.parties, "n_estimators": self.n_estimators, **self._params}

    def set_params(self, **params: Any) -> Self:
        self.parties = params.pop("parties", self.parties)
        self.n_estimators = params.pop("n_estimators", self.n_estimators)
        self._params = self._params | params
        return self

    @property
    def model_(self) -> Model:
        """The fitted model, with its job, export and importance."""
        check_is_fitted(self)
        if not isinstance(self._model, Model):
            self._model: Model | Snapshot = restore_snapshot(self._model)
        return self._model

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the total gain, as with XGBoost's `importance_type="total_gain"`."""
        if self.importance_type not in (None, "total_gain"):
            raise InputError(f"importance_type={self.importance_type} is not offered; use total_gain")
        columns, names = self.model_.importance()["columns"], self._names()
        gains = np.zeros(len(names))
        for party, positions in self._positions.items():
            gains[positions] = [columns[party].get(normalise(names[one]), 0) for one in positions]
        return gains / (gains.sum() or 1)

    @property
    def best_iteration(self) -> int:
        """The last round that the model kept, counted from 0."""
        return self.model_.rounds - 1

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """Each round's metrics on each of `eval_set`, as `{"validation_0": {"logloss": [...]}}`."""
        curves: dict[str, dict[str, list[float]]] = {}
        for one in self.model_.job.trees:
            for key, value in sorted(one.metrics.items()):
                rows, _, metric = key.partition("-")
                if rows.startswith("eval"):
                    curves.setdefault(rows.replace("eval", "validation_"), {}).setdefault(metric, []).append(
                        value
                    )
        return curves

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if isinstance(model := state.get("_model"), Model):
            state["_model"] = take_snapshot(model)
        return state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        eval_set: Sequence[tuple[Any, ArrayLike]] | None = None,
        sample_weight_eval_set: Sequence[ArrayLike] | None = None,
        verbose: bool | int | None = False,
    ) -> Self:
        """`eval_set` gives rows for each round's metrics and early stopping. `verbose` shows progress."""
        self.__dict__.pop("_model", None)  # a fit that fails must not leave the old model with new columns
        objective = self._start_fit(y)
        frame = self._frame(X, reset=True)
        self._positions = _assign_columns(self.parties, list(frame.columns))
        others = eval_set or ()
        weights: Sequence[ArrayLike | None] = sample_weight_eval_set or [None] * len(others)
        if len(weights) != len(others):
            raise InputError("sample_weight_eval_set needs one array of weights for each of eval_set")
        evals = [
            self._labelled(self._frame(rows, reset=False), labels, weight)
            for (rows, labels), weight in zip(others, weights, strict=True)
        ]
        given = {
            name: value
            for name, value in self._params.items()
            if value is not None and name not in _ESTIMATOR_ONLY and (name, str(value)) not in _IMPLIED
        }
        given |= self._constraints(given, list(frame.columns))
        rounds = 100 if self.n_estimators is None else self.n_estimators
        params = given | {"objective": objective, "n_estimators": rounds}
        tables = self._labelled(frame, y, sample_weight)
        self._model = _servers.train(tables, params, evals=evals, progress=bool(verbose))
        return self

    def _start_fit(self, y: ArrayLike) -> str:
        """Learn what is needed of the labels, and return the objective."""
        raise NotImplementedError

    def _labels(self, y: ArrayLike) -> NDArray[Any]:
        """With shape (rows, targets)."""
        raise NotImplementedError

    def _labelled(self, frame: Any, y: ArrayLike, weights: ArrayLike | None) -> dict[str, Dataset]:
        labels = self._labels(y)
        check_consistent_length(frame, labels, weights)
        private = {f"{_LABEL}{index}": column for index, column in enumerate(labels.T)}
        settings = {"label": list(private), "weight": None if weights is None else _WEIGHT}
        if weights is not None:
            private[_WEIGHT] = column_or_1d(weights, dtype=float)
        return self._tables(frame, private, settings)

    def _constraints(self, given: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
        """XGBoost's estimators give columns by name or position, and a federation as PARTY.COLUMN."""
        owners = {position: party for party, held in self._positions.items() for position in held}

        def qualified(column: str | int) -> str:
            position = _position(column, names, "a constraint")
            return f"{owners[position]}.{names[position]}"

        found: dict[str, Any] = {}
        if (signs := given.get("monotone_constraints")) is not None:
            signs = signs.strip("()[] ,").split(",") if isinstance(signs, str) else signs
            pairs = signs.items() if isinstance(signs, Mapping) else enumerate(signs)
            found["monotone_constraints"] = {qualified(column): sign for column, sign in pairs}
        if (groups := given.get("interaction_constraints")) is not None:
            found["interaction_constraints"] = [list(map(qualified, group)) for group in read_groups(groups)]
        return found

    def _scores(self, X: Any) -> pd.DataFrame:
        model = self.model_
        return model.predict(self._tables(self._frame(X, reset=False), {}, {}), frame="pandas")

    def _frame(self, X: Any, reset: bool) -> Any:
        """X with the column names of training, and blanks for `missing`. A frame keeps its types."""
        library = library_of(X)
        X = validate_data(
            self, X, reset=reset, skip_check_array=bool(library), dtype=None, ensure_all_finite=False
        )
        names = self._names()
        marker = None if pd.isna(self.missing) else self.missing
        if library == "polars":
            import polars as pl

            X = X.rename(dict(zip(X.columns, names, strict=True)))
            numbers = pl.selectors.numeric()
            return X if marker is None else X.with_columns(pl.when(numbers != marker).then(numbers))
        X = (X if library else pd.DataFrame(X, copy=False).infer_objects()).set_axis(names, axis=1)
        return X if marker is None else X.mask(marker == X)

    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)]))

    def _tables(self, frame: Any, private: dict[str, Any], settings: dict[str, Any]) -> dict[str, Dataset]:
        """`private` columns and `settings` are the label party's."""
        tables = {}
        for party, positions in self._positions.items():
            added = {_ID: np.arange(len(frame)), **private}
            if library_of(frame) == "polars":
                part = frame.with_columns(**added).select(*(frame.columns[one] for one in positions), *added)
            else:
                part = frame.iloc[:, positions].assign(**added)
            tables[party] = Dataset(part, id=_ID, accept=self.accept or (), **settings)
            private, settings = {}, {}
        return tables


class VeilboostClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A classifier trained on secret shares.

    `parties` gives each party's columns, by name or position, and the first party holds the label. Other
    keywords are XGBoost's parameters. Text columns and missing values need no preparation.
    """

    def _start_fit(self, y: ArrayLike) -> str:
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        self.n_classes_ = len(self.classes_)
        if self.n_classes_ < 2:
            raise InputError("y has only one class; a classifier needs two or more")
        # As in XGBoost, more than two classes overrule `objective`. Softmax grows softprob's trees.
        if self.n_classes_ > 2 or self.objective == "multi:softmax":
            return "multi:softprob"
        return self.objective or "binary:logistic"

    def _labels(self, y: ArrayLike) -> NDArray[Any]:
        codes = pd.Index(self.classes_).get_indexer(column_or_1d(y))
        if (codes < 0).any():
            raise InputError("eval_set has a class that y lacks; leave those rows out")
        return np.asarray(codes)[:, None]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        scores = self._scores(X)
        if "score" in scores and len(scores.columns) == 1:
            return np.column_stack([1 - scores["score"], scores["score"]])
        return scores[[f"score_{code}" for code in range(len(self.classes_))]].to_numpy()

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class VeilboostRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A regressor trained on secret shares.

    `parties` gives each party's columns, by name or position, and the first party holds the label. Other
    keywords are XGBoost's parameters. Text columns and missing values need no preparation.
    """

    def _start_fit(self, y: ArrayLike) -> str:
        return self.objective or "reg:squarederror"

    def _labels(self, y: ArrayLike) -> NDArray[Any]:
        labels = np.asarray(y, dtype=float)
        return labels.reshape(len(labels), -1)

    def predict(self, X: Any) -> NDArray[np.float64]:
        scores = self._scores(X).to_numpy(copy=True)
        return scores[:, 0] if scores.shape[1] == 1 else scores


def _assign_columns(parties: Mapping[str, Columns] | None, names: list[str]) -> dict[str, list[int]]:
    """Each party's column positions. Every column has exactly one owner."""
    if not parties:
        raise InputError('say whose each column is, as in parties={"bank": ["age"], "telco": ["plan"]}')
    positions = {
        party: list(range(len(names))[columns])
        if isinstance(columns, slice)
        else [_position(column, names, "`parties`") for column in _several(columns)]
        for party, columns in parties.items()
    }
    owners = np.bincount([one for held in positions.values() for one in held], minlength=len(names))
    for index in np.flatnonzero(owners != 1):
        raise InputError(
            f"the column {names[index]!r} is in `parties` {owners[index]} times; give it one owner"
        )
    return positions


def _position(column: str | int, names: list[str], where: str) -> int:
    try:
        return names.index(column) if isinstance(column, str) else range(len(names))[column]
    except (ValueError, IndexError):
        raise InputError(
            f"{where} names the column {column!r}, which X lacks. After a transformer, give positions "
            'or call set_output(transform="pandas")'
        ) from None


def _several(columns: Sequence[str | int]) -> Sequence[str | int]:
    return [columns] if isinstance(columns, str | int) else columns

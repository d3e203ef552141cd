"""Compiles the Numba kernels, or loads them from the cache on disk, by running a tiny job."""

import numpy as np

from veilboost.boosting.data import Column, Targets
from veilboost.boosting.memory import score_in_memory, train_in_memory
from veilboost.boosting.params import Params


def warm_up() -> None:
    values = np.arange(32, dtype=np.float32)
    columns = [[Column("x", values)], [Column("x", values % 2)]]
    params = Params(objective="binary:logistic", rounds=1, max_depth=2, eval_metric=("logloss",))
    score_in_memory(
        train_in_memory(columns, Targets(np.arange(32.0)[None] % 2, weights=np.ones(32)), params), columns
    )

"""Time each option against the plain job on the real servers.

    python -m benchmarks.options [small|medium]

The plain job is binary:logistic with two parties. Figures are for one round, over rounds 2 to 8.
"""

import statistics
import sys
from dataclasses import replace

import numpy as np

from benchmarks.measurement import table
from benchmarks.ours import servers, succeeded
from benchmarks.workloads import WORKLOADS, generate
from veilboost.boosting.warmup import warm_up

ROUNDS = 8
# Each option's parameters, and the settings of the label party's data set. See `label_columns`.
OPTIONS = {
    "reg:squarederror": ({"objective": "reg:squarederror"}, {}),
    "reg:logistic": ({"objective": "reg:logistic"}, {}),
    "multi:softprob, 3 classes": ({"objective": "multi:softprob"}, {"label": "count"}),
    "count:poisson": ({"objective": "count:poisson"}, {"label": "count"}),
    "reg:gamma": ({"objective": "reg:gamma"}, {"label": "amount"}),
    "reg:tweedie": ({"objective": "reg:tweedie"}, {"label": "count"}),
    "2 labels": ({}, {"label": ["y", "other"]}),
    "2 labels, multi_output_tree": ({"multi_strategy": "multi_output_tree"}, {"label": ["y", "other"]}),
    "weight": ({}, {"weight": "amount"}),
    "base_margin": ({}, {"base_margin": "amount"}),
    "alpha": ({"alpha": 1}, {}),
    "max_delta_step": ({"max_delta_step": 1}, {}),
    "subsample": ({"subsample": 0.5}, {}),
    "colsample_by*": ({"colsample_bytree": 0.8, "colsample_bylevel": 0.8, "colsample_bynode": 0.8}, {}),
    "num_parallel_tree=2": ({"num_parallel_tree": 2}, {}),
    "dart, rate_drop=0.5": ({"booster": "dart", "rate_drop": 0.5}, {}),
    "lossguide, max_leaves": ({"grow_policy": "lossguide", "max_leaves": 12}, {}),
    "max_columns": ({"max_columns": 8}, {}),
    "oblivious": ({"grow_policy": "oblivious"}, {}),
    "pruning_mode=post": ({"pruning_mode": "post", "gamma": 1}, {}),
    "layer_by_layer": ({"growing_mode": "layer_by_layer"}, {}),
    "max_cat_to_onehot": ({"max_cat_to_onehot": 4}, {}),
    "monotone_constraints": ({}, {"monotone_constraints": {"x0": 1}}),
    "interaction_constraints": ({}, {"interaction_constraints": {"x0": [0], "x1": [0, 1], "x2": [1]}}),
    "root_split, first_tree": ({"root_split": "label_party", "first_tree": "label_party"}, {}),
    "eval_metric=logloss": ({"eval_metric": "logloss"}, {}),
}


def label_columns(features: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    other = (features[:, -1] > 0).astype(int)
    return {"y": labels, "other": other, "count": labels + other, "amount": 0.5 + labels + other / 2}


def main(name: str = "medium") -> None:
    workload = WORKLOADS[name]
    rows, _ = generate(workload)
    labels = label_columns(rows.features, rows.labels)
    warm_up()
    with servers(2) as cluster:
        own, partner = replace(rows, more=labels).write(cluster.root, "train", 2)
        features = [f"x{number}" for number in range(workload.columns // 2)]

        def measure(params: dict[str, object], settings: dict[str, object]) -> np.ndarray:
            datasets = (
                cluster.offer(
                    cluster.parties[0], "train", own, **{"label": "y", "include": features} | settings
                ),
                cluster.offer(cluster.parties[1], "train", partner),
            )
            trees = succeeded(cluster.train(datasets, workload.params | {"rounds": ROUNDS} | params)).trees[
                1:
            ]
            return np.array(
                [
                    statistics.median(getattr(tree, what) for tree in trees)
                    for what in ("seconds", "bytes", "rounds")
                ]
            )

        plain = measure({}, {})
        print(f"plain: {plain[0]:.3g} s, {plain[1] / 1e6:.0f} MB, {plain[2]:.0f} rounds")
        ratios = [
            [option, *(f"{ratio:.1f}" for ratio in measure(*case) / plain)]
            for option, case in OPTIONS.items()
        ]
    print(table(["Option", "Time", "Bytes", "Rounds"], ratios))


if __name__ == "__main__":
    main(*sys.argv[1:])

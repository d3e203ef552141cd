"""Plain gradient boosting on the label party's own columns, with the joint model's bins and parameters."""

from collections.abc import Iterator
from itertools import count, product

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.binning import Binned, bin_columns
from veilboost.boosting.data import Column, Floats, Targets
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.params import Params
from veilboost.boosting.precision import MAX_LEAF
from veilboost.boosting.sampling import RowSampler, narrow_down
from veilboost.mpc.native import kernel

_LEAST_GAIN = 1e-6
_TIE = 1 - 2.0**-24
_EMPTY = 1e-12  # Of a node's H. Less than this in a child is left over from rounding.
_UNAPPLIED = (
    "rate_drop",
    "max_leaves",
    "pruning_mode",
    "growing_mode",
    "max_cat_to_onehot",
    "multi_strategy",
)


def unapplied(params: Params, binned: Binned) -> list[str]:
    """The job's options that this model does without."""
    names = [name for name in _UNAPPLIED if getattr(params, name) != Params.model_fields[name].default]
    names += ["grow_policy"] * (params.grow_policy == "oblivious")
    return names + ["interaction_constraints"] * any(column.groups for column in binned.columns)


def boost(
    binned: Binned, targets: Targets, labels: Floats, first: Floats, params: Params
) -> Iterator[Floats]:
    """Scores after each round, without end. `labels` and the `first` margins are (outputs, rows)."""
    if binned.partitions:
        binned = bin_columns(binned.columns, params.model_copy(update={"max_cat_to_onehot": None}))
    sampler = RowSampler(targets, params.seed, params.subsample) if params.subsample < 1 else None
    margins, weights, trees = first.copy(), targets.training_weights, count()
    scores = objective_class(params.objective).scores
    while True:
        pairs = np.stack(np.broadcast_arrays(*_gradients(params, labels, scores(margins))), axis=2)
        pairs *= weights[:, None]
        for output, _ in product(range(len(labels)), range(params.num_parallel_tree)):
            tree = next(trees)
            sampled = pairs[output] * sampler.rows(tree)[:, None] if sampler else pairs[output]
            margins[output] += _grow(binned, sampled, params, tree) * params.eta / params.num_parallel_tree
        yield scores(margins.copy())


def warm_up() -> None:
    """Compile this module's kernels, or load them from the cache on disk."""
    values, params = np.arange(4.0)[None], Params.model_validate({})
    binned = bin_columns([Column("x", values[0].astype(np.float32))], params)
    next(boost(binned, Targets(values), values, values * 0, params))


def _gradients(params: Params, y: Floats, score: Floats) -> tuple[Floats, Floats | float]:
    match params.objective:
        case "reg:squarederror":
            return score - y, 1.0
        case "count:poisson":
            return score - y, score * np.exp(params.max_step)
        case "reg:gamma" | "reg:tweedie":
            power = 2.0 if params.objective == "reg:gamma" else params.tweedie_variance_power
            a, b = y * score ** (1 - power), score ** (2 - power)
            return b - a, (power - 1) * a + (2 - power) * b
        case _:
            return score - y, score * (1 - score) * (2 if params.multiclass else 1)


def _grow(binned: Binned, pairs: Floats, params: Params, tree: int) -> Floats:
    """Each row's leaf weight, from its g and h (rows, 2). A node that does not split sends all rows right."""
    subsets = binned.left_rows
    starts = np.r_[0, subsets.bucket_counts.cumsum()]
    runs = subsets.runs.T + starts[subsets.grouping]
    direction = np.array([column.monotone for column in binned.columns], np.int64)[subsets.grouping]
    columns = narrow_down(np.ones((1, len(starts) - 1), np.bool_), params.colsample_bytree, params.seed, tree)
    node_of, totals, growing = np.zeros(len(pairs), np.int32), pairs.sum(0)[None], np.ones(1, np.bool_)
    limits = np.array([[-1.0], [1.0]]) * (params.max_step or _no_limit(params))

    for depth in range(params.max_depth if len(direction) else 0):
        nodes = np.arange(len(totals))
        running = _histograms(subsets.buckets, starts, node_of, pairs, len(nodes)).cumsum(axis=1)
        left = running[:, runs[1]] - running[:, runs[0]] + running[:, runs[3]] - running[:, runs[2]]
        children = np.stack([left, totals[:, None] - left])
        weights, values = _fit(children, limits[..., None], params)
        gains = values.sum(0) - _fit(totals, limits, params)[1][:, None]

        allowed = narrow_down(columns, params.colsample_bylevel, params.seed, tree, depth).repeat(
            len(nodes), 0
        )
        allowed = narrow_down(allowed, params.colsample_bynode, params.seed, tree, depth, "nodes")
        least = np.maximum(params.min_child_weight * _TIE, _EMPTY * totals[:, 1:])
        valid = (children[..., 1] >= least).all(0) & (direction * (weights[1] - weights[0]) >= 0)
        gains = np.where(valid & allowed[:, subsets.grouping] & (gains > 0), gains, 0)
        best = (gains >= gains.max(axis=1, keepdims=True) * _TIE).argmax(axis=1)
        growing &= gains[nodes, best] >= max(params.gamma, _LEAST_GAIN)

        _descend(subsets.buckets, subsets.grouping[best], subsets.runs[best] * growing[:, None], node_of)
        chosen = left[nodes, best] * growing[:, None]
        totals = np.stack([chosen, totals - chosen], axis=1).reshape(-1, 2)
        limits = _narrowed(limits, weights[:, nodes, best].mean(0), direction[best] * growing)
        growing = growing.repeat(2)
    return np.asarray(_fit(totals, limits, params)[0][node_of])


def _no_limit(params: Params) -> float:
    return np.inf if params.objective == "reg:squarederror" else MAX_LEAF


def _fit(sums: Floats, limits: Floats, params: Params) -> tuple[Floats, Floats]:
    """The weight of sums (..., 2), and by how much it lowers the loss."""
    pull, h = -sums[..., 0], sums[..., 1]
    pull, divisor = pull - pull.clip(-params.alpha, params.alpha), h + params.reg_lambda
    heavy = (h > 0) & (h >= params.min_child_weight * _TIE)
    weight = np.divide(pull, divisor, out=np.zeros_like(pull), where=heavy).clip(*limits)
    return weight, weight * (2 * pull - divisor * weight)


def _narrowed(limits: Floats, middle: Floats, direction: NDArray[np.int64]) -> Floats:
    """Under a monotone split, the middle of the children's weights bounds every weight below either."""
    rises, falls = direction > 0, direction < 0
    left, right = (np.where(moved, middle, limits) for moved in ([falls, rises], [rises, falls]))
    return np.stack([left, right], axis=2).reshape(2, -1)


@kernel
def _histograms(
    buckets: NDArray[np.uint16],
    starts: NDArray[np.int64],
    node_of: NDArray[np.int32],
    pairs: Floats,
    nodes: int,
) -> Floats:
    """(nodes, 1 + all columns' buckets, 2). The first entry stays 0, for the running sums."""
    sums = np.zeros((nodes, 1 + starts[-1], 2))
    for start in range(0, len(pairs), 4096):
        for column in range(len(buckets)):
            for row in range(start, min(start + 4096, len(pairs))):
                bucket = 1 + starts[column] + buckets[column, row]
                sums[node_of[row], bucket, 0] += pairs[row, 0]
                sums[node_of[row], bucket, 1] += pairs[row, 1]
    return sums


@kernel
def _descend(
    buckets: NDArray[np.uint16],
    column: NDArray[np.int64],
    runs: NDArray[np.int64],
    node_of: NDArray[np.int32],
) -> None:
    for row in range(len(node_of)):
        node = node_of[row]
        bucket = buckets[column[node], row]
        in_first = (runs[node, 0] <= bucket) & (bucket < runs[node, 1])
        in_second = (runs[node, 2] <= bucket) & (bucket < runs[node, 3])
        node_of[row] = 2 * node + 1 - (in_first | in_second)

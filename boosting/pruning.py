"""Choosing which splits of a full tree to keep, on shares: `max_leaves` and post-pruning.

A node's best split does not depend on other nodes, so both are a choice among the nodes of the full tree.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.params import Params
from veilboost.mpc.bits import Bits
from veilboost.mpc.shared import Shared, minimum


def kept_splits(params: Params, gains: Shared, divides: Bits, min_gain: Shared) -> Bits:
    """From the gain of each inner node. A node is kept only if its parent is."""
    if params.pruning_mode == "post":
        return _above_any(divides & (gains >= min_gain.widened()), params.max_depth)
    if params.grow_policy == "lossguide":
        turn = _best_first_turns((gains + 1) * divides - 1, params.max_depth)
    else:
        turn = Shared.count(divides).rearranged(lambda counts: np.cumsum(counts) - counts)
    return divides & (turn < params.max_leaves - 1)


def pruned_weights(weights: Shared, kept: Bits, depth: int) -> Shared:
    """Leaf weights from those of all nodes (leaf size, nodes). Under a pruned split, all take its weight."""
    nodes = np.arange(1, weights.shape[1])
    parents = (nodes - 1) // 2
    steps = (weights[:, nodes] - weights[:, parents]) * kept.rearranged(lambda flags: flags[parents])
    paths = _ancestors(depth + 1)[:depth, -(1 << depth) :]
    return weights[:, :1] + steps[:, paths - 1].sum(1)


@cache
def _ancestors(levels: int) -> NDArray[np.int64]:
    """(k, nodes): the ancestor k levels above each node of a full tree, or the root if there is none."""
    return np.maximum((np.arange(1, 1 << levels) >> np.arange(levels)[:, None]) - 1, 0)


def _above_any(good: Bits, depth: int) -> Bits:
    """Whether a node or any of its descendants is good."""
    above = good
    parents = len(good) // 2
    for _ in range(depth - 1):
        children = above.rearranged(
            lambda flags: np.pad(flags[1:].reshape(-1, 2).T, [(0, 0), (0, parents + 1)])
        )
        above = Bits.stack([good, children[0], children[1]]).any()
    return above


def _best_first_turns(gains: Shared, depth: int) -> Shared:
    """How many nodes are split before each one, when the open node with the largest gain always goes next.

    Of two nodes in different branches of a fork, the first is the one whose path down from the fork has the
    larger least gain.
    """
    ancestors = _ancestors(depth)
    least = [gains]
    for above in ancestors[1:-1]:
        least.append(minimum(least[-1], gains[above]))
    levels = np.array([(node + 1).bit_length() - 1 for node in range(len(gains))])
    turns = Shared.public(gains.session, levels, 0)
    left, right, left_steps, right_steps = _forks(depth)
    if len(left):
        paths = Shared.stack(least)
        right_first = Shared.count(paths[left_steps, left] < paths[right_steps, right])
        np.add.at(turns.elements, left, right_first.elements)
        np.add.at(turns.elements, right, (1 - right_first).elements)
    return turns


@cache
def _forks(depth: int) -> NDArray[np.int64]:
    """Every pair of inner nodes left and right of a fork, and how far each is below the fork's child."""
    pairs = [np.empty((4, 0), np.int64)]
    for fork in range(1, 1 << (depth - 1)):
        below = range(depth - fork.bit_length())
        steps = np.repeat(below, [1 << step for step in below])
        left, right = (
            np.concatenate([(child << step) - 1 + np.arange(1 << step) for step in below])
            for child in (2 * fork, 2 * fork + 1)
        )
        i, j = np.indices((len(steps), len(steps))).reshape(2, -1)
        pairs.append(np.stack([left[i], right[j], steps[i], steps[j]]))
    return np.concatenate(pairs, axis=1)

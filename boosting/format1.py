"""Converts models of format 1, in which each owner held its own splits in plaintext.

Every node becomes a candidate of every party, blank unless that party owns it, and the owner alone marks it.
So the conversion is local, and its sizes follow from the model's public shape. Stages are kept short, since
scoring costs their nodes times their candidates.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from veilboost.boosting.features import Feature
from veilboost.boosting.plans import ModelShape, Stage
from veilboost.boosting.splits import Splits
from veilboost.mpc.rings import Words
from veilboost.mpc.selection import fold

_CANDIDATES = 256
_BLOCK = 64


def with_stages(shape: ModelShape, parties: int) -> ModelShape:
    """A stored shape of any format, with the stages that its parts have once they are opened."""
    if shape.stages:
        return shape
    width = max(_CANDIDATES, shape.leaves)
    most = width // (shape.leaves - 1)
    stage = Stage(trees=most, candidates=(width,) * parties, block=_BLOCK, converted=True)
    return shape.with_stages([stage.with_trees(min(most, left)) for left in range(shape.trees, 0, -most)])


def convert(
    shape: ModelShape, own: Splits, party: int, parties: int
) -> tuple[ModelShape, tuple[Splits, ...], Words]:
    """From the splits of all nodes, to each stage's candidates and this party's shares of the marks."""
    shape, inner = with_stages(shape, parties), shape.leaves - 1
    candidates, start = [], 0
    marks = np.zeros((len(own), shape.split_words), np.uint64)
    for stage in shape.stages:
        nodes, width = slice(start, start + stage.trees * inner), stage.candidates[party]
        candidates.append(own[nodes])
        places = np.eye(stage.trees * inner, parties * width, party * width, np.bool_)
        marks[nodes], start = fold(places & own.own[nodes, None], stage.block), nodes.stop
    return shape, tuple(candidates), marks.reshape(shape.trees, inner, shape.split_words)


def split_counts(own: Splits, features: Sequence[Feature]) -> dict[str, int]:
    counts = Counter(own.feature.tolist())
    return {feature.name: counts[number] for number, feature in enumerate(features)}

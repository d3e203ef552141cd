"""Writes a plaintext model as JSON that every XGBoost from 1.7 either scores alike or refuses to load.

Every tree is written with scalar leaves and its dart weight folded in, because XGBoost computes SHAP values
only for those. A tree with vector leaves becomes one tree for each output.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from veilboost.boosting.data import Floats
from veilboost.boosting.disclosure.categories import CategoryCodes, encoder_json
from veilboost.boosting.features import Feature
from veilboost.boosting.model import LabelLink
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.params import Params
from veilboost.boosting.plans import ModelShape

_NO_PARENT = 2**31 - 1
# Before 3.1, XGBoost takes a frame's category codes as they come, whatever names they stand for. Those
# releases refuse a tree with a parameter that is not text, and later ones ignore it.
_NEEDS_NAMES = {"categories_need_xgboost": [3, 1]}


class PlainSplit(NamedTuple):
    feature: int
    threshold: float  # NaN for a split on categories.
    missing_left: bool
    right_categories: tuple[int, ...]


@dataclass(frozen=True)
class PlainModel:
    """Nodes are numbered as in a full tree. Weights and covers are read at the final tree's leaves only."""

    shape: ModelShape
    link: LabelLink
    features: Sequence[Feature]
    splits: Sequence[Mapping[int, PlainSplit]]
    weights: Floats  # (trees, leaf size, nodes)
    covers: Floats  # (trees, leaf size, nodes)
    gains: Floats  # (trees, inner nodes)


def to_json(model: PlainModel, params: Params) -> bytes:
    shape, link = model.shape, model.link
    codes = [CategoryCodes(feature) for feature in model.features]
    offset = np.array(link.offset)
    objective = objective_class(shape.objective)
    # Before 3.1, all outputs have one first margin. The rest of each is added to its first tree.
    base = np.minimum(offset, objective.largest_exported_margin) if shape.outputs == 1 else np.zeros(1)
    rest = np.zeros(shape.outputs) if link.base_margin else offset - base
    name, section, settings = objective.exported(params, shape.outputs)

    trees: list[dict[str, Any]] = []
    outputs = []
    for number, output, parallel in product(*map(range, (shape.rounds, shape.outputs, shape.parallel_trees))):
        group, place = divmod(output, shape.leaf_size)
        tree = number * shape.trees_per_round + group * shape.parallel_trees + parallel
        rest_of_offset = 0 if number or parallel else rest[output]
        trees.append({"id": len(trees)} | _tree(model, codes, tree, place, rest_of_offset))
        outputs.append(output)

    base_score = base if params.multiclass else objective.scores(base)
    known = {
        feature.name: own.safe_names for feature, own in zip(model.features, codes, strict=True) if own.names
    }
    attributes = {"classes": link.classes, "categories": known}
    learner = {
        "attributes": {name: json.dumps(value) for name, value in attributes.items() if value},
        "feature_names": [feature.name for feature in model.features],
        "feature_types": ["c" if own.names else "float" for own in codes],
        "gradient_booster": {
            "name": "gbtree",
            "model": {
                "cats": encoder_json(codes),
                "gbtree_model_param": _texts(num_parallel_tree=shape.parallel_trees, num_trees=len(trees)),
                "iteration_indptr": list(range(0, len(trees) + 1, shape.outputs * shape.parallel_trees)),
                "tree_info": outputs,
                "trees": trees,
            },
        },
        "learner_model_param": _texts(
            base_score=f"{base_score[0]:.8E}",
            boost_from_average=0,
            num_class=shape.outputs if params.multiclass else 0,
            num_feature=len(model.features),
            num_target=1 if params.multiclass else shape.outputs,
        ),
        "objective": {"name": name, section: _texts(**settings)},
    }
    # XGBoost does not decode the escapes that would stand for other characters than ASCII.
    return json.dumps(
        {"learner": learner, "version": [3, 2, 0]}, separators=(",", ":"), ensure_ascii=False
    ).encode()


def _tree(
    model: PlainModel, codes: Sequence[CategoryCodes], tree: int, place: int, shift: float
) -> dict[str, Any]:
    splits, children = dict(model.splits[tree]), {}
    for node, split in splits.items():
        mirrored = False
        if codes[split.feature].is_boolean:
            splits[node], mirrored = _on_numbers(split, model.features[split.feature])
        children[node] = (2 * node + 1 + mirrored, 2 * node + 2 - mirrored)
    order = [0]
    for node in order:
        order += children.get(node, ())
    position = {node: number for number, node in enumerate(order)}
    weight, cover = (model.weights[tree, place] + shift).tolist(), model.covers[tree, place].tolist()
    for node in sorted(splits, reverse=True):
        left, right = children[node]
        cover[node] = cover[left] + cover[right]
        weight[node] = (cover[left] * weight[left] + cover[right] * weight[right]) / cover[node]
    gain = (model.gains[tree] / model.shape.leaf_size).tolist()

    rules = [splits.get(node) or PlainSplit(0, weight[node], False, ()) for node in order]
    sets = {
        number: codes[rule.feature].codes_of(rule.right_categories)
        for number, rule in enumerate(rules)
        if np.isnan(rule.threshold)
    }
    sizes = list(map(len, sets.values()))
    return {
        "tree_param": _texts(
            num_deleted=0, num_feature=len(model.features), num_nodes=len(order), size_leaf_vector=1
        )
        | (_NEEDS_NAMES if sets else {}),
        "parents": [position[(node - 1) // 2] if node else _NO_PARENT for node in order],
        "left_children": [position[children[node][0]] if node in splits else -1 for node in order],
        "right_children": [position[children[node][1]] if node in splits else -1 for node in order],
        "split_indices": [rule.feature for rule in rules],
        "split_type": [int(number in sets) for number in range(len(order))],
        "split_conditions": [0.0 if number in sets else rule.threshold for number, rule in enumerate(rules)],
        "default_left": [int(rule.missing_left) for rule in rules],
        "categories_nodes": list(sets),
        "categories_segments": np.cumsum([0, *sizes])[:-1].tolist(),
        "categories_sizes": sizes,
        "categories": [code for chosen in sets.values() for code in chosen],
        "base_weights": [weight[node] for node in order],
        "sum_hessian": [cover[node] for node in order],
        "loss_changes": [gain[node] if node in splits else 0.0 for node in order],
    }


def _on_numbers(split: PlainSplit, feature: Feature) -> tuple[PlainSplit, bool]:
    """A split on false and true as one on 0 and 1, and whether its children must change sides for that."""
    right = {name for code, name in enumerate(feature.categories or ()) if code in split.right_categories}
    mirrored = right == {"false"}
    threshold = (1.5, 0.5, -0.5)[len(right)]
    return PlainSplit(split.feature, threshold, split.missing_left != mirrored, ()), mirrored


def _texts(**settings: object) -> dict[str, str]:
    return {name: str(value) for name, value in settings.items()}

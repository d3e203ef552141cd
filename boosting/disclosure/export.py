"""Opens a model to the label party: the final trees, and nothing of the nodes that were cut from them.

The other parties learn nothing, not even which of their own candidates the trees use.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from veilboost.boosting.binning import MAX_CATEGORIES
from veilboost.boosting.data import Floats
from veilboost.boosting.disclosure import nodes
from veilboost.boosting.disclosure.plans import DisclosurePlan
from veilboost.boosting.disclosure.xgboost_json import PlainModel, PlainSplit, to_json
from veilboost.boosting.features import Feature
from veilboost.boosting.model import ModelPart, Trees
from veilboost.boosting.params import Params
from veilboost.boosting.precision import MARGIN_POINT
from veilboost.boosting.routing import SharedSplits
from veilboost.boosting.splits import Splits
from veilboost.mpc.bits import Bits
from veilboost.mpc.dealer import DealerSession
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Shared

_COLUMNS = TypeAdapter(list[tuple[str, tuple[str, ...] | None, tuple[str, ...]]])


def export_model(
    session: Session, plan: DisclosurePlan, part: ModelPart, parties: Sequence[str], params: Params
) -> bytes | None:
    """The label party gets a model in XGBoost's JSON format, and the others None."""
    rounding = nodes.Rounding.of(plan.shape)
    opened = nodes.in_batches(
        session, part, lambda run: _open(session, part.trees[run], rounding, plan.label_party)
    )
    weights, covers, gains = map(np.concatenate, zip(*opened, strict=True))
    records = _open_splits(session, plan, part)
    own = _COLUMNS.dump_json([(feature.name, feature.categories, feature.rare) for feature in part.features])
    received = [_gather(session, owner, plan.label_party, own) for owner in range(session.parties)]
    if part.link is None:
        return None

    features: list[Feature] = []
    splits: list[dict[int, PlainSplit]] = [{} for _ in range(plan.shape.trees)]
    for owner, (party, text) in enumerate(zip(parties, received, strict=True), 1):
        for tree, node in np.argwhere(records["owner"] == owner).tolist():
            _, feature, threshold, missing_left, right = records[tree, node].item()
            categories = tuple(np.flatnonzero(np.unpackbits(right, bitorder="little")).tolist())
            splits[tree][node] = PlainSplit(len(features) + feature, threshold, missing_left, categories)
        features += [
            Feature(f"{party}.{name}", known, rare) for name, known, rare in _COLUMNS.validate_json(text)
        ]

    groups = [plan.shape.group_of(tree) for tree in range(plan.shape.trees)]
    scale = np.reshape(part.link.scale, (plan.shape.groups, -1, 1))[groups]
    cover_unit, gain_unit = nodes.true_units(part.trees)
    # SHAP divides by covers, and an oblivious tree can have leaves that no row reached.
    covers = np.maximum(covers, 2.0 ** -(rounding.cover_point + 8)) * cover_unit[:, None, None]
    weights = weights * scale * part.trees.dart_weight[:, None, None]
    model = PlainModel(plan.shape, part.link, features, splits, weights, covers, gains * gain_unit[:, None])
    return to_json(model, params)


def _open(
    session: Session, trees: Trees, rounding: nodes.Rounding, label_party: int
) -> tuple[Floats, Floats, Floats]:
    """The final leaves' weights and covers, and the splits' gains."""
    cover, inner = nodes.covers(session, trees), trees.divides.shape[1]
    divides = Bits.input(session, trees.divides)
    # A node is a leaf of the final tree if its parent splits and it does not.
    reached = Bits.concatenate(
        [
            Bits.public(session, np.ones((len(trees), 1))),
            divides.rearranged(lambda flags: flags.repeat(2, 1)),
        ],
        1,
    )
    is_leaf = reached ^ divides.rearranged(lambda flags: np.pad(flags, [(0, 0), (0, inner + 1)]))
    is_leaf = is_leaf.rearranged(lambda flags: np.broadcast_to(flags[:, None], cover.shape))
    # A node that does not split sends all its rows right, so it has the weight of its last leaf.
    last_leaves = np.concatenate(
        [np.arange(1, (1 << depth) + 1) * (inner + 1 >> depth) - 1 for depth in range(inner.bit_length() + 1)]
    )
    weights = Shared(session, trees.weights[..., last_leaves], MARGIN_POINT)
    return session.together(
        lambda: (weights * is_leaf).reveal("leaf weights", label_party),
        lambda: (nodes.nearest(cover, rounding.cover_point) * is_leaf).reveal("leaf covers", label_party),
        lambda: nodes.nearest(nodes.gains(session, trees, rounding), rounding.gain_point).reveal(
            "split gains", label_party
        ),
    )


def _open_splits(session: Session, plan: DisclosurePlan, part: ModelPart) -> NDArray[np.void]:
    """A record (trees, inner nodes) of each split. Owners count from 1, and no split is zeros."""
    fields = ("owner", "u1"), ("feature", "<i4"), ("threshold", "<f4"), ("missing_left", "?")
    record = np.dtype([*fields, ("right", "u1", max(MAX_CATEGORIES, *plan.slots) // 8)])

    def encode(own: Splits) -> NDArray[np.bool_]:
        records = np.zeros(len(own), record)
        records["owner"], records["feature"] = 1 + (session.index or 0), own.feature
        records["threshold"], records["missing_left"] = own.threshold, own.missing_left
        records["right"][:, : own.right_categories.shape[1]] = own.right_categories
        return np.unpackbits(records.view(np.uint8)).reshape(-1, 8 * record.itemsize).view(np.bool_)

    described = SharedSplits(session, part, range(plan.shape.trees)).describe(encode)

    def reveal(run: slice) -> NDArray[np.uint8]:
        divides = Bits.input(session, np.broadcast_to(part.trees.divides[run, :, None], described[run].shape))
        return np.packbits((described[run] & divides).reveal("splits", plan.label_party), axis=2)

    return np.concatenate(nodes.in_batches(session, part, reveal)).view(record)[..., 0]


def _gather(session: Session, owner: int, label_party: int, own: bytes) -> bytes:
    """The owner's text, at the label party. Nobody else learns even its length."""
    if owner == label_party:
        return own
    words = np.frombuffer(own + b" " * (-len(own) % 8), np.uint64)
    (length,) = session.tell("columns", owner, label_party, np.array([len(words)], np.uint64))
    sent = words if session.index == owner else np.zeros(length, np.uint64)
    return session.tell("columns", owner, label_party, sent).tobytes()


def deal_export(session: DealerSession, plan: DisclosurePlan) -> None:
    export_model(session, plan, ModelPart.blank(plan.shape), (), Params.model_validate({}))
    session.flush()

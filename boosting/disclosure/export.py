"""Opens a model to the label party: the final trees, and nothing of the nodes that were cut from them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from veilboost.boosting.data import Floats
from veilboost.boosting.disclosure import nodes
from veilboost.boosting.disclosure.plans import DisclosurePlan
from veilboost.boosting.disclosure.xgboost_json import PlainModel, PlainSplit, to_json
from veilboost.boosting.features import Feature
from veilboost.boosting.model import ModelPart, Trees
from veilboost.boosting.params import Params
from veilboost.boosting.precision import MARGIN_POINT
from veilboost.mpc.bits import Bits
from veilboost.mpc.dealer import DealerSession
from veilboost.mpc.session import Session
from veilboost.mpc.shared import Shared


class _Contribution(BaseModel):
    """What one owner sends. `splits` are by tree and node, and number the owner's own features."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    features: tuple[Feature, ...]
    splits: list[tuple[int, int, PlainSplit]]


def export_model(
    session: Session, plan: DisclosurePlan, part: ModelPart, parties: Sequence[str], params: Params
) -> bytes | None:
    """The label party gets a model in XGBoost's JSON format, and the others None."""
    opened = nodes.in_batches(session, part, lambda run: _open(session, part.trees[run], plan.label_party))
    surviving, weights, covers, gains = map(np.concatenate, zip(*opened, strict=True))
    own = _contribution(part, surviving).model_dump_json().encode()
    received = [_gather(session, owner, plan.label_party, own) for owner in range(session.parties)]
    if part.link is None:
        return None

    features: list[Feature] = []
    splits: list[dict[int, PlainSplit]] = [{} for _ in range(plan.shape.trees)]
    for party, text in zip(parties, received, strict=True):
        sent = _Contribution.model_validate_json(text)
        for tree, node, split in sent.splits:
            splits[tree][node] = split._replace(feature=len(features) + split.feature)
        features += [Feature(f"{party}.{one.name}", one.categories) for one in sent.features]

    groups = [plan.shape.group_of(tree) for tree in range(plan.shape.trees)]
    scale = np.reshape(part.link.scale, (plan.shape.groups, -1, 1))[groups]
    cover_unit, gain_unit = nodes.true_units(part.trees)
    # SHAP divides by covers, and an oblivious tree can have leaves that no row reached.
    covers = np.maximum(covers, 2.0 ** -(nodes.COVER_POINT + 8)) * cover_unit[:, None, None]
    weights = weights * scale * part.trees.dart_weight[:, None, None]
    model = PlainModel(plan.shape, part.link, features, splits, weights, covers, gains * gain_unit[:, None])
    return to_json(model, params)


def _open(
    session: Session, trees: Trees, label_party: int
) -> tuple[NDArray[np.bool_], Floats, Floats, Floats]:
    """Which own splits survive. The label party also gets the final leaves' weights and covers, and gains."""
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

    def tell_owner(party: int) -> NDArray[np.bool_]:
        own = Bits.input(session, trees.splits.own & (party == session.index))
        return (own & divides).reveal("own surviving splits", party)

    return session.together(
        lambda: np.logical_or.reduce(session.map(tell_owner, range(session.parties))),
        lambda: (weights * is_leaf).reveal("leaf weights", label_party),
        lambda: (nodes.nearest(cover, nodes.COVER_POINT) * is_leaf).reveal("leaf covers", label_party),
        lambda: nodes.nearest(nodes.gains(session, trees), nodes.GAIN_POINT).reveal(
            "split gains", label_party
        ),
    )


def _contribution(part: ModelPart, surviving: NDArray[np.bool_]) -> _Contribution:
    own = part.trees.splits[surviving]
    categories = (tuple(np.flatnonzero(flags).tolist()) for flags in own.categories_sent_right())
    splits = map(
        PlainSplit, own.feature.tolist(), own.threshold.tolist(), own.missing_left.tolist(), categories
    )
    trees, places = np.nonzero(surviving)
    return _Contribution(
        features=part.features, splits=list(zip(trees.tolist(), places.tolist(), splits, strict=True))
    )


def _gather(session: Session, owner: int, label_party: int, own: bytes) -> bytes:
    """The owner's text, at the label party. Nobody else learns even its length."""
    if owner == label_party:
        return own
    words = np.frombuffer(own + b" " * (-len(own) % 8), np.uint64)
    (length,) = session.tell("columns and splits", owner, label_party, np.array([len(words)], np.uint64))
    sent = words if session.index == owner else np.zeros(length, np.uint64)
    return session.tell("columns and splits", owner, label_party, sent).tobytes()


def deal_export(session: DealerSession, plan: DisclosurePlan) -> None:
    export_model(session, plan, ModelPart.blank(plan.shape), (), Params.model_validate({}))
    session.flush()

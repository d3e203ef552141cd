"""One party's part of a model, and its stored format.

The format is the magic bytes, a 4-byte version, a 4-byte header length, the header as JSON, the arrays of
`Trees` in order, and a SHA-256 of all that. Numbers are little-endian. The header implies each array's shape.
"""

import hashlib
import math
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from veilboost.boosting.data import Floats
from veilboost.boosting.errors import DataError, ModelFormatError
from veilboost.boosting.features import Feature
from veilboost.boosting.plans import ModelShape
from veilboost.boosting.splits import NOT_OWN, Splits

FORMAT_VERSION = 1
_MAGIC = b"VBOOSTMP"
_PREFIX = struct.Struct("<8sII")
_DIGEST_BYTES = 32


class LabelLink(BaseModel):
    """How the label party turns sums of shared leaf weights into margins. Nobody else has this."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    names: tuple[str, ...]
    classes: tuple[str, ...] | None
    offset: tuple[float, ...]
    scale: tuple[float, ...]
    base_margin: bool = False  # Whether each row brings its own offset.

    def margins(self, sums: Floats, base_margin: Floats | None = None) -> Floats:
        """(outputs, rows)"""
        if self.base_margin and base_margin is None:
            raise DataError(
                "a column is missing", "the model was trained with a base margin; set `base_margin` here too"
            )
        offset = np.array(self.offset)[:, None] if base_margin is None else base_margin
        return np.asarray(offset + np.array(self.scale)[:, None] * sums)


@dataclass(frozen=True)
class Trees:
    """Full binary trees, along a first axis. Node i has the children 2i + 1 and 2i + 2."""

    splits: Splits  # (inner nodes,): this party's own, in plaintext.
    tables: NDArray[np.uint64]  # (leaf size, leaves): XOR shares of the leaf weights, for prediction.
    weights: NDArray[np.uint64]  # (leaf size, leaves): additive shares of the same, before `dart_weight`.
    dart_weight: NDArray[np.float64]  # Public. 1 unless the booster is dart.
    divides: NDArray[np.bool_]  # (inner nodes,): XOR shares of whether the node splits in the final tree.
    totals: NDArray[np.uint64]  # (2, leaf size, nodes): additive shares of G and H.
    penalties: NDArray[np.uint64]  # (5,): additive shares of the fields of `Penalties`.
    point: NDArray[np.int64]  # The fractional bits of `totals` and `penalties`.
    factors: NDArray[np.float64]  # (2,): from true g and h to shared ones. Zeros but at the label party.

    @staticmethod
    def none(shape: ModelShape, features: Sequence[Feature]) -> "Trees":
        leaves, size = shape.leaves, shape.leaf_size
        return Trees(
            Splits.none((0, leaves - 1), features),
            np.zeros((0, size, leaves), np.uint64),
            np.zeros((0, size, leaves), np.uint64),
            np.zeros(0),
            np.zeros((0, leaves - 1), np.bool_),
            np.zeros((0, 2, size, 2 * leaves - 1), np.uint64),
            np.zeros((0, 5), np.uint64),
            np.zeros(0, np.int64),
            np.zeros((0, 2)),
        )

    @staticmethod
    def combine(join: Callable[[list[Any]], Any], parts: Sequence["Trees"]) -> "Trees":
        arrays = (join([getattr(part, field.name) for part in parts]) for field in fields(Trees)[1:])
        return Trees(Splits.combine(join, [part.splits for part in parts]), *arrays)

    def map(self, change: Callable[[Any], Any]) -> "Trees":
        return Trees.combine(lambda arrays: change(arrays[0]), [self])

    def __getitem__(self, index: Any) -> "Trees":
        return self.map(lambda array: array[index])

    def __len__(self) -> int:
        return len(self.point)


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="strings")

    shape: ModelShape
    features: tuple[Feature, ...]
    link: LabelLink | None
    history: tuple[dict[str, float], ...]


@dataclass(frozen=True)
class ModelPart:
    shape: ModelShape
    features: tuple[Feature, ...]
    link: LabelLink | None
    trees: Trees
    history: tuple[dict[str, float], ...] = ()  # The public metrics of each round.

    @staticmethod
    def blank(shape: ModelShape) -> "ModelPart":
        """A part that owns no split and whose shares are zero, as the dealer's is."""
        empty = Trees.none(shape, ())
        trees = empty.map(lambda array: np.zeros((shape.trees, *array.shape[1:]), array.dtype))
        trees.splits.feature[:] = NOT_OWN
        return ModelPart(shape, (), None, trees, ({},) * shape.rounds)

    @property
    def score_names(self) -> tuple[str, ...]:
        """At the label party."""
        assert self.link
        if self.shape.outputs == 1:
            return ("score",)
        names = self.link.classes if self.shape.multiclass else self.link.names
        return tuple(f"score_{name}" for name in names or range(self.shape.outputs))

    @cached_property
    def in_use(self) -> "ModelPart":
        """The same model without the features that no split reads."""
        return self.with_features(self.used_features)

    @property
    def classes(self) -> tuple[str, ...] | None:
        return self.link.classes if self.link else None

    @property
    def used_features(self) -> tuple[Feature, ...]:
        splits = self.trees.splits
        return tuple(self.features[number] for number in np.unique(splits.feature[splits.own]))

    def split_counts(self) -> dict[str, int]:
        splits = self.trees.splits
        counts = Counter(splits.feature[splits.own].tolist())
        return {feature.name: counts[number] for number, feature in enumerate(self.features)}

    def first_rounds(self, rounds: int) -> "ModelPart":
        """To train on from. Dart reweights earlier trees, which `Trainer` puts right."""
        shape = self.shape.with_rounds(min(rounds, self.shape.rounds))
        return replace(self, shape=shape, trees=self.trees[: shape.trees], history=self.history[:rounds])

    def with_round(self, trees: Trees, metrics: dict[str, float]) -> "ModelPart":
        return replace(
            self,
            shape=self.shape.with_rounds(self.shape.rounds + 1),
            trees=Trees.combine(np.concatenate, [self.trees, trees]),
            history=(*self.history, metrics),
        )

    def with_features(self, features: Sequence[Feature]) -> "ModelPart":
        """The same model, numbered by a list that has every feature and category in use."""
        trees = replace(self.trees, splits=self.trees.splits.recoded(self.features, features))
        return replace(self, features=tuple(features), trees=trees)

    def to_bytes(self) -> bytes:
        header = _Header(shape=self.shape, features=self.features, link=self.link, history=self.history)
        text = header.model_dump_json().encode()
        pieces = [_PREFIX.pack(_MAGIC, FORMAT_VERSION, len(text)), text]
        self.trees.map(lambda array: pieces.append(array.tobytes()))
        body = b"".join(pieces)
        return body + hashlib.sha256(body).digest()

    @staticmethod
    def from_bytes(data: bytes) -> "ModelPart":
        body, digest = data[:-_DIGEST_BYTES], data[-_DIGEST_BYTES:]
        if len(body) < _PREFIX.size or not body.startswith(_MAGIC):
            raise ModelFormatError("this is not a Veilboost model part, or it was cut short")
        _, version, length = _PREFIX.unpack_from(body)
        if version != FORMAT_VERSION:
            raise ModelFormatError(f"the model part has format {version}; upgrade Veilboost to read it")
        if hashlib.sha256(body).digest() != digest:
            raise ModelFormatError("the model part is damaged or was cut short; restore it from a backup")
        position = _PREFIX.size + length

        def read(empty: NDArray[Any]) -> NDArray[Any]:
            nonlocal position
            shape = (header.shape.trees, *empty.shape[1:])
            start, position = position, position + math.prod(shape) * empty.itemsize
            return np.frombuffer(bytearray(body[start:position]), empty.dtype).reshape(shape)

        try:
            header = _Header.model_validate_json(body[_PREFIX.size : position])
            trees = Trees.none(header.shape, header.features).map(read)
        except (ValidationError, ValueError):
            # The cause would quote the header, which holds column names.
            raise ModelFormatError(_INCONSISTENT) from None
        part = ModelPart(header.shape, header.features, header.link, trees, header.history)
        if position != len(body) or not part._is_consistent():
            raise ModelFormatError(_INCONSISTENT)
        return part

    def _is_consistent(self) -> bool:
        """What the kernels rely on, since they do not check their indices."""
        splits, outputs = self.trees.splits, self.shape.outputs
        if ((splits.feature < NOT_OWN) | (splits.feature >= len(self.features))).any():
            return False
        categorical = np.array([feature.categories is not None for feature in self.features], np.bool_)
        return np.array_equal(
            categorical[splits.feature[splits.own]], np.isnan(splits.threshold[splits.own])
        ) and (self.link is None or len(self.link.offset) == len(self.link.scale) == outputs)


_INCONSISTENT = "the model part's contents do not fit together; restore it from a backup"

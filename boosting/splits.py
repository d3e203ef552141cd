"""Candidate splits on one party's own columns, and which rows they send left. All plaintext and local."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilboost.boosting.features import OTHER_CATEGORY, Feature, category_codes
from veilboost.mpc.native import kernel

NOT_OWN = -1
_GATHER = np.uint64(0x0102040810204080)  # Times this, the low bits of eight bytes meet in the top byte.


@dataclass(frozen=True)
class Splits:
    """An array of splits. A number goes left if it is below the threshold, as in XGBoost."""

    feature: NDArray[np.int32]  # NOT_OWN for a blank, which sends no row left.
    threshold: NDArray[np.float32]  # NaN for a split on categories.
    missing_left: NDArray[np.bool_]
    right_categories: NDArray[np.uint8]  # A bit for each category, along one more axis, lowest bit first.

    @staticmethod
    def none(shape: tuple[int, ...], features: Sequence[Feature]) -> "Splits":
        width = max((-(-len(feature.categories or ()) // 8) for feature in features), default=0)
        return Splits(
            np.full(shape, NOT_OWN, np.int32),
            np.zeros(shape, np.float32),
            np.zeros(shape, np.bool_),
            np.zeros((*shape, width), np.uint8),
        )

    @staticmethod
    def combine(join: Callable[[list[Any]], Any], parts: Sequence["Splits"]) -> "Splits":
        return Splits(*(join([getattr(part, field.name) for part in parts]) for field in fields(Splits)))

    def __getitem__(self, index: Any) -> "Splits":
        return Splits.combine(lambda arrays: arrays[0][index], [self])

    def __len__(self) -> int:
        return len(self.feature)

    def equals(self, other: "Splits") -> bool:
        return all(array.tobytes() == vars(other)[name].tobytes() for name, array in vars(self).items())

    @property
    def own(self) -> NDArray[np.bool_]:
        return self.feature > NOT_OWN

    def categories_sent_right(self) -> NDArray[np.uint8]:
        return np.unpackbits(self.right_categories, axis=-1, bitorder="little")

    def recoded(self, old: Sequence[Feature], new: Sequence[Feature]) -> "Splits":
        """The same splits, numbered by `new`, which has every feature and category that they name."""
        result = replace(
            Splits.none(self.feature.shape, new), threshold=self.threshold, missing_left=self.missing_left
        )
        positions = {feature.name: position for position, feature in enumerate(new)}
        was, now = self.categories_sent_right(), result.categories_sent_right()
        for number in np.unique(self.feature[self.own]).tolist():
            users, position = np.nonzero(self.feature == number), positions[old[number].name]
            result.feature[users] = position
            codes = category_codes(old[number].categories or (), new[position].categories or ())
            now[(*(axis[:, None] for axis in users), codes.astype(np.intp))] = was[users][:, : len(codes)]
        return replace(result, right_categories=np.packbits(now, axis=-1, bitorder="little"))

    def go_left(self, values: NDArray[np.float32], rows: slice) -> NDArray[np.uint64]:
        """Packed bits (*splits, words) for these rows of `values`. Zeros for a blank."""
        start, stop, count = rows.start, rows.stop, self.feature.size
        words = np.zeros((count, -(-(stop - start) // 64)), np.uint64)
        features, thresholds, missing = (
            self.feature.ravel(),
            self.threshold.ravel(),
            self.missing_left.ravel(),
        )
        categories = np.ascontiguousarray(self.right_categories).reshape(
            count, self.right_categories.shape[-1]
        )
        _go_left(values, start, stop, features, thresholds, missing, categories, words)
        return words.reshape(*self.feature.shape, words.shape[-1])


@kernel
def _go_left(
    values: NDArray[np.float32],
    start: int,
    stop: int,
    features: NDArray[np.int32],
    thresholds: NDArray[np.float32],
    missing_left: NDArray[np.bool_],
    right_categories: NDArray[np.uint8],
    words: NDArray[np.uint64],
) -> None:
    flags = np.zeros(64 * min(words.shape[1], 256), np.uint8)
    octets = flags.view(np.uint64)
    for first in range(start, stop, max(len(flags), 1)):
        for split in range(len(features)):
            if features[split] == NOT_OWN:
                continue
            threshold, default, right = thresholds[split], missing_left[split], right_categories[split]
            some = values[features[split], first : min(first + len(flags), stop)]
            flags[len(some) :] = 0
            if np.isnan(threshold):
                for i in range(len(some)):
                    flags[i] = default
                    if not np.isnan(some[i]):
                        code = int(some[i])
                        flags[i] = code == OTHER_CATEGORY or not right[code >> 3] >> (code & 7) & 1
            else:
                for i in range(len(some)):
                    flags[i] = (some[i] < threshold) | (default & np.isnan(some[i]))
            packed = words[split, (first - start) // 64 :].view(np.uint8)
            for i in range(-(-len(some) // 8)):
                packed[i] = octets[i] * _GATHER >> np.uint64(56)

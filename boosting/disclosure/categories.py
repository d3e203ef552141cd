"""The list of categories by which XGBoost matches a data frame's text to the codes in an exported model.

From 3.3, XGBoost refuses a frame with a name that the list lacks. So the list has the rare names too, and one
for any other value. Releases 3.1 and 3.2 get two things wrong without a word, which more entries make up for:

- They give an unknown value the code of the next name in sorted order. So each name that a split can use has
  a fence just before it, and one more fence ends the list. No split names a fence, so unseen values go left.
- They cut the UTF-8 of a pandas column's names at their lengths in characters, which garbles every name from
  the first that is not ASCII. So a name has two aliases: its garbled form in a column of training's names,
  and its form with backslash escapes, which is safe in any column.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from veilboost.boosting.features import Feature

# XGBoost compares bytes as signed numbers.
_LEAST, _GREATEST = 0x80, 0x7F
_SIGNED_ORDER = bytes(byte ^ 0x80 for byte in range(256))
_END = bytes([_GREATEST]) * 4


class CategoryCodes:
    """`names` starts with the feature's own categories, in their order. It is empty for numbers.

    A column of true and false counts as the numbers 1 and 0, as a frame's booleans do in XGBoost.
    """

    def __init__(self, feature: Feature) -> None:
        usable = feature.categories or ()
        self.is_boolean = bool(usable) and {*usable} <= {"false", "true"}
        seen = (*usable, *feature.rare)
        codes = {name.encode(): code for code, name in enumerate(seen)}
        self._codes = [[code] for code in range(len(seen))]
        escaped = {name: name.encode("ascii", "backslashreplace") for name in seen}
        for aliases in (escaped, _as_read_from_pandas(sorted(seen))):
            for name, alias in aliases.items():
                if alias not in codes:
                    self._codes[codes[name.encode()]].append(codes.setdefault(alias, len(codes)))
        splitting = set(self.codes_of(range(len(usable))))
        fences = [_just_before(name) for name, code in codes.items() if name and code in splitting]
        numeric = feature.categories is None or self.is_boolean
        self.names = [] if numeric else list(dict.fromkeys([*codes, *fences, _END]))
        # For users: every name that is safe in any release, and last the one for all other values.
        self.safe_names = [name.decode() for name in dict.fromkeys([*escaped.values(), _END])]

    def codes_of(self, categories: Iterable[int]) -> list[int]:
        return sorted(code for category in categories for code in self._codes[category])


def encoder_json(features: Sequence[CategoryCodes]) -> dict[str, object]:
    lists = [feature.names for feature in features]
    if not any(lists):
        return {"enc": [], "feature_segments": [], "sorted_idx": []}
    return {
        "enc": [
            {
                "offsets": [0, *accumulate(map(len, names))] if names else [],
                "values": np.frombuffer(b"".join(names), np.int8).tolist(),
            }
            for names in lists
        ],
        "feature_segments": [0, *accumulate(map(len, lists))],
        "sorted_idx": [code for names in lists for code in _sorted_codes(names)],
    }


def _sorted_codes(names: Sequence[bytes]) -> list[int]:
    return sorted(range(len(names)), key=lambda code: names[code].translate(_SIGNED_ORDER))


def _just_before(name: bytes) -> bytes:
    return name[:-1] if name[-1] == _LEAST else name[:-1] + bytes([(name[-1] - 1) % 256]) + _END


def _as_read_from_pandas(names: Sequence[str]) -> dict[str, bytes]:
    text, bounds = "".join(names).encode(), pairwise([0, *accumulate(map(len, names))])
    return {name: text[start:stop] for name, (start, stop) in zip(names, bounds, strict=True)}

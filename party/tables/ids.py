"""When two IDs are the same.

An ID of several columns is shown as a JSON list. Where it is compared, and in its name, NUL joins its parts.
"""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

from pydantic_core import from_json, to_json

from veilboost.party.tables.text import PADDING

JOINT = "\x00"

_PADDING = PADDING.replace(JOINT, "")
_NUMBER = re.compile(
    r"(?P<grouped>[1-9]\d{0,2}(?:,\d{3})+)(?:\.0+)?"
    r"|(?![1-9]\d{0,2}\.000\Z)(?P<whole>-?\d+)[.,]0+"  # 1.000 is left alone: it may be a thousand.
    r"|[1-9](?:\.\d+[eE]\+?|[eE]\+)\d\d?"
)


def trim(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip(_PADDING))


def canonical(text: str) -> str:
    """The form in which trimmed IDs are compared. A whole number has one, however it is written."""
    if text.isalnum() or not (number := _NUMBER.fullmatch(text)) or is_rounded(text):
        return text
    return number["whole"] or (number["grouped"] or f"{Decimal(text):.0f}").replace(",", "")


def is_rounded(text: str) -> bool:
    """Whether the ID is a float that has lost digits."""
    if not (found := _NUMBER.fullmatch(text)) or found["grouped"]:
        return False
    if found["whole"]:
        return text.endswith(".0") and Decimal(text) >= 2**53
    number = Decimal(text)
    # R writes 100000 as 1e+05, and Java writes every digit that is not 0. Spreadsheets show six at most.
    short = "+" not in text or ("e" in text and len(text) <= min(number.adjusted(), 10))
    complete = len(number.as_tuple().digits) > number.adjusted()
    return number >= 2**53 or number % 1 != 0 or not (short or complete)


def as_text(parts: Sequence[str]) -> str:
    return to_json(parts).decode()


def asked_for(text: str, width: int) -> str:
    """The canonical form of a caller's ID, in a table whose IDs have this many columns."""
    with suppress(ValueError):
        if width > 1 and isinstance(parts := from_json(text), list) and len(parts) == width:
            return JOINT.join(canonical(trim(str(part))) for part in parts)
    return canonical(trim(text))

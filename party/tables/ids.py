"""When two IDs are the same."""

import re
import unicodedata
from decimal import Decimal

from veilboost.party.tables.text import PADDING

_PADDING = PADDING.replace("\x00", "")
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

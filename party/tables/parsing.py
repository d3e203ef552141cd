"""What one cell's text means, by itself: the only grammar of numbers, dates and durations."""

import re
import unicodedata
from datetime import date
from functools import lru_cache
from math import inf

from veilboost.boosting.data import Convention

# A cell's unit, and its value under each of two conventions: infinity where it has none.
Parsed = tuple[str, float, float]

TEXT, DATE, DAY = "(text)", "(date)", "day"
MARKS: tuple[Convention, Convention] = (".", ",")
ORDERS: tuple[Convention, Convention] = ("day first", "month first")
# Dates count days as spreadsheets do.
DAY_ZERO = date(1899, 12, 30)
YEAR = r"(?<!\d)(?:19|20)\d\d(?!\d)"

_SIGNS = str.maketrans("\u2212\u2013\u2019\u066b\u066c", "--'.,")
_AMOUNT = re.compile(r"(\D*?)((?:(?<![^\W\d])[.,])?\d[\d.,' ]*(?<![' ])(?:e[-+]?\d+)?)(\D*[a-z][23]|\D*)")
_NUMBER = r"(?:\d*|(?!0)\d\d?\d?(?:GAP\d\d\d)+|(?!0)\d\d?(?:GAP\d\d)+GAP\d\d\d)(?:MARK\d*)?(?:e.+)?"
_POINT = re.compile(_NUMBER.replace("GAP", "[,' ]").replace("MARK", "[.]"))
_COMMA = re.compile(_NUMBER.replace("GAP", "[.' ]").replace("MARK", ","))
_DIGIT = re.compile(r"\d")
_CURRENCY_CODES = "usd eur gbp jpy cny rmb inr chf cad aud brl mxn sek nok dkk pln zar sgd hkd krw rs rp kr"

_CLOCK = r"(\d+):([0-5]\d)(?::(\d\d(?:\.\d+)?))?"
_DURATION = re.compile(rf"(?:(-?\d+) days?,? )?([-+]?){_CLOCK}")
_MOMENT = re.compile(rf"(.+?)[ t:,]+{_CLOCK} ?([ap]m)?(.*)")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_NAME = f"(?P<m>sept|{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in _MONTHS)})\\W*"
_NTH, _WEEKDAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?\W", r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+)?"
_GAP, _LAST = r"(?:[-/.]| ?[^\W\da-z]) ?", r"(?P<y>\d{4}|\d\d)"  # A gap may be a word of another script.
_DATES = [
    re.compile(form)
    for form in (
        rf"(?P<d>\d\d?)(?:(?P<either>[-/])|\. ?)(?P<m>\d\d?)[-/.] ?{_LAST}",
        rf"(?P<y>\d{{4}}){_GAP}(?P<m>\d\d?){_GAP}(?P<d>\d\d?)(?:{_GAP})?",
        rf"(?P<y>{YEAR})(?!\.)(?:{_GAP}|m)(?P<m>0?[1-9]|1[0-2])(?:{_GAP})?",
        rf"(?P<m>0?[1-9]|1[0-2])[-/](?P<y>{YEAR})",
        rf"{_WEEKDAY}(?:{_NTH}*)?{_NAME}{_LAST}",
        rf"{_WEEKDAY}{_NAME}{_NTH}+{_LAST}",
        rf"(?P<y>\d{{4}})\W*{_NAME}(?P<d>\d\d?)?",
        rf"(?P<y>{YEAR})\W?(?:q(?P<quarter>[1-4])|w(?P<week>\d\d))",
        rf"q(?P<quarter>[1-4])\W(?P<y>{YEAR})",
    )
]


def parse(text: str) -> Parsed:
    """The unit is "" for a bare number. It ends in a space if a word stands before the number."""
    text = (text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_SIGNS)).lower()
    found: Parsed = TEXT, inf, inf
    if len(text) > 100 or not _DIGIT.search(text):
        return ("", inf, inf) if text.lstrip("+-") in ("inf", "infinity") else found
    if amount := _AMOUNT.fullmatch(text):
        before, digits, after = amount.groups()
        sign, unit = _unit(before, after, digits[-1].isdigit())
        bare = digits.replace(" ", "").replace("'", "")
        point = sign * float(bare.replace(",", "")) if _POINT.fullmatch(digits) else inf
        comma = sign * float(bare.replace(".", "").replace(",", ".")) if _COMMA.fullmatch(digits) else inf
        if not point == comma == inf:
            found = unit, point, comma
            if not unit or is_sign(unit):
                return found
    if duration := _DURATION.fullmatch(text):
        days, minus, *clock = duration.groups()
        value = int(days or 0) + _seconds(*clock) / (-86400 if minus == "-" else 86400)
        return DAY, value, value
    if not (moment := _MOMENT.fullmatch(text)):
        return _date(text) or found
    day, hour, minute, second, half, zone = moment.groups()
    time = _seconds(int(hour) % 12 + 12 * (half == "pm") if half else hour, minute, second) / 86400
    if not (parsed := _date(day)):
        return (DATE, inf, inf) if re.search(YEAR, text) else found
    time = time if time <= 1 and zone.strip() in ("", "z", "utc", "gmt") else inf
    return DATE, parsed[1] + time, parsed[2] + time


@lru_cache(1024)
def is_currency(unit: str) -> bool:
    symbol = re.fullmatch("[a-z]{0,3}(.)", unit)
    return unit in _CURRENCY_CODES.split() or bool(symbol and unicodedata.category(symbol[1]) == "Sc")


def is_sign(unit: str) -> bool:
    """Whether the unit leaves no doubt that a cell is a number."""
    return unit == "%" or is_currency(unit)


@lru_cache(1024)
def _unit(before: str, after: str, ends_in_digit: bool) -> tuple[int, str]:
    written = before, after
    if "(" in before and ")" in after:
        before, after = before.replace("(", "", 1), after.replace(")", "", 1)
    elif "-" in before:
        before = before.replace("-", "", 1)
    elif ends_in_digit:  # 12,- is a whole amount, and not a negative one.
        after = after.removesuffix("-")
    sign = 1 if (before, after) == written else -1
    before, after = before.replace("+", "", 1).strip(" ."), after.strip(" .")
    if is_sign(unit := before + after):
        return sign, unit
    if not before or is_sign(before):
        return sign, unit.removesuffix("s") if len(unit) > 3 else unit
    return sign, TEXT if re.fullmatch("[a-z]", written[0]) else unit + " "  # E11.9 is a code.


def _seconds(hours: str | int, minutes: str, seconds: str | None) -> float:
    return int(hours) * 3600 + int(minutes) * 60 + float(seconds or 0)


@lru_cache(1 << 14)
def _date(text: str) -> Parsed | None:
    if not (match := next(filter(None, (form.fullmatch(text) for form in _DATES)), None)):
        return None
    parts = {name: part for name, part in match.groupdict().items() if part}

    def days(month: int, day: int) -> float:
        try:
            year = int(parts["y"]) if len(parts["y"]) == 4 else 0  # Two digits do not tell the century.
            week = parts.get("week")
            return (
                (date.fromisocalendar(year, int(week), 1) if week else date(year, month, day)) - DAY_ZERO
            ).days
        except ValueError:
            return inf

    name, day = parts.get("m", str(int(parts.get("quarter", 1)) * 3 - 2)), int(parts.get("d", 1))
    month = int(name) if name.isdigit() else 1 + [one[:3] for one in _MONTHS].index(name[:3])
    return DATE, days(month, day), days(day, month) if "either" in parts else days(month, day)

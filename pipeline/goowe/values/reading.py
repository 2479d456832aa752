"""One value's meaning, in plain Python. `goowe.records.meaning` applies the same rules to a batch."""

import math
import re
import unicodedata
from datetime import datetime
from typing import Any, NamedTuple

from goowe.values import kinds
from goowe.values.python import Time, plain, to_bytes, to_text
from goowe.values.scanning import trimmed
from goowe.values.spelling import is_marked, spelled
from goowe.values.times import LAST_TIME, time_of_number

ODD_SPACES = re.compile("[\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]")


class Reading(NamedTuple):
    kind: int  # One of `goowe.values.kinds`.
    number: float  # An exact int where it is whole, and NaN where the text spells none.
    text: str  # Trimmed and normalised.


def normal(text: str) -> str:
    """The text with one spelling of each accent, and one kind of space."""
    return text if text.isascii() else ODD_SPACES.sub(" ", unicodedata.normalize("NFC", text))


def read_text(text: str) -> Reading:
    raw = to_bytes(normal(text))
    start, end = trimmed(raw, 0, len(raw))
    if is_marked(raw, start, end):
        return Reading(kinds.CATEGORY, math.nan, to_text(raw[trimmed(raw, start + 1, end)[0] : end]))
    kind, value, _ = spelled(raw, start, end)
    text = to_text(raw[start:end])
    if kind in (kinds.NUMBER, kinds.CODE):
        return Reading(kind, float(text), text)
    return Reading(kind, math.nan if kind in (kinds.MISSING, kinds.BLANK, kinds.TEXT) else value, text)


def is_missing(text: str) -> bool:
    return read_text(text).kind == kinds.MISSING


def is_blank(text: str) -> bool:
    """Whether the text is missing where numbers are expected."""
    return read_text(text).kind in (kinds.MISSING, kinds.BLANK)


def time_of(value: Any) -> int | None:
    """The value as milliseconds since 1970; None if it is no time, or may have the day or the month first."""
    value = plain(value)
    if isinstance(value, str):
        kind, number, text = read_text(value)
        if kind in (kinds.TIME, kinds.DAY_FIRST, kinds.MONTH_FIRST):
            return int(number)
        if kind not in (kinds.NUMBER, kinds.INTEGER, kinds.CODE):
            try:  # The rarer forms of ISO 8601, such as 20240131T0930 and 2024-W05-3.
                return int(plain(datetime.fromisoformat(text)))
            except ValueError, OverflowError:
                return None
        value = number
    if type(value) not in (int, float, Time) or not abs(value) < 1e21:
        return None
    time = value if isinstance(value, Time) else time_of_number(float(value))
    return int(time) if abs(time) < LAST_TIME else None

"""What one value means as a number, a category, a class or a time."""

import math
import re
import sys
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np

from goowe.limits import MAX_NAME_BYTES, MAX_NESTING
from goowe.records.framing import BadRecord

MISSING_SPELLINGS = frozenset(
    spelling
    for word in ("", "?", "-", "NA", "N/A", "#N/A", "<NA>", "NaN", "Null", "None", "Nil", "Missing", "\\N")
    for spelling in (word, word.lower(), word.upper())
)
TOO_DEEP = f"The record is nested more than {MAX_NESTING} deep."
LONG_NAME = f"The name of the field {{}} is longer than {MAX_NAME_BYTES} bytes."
REPEATED = "The field {} appears twice."

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def quote(text: str) -> str:
    """A user's text, short and printable, for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "...")


def to_text(raw: bytes) -> str:
    """Text that keeps bytes which are not UTF-8, as Avro's `bytes` may be."""
    return raw.decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def number_text(number: float) -> str:
    return str(int(number)) if isinstance(number, int) or number.is_integer() else repr(number)


def plain(value: Any, depth: int = 0) -> Any:
    """A Python, NumPy or pandas value as JSON would hold it. Times become milliseconds."""
    if value is None or type(value) in (float, int, str, bool):
        return value
    if isinstance(value, Mapping | list | tuple | np.ndarray):
        if depth == MAX_NESTING:
            raise BadRecord(TOO_DEEP)
        if isinstance(value, Mapping):
            return {str(name): plain(item, depth + 1) for name, item in value.items()}
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, np.datetime64 | np.timedelta64):
        return plain(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, np.floating | Decimal):
        return float(value)
    if isinstance(value, np.generic):
        return plain(value.item())
    if value is getattr(sys.modules.get("pandas"), "NA", None) or value != value:
        return None
    if isinstance(value, date | time | timedelta):
        return _milliseconds(value)
    return to_text(value) if isinstance(value, bytes) else str(value)


def _milliseconds(value: date | time | timedelta) -> int:
    if isinstance(value, timedelta):
        return value // _MILLISECOND
    if isinstance(value, time):
        value = datetime.combine(_EPOCH, value)
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return (value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH) // _MILLISECOND


def label_text(value: Any) -> str:
    """The one name of a class, so that 1, 1.0 and "1" are the same. BadRecord if the value names none."""
    value = plain(value)
    if isinstance(value, str) and len(value) <= MAX_NAME_BYTES and (match := _JSON_NUMBER.fullmatch(value)):
        number = float(value) if match.lastindex else int(value)
        value = value if abs(number) == math.inf else number
    if value is None or value == "" or (isinstance(value, float) and not math.isfinite(value)):
        raise BadRecord("The label is missing.")
    if isinstance(value, dict | list):
        raise BadRecord("The label is not a single value.")
    if isinstance(value, bool):
        return "true" if value else "false"
    text = value if isinstance(value, str) else number_text(value)
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise BadRecord("The label is not UTF-8 text.") from None
    if size > MAX_NAME_BYTES:
        raise BadRecord(f"The label is longer than {MAX_NAME_BYTES} bytes.")
    return text


def time_number(text: str) -> float:
    """A number as it is written, or an ISO 8601 time (UTC unless it says otherwise) in milliseconds."""
    if _JSON_NUMBER.fullmatch(text):
        return float(text)
    try:
        return _milliseconds(datetime.fromisoformat(text.strip()))
    except (ValueError, OverflowError):
        return math.nan

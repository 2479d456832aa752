"""Python, NumPy and pandas values as the few types that records hold."""

import sys
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from goowe.limits import MAX_NESTING

TOO_DEEP = f"The record is nested more than {MAX_NESTING} deep."

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


class BadValue(ValueError):
    """A fault of one record. The message is the cause on its dead letter."""


class Time(int):
    """Milliseconds since 1970."""


class Duration(int):
    """Milliseconds."""


def quote(text: str) -> str:
    """A user's text, short and printable, for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "...")


def to_text(raw: bytes) -> str:
    """Text that keeps bytes which are not UTF-8, as Avro's `bytes` may be."""
    return raw.decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise BadValue(f"The text {quote(text)} holds half of a surrogate pair.") from None


def number_text(number: float) -> str:
    return str(int(number)) if isinstance(number, int) or number.is_integer() else repr(number)


def plain(value: Any, depth: int = 0) -> Any:
    """A value as JSON would hold it, but that a time is a `Time` or a `Duration`."""
    if value is None or type(value) in (float, int, str, bool, Time, Duration):
        return value
    import numpy as np  # Not at the top, as the command line starts without it.

    if isinstance(value, np.ndarray) and value.ndim == 0:
        return plain(value[()], depth)
    if isinstance(value, Mapping | list | tuple | np.ndarray):
        if depth == MAX_NESTING:
            raise BadValue(TOO_DEEP)
        if isinstance(value, Mapping):
            return {str(name): plain(item, depth + 1) for name, item in value.items()}
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, np.datetime64 | np.timedelta64):
        return plain(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, Decimal) and value.is_finite() and value.adjusted() < 40 and value == int(value):
        return int(value)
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
        return Duration(value // _MILLISECOND)
    if isinstance(value, time):
        return Duration(_milliseconds(datetime.combine(_EPOCH, value)))
    if not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return Time((value.replace(tzinfo=value.tzinfo or UTC) - _EPOCH) // _MILLISECOND)

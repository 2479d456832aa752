"""A column of times, as milliseconds since 1970. A time with no zone is UTC."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe_replay.errors import BadValue
from goowe_replay.files.input import excerpt
from goowe_replay.files.numbers import typed_as_numbers
from goowe_replay.rows import NO_TIME, Integers

ISO = "iso"
# Milliseconds in the unit, and the time of its zero.
_COUNTS = {"s": (1e3, 0), "ms": (1, 0), "us": (1e-3, 0), "ns": (1e-6, 0), "excel": (864e5, -25569 * 864e5)}
# Times from 1973 to 5138 have a size of their own in each unit.
_UNIT_BY_SIZE = {1e17: "ns", 1e14: "us", 1e11: "ms", 1e8: "s"}
_LATEST = 2.0**53

_DAYS = [
    *("%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
]
_HOURS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]


def milliseconds(text: str, layout: str) -> float:
    try:
        time = datetime.fromisoformat(text) if layout == ISO else datetime.strptime(text, layout)
        return 1000 * (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        return np.nan


def _each(text: pa.Array, read: Callable[[str], float]) -> np.ndarray:
    encoded = text.dictionary_encode()
    values = pa.array([read(value) for value in encoded.dictionary.to_pylist()], pa.float64())
    return np.asarray(values.take(encoded.indices))


def _parse(text: pa.Array, layout: str) -> np.ndarray:
    """NaN where a value is not in that layout."""
    if layout == ISO:
        for zone in ("UTC", None):
            with suppress(pa.ArrowInvalid):
                return np.asarray(typed_as_numbers(text.cast(pa.timestamp("ns", zone))))
    return _each(text, lambda value: milliseconds(value, layout))


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return np.nan


def _counts(column: pa.Array) -> np.ndarray:
    try:
        return np.asarray(typed_as_numbers(column))
    except pa.ArrowInvalid:
        return _each(column, _number)


class TimeColumn:
    """Reads times in the stated layout, or else in the only one that fits the first batch."""

    def __init__(self, layout: str | None, required: bool = True) -> None:
        self._layout, self._required = layout, required

    def read(self, column: pa.Array) -> Integers:
        if self._required:
            return self._read(column)
        present = np.flatnonzero(pc.not_equal(column.cast(pa.string()), "").fill_null(False))
        times = np.full(len(column), NO_TIME)
        if len(present):
            times[present] = self._read(column.take(present))
        return times

    def _read(self, column: pa.Array) -> Integers:
        if pa.types.is_temporal(column.type):
            times = _counts(column)
        else:
            is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
            column = column if is_number else pc.utf8_trim_whitespace(column.cast(pa.string()))
            self._layout = self._layout or self._only_layout(column.cast(pa.string()))
            if self._layout in _COUNTS:
                scale, zero = _COUNTS[self._layout]
                times = _counts(column) * scale + zero
            else:
                times = _parse(column.cast(pa.string()), self._layout)
        if len(bad := np.flatnonzero(~(np.abs(times) < _LATEST))):
            raise self._bad(column, int(bad[0]))
        return np.rint(times).astype(np.int64)

    def _bad(self, column: pa.Array, row: int) -> BadValue:
        if column[row].as_py() in (None, ""):
            return BadValue(row, "the time is missing.")
        like = f"in the format {self._layout!r}" if self._layout else "that we know"
        return BadValue(row, f"{excerpt(column[row])} is not a time {like}; mend it, or give --time-format.")

    def _only_layout(self, text: pa.Array) -> str:
        first = text[0].as_py() or ""
        if np.isfinite(size := abs(_number(first))):
            if unit := next((unit for least, unit in _UNIT_BY_SIZE.items() if size >= least), None):
                return unit
            raise BadValue(
                0,
                f"the unit of {excerpt(first)} is unclear; "
                "give --time-format s, ms, excel, or a pattern such as %Y%m%d.",
            )
        layouts = [ISO, *(day + hour for day, hour in product(_DAYS, _HOURS))]
        read = {
            layout: _parse(text, layout) for layout in layouts if np.isfinite(milliseconds(first, layout))
        }
        if not read:
            raise self._bad(text, 0)
        best, *others = sorted(read, key=lambda layout: np.isnan(read[layout]).sum())
        for other in others:
            if np.isnan(read[other]).sum() == np.isnan(read[best]).sum() and "%b" not in best:
                raise BadValue(
                    0,
                    f"{excerpt(first)} may have the day or the month first; "
                    f"give --time-format '{best}' or '{other}'.",
                )
        return best

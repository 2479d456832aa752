"""Times that one value cannot settle: the order of day and month, and a layout that the user states."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe.values import is_blank, kinds, read_text, time_of
from goowe_replay.arrays import as_numbers, as_text, each_value
from goowe_replay.errors import BadRow
from goowe_replay.files.input import excerpt
from goowe_replay.rows import NO_TIME, Integers

ISO = "iso"
# Milliseconds in the unit, and the time of its zero.
_COUNTS = {"s": (1e3, 0), "ms": (1, 0), "us": (1e-3, 0), "ns": (1e-6, 0), "excel": (864e5, -25569 * 864e5)}
_LATEST = 2.0**53
_SMALL = 1e8
_SAMPLE = 50
_YEAR_LAST = r"^\s*(?P<a>\d\d?)(?P<mark>[-/.]) ?(?P<b>\d\d?)[-/.] ?(?P<year>\d{4}|\d\d),?(?P<rest>[ T].*)?$"


def milliseconds(text: str, layout: str) -> float:
    try:
        time = datetime.fromisoformat(text) if layout == ISO else datetime.strptime(text, layout)
        return 1000 * (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        return np.nan


@dataclass
class DateOrder:
    """Whether a file's dates have the day first: as the user has stated, or as a column has shown."""

    layout: str | None
    shown: bool | None = None

    @property
    def stated(self) -> bool | None:
        found = re.findall("%[dm]", self.layout or "")
        return found[0] == "%d" if len(found) == 2 and not (self.layout or "").startswith("%Y") else None


class WrittenDates:
    """Respells one column's dates such as 31/01/2024 with the year first, and leaves its other values."""

    def __init__(self, order: DateOrder) -> None:
        self._order, self._day_first = order, order.stated
        self._has_dates = False

    def look_at(self, text: pa.Array) -> None:
        if not self._has_dates:
            sample = text[:: max(1, len(text) // _SAMPLE)]
            parts = self._parts(sample)
            # With points and two digits for the year, it could be a version or an address.
            sure = pc.or_(pc.not_equal(parts["mark"], "."), pc.equal(pc.binary_length(parts["year"]), 4))
            self._has_dates = 2 * sure.true_count > pc.match_substring_regex(sample, r"\d").true_count
        if self._has_dates and self._day_first is None:
            parts = self._parts(text)
            days = [pc.greater(parts[place].cast(pa.int8()), 12).true_count for place in "ab"]
            if all(days) and 10 * min(days) > max(days):
                self._has_dates = False
            elif any(days):
                self._day_first = self._order.shown = days[0] > days[1]

    @staticmethod
    def _parts(text: pa.Array) -> dict[str, pa.Array]:
        found = pc.extract_regex(text, _YEAR_LAST)
        return dict(zip((field.name for field in found.type), found.flatten(), strict=True))

    def respelled(self, text: pa.Array) -> pa.Array:
        if not self._has_dates:
            return text
        parts = self._parts(text)
        day_first = self._order.shown if self._day_first is None else self._day_first
        if day_first is None:
            # Only dates with the day first are written with points.
            doubtful = pc.and_(pc.not_equal(parts["a"], parts["b"]), pc.not_equal(parts["mark"], "."))
            if (row := pc.index(doubtful, True).as_py()) >= 0:
                raise BadRow(
                    row,
                    f"{excerpt(text[row])} may have the day or the month first; "
                    "give --time-format '%d/%m/%Y' or '%m/%d/%Y'.",
                )
        month, day = (pc.utf8_lpad(parts[place], 2, "0") for place in ("ab" if day_first is False else "ba"))
        year = parts["year"].cast(pa.int16())
        century = pc.if_else(pc.less(year, 69), 2000, pc.if_else(pc.less(year, 100), 1900, 0))
        date = pc.binary_join_element_wise(pc.add(year, century).cast(pa.string()), month, day, "-")
        return pc.coalesce(pc.binary_join_element_wise(date, parts["rest"], ""), text)


def _time_of(value: str | float) -> int | None:
    """A small number could count anything: days as in a spreadsheet, or seconds since some start."""
    time = time_of(value)
    number = read_text(value).number if isinstance(value, str) else value
    is_a_date = isinstance(value, str) and read_text(value).kind not in (
        kinds.INTEGER,
        kinds.NUMBER,
        kinds.CODE,
    )
    return (
        None if time is None or (not is_a_date and abs(time - number) <= 1 and abs(number) < _SMALL) else time
    )


def _times_of(column: pa.Array) -> pa.Array:
    """What `_time_of` gives for each value, as float64. Arrow is asked first, for the common spellings."""
    if column.type == pa.string():
        for kind in (pa.timestamp("us", "UTC"), pa.timestamp("us"), pa.int64(), pa.float64()):
            with suppress(pa.ArrowInvalid):
                column[:1].cast(kind)
                column = column.cast(kind)
                break
    if pa.types.is_timestamp(column.type):
        return as_numbers(column)
    if column.type != pa.string():
        # Where the least and the greatest count have one unit, so have those between them.
        ends = list(pc.min_max(column).as_py().values())
        for scale in (1000, 1, 1e-3, 1e-6):
            if all(
                end and abs(end) >= _SMALL and abs((_time_of(end) or 0) - end * scale) <= 1 for end in ends
            ):
                return pc.floor(pc.add(pc.multiply(as_numbers(column), float(scale)), 1e-3))
    return each_value(column, _time_of, pa.float64())


class TimeColumn:
    """Reads a column of the rows' times, label times or due times, as milliseconds since 1970."""

    def __init__(self, order: DateOrder, required: bool) -> None:
        self._layout, self._required = order.layout, required
        self.dates = WrittenDates(order)

    def read(self, column: pa.Array) -> Integers:
        if pa.types.is_duration(column.type) and not self._required:
            raise BadRow(0, "it holds lengths of time, not times.")
        times = np.asarray(as_numbers(column) if pa.types.is_temporal(column.type) else self._read(column))
        unread = np.flatnonzero(~(np.abs(times) < _LATEST))
        is_gap = each_value(as_text(column.take(unread)), is_blank, pa.bool_()).fill_null(True)
        if len(unread) and (self._required or is_gap.false_count):
            at = 0 if self._required else pc.index(is_gap, False).as_py()
            raise BadRow(
                int(unread[at]),
                "the time is missing." if is_gap[at].as_py() else self._fault(column[unread[at]]),
            )
        whole = np.rint(np.where(np.abs(times) < _LATEST, times, 0)).astype(np.int64)
        whole[unread] = NO_TIME
        return whole

    def _read(self, column: pa.Array) -> pa.Array:
        layout = self._layout
        if layout in _COUNTS:
            scale, zero = _COUNTS[layout]
            text = as_text(column)
            counts = pc.if_else(
                pc.match_substring_regex(text, r"^\s*[-+]?[\d.,]+(?:[eE][-+]?\d+)?\s*$"), text, None
            )
            stated = pc.add(
                pc.multiply(as_numbers(pc.replace_substring(counts, ",", ".")), float(scale)), zero
            )
        elif layout:
            text = pc.utf8_trim_whitespace(as_text(column))
            stated = each_value(text, lambda value: milliseconds(value, layout), pa.float64())
            stated = pc.if_else(pc.is_nan(stated), None, stated)
        elif column.type in (pa.float64(), pa.int64()):
            return _times_of(column)
        else:
            text, stated = as_text(column), pa.nulls(len(column), pa.float64())
        # One --time-format serves all columns of times, so the usual spellings are still read beside it.
        rest = pc.if_else(pc.and_(stated.is_null(), pc.not_equal(text, "")), text, None)
        if rest.null_count == len(rest):
            return stated
        self.dates.look_at(rest)
        return pc.coalesce(stated, _times_of(self.dates.respelled(rest)))

    def _fault(self, value: pa.Scalar) -> str:
        text = as_text(pa.array([value.as_py()], value.type))[0].as_py()
        if not self._layout and re.fullmatch(r"\s*-?[\d.,]+\s*", text):
            return f"the unit of {excerpt(text)} is unclear; give --time-format s, ms, us, ns or excel."
        like = f"in the format {self._layout!r}" if self._layout else "that we know"
        return f"{excerpt(text)} is not a time {like}; mend it, or give --time-format."

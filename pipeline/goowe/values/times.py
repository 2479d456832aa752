"""Dates, times and durations as milliseconds. A time with no zone is UTC."""

import math

from goowe.values.kinds import DAY_FIRST, DURATION, EITHER_FIRST, MONTH_FIRST, TEXT, TIME
from goowe.values.scanning import (
    COLON,
    COMMA,
    MINUS,
    PLUS,
    POINT,
    SLASH,
    SPACE,
    Text,
    digits,
    letters,
    peek,
    rule,
    words,
)

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
LAST_TIME = 253_402_300_800_000  # The year 10000.
_NONE = -(2**62)

_MONTHS = words(
    "jan feb mar apr may jun jul aug sep oct nov dec "
    "january february march april may june july august sept october november december "
    "jan feb mar apr may jun jul aug september"
)
_WEEKDAYS = words("mon tue wed thu fri sat sun monday tuesday wednesday thursday friday saturday sunday")
_UTC, _DAYS = words("z utc gmt"), words("day days")
_AM, _PM, _T, _P, _PT, _W, _D, _DT, _H, _M, _S = words("am pm t p pt w d dt h m s")
_OPEN_BRACKET, _CLOSE_BRACKET = b"[]"


@rule
def _midnight(year: int, month: int, day: int) -> int:
    if not (1 <= year <= 9999 and 1 <= month <= 12):
        return _NONE
    is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not 1 <= day <= ((29 if is_leap else 28) if month == 2 else 30 + (month + month // 8) % 2):
        return _NONE
    if month < 3:  # Counted from March, a year ends with its leap day.
        year, month = year - 1, month + 12
    return (
        365 * year + year // 4 - year // 100 + year // 400 + (153 * month - 457) // 5 + day - 719469
    ) * DAY


@rule
def _gap(text: Text, at: int, end: int) -> int:
    while at < end and (text[at] == SPACE or text[at] == COMMA):
        at += 1
    return at


@rule
def _thousandths(text: Text, at: int, end: int) -> tuple[int, int]:
    """The position after a fraction such as `.25`, if there is one, and its whole thousandths."""
    if peek(text, at, end) != POINT and peek(text, at, end) != COMMA:
        return at, 0
    stop = digits(text, at + 1, end)[0]
    size = min(stop - at - 1, 3)
    value = digits(text, at + 1, at + 1 + size)[1]
    return (stop if size else at), value * (100 if size == 1 else 10 if size == 2 else 1)


@rule
def _clock(text: Text, start: int, end: int) -> tuple[int, int]:
    """The position after `9:05`, `09:05:30.25` or `9:05 PM`, and its milliseconds, which are -1 for none."""
    at, hours = digits(text, start, end)
    if not 0 < at - start <= 5 or peek(text, at, end) != COLON:
        return start, -1
    total = hours * HOUR
    for unit in (MINUTE, SECOND):
        if peek(text, at, end) == COLON:
            stop, count = digits(text, at + 1, end)
            if stop != at + 3 or count > 60:
                return start, -1
            at, fraction = _thousandths(text, stop, end) if unit == SECOND else (stop, 0)
            total += count * unit + fraction
    stop, word = letters(text, _gap(text, at, end), end)
    if word in (_AM, _PM) and 1 <= hours <= 12:
        return stop, total + (hours % 12 - hours + (12 if word == _PM else 0)) * HOUR
    return at, total


@rule
def _after_midnight(text: Text, start: int, end: int) -> int:
    """What the text after a date adds to its midnight in UTC: a time of day, less its zone's offset."""
    if start == end:
        return 0
    at, word = letters(text, start, end)
    at, total = _clock(text, at if word == _T else _gap(text, start, end), end)
    if not 0 <= total <= DAY + SECOND:
        return _NONE
    at = _gap(text, at, end)
    stop, word = letters(text, at, end)
    at = stop if word in _UTC else at
    sign = peek(text, at, end)
    if sign in (PLUS, MINUS):
        stop, hours = digits(text, at + 1, end)
        minutes = 0
        if stop == at + 5:
            hours, minutes = hours // 100, hours % 100
        elif peek(text, stop, end) == COLON:
            stop, minutes = digits(text, stop + 1, end)
        if stop == at + 1 or not (0 <= hours < 24 and 0 <= minutes < 60):
            return _NONE
        total += (hours * HOUR + minutes * MINUTE) * (1 if sign == MINUS else -1)
        at = stop
    names_its_zone = peek(text, at, end) == _OPEN_BRACKET and text[end - 1] == _CLOSE_BRACKET  # As Java does.
    return total if at == end or names_its_zone else _NONE


@rule
def _date_part(text: Text, start: int, end: int) -> tuple[int, int, int]:
    """The position after a number or a month's name, its value, and its count of digits."""
    at, number = digits(text, start, end)
    if at > start:
        return at, number, at - start
    at, word = letters(text, start, end)
    for month in range(len(_MONTHS)):
        if _MONTHS[month] == word:
            return at, month % 12 + 1, 0
    return at, -1, -1


@rule
def read_date(text: Text, at: int, end: int) -> tuple[int, int, int]:
    """The kind and the time, or TEXT. The third value differs for EITHER_FIRST: it has the day first."""
    stop, word = letters(text, at, end)
    if stop > at and word in _WEEKDAYS:
        at = _gap(text, stop, end)
    at, first, first_size = _date_part(text, at, end)
    mark = peek(text, at, end)
    if first < 0 or mark not in (MINUS, SLASH, POINT, SPACE):
        return TEXT, 0, 0
    at, second, second_size = _date_part(text, at + 1, end)
    if peek(text, at, end) != mark and not (mark == SPACE and peek(text, at, end) == COMMA):
        return TEXT, 0, 0
    at, third, third_size = _date_part(text, _gap(text, at, end) if mark == SPACE else at + 1, end)
    is_named = first_size == 0 or second_size == 0
    if third_size == 2 and is_named and first_size != 4:
        third, third_size = third + (2000 if third < 69 else 1900), 4
    rest = _after_midnight(text, at, end)
    if rest == _NONE or second_size > 2 or first_size + second_size == 0 or (mark == SPACE and not is_named):
        return TEXT, 0, 0
    kind, one, other = TIME, _NONE, _NONE
    if first_size == 4 and 0 < third_size <= 2:
        one = _midnight(first, second, third)
    elif first_size <= 2 and third_size == 4:
        one = _midnight(third, first, second) if first_size == 0 or not (is_named or mark == POINT) else _NONE
        other = _midnight(third, second, first) if first_size else _NONE
        if not is_named and mark != POINT and one != other:
            kind = DAY_FIRST if one == _NONE else MONTH_FIRST if other == _NONE else EITHER_FIRST
    if one == _NONE and other == _NONE:
        return TEXT, 0, 0
    return kind, (other if one == _NONE else one) + rest, (one if other == _NONE else other) + rest


@rule
def _iso_duration(text: Text, at: int, end: int, has_time: bool) -> int:
    total = 0
    while at < end:
        stop, count = digits(text, at, end)
        if not 0 < stop - at <= 9:
            return -1
        stop, fraction = _thousandths(text, stop, end)
        at, word = letters(text, stop, end)
        if has_time:
            unit = HOUR if word == _H else MINUTE if word == _M else SECOND if word == _S else 0
        else:
            unit = DAY if word in (_D, _DT) else 7 * DAY if word == _W else 0
        has_time = has_time or word == _DT
        total += count * unit + fraction * unit // 1000
        if unit == 0 or total > LAST_TIME:
            return -1
    return total


@rule
def read_duration(text: Text, start: int, end: int) -> tuple[int, int]:
    """DURATION and the length of `1:05:30`, `2 days, 1:05:30` or `P2DT1H5M30S`; or else TEXT."""
    sign = -1 if text[start] == MINUS else 1
    start += 1 if sign < 0 else 0
    at, word = letters(text, start, end)
    if word in (_P, _PT) and at < end:
        total = _iso_duration(text, at, end, word == _PT)
        return (DURATION if total >= 0 else TEXT), sign * total
    stop, days = digits(text, start, end)
    at, word = letters(text, _gap(text, stop, end), end)
    if word in _DAYS and 0 < stop - start <= 6:
        # As Python and pandas write it, the sign belongs to the days alone.
        days, sign, start = sign * days, 1, _gap(text, at, end)
        start += 1 if peek(text, start, end) == PLUS else 0
        if start == end:
            return DURATION, days * DAY
    else:
        days = 0
    at, total = _clock(text, start, end)
    return (DURATION if total >= 0 and at == end else TEXT), days * DAY + sign * total


@rule
def epoch_unit(number: float) -> float:
    """The milliseconds in the unit of a count since 1970. From 1973 to 5138 each unit has its own sizes."""
    size = abs(number)
    return 1e-6 if size >= 1e17 else 1e-3 if size >= 1e14 else 1e3 if 1e8 <= size < 1e11 else 1.0


@rule
def time_of_number(number: float) -> float:
    """The time that a number stands for: a date's digits, such as 20240131, or a count since 1970."""
    if not abs(number) < 1e21:
        return math.nan
    for scale in (1, 10_000, 1_000_000):  # The digits may go on to the minute, or to the second.
        if 19_000_000 * scale <= number < 22_000_000 * scale and number == math.floor(number):
            date, clock = int(number) // scale, int(number) % scale * (1_000_000 // scale)
            midnight = _midnight(date // 10_000, date // 100 % 100, date % 100)
            hours, minutes, seconds = clock // 10_000, clock // 100 % 100, clock % 100
            if midnight != _NONE and hours < 24 and minutes < 60 and seconds < 60:
                return float(midnight + hours * HOUR + minutes * MINUTE + seconds * SECOND)
    # Half a microsecond makes up for a double's rounding.
    return float(math.floor(number * epoch_unit(number) + 5e-4))

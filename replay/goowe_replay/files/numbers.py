"""Numbers as people write them: with a decimal comma, grouped digits, a unit, or a word for "missing"."""

import re
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from goowe_replay.errors import BadValue
from goowe_replay.files.input import excerpt

MISSING = ["", "?", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "#N/A", "\\N"]
_MISSING_IN_LOWER_CASE = [
    *{word.lower() for word in MISSING},
    "-",
    "--",
    ".",
    "<na>",
    "-nan",
    "nil",
    "missing",
]
_SPREADSHEET_ERRORS = ["#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]

_SAMPLE = 1000
_MIN_VALUES_WITH_A_UNIT = 5


def _pattern(mark: str) -> str:
    group = "[, ']" if mark == "." else "[. ']"
    digits = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+"
    return rf"(?i)^[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|inf|infinity)$"


_NUMBER = {mark: _pattern(mark) for mark in ".,"}
_WITH_UNIT = re.compile(r"([-+]?)([$€£¥₹] ?)?([-+]?[.,]?\d(?:[\d.,' ]*\d)?)( ?[^\d\s.,+-]{1,8})?")
_ANY_NUMBER = re.compile(
    "|".join(pattern.removeprefix("(?i)") for pattern in _NUMBER.values()), re.IGNORECASE
)


def looks_like_number(cell: str) -> bool:
    return bool(_ANY_NUMBER.match(cell) or _WITH_UNIT.fullmatch(" ".join(cell.split())))


def looks_missing(cell: str) -> bool:
    return cell.lower() in _MISSING_IN_LOWER_CASE or cell.lower() in _SPREADSHEET_ERRORS


def _tidy(text: pa.Array) -> pa.Array:
    """Trimmed, with plain digits, spaces and minus signs, and with null for what is missing."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
    text = pc.utf8_trim_whitespace(text)
    missing = pc.is_in(pc.ascii_lower(text), pa.array(_MISSING_IN_LOWER_CASE + _SPREADSHEET_ERRORS))
    return pc.if_else(missing, None, text)


def sample_of(text: pa.Array) -> pa.Array:
    """The first values that are not missing."""
    sample = _tidy(text[:_SAMPLE]).drop_null()
    return sample if len(sample) else _tidy(text).drop_null()[:_SAMPLE]


def _count(mask: pa.Array) -> int:
    return int(mask.true_count)


def _common_unit(sample: pa.Array) -> str | None:
    values = sample.unique().to_pylist()
    matches = [_WITH_UNIT.fullmatch(value) for value in values]
    units = [(match[2] or match[4] or "").strip() for match in matches if match]
    if len(values) >= _MIN_VALUES_WITH_A_UNIT and len(units) == len(values) and len(set(units) - {""}) == 1:
        return max(units)
    return None


@dataclass
class Notation:
    """A file's decimal mark: what the user has stated, or else what some column has shown."""

    stated: str | None
    european: bool
    shown: str | None = None


class NumberColumn:
    """Reads one column of text as numbers."""

    def __init__(self, notation: Notation, unit: str | None = None) -> None:
        self._notation, self._unit = notation, unit
        self._mark = notation.stated

    @classmethod
    def fitting(cls, sample: pa.Array, notation: Notation) -> "NumberColumn | None":
        """A reader for a column that starts with `sample`, if most of those values are numbers."""
        column = cls(notation)
        if column._fits(sample):
            return column
        column = cls(notation, _common_unit(sample))
        return column if column._unit and column._fits(column._without_unit(sample)) else None

    def _fits(self, text: pa.Array) -> bool:
        with_point, with_comma = (_count(pc.match_substring_regex(text, _NUMBER[mark])) for mark in ".,")
        if 2 * max(with_point, with_comma) <= len(text):
            return False
        if self._mark is None and with_point != with_comma:
            self._mark = "." if with_point > with_comma else ","
            self._notation.shown = self._notation.shown or self._mark
        return True

    def _without_unit(self, text: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(text, rf" ?\Q{self._unit}\E ?", "") if self._unit else text

    @property
    def is_plain(self) -> bool:
        """Whether Arrow's own parser reads the column rightly, if it reads it at all."""
        mark = self._mark or self._notation.shown or ("," if self._notation.european else ".")
        return mark == "." and not self._unit

    def read(self, text: pa.Array) -> pa.Array:
        with suppress(pa.ArrowInvalid):
            if self.is_plain:
                return without_nan(text.cast(pa.float64()))
            if not self._unit and not _count(pc.match_substring(text, ".")):
                commas_are_points = (self._mark or self._notation.shown) == ","
                return without_nan(
                    (pc.replace_substring(text, ",", ".") if commas_are_points else text).cast(pa.float64())
                )
        bare = self._without_unit(_tidy(text))
        mark = self._settled_mark(bare)
        row = pc.index(pc.match_substring_regex(bare, _NUMBER[mark]), False).as_py()
        if row >= 0:
            raise BadValue(
                row,
                f"{excerpt(text[row])} is not a number; mend it, or name the column in --nominal or --drop.",
            )
        ungrouped = pc.replace_substring_regex(bare, "[, ']" if mark == "." else "[. ']", "")
        return pc.replace_substring(ungrouped, mark, ".").cast(pa.float64())

    def _settled_mark(self, text: pa.Array) -> str:
        if self._mark is None:
            self._fits(text.drop_null())
        if mark := self._mark or self._notation.shown:
            return mark
        doubtful = r"^[-+]?\d+[.,]\d{3}$" if self._notation.european else r"^[-+]?\d+,\d{3}$"
        row = pc.index(pc.match_substring_regex(text, doubtful), True).as_py()
        if row >= 0:
            raise BadValue(
                row,
                f"{excerpt(text[row])} may have a decimal mark or a thousands mark; "
                "give --decimal '.' or --decimal ','.",
            )
        return "."


def without_nan(numbers: pa.Array) -> pa.Array:
    is_nan = pc.is_nan(numbers)
    return pc.if_else(is_nan, None, numbers) if _count(is_nan) else numbers


def typed_as_numbers(column: pa.Array) -> pa.Array:
    """A column of numbers, times or durations as float64. Times are milliseconds."""
    kind = column.type
    if pa.types.is_date(kind):
        column = column.cast(pa.timestamp("ms"))
    elif pa.types.is_time(kind):
        column = column.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
    if pa.types.is_temporal(kind):
        per_millisecond = {"s": 1e-3, "ms": 1.0, "us": 1e3, "ns": 1e6}[column.type.unit]
        return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), per_millisecond)
    return column.cast(pa.float64(), safe=False)

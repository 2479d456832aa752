"""Numbers as people write them in CSV: with a decimal comma, grouped digits, a unit, or in brackets."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe.values import is_blank, is_missing
from goowe_replay.arrays import is_exact, without_nan
from goowe_replay.errors import BadRow
from goowe_replay.files.input import excerpt

# Arrow takes a list of spellings, so these are the common ones of those that `goowe.values` calls missing.
NULLS = ["", *filter(is_missing, ["?", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A", "\\N"])]

_SAMPLE = 500
_MIN_VALUES_WITH_A_UNIT = 5
_GROUPS = {".": "[, '’]", ",": "[. '’]"}  # noqa: RUF001


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:{_GROUPS[mark]}\d{{3}})+" + (r"|[1-9]\d?(?:,\d\d)+,\d{3}" * (mark == "."))
    return rf"^[-+]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?$"


_NUMBER = {mark: _pattern(mark) for mark in ".,"}
_WITH_UNIT = re.compile(r"([-+]?)([$€£¥₹] ?)?([-+]?[.,]?\d(?:[\d.,' ]*\d)?)( ?[^\d\s.,+:/-]{1,8})?")
_ANY_NUMBER = re.compile("|".join([*_NUMBER.values(), r"^[-+]?inf(?:inity)?$"]), re.IGNORECASE)


def looks_like_number(cell: str) -> bool:
    return bool(_ANY_NUMBER.match(cell) or _WITH_UNIT.fullmatch(" ".join(cell.strip("()").split())))


@lru_cache(maxsize=1024)
def looks_missing(cell: str) -> bool:
    return not cell[-1:].isdigit() and is_blank(cell)


def plain_numbers(text: pa.Array) -> pa.Array | None:
    """The column as float64, if that loses nothing: no word, no digit of a long id and no zero of a code."""
    if _has_codes(text):
        return None
    # Arrow is slow to refuse a whole column, so its first values are tried alone.
    with suppress(pa.ArrowInvalid):
        for some in (text[:_SAMPLE], text):
            is_gap = pc.is_in(some, pa.array(NULLS))
            numbers = (pc.if_else(is_gap, None, some) if is_gap.true_count else some).cast(pa.float64())
        return without_nan(numbers) if is_exact(numbers) else None
    return None


def _bytes_of(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each value starts and the last one ends, and the bytes that they lie in."""
    _, offsets, data = text.buffers()
    return np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset), np.frombuffer(
        data or b"", np.uint8
    )


def _has_codes(text: pa.Array) -> bool:
    offsets, data = _bytes_of(text)
    starts = offsets[:-1][np.diff(offsets) > 1]
    first = data[starts]
    found = (first == ord("+")) | ((first == ord("0")) & (data[starts + 1] - np.uint8(ord("0")) < 10))
    # The first values mostly settle it.
    return bool(found.any()) and any(
        pc.match_substring_regex(some, r"^[0+]\d+$").true_count for some in (text[:_SAMPLE], text)
    )


def _needs_respelling(text: pa.Array) -> bool:
    """False if the numbers can be nothing but plain ones, among words such as NA."""
    offsets, data = _bytes_of(text)
    raw = data[offsets[0] : offsets[-1]].tobytes()
    return not raw.isascii() or any(sign in raw for sign in b",' (") or pc.ends_with(text, "-").true_count > 0


def _tidy(text: pa.Array) -> pa.Array:
    """Trimmed, with plain digits and spaces, and with a leading minus for an accountant's (5.60) or 5.60-."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\N{MINUS SIGN}", "-")
    text = pc.utf8_trim_whitespace(text)
    if pc.ends_with(text, ")").true_count or pc.ends_with(text, "-").true_count:
        text = pc.replace_substring_regex(text, r"^(\D{0,2})\((.*\d.*)\)$|^(.*\d)-$", r"-\1\2\3")
    return text


def _common_unit(sample: pa.Array) -> str | None:
    values = sample.unique().to_pylist()
    units = [(m[2] or m[4] or "").strip() for m in map(_WITH_UNIT.fullmatch, values) if m]
    if len(units) < 0.9 * len(values) or len(set(units) - {""}) != 1:
        return None
    # A few values such as 1a and 2a may be names, but $3 is an amount.
    is_sure = max(units) in "$€£¥₹" or len(units) >= max(_MIN_VALUES_WITH_A_UNIT, 2 * units.count(""))
    return max(units) if is_sure else None


@dataclass
class Notation:
    """A file's decimal mark: what the user has stated, or else what some column has shown."""

    stated: str | None
    european: bool
    shown: str | None = None


class WrittenNumbers:
    """Respells the numbers of one column plainly, and leaves its other values as they are."""

    def __init__(self, notation: Notation) -> None:
        self._notation, self._mark = notation, notation.stated
        self._unit: str | None = None
        self._has_numbers = False

    def look_at(self, text: pa.Array) -> None:
        """Learn the column's unit and decimal mark, from any batch in which most values are numbers."""
        if self._has_numbers and (
            self._mark or (self.is_plain and not _needs_respelling(text) and self._notation.shown)
        ):
            return
        sample = _tidy(text[:: max(1, len(text) // _SAMPLE)].drop_null())
        sample = sample.filter(pc.match_substring_regex(sample, r"\d"))
        if not len(sample) and not self.is_plain:
            sample = _tidy(text.filter(pc.match_substring(text, ","))[:_SAMPLE])
        if not len(sample):
            return
        unit = self._unit
        if not self._has_numbers and 2 * max(self._fits(sample).values()) <= len(sample):
            unit = _common_unit(sample[:100])
        fits = self._fits(_without(unit, sample))
        if 2 * max(fits.values()) > len(sample):
            self._has_numbers, self._unit = True, unit
            self._settle_mark(fits)

    @staticmethod
    def _fits(text: pa.Array) -> dict[str, int]:
        return {mark: pc.match_substring_regex(text, _NUMBER[mark]).true_count for mark in ".,"}

    def _settle_mark(self, fits: dict[str, int]) -> None:
        if self._mark is None and fits["."] != fits[","]:
            self._mark = max(fits, key=fits.__getitem__)
            self._notation.shown = self._notation.shown or self._mark

    @property
    def is_plain(self) -> bool:
        """Whether Arrow's own parser reads the column rightly, if it reads it at all."""
        return (self._mark or self._notation.shown or ("," if self._notation.european else ".")) == "."

    def respelled(self, text: pa.Array) -> pa.Array:
        if not self._has_numbers:
            return text
        if (numbers := self._read_quickly(text)) is not None:
            return numbers
        if self.is_plain and not self._unit and not _needs_respelling(text):
            return text
        bare = _without(self._unit, _tidy(text))
        mark = self._settled_mark(bare)
        plain = pc.replace_substring(pc.replace_substring_regex(bare, _GROUPS[mark], ""), mark, ".")
        respelled = pc.if_else(pc.match_substring_regex(bare, _NUMBER[mark]), plain, text)
        return respelled if (numbers := plain_numbers(respelled)) is None else numbers

    def _read_quickly(self, text: pa.Array) -> pa.Array | None:
        if self.is_plain:
            return plain_numbers(text)
        if pc.match_substring(text, ".").true_count:
            return None
        commas_are_points = (self._mark or self._notation.shown) == ","
        return plain_numbers(pc.replace_substring(text, ",", ".") if commas_are_points else text)

    def _settled_mark(self, text: pa.Array) -> str:
        if self._mark is None:
            self._settle_mark(self._fits(text))
        if mark := self._mark or self._notation.shown:
            return mark
        doubtful = r"^[-+]?\d+[.,]\d{3}$" if self._notation.european else r"^[-+]?\d+,\d{3}$"
        row = pc.index(pc.match_substring_regex(text, doubtful), True).as_py()
        if row >= 0:
            raise BadRow(
                row,
                f"{excerpt(text[row])} may have a decimal mark or a thousands mark; "
                "give --decimal '.' or --decimal ','.",
            )
        return "."


def _without(unit: str | None, text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, rf" ?\Q{unit}\E ?", "") if unit else text

"""What each cell means: the rules of `goowe.values`, compiled and applied to a batch."""

import math
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba.extending import register_jitable
from numpy.typing import NDArray

from goowe.native import splitmix
from goowe.native.jit import kernel
from goowe.native.structs import flat
from goowe.records.cells import (
    EMPTY_HASH,
    HASH,
    LARGEST_WHOLE,
    SPAN_BITS,
    SPAN_MASK,
    Bytes,
    Cells,
    Longs,
    as_texts,
    bits_of,
    hash_span,
    int64,
    offsets_and_bytes,
    span_text,
)
from goowe.values.kinds import (
    BLANK,
    BOOLEAN,
    CATEGORY,
    CODE,
    DAY_FIRST,
    INTEGER,
    MISSING,
    MONTH_FIRST,
    NUMBER,
    TEXT,
    TIME,
)
from goowe.values.python import to_bytes, to_text
from goowe.values.reading import ODD_SPACES, normal
from goowe.values.scanning import PLUS, RULES, trimmed
from goowe.values.spelling import is_marked, spelled
from goowe.values.times import time_of_number

for _rule in RULES:
    register_jitable(_nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(_rule)

_FRACTIONS = 0x5BD1E9955BD1E995  # Keeps a fraction's bits from being the token of a round integer.


class Values(NamedTuple):
    """Two views of each cell: `number` is NaN where it has none, and `token` tells it from other values.

    A whole number, a time or a duration is its own token, `true` is 1 and `false` 0, and other text has the
    hash of its trimmed, normalised form. So tokens must be mixed before they are used as random bits.
    """

    kind: Bytes  # One of `goowe.values.kinds`. A NUMBER is never whole.
    number: NDArray[np.float64]
    token: Longs


@kernel(_nrt=False, forceinline=True)
def mix(bits: int) -> int:
    return int64(splitmix.mix(np.uint64(bits)))


@kernel(_nrt=False, forceinline=True)
def of_double(number: float) -> tuple[int, float, int]:
    if number - number != 0:
        return MISSING, np.nan, 0
    if abs(number) < LARGEST_WHOLE and int(number) == number:
        return INTEGER, number, int(number)
    return NUMBER, number, bits_of(number) ^ _FRACTIONS


@kernel(_nrt=False, forceinline=True)
def _of_text(text: Bytes, span: int, declared: bool) -> tuple[int, float, int, int, int]:
    """The kind, number and token; the trimmed span; and the span of a decimal that is still to be parsed."""
    raw = flat(text)
    start, end = trimmed(raw, span >> SPAN_BITS, (span >> SPAN_BITS) + (span & SPAN_MASK))
    whole_span = start << SPAN_BITS | end - start
    if not declared and is_marked(raw, start, end):
        start, declared = trimmed(raw, start + 1, end)[0], True
    span = start << SPAN_BITS | end - start
    kind, value, token = spelled(raw, start, end)
    number, decimal = float(value), 0
    if kind in (MISSING, TEXT, BLANK):
        number = np.nan
    elif kind in (NUMBER, CODE):
        decimal = span + (SPAN_MASK if text[start] == PLUS else 0)
    if kind in (TEXT, BLANK, CODE) or (kind == BOOLEAN and end - start < 4):
        token = hash_span(text, span, int64(EMPTY_HASH))
    return CATEGORY if declared and kind != MISSING else kind, number, token, whole_span, decimal


@kernel(_nrt=False)
def _read_cells(kind: Bytes, value: Longs, text: Bytes, out: Values, decimals: Longs) -> int:
    """Trims the spans in `value`. Returns the count of `decimals`, which are rows of a cell and a span."""
    count = 0
    for cell in range(len(kind)):
        own, number, token = int64(kind[cell]), float(value[cell]), value[cell]
        if own == NUMBER:
            own, number, token = of_double(np.int64(token).view(np.float64))
        elif own in (TEXT, CATEGORY):
            own, number, token, value[cell], decimal = _of_text(text, token, own == CATEGORY)
            if decimal:
                decimals[count, 0], decimals[count, 1] = cell, decimal
                count += 1
        elif own == MISSING:
            number, token = np.nan, 0
        out.kind[cell], out.number[cell], out.token[cell] = own, number, token
    return count


@kernel(_nrt=False, forceinline=True)
def _with_decimal(kind: int, token: int, parsed: float) -> tuple[int, float, int]:
    own_kind, number, own_token = of_double(parsed)
    if token:
        return kind, number, token
    return kind if kind == CATEGORY and own_kind != MISSING else own_kind, number, own_token


@kernel(_nrt=False)
def _put_decimals(out: Values, decimals: Longs, parsed: NDArray[np.float64]) -> None:
    for at in range(len(parsed)):
        cell = decimals[at, 0]
        read = _with_decimal(int64(out.kind[cell]), out.token[cell], parsed[at])
        out.kind[cell], out.number[cell], out.token[cell] = read


def interpret(cells: Cells) -> tuple[Cells, Values]:
    """The cells with their text trimmed and normalised, and their values."""
    cells, size = _normalised(cells), len(cells.kind)
    values = Values(np.empty(size, np.uint8), np.empty(size), np.empty(size, np.int64))
    decimals = np.empty((size, 2), np.int64)
    if count := _read_cells(cells.kind, cells.value, cells.text, values, decimals):
        digits = as_texts(np.full(count, TEXT, np.uint8), decimals[:count, 1].copy(), cells.text)
        _put_decimals(values, decimals, digits.cast(pa.float64()).to_numpy())
    return cells, values


@lru_cache(maxsize=4096)
def value_of_text(text: str, declared: bool = False) -> tuple[int, float, int]:
    """What `interpret` gives for one text: its kind, number and token."""
    raw = np.frombuffer(bytearray(to_bytes(normal(text))[:SPAN_MASK]), np.uint8)
    kind, number, token, _, decimal = _of_text(raw, len(raw), declared)
    return _with_decimal(kind, token, float(span_text(raw, decimal))) if decimal else (kind, number, token)


@kernel(_nrt=False)
def _find_unicode(kind: Bytes, value: Longs, text: Bytes, found: Longs) -> int:
    count = 0
    for cell in range(len(kind)):
        if kind[cell] == TEXT or kind[cell] == CATEGORY:
            start, may_change = value[cell] >> SPAN_BITS, False
            for at in range(start, start + (value[cell] & SPAN_MASK)):
                byte = text[np.uint64(at)]
                may_change |= (byte == 0xC2) | (byte >= 0xCC)  # The letters of Latin lie between these.
            if may_change:
                found[count] = cell
                count += 1
    return count


def _normalised(cells: Cells) -> Cells:
    """Python sees single values only in a batch that has some to mend."""
    if not len(cells.text) or cells.text.max() < 0x80:
        return cells
    found = np.empty(len(cells.kind), np.int64)
    found = found[: _find_unicode(cells.kind, cells.value, cells.text, found)]
    if not len(found):
        return cells
    texts = as_texts(np.full(len(found), TEXT, np.uint8), cells.value[found], cells.text)
    raws = texts.to_numpy(zero_copy_only=False).tolist()
    joined = to_text(b"\n".join(raws))
    if unicodedata.is_normalized("NFC", joined) and not ODD_SPACES.search(joined):
        return cells
    mended = pa.array([to_bytes(normal(to_text(raw))) for raw in raws], pa.large_binary())
    offsets, data = offsets_and_bytes(mended)
    cells.value[found] = (offsets[:-1] + len(cells.text)) << SPAN_BITS | np.minimum(
        np.diff(offsets), SPAN_MASK
    )
    return cells._replace(text=np.concatenate([cells.text, data]))


@kernel(_nrt=False)
def hash_rows(cells: Cells, values: Values, hashes: Longs) -> None:
    """A sum, so that the order of a record's fields does not count."""
    for row in range(len(hashes)):
        total = 0
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            if values.kind[cell] != MISSING:
                total += mix(mix(values.token[cell]) + cells.names[cells.name[cell], HASH])
        hashes[row] = total


@kernel(_nrt=False)
def numbers_to_times(kind: Bytes, number: NDArray[np.float64], times: NDArray[np.float64]) -> None:
    for row in range(len(times)):
        if kind[row] in (NUMBER, INTEGER, CODE):
            times[row] = time_of_number(number[row])
        else:
            times[row] = number[row] if kind[row] in (TIME, DAY_FIRST, MONTH_FIRST) else math.nan

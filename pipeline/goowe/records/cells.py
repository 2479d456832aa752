"""Records as cells, each a dotted name and a value: the one form that Avro, JSON and Arrow all become."""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.native.jit import kernel
from goowe.values.kinds import CATEGORY, INTEGER, MISSING, NUMBER, TEXT, TIME
from goowe.values.python import number_text, to_bytes, to_text

# A cell's kind says what its 64 bits hold: nothing, a double, an integer (also for a TIME or a DURATION), or
# a span of the text buffer (TEXT and CATEGORY).
SPAN_BITS = 24
SPAN_MASK = (1 << SPAN_BITS) - 1

# The columns of the table of names. A name is its parent's name, a dot, and the span KEY of the text buffer;
# a negative KEY is the complement of an index in an array. Name 0 is the record itself.
HASH, PARENT, KEY, LENGTH, ROLE, LAST_ROW = range(6)
NAME_COLUMNS = 6

# Names and categories are known by their 64-bit FNV-1a hash, which can go on from that of a prefix.
EMPTY_HASH = 0xCBF29CE484222325 - (1 << 64)
HASH_PRIME = 0x100000001B3

LARGEST_WHOLE = 9e18  # Doubles below this fit an int64.

Bytes = NDArray[np.uint8]
Longs = NDArray[np.int64]

# In a kernel, `int64` widens a byte, and keeps Numba from compiling a callee anew for each literal argument.
int64 = cast(Callable[[Any], int], np.int64)

# Hash tables multiply by this, so that no sender can choose texts that crowd them. It shows in no result.
SCATTER = secrets.randbits(62) | 1


class Cells(NamedTuple):
    """Row i is the cells `starts[i]:starts[i + 1]` of `name`, `kind` and `value`."""

    starts: Longs
    name: NDArray[np.int32]
    kind: Bytes
    value: Longs
    names: Longs
    text: Bytes

    def rows(self, start: int, stop: int) -> Cells:
        return Cells(self.starts[start : stop + 1], *self[1:])

    def row(self, row: int) -> dict[str, Any]:
        part = slice(self.starts[row], self.starts[row + 1])
        values = python_values(self.kind[part], self.value[part], self.text)
        names = self.name[part].tolist()
        return {dotted_name(self.names, self.text, n): v for n, v in zip(names, values, strict=True)}


def span_text(text: Bytes, span: int) -> str:
    start = span >> SPAN_BITS
    return to_text(text.data[start : start + (span & SPAN_MASK)].tobytes())


def python_values(kind: Bytes, value: Longs, text: Bytes) -> list[Any]:
    cells = zip(kind.tolist(), value.tolist(), value.view(np.float64).tolist(), strict=True)
    return [
        number
        if kind == NUMBER
        else span_text(text, bits)
        if kind in (TEXT, CATEGORY)
        else bits
        if kind
        else None
        for kind, bits, number in cells
    ]


def dotted_name(names: Longs, text: Bytes, name: int) -> str:
    key, parent = names.item(name, KEY), names.item(name, PARENT)
    last = str(~key) if key < 0 else span_text(text, key)
    return f"{dotted_name(names, text, parent)}.{last}" if parent else last


@kernel(_nrt=False)
def bits_of(number: float) -> int:
    return int64(np.float64(number).view(np.int64))


@kernel(_nrt=False)
def hash_span(text: Bytes, span: int, state: int) -> int:
    start = span >> SPAN_BITS
    for at in range(start, start + (span & SPAN_MASK)):
        state = (state ^ text[np.uint64(at)]) * HASH_PRIME
    return state


@kernel(_nrt=False)
def leading_unit(number: int) -> int:
    unit = 1
    while number // unit >= 10:
        unit *= 10
    return unit


@kernel(_nrt=False)
def hash_digits(number: int, state: int) -> int:
    """As `hash_span` of the number's decimal text."""
    if number < 0:
        state = (state ^ 45) * HASH_PRIME
        number = -number
    unit = leading_unit(number)
    while unit:
        state = (state ^ (48 + number // unit % 10)) * HASH_PRIME
        unit //= 10
    return state


def hash_text(text: str) -> int:
    raw = np.frombuffer(bytearray(to_bytes(text)[:SPAN_MASK]), np.uint8)
    return hash_span(raw, len(raw), EMPTY_HASH)


@kernel(_nrt=False)
def whole_number(kind: int, bits: int) -> tuple[bool, int]:
    """Whether a cell holds a whole number whose digits a kernel can write, and that number."""
    if kind == INTEGER or kind >= TIME:
        return bits >= -0x7FFFFFFFFFFFFFFF, bits
    number = np.int64(bits).view(np.float64)
    if kind == NUMBER and abs(number) < LARGEST_WHOLE and int(number) == number:
        return True, int(number)
    return False, 0


@kernel(_nrt=False)
def _write_texts(kind: Bytes, value: Longs, text: Bytes, out: Bytes, offsets: NDArray[np.int32]) -> int:
    """Returns the count of numbers that it left out, as they are not whole."""
    at = left_out = 0
    for cell in range(len(kind)):
        offsets[cell] = at
        is_whole, number = whole_number(kind[cell], value[cell])
        if kind[cell] == TEXT or kind[cell] == CATEGORY:
            start, size = value[cell] >> SPAN_BITS, value[cell] & SPAN_MASK
            for i in range(size):
                out[np.uint64(at + i)] = text[np.uint64(start + i)]
            at += size
        elif is_whole:
            if number < 0:
                out[at] = 45
                at += 1
                number = -number
            unit = leading_unit(number)
            while unit:
                out[at] = 48 + number // unit % 10
                at += 1
                unit //= 10
        elif kind[cell] != MISSING:
            left_out += 1
    offsets[len(kind)] = at
    return left_out


def as_texts(kind: Bytes, value: Longs, text: Bytes) -> pa.BinaryArray:
    """Each cell as text, which is empty where the value is missing."""
    out = np.empty(int(np.where((kind == TEXT) | (kind == CATEGORY), value & SPAN_MASK, 20).sum()), np.uint8)
    offsets = np.empty(len(kind) + 1, np.int32)
    if not _write_texts(kind, value, text, out, offsets):
        return binary_array(offsets, out)
    texts = [
        item if isinstance(item, str) else number_text(item) if item is not None and np.isfinite(item) else ""
        for item in python_values(kind, value, text)
    ]
    return pa.array(map(to_bytes, texts), pa.binary())


def binary_array(offsets: NDArray[Any], data: Bytes) -> pa.BinaryArray:
    kind = pa.binary() if offsets.dtype == np.int32 else pa.large_binary()
    return pa.Array.from_buffers(kind, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def offsets_and_bytes(array: pa.LargeBinaryArray) -> tuple[Longs, Bytes]:
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    return bounds - bounds[0], np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]

"""Kernels that write the Avro records that come by the million: flat rows, predictions and weights."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.native.jit import kernel
from goowe.records.cells import INTEGER, MISSING, NUMBER, SPAN_BITS, SPAN_MASK, Bytes, Longs, int64

LONGEST_LONG = 10
NOT_A_UNION = -1


@kernel(_nrt=False)
def _put_long(out: Bytes, at: int, number: int) -> int:
    bits = np.uint64(number << 1 ^ number >> 63)
    while bits > np.uint64(0x7F):
        out[at] = bits | np.uint64(0x80)
        bits >>= np.uint64(7)
        at += 1
    out[at] = bits
    return at + 1


@kernel(_nrt=False)
def _put_double(out: Bytes, at: int, bits: int) -> int:
    for i in range(8):
        out[np.uint64(at + i)] = bits >> 8 * i
    return at + 8


@kernel(_nrt=False)
def _put_bytes(out: Bytes, at: int, text: Bytes, start: int, size: int) -> int:
    for i in range(size):
        out[np.uint64(at + i)] = text[np.uint64(start + i)]
    return at + size


@kernel(_nrt=False)
def _put_string(out: Bytes, at: int, text: Bytes, span: int) -> int:
    size = span & SPAN_MASK
    return _put_bytes(out, _put_long(out, at, size), text, span >> SPAN_BITS, size)


@kernel(_nrt=False)
def write_rows(
    kind: Bytes, value: Longs, text: Bytes, prefix: int, branches: Longs, out: Bytes, ends: Longs
) -> None:
    """`text` starts with `prefix` bytes of prefix. `branches` has each field's for null and for a value."""
    at = int64(0)
    for row in range(len(kind)):
        at = _put_bytes(out, at, text, int64(0), prefix)
        for field in range(len(branches)):
            cell = kind[row, field]
            if branches[field, 0] != NOT_A_UNION:
                at = _put_long(out, at, branches[field, 0 if cell == MISSING else 1])
            if cell == NUMBER:
                at = _put_double(out, at, value[row, field])
            elif cell == INTEGER:
                at = _put_long(out, at, value[row, field])
            elif cell != MISSING:
                at = _put_string(out, at, text, value[row, field])
        ends[row] = at


class PredictionCells(NamedTuple):
    classes: Longs  # Spans of the text.
    probabilities: Longs  # The doubles' bits.
    widths: NDArray[np.int32]
    predicted: NDArray[np.int32]
    others: Longs  # By field and row: an integer, or the span of a value that is already encoded.
    is_span: NDArray[np.bool_]


@kernel(_nrt=False)
def write_prediction_rows(rows: PredictionCells, text: Bytes, prefix: int, out: Bytes, ends: Longs) -> None:
    """The label, the probabilities, and then the other fields."""
    at = zero = int64(0)
    for row in range(len(ends)):
        at = _put_bytes(out, at, text, zero, prefix)
        at = _put_long(out, at, int64(rows.predicted[row] >= 0))
        if rows.predicted[row] >= 0:
            at = _put_string(out, at, text, rows.classes[rows.predicted[row]])
        if rows.widths[row]:
            at = _put_long(out, at, int64(rows.widths[row]))
        for label in range(rows.widths[row]):
            at = _put_string(out, at, text, rows.classes[label])
            at = _put_double(out, at, rows.probabilities[row, label])
        at = _put_long(out, at, zero)
        for field in range(len(rows.is_span)):
            cell = rows.others[field, row]
            if rows.is_span[field]:
                at = _put_bytes(out, at, text, cell >> SPAN_BITS, cell & SPAN_MASK)
            else:
                at = _put_long(out, at, cell)
        ends[row] = at


class WeightCells(NamedTuple):
    learned: Longs  # By report, as is `starts`. The rest go by member.
    starts: Longs
    ids: Longs
    ages: Longs
    kinds: Longs  # Spans of the text.
    weights: Longs  # The doubles' bits.


@kernel(_nrt=False)
def write_weight_reports(
    cells: WeightCells, partition: int, text: Bytes, prefix: int, out: Bytes, ends: Longs
) -> None:
    at = zero = int64(0)
    for report in range(len(ends)):
        first, stop = cells.starts[report], cells.starts[report + 1]
        at = _put_long(out, _put_bytes(out, at, text, zero, prefix), partition)
        at = _put_long(out, at, cells.learned[report])
        if first < stop:
            at = _put_long(out, at, stop - first)
        for member in range(first, stop):
            at = _put_string(out, _put_long(out, at, cells.ids[member]), text, cells.kinds[member])
            at = _put_double(out, _put_long(out, at, cells.ages[member]), cells.weights[member])
        at = ends[report] = _put_long(out, at, zero)

"""Arrow columns in the three flat types that kernels read and write."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from goowe.errors import GooweError
from goowe.records.cells import SPAN_BITS, SPAN_MASK, Bytes, Longs
from goowe.values import BadValue, plain
from goowe.values.kinds import INTEGER, NUMBER, TEXT

_PER_MILLISECOND = {"us": 1000, "ns": 1_000_000}
_NO_TEXT = np.empty(0, np.uint8)
# The kind of cell, and the type of the values' bits or of the offsets.
_READ_AS_THEY_ARE = {
    pa.float64(): (NUMBER, np.int64),
    pa.int64(): (INTEGER, np.int64),
    pa.string(): (TEXT, np.int32),
    pa.large_binary(): (TEXT, np.int64),
}


def flat_type(kind: pa.DataType) -> pa.DataType:
    """The one of float64, int64 and large_binary that stands for a type which is not nested."""
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return flat_type(kind.value_type)
    if types.is_floating(kind) or types.is_decimal(kind) or types.is_null(kind) or types.is_uint64(kind):
        return pa.float64()
    return pa.int64() if types.is_integer(kind) or types.is_temporal(kind) else pa.large_binary()


def flat_column(column: pa.Array) -> pa.Array:
    """The column in its `flat_type`. Times become milliseconds, and booleans words."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    kind = column.type
    if types.is_dictionary(kind):
        return flat_column(column.dictionary).take(column.indices)
    if types.is_run_end_encoded(kind):
        return flat_column(pc.run_end_decode(column))
    if isinstance(kind, pa.BaseExtensionType):
        column = pa.array([None if item is None else str(item) for item in column.to_pylist()], pa.string())
    elif types.is_boolean(kind) or types.is_decimal(kind):  # Through text, a decimal is rounded only once.
        column = column.cast(pa.string())
    elif types.is_temporal(kind):
        ticks = column.view(pa.int32() if kind.bit_width == 32 else pa.int64()).fill_null(0).to_numpy()
        unit = "day" if types.is_date32(kind) else getattr(kind, "unit", "ms")
        ticks = ticks.astype(np.int64) * {"day": 86_400_000, "s": 1000}.get(unit, 1)
        return pa.array(ticks // _PER_MILLISECOND.get(unit, 1), mask=~_present(column))
    return column if column.type == flat_type(kind) else column.cast(flat_type(kind), safe=False)


def is_flat(schema: pa.Schema) -> bool:
    return not any(types.is_nested(getattr(kind, "storage_type", kind)) for kind in schema.types)


def plain_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    try:
        return [plain(row) for row in batch.to_pylist(maps_as_pydicts="lossy")]
    except BadValue as fault:
        raise GooweError(str(fault)) from None


def _present(column: pa.Array) -> Any:
    return column.is_valid().to_numpy(zero_copy_only=False)


def _numbers(column: pa.Array, dtype: Any, extra: int = 0) -> Any:
    """The column's values or offsets, with anything where it is null. Far cheaper than `to_numpy`."""
    return np.frombuffer(column.buffers()[1] or bytes(8), dtype, column.offset + len(column) + extra)[
        column.offset :
    ]


def column_cells(column: pa.Array, place: int) -> tuple[Any, Longs, Bytes]:
    """A flat column's kinds (or its one kind), its values, and its text, which will lie at `place`."""
    if types.is_dictionary(column.type) and 0 < len(dictionary := column.dictionary) <= 4 * len(column) + 64:
        kind, value, text = column_cells(dictionary, place)
        choice = _numbers(column, str(column.type.index_type))
        value = value.take(choice, mode="clip")
        kind = kind.take(choice, mode="clip") if dictionary.null_count else kind
    else:
        if isinstance(column.type, pa.BaseExtensionType) or column.type not in _READ_AS_THEY_ARE:
            column = flat_column(column)
        kind, dtype = _READ_AS_THEY_ARE[column.type]
        value, text = _numbers(column, dtype, kind == TEXT), _NO_TEXT
        if kind == TEXT:
            text = np.frombuffer(column.buffers()[2] or b"", np.uint8)[value[0] : value[-1]]
            offsets = value + np.int64(place - int(value[0]))
            value = offsets[:-1] << SPAN_BITS | np.minimum(offsets[1:] - offsets[:-1], SPAN_MASK)
    return kind * _present(column) if column.null_count else kind, value, text


def grid_of_columns(columns: list[pa.Array], rows: int, before: Bytes) -> tuple[Bytes, Longs, Bytes]:
    """The kinds and values of flat columns as (rows, columns), and their text, which follows `before`."""
    kind, value = np.empty((len(columns), rows), np.uint8), np.empty((len(columns), rows), np.int64)
    texts, size = [before], len(before)
    for index, column in enumerate(columns):
        kind[index], value[index], text = column_cells(column, size)
        texts.append(text)
        size += len(text)
    return np.ascontiguousarray(kind.T), np.ascontiguousarray(value.T), np.concatenate(texts)

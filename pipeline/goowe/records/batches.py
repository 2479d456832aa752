"""Arrow batches as cells, the same as if each row had come through Kafka."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from goowe.errors import GooweError
from goowe.limits import MAX_NESTING, MAX_RECORD_BYTES
from goowe.records import sink
from goowe.records.arrow import column_cells, flat_column, is_flat
from goowe.records.cells import SPAN_MASK, Bytes, Cells, Longs
from goowe.records.names import NameTable
from goowe.records.options import RecordOptions
from goowe.records.parse import CAUSES
from goowe.values import quote
from goowe.values.kinds import CATEGORY, DURATION, MISSING, TEXT, TIME
from goowe.values.python import TOO_DEEP, to_text


def cells_of_batch(batch: pa.RecordBatch, options: RecordOptions) -> tuple[Cells, dict[int, str]]:
    cells, faults = _flat_cells(batch, options) if is_flat(batch.schema) else _nested_cells(batch, options)
    if len(cells.text) > MAX_RECORD_BYTES:
        sizes = np.where((cells.kind == TEXT) | (cells.kind == CATEGORY), cells.value & SPAN_MASK, 0)
        by_row = np.diff(np.append(0, sizes.cumsum())[cells.starts])
        faults |= dict.fromkeys((by_row > MAX_RECORD_BYTES).nonzero()[0].tolist(), CAUSES[sink.TOO_LARGE])
    return cells, faults


def typed_cells(column: pa.Array, place: int) -> tuple[Any, Longs, Bytes]:
    """As `column_cells`, but with all that the column's type declares, and with no digit of an id lost."""
    if types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    own, declared = column.type, None
    if types.is_dictionary(own):
        own = own.value_type
        if not types.is_temporal(own):
            declared = CATEGORY
        if types.is_integer(own) or types.is_floating(own) or types.is_decimal(own):
            column = pa.DictionaryArray.from_arrays(column.indices, column.dictionary.cast(pa.string()))
    elif types.is_decimal(own) or types.is_uint64(own):
        column = column.cast(pa.string())
    if types.is_temporal(own):
        declared = TIME if types.is_timestamp(own) or types.is_date(own) else DURATION
    kind, value, text = column_cells(column, place)
    return kind if declared is None or types.is_null(own) else (kind != MISSING) * declared, value, text


@lru_cache(maxsize=16)
def _layout(fields: tuple[str, ...], options: RecordOptions) -> tuple[list[int], Any, Longs, Bytes]:
    """The columns that are features and their names; the table of names and its text."""
    table = NameTable(options)
    names = [table.child(0, field) for field in fields]
    kept = [index for index, name in enumerate(names) if table.is_feature[name]]
    for name, count in Counter(fields[index] for index in kept).items():
        if count > 1:
            raise GooweError(f"There are {count} columns named {quote(name)}.")
    return kept, np.array(names, np.int32)[kept], *table.arrays()


def _flat_cells(batch: pa.RecordBatch, options: RecordOptions) -> tuple[Cells, dict[int, str]]:
    kept, name, names, name_text = _layout(tuple(batch.schema.names), options)
    rows, columns = batch.num_rows, batch.columns
    kind, value = np.empty((len(kept), rows), np.uint8), np.empty((len(kept), rows), np.int64)
    texts, size = [name_text], len(name_text)
    for at, index in enumerate(kept):
        kind[at], value[at], text = typed_cells(columns[index], size)
        texts.append(text)
        size += len(text)
    starts = np.arange(rows + 1) * len(kept)
    return Cells(
        starts, np.tile(name, rows), kind.T.ravel(), value.T.ravel(), names, np.concatenate(texts)
    ), {}


def _nested_cells(batch: pa.RecordBatch, options: RecordOptions) -> tuple[Cells, dict[int, str]]:
    table, rows = NameTable(options), np.arange(batch.num_rows)
    leaves = [
        leaf
        for field, column in zip(batch.schema.names, batch.columns, strict=True)
        for leaf in _leaves(column, rows, np.full(len(rows), table.child(0, field)), table, 1)
    ]
    names, name_text = table.arrays()
    parts, texts, size = [np.empty((4, 0), np.int64)], [name_text], len(name_text)
    for column, row, name in leaves:
        kind, value, text = typed_cells(column, size)
        parts.append(np.stack(np.broadcast_arrays(row, name, kind, value)))
        texts.append(text)
        size += len(text)
    found = np.concatenate(parts, axis=1)
    found = found[:, (found[2] != MISSING) & np.array(table.is_feature)[found[1]]]
    row, name, kind, value = found[:, np.lexsort((found[1], found[0]))]
    repeats = np.flatnonzero((np.diff(row) == 0) & (np.diff(name) == 0))
    faults = {int(row[at]): sink.REPEATED_CAUSE.format(quote(table.dotted[name[at]])) for at in repeats}
    starts, text = np.searchsorted(row, np.arange(len(rows) + 1)), np.concatenate(texts)
    return Cells(starts, name.astype(np.int32), kind.astype(np.uint8), value.copy(), names, text), faults


def _leaves(
    column: pa.Array, row: Longs, name: Longs, table: NameTable, depth: int
) -> Iterator[tuple[pa.Array, Longs, Longs]]:
    """The flat arrays inside a column, with each value's row and name."""
    if not len(column):
        return
    if not types.is_nested(getattr(column.type, "storage_type", column.type)):
        yield column, row, name
        return
    if depth == MAX_NESTING:
        raise GooweError(TOO_DEEP)
    column = getattr(column, "storage", column)
    if types.is_struct(column.type):
        for field, inner in zip(column.type, column.flatten(), strict=True):
            yield from _leaves(inner, row, _children(table, name, 0, [field.name]), table, depth + 1)
        return
    if types.is_union(column.type):
        raise GooweError(f"The column {quote(table.dotted[name[0]])} is an Arrow union, which is not read.")
    if is_map := types.is_map(column.type):
        column = column.cast(pa.list_(pa.struct([column.type.key_field, column.type.item_field])))
    sizes = pc.list_value_length(column).fill_null(0).to_numpy()
    items, outer = column.flatten(), np.repeat(np.arange(len(column)), sizes)
    if is_map:
        key_column, items = items.flatten()
        coded = flat_column(key_column).dictionary_encode()
        key = coded.indices.to_numpy()
        keys: Any = [
            to_text(own) if isinstance(own, bytes) else str(own) for own in coded.dictionary.to_pylist()
        ]
    else:
        key, keys = np.arange(len(items)) - (sizes.cumsum() - sizes)[outer], range(sizes.max())
    yield from _leaves(items, row[outer], _children(table, name[outer], key, keys), table, depth + 1)


def _children(table: NameTable, parent: Longs, key: Any, keys: Any) -> Longs:
    """The name of `keys[key]` inside each parent."""
    pairs, choice = np.unique(parent * len(keys) + key, return_inverse=True)
    names = [table.child(pair // len(keys), keys[pair % len(keys)]) for pair in pairs.tolist()]
    return np.array(names, np.int64)[choice]

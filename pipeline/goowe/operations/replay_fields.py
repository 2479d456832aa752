"""A source's rows as the fields of records, which a worker reads as `evaluate` reads the rows."""

from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from goowe.records.options import DUE_FIELD, EVENT_TIME_FIELD
from goowe.values import kinds, read_text
from goowe_replay.arrays import NOMINAL, as_text
from goowe_replay.rows import NO_TIME, Rows

_FEW = 1024


def fields_of(rows: Rows) -> pa.RecordBatch:
    """Numbers and text alone, which Avro and JSON hold alike."""
    fields = dict(zip(rows.features.schema.names, map(_sendable, rows.features.columns), strict=True))
    if rows.times is not None:
        fields[EVENT_TIME_FIELD] = pa.array(rows.times)
    if rows.due is not None:
        fields[DUE_FIELD] = pa.array(rows.due, mask=rows.due == NO_TIME)
    return pa.record_batch(fields) if fields else rows.features


def _sendable(column: pa.Array) -> pa.Array:
    if column.type == NOMINAL:
        return _marked(column.dictionary).take(column.indices)
    return column if column.type in (pa.float64(), pa.int64(), pa.null()) else as_text(column)


def _marked(categories: pa.Array) -> pa.Array:
    """An apostrophe declares a category that would read as something else: `'1` is no number."""
    if len(categories) <= _FEW:
        return pa.array(map(_marked_if_needed, categories.to_pylist()), pa.string())
    marked = pc.binary_join_element_wise("'", categories, "")
    return pc.if_else(pc.ends_with(categories, "'"), categories, marked)


@lru_cache(maxsize=16 * _FEW)
def _marked_if_needed(category: str) -> str:
    return category if read_text(category).kind == kinds.TEXT else f"'{category}"

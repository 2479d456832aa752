"""Nested records as flat columns: `card.country` for a record's field, and `scores.0` for a list's item."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe_replay.arrays import INEXACT, as_nominal, in_milliseconds, is_exact, without_nan
from goowe_replay.errors import SourceError
from goowe_replay.files.input import excerpt
from goowe_replay.limits import MAX_COLUMNS, MAX_NESTING
from goowe_replay.names import UniqueNames

_MAX_CELLS = 1 << 22

# Where a field is nested in some records and not in others, its plain values stand under this key.
_ITSELF = "\0"
_TIME = pa.timestamp("us", "UTC")
_LEAVES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    bytes: pa.binary(),
    time: pa.time64("us"),
    timedelta: pa.duration("us"),
    datetime: _TIME,
    date: _TIME,
}


class _TooManyCells(Exception):
    """Some records have so many fields that these rows, filled out, would take too much memory at once."""


def _too_wide(name: str) -> SourceError:
    return SourceError(
        f"it has over {MAX_COLUMNS:,} columns, counting those in {excerpt(name or 'its records')}."
    )


def _too_deep(name: str) -> SourceError:
    return SourceError(f"{excerpt(name)} is nested over {MAX_NESTING} levels deep.")


def _leaves(name: str, column: pa.Array, depth: int) -> Iterator[tuple[str, pa.Array]]:
    kind = column.type
    if depth > MAX_NESTING:
        raise _too_deep(name)
    if pa.types.is_struct(kind):
        for field, child in zip(kind, column.flatten(), strict=True):
            yield from _leaves(name if field.name == _ITSELF else f"{name}.{field.name}", child, depth + 1)
    elif pa.types.is_map(kind):
        for key in column.keys.unique():
            yield from _leaves(f"{name}.{key}", pc.map_lookup(column, key, "last"), depth + 1)
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        items, starts = column.flatten(), np.cumsum(lengths) - lengths
        if lengths.max(initial=0) > MAX_COLUMNS:
            raise _too_wide(name)
        for place in range(lengths.max(initial=0)):
            item = items.take(pa.array(starts + place, mask=lengths <= place))
            yield from _leaves(f"{name}.{place}", item, depth + 1)
    else:
        yield name, _leaf(column)


def _leaf(column: pa.Array) -> pa.Array:
    """The column in one of the few types that `Rows` holds. Long whole numbers stay exact."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_nominal(_leaf(column.dictionary).take(column.indices))
    if pa.types.is_floating(kind):
        return without_nan(column.cast(pa.float64()))
    if pa.types.is_integer(kind) and is_exact(column):
        return column.cast(pa.float64())
    if pa.types.is_decimal(kind) and is_exact(column):
        return column.cast(pa.string()).cast(pa.float64())  # Through text, it is rounded only once.
    if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
        return in_milliseconds(column)
    if kind in (pa.bool_(), pa.null(), pa.int64()):
        return column
    if isinstance(kind, pa.BaseExtensionType):
        return _spelled(column)
    for flat in (pa.string(), pa.binary()):
        with suppress(pa.ArrowException):
            return column.cast(flat)
    return _spelled(column)


def _spelled(column: pa.Array) -> pa.Array:
    return pa.array([None if value is None else _text(value) for value in column.to_pylist()], pa.string())


def flattened(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """The batch with flat columns: whole, or in parts if it is very wide."""
    unique = UniqueNames()
    columns = {}
    for top, column in zip(batch.schema.names, batch.columns, strict=True):
        for name, leaf in _leaves(top, column, 1):
            columns[unique.claim(name)] = leaf
            if len(columns) > MAX_COLUMNS:
                raise _too_wide(top)
            if len(columns) * len(batch) > _MAX_CELLS:
                columns.clear()
                yield from flattened(batch[: len(batch) // 2])
                yield from flattened(batch[len(batch) // 2 :])
                return
    yield pa.record_batch(columns) if columns else batch.select([])


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _as_record(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {str(place): item for place, item in enumerate(value)}
    return value if isinstance(value, dict) else {_ITSELF: value}


def _array(name: str, values: list[Any], depth: int) -> pa.Array:
    """Python values as an Arrow array. Where they are of mixed kinds, they become text."""
    if depth > MAX_NESTING:
        raise _too_deep(name)
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {dict, list} and len(kinds) > 1:
        # An empty record or list is a missing value of any kind.
        values = [None if value in ({}, []) else value for value in values]
        kinds = set(map(type, values)) - {type(None)}
        if kinds & {dict, list} and len(kinds) > 1:
            values, kinds = list(map(_as_record, values)), {dict}
    if kinds == {dict}:
        keys = list(dict.fromkeys(key for value in values if value for key in value))
        if len(keys) > MAX_COLUMNS:
            raise _too_wide(name)
        if len(keys) * len(values) > _MAX_CELLS:
            raise _TooManyCells
        if not keys:
            return pa.array([{}] * len(values), pa.struct([]))
        records = [value or {} for value in values]
        children = [
            _array(f"{name}.{key}".lstrip("."), [record.get(key) for record in records], depth + 1)
            for key in keys
        ]
        return pa.StructArray.from_arrays(children, keys)
    if kinds == {list}:
        lengths = [len(value or ()) for value in values]
        if max(lengths) > MAX_COLUMNS:
            raise _too_wide(name)
        items = _array(name, [item for value in values for item in value or ()], depth + 1)
        return pa.ListArray.from_arrays(np.cumsum([0, *lengths], dtype=np.int32), items)
    return _leaf_array(values, {_LEAVES.get(kind, pa.string()) for kind in kinds})


def _leaf_array(values: list[Any], types: set[pa.DataType]) -> pa.Array:
    if not types:
        return pa.nulls(len(values))
    if types == {_TIME}:
        days_as_times = [
            datetime.combine(value, time(), UTC) if type(value) is date else value for value in values
        ]
        return pa.array(days_as_times, _TIME)
    if len(types) == 1 and pa.string() not in types:
        with suppress(OverflowError):
            return pa.array(values, types.pop())
    elif types == {pa.int64(), pa.float64()} and all(abs(v) < INEXACT for v in values if type(v) is int):
        return pa.array(values, pa.float64())
    return pa.array(
        [value if value is None or type(value) is str else _text(value) for value in values], pa.string()
    )


def batches_of(records: list[dict[str, Any]]) -> Iterator[pa.RecordBatch]:
    """Python records as a nested batch: whole, or in parts if they have very many keys."""
    try:
        yield pa.RecordBatch.from_struct_array(_array("", records, 0))
    except _TooManyCells:
        if len(records) == 1:
            raise _too_wide("") from None
        yield from batches_of(records[: len(records) // 2])
        yield from batches_of(records[len(records) // 2 :])

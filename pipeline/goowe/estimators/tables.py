"""NumPy, pandas, polars and Arrow input as rows for a learner."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.records.decode import NO_TIME, Decoded, features_from_arrow, features_from_dicts
from goowe.records.options import RecordOptions
from goowe.values import time_of

_BATCH_ROWS, _BATCH_CELLS = 4096, 1 << 20


class InputError(GooweError, ValueError):
    """Rows or labels that cannot be taken. The model is as it was before the call."""


class MixedTable(list[dict[str, Any]]):
    """The rows of a table that has columns of mixed types, which Arrow cannot hold."""


type Table = pa.Table | list[Any]


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns") or hasattr(rows, "__arrow_c_stream__")


def to_table(rows: Any) -> Table:
    """An Arrow table; or a list of dicts, where the input is one or has columns of mixed types."""
    if isinstance(rows, MixedTable):
        return rows
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        return list(rows)
    if hasattr(rows, "iloc") and hasattr(rows, "columns"):  # Arrow would take pandas' index for a column.
        return _from_columns([str(name) for name in rows.columns], [column for _, column in rows.items()])
    if hasattr(rows, "toarray"):  # One of SciPy's sparse matrices. What it omits is 0, and not missing.
        rows = rows.toarray()
    if isinstance(rows, Mapping):
        if not all(isinstance(column, list | tuple) or np.ndim(column) for column in rows.values()):
            raise InputError("A dict of single values is one row: use learn_one or predict_one.")
        return _from_columns([str(name) for name in rows], list(rows.values()))
    if (polars := sys.modules.get("polars")) and isinstance(rows, polars.DataFrame):
        wide = [name for name, kind in rows.schema.items() if str(kind).endswith("Int128")]  # Arrow has none.
        rows = rows.cast(dict.fromkeys(wide, polars.String))
    if is_frame(rows):
        try:
            return pa.table(rows)
        except (pa.ArrowException, TypeError) as error:
            raise InputError(f"X cannot be read as a table ({error}).") from None
    matrix = np.asarray(rows, dtype=object if isinstance(rows, list | tuple) else None)
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise InputError(f"X must be a table or a 2-D array of real values, not of shape {matrix.shape}.")
    return _from_columns([str(column) for column in range(matrix.shape[1])], list(matrix.T))


def _from_columns(names: list[str], columns: list[Any]) -> Table:
    if len(set(map(len, columns))) > 1:
        raise InputError("The columns of X differ in length.")
    try:
        return pa.table([pa.array(column, from_pandas=True) for column in columns], names=names)
    except pa.ArrowException, OverflowError, TypeError:
        cells = zip(*map(_marked, columns), strict=True)
        return MixedTable(dict(zip(names, row, strict=True)) for row in cells)


def _marked(column: Any) -> Any:
    """A dict has no types, so the values of a pandas category say themselves that they are categories."""
    if getattr(getattr(column, "dtype", None), "name", "") != "category":
        return column
    return [f"'{value}" if isinstance(value, int | float | str) else value for value in column.tolist()]


def to_list(labels: Any, name: str = "y") -> list[Any]:
    shape: tuple[int, ...] = getattr(labels, "shape", ())
    if len(shape) == 2:
        if shape[1] != 1:
            raise InputError(f"{name} must be one column, and has {shape[1]}.")
        labels = labels.column(0) if isinstance(labels, pa.Table) else np.asarray(labels)[:, 0]
    if hasattr(labels, "to_pylist"):
        return labels.to_pylist()
    if hasattr(labels, "to_list"):
        return labels.to_list()
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


def decode(table: Table, options: RecordOptions) -> Iterator[Decoded]:
    """The table's rows, in batches. Raises InputError at the first faulty one."""
    size = max(1, min(_BATCH_ROWS, _BATCH_CELLS // max(1, len(column_names(table) or ()))))
    for start in range(0, len(table), size):
        part = table[start : start + size]
        if isinstance(part, list):
            features = features_from_dicts(part, options)
        else:
            batch = pa.record_batch([column.combine_chunks() for column in part.columns], schema=part.schema)
            unused = np.zeros(len(part), np.int64)
            try:
                features = features_from_arrow(batch, pa.nulls(len(part)), unused, unused, options)
            except GooweError as error:
                raise InputError(str(error)) from None
        for row, cause in features.faults.items():
            raise InputError(f"Row {start + row}: {cause}")
        if field := options.time_field or options.time_column:
            features.event_times = times_in(part, field)
        yield features


def times_in(table: Table, field: str) -> NDArray[np.int64]:
    """In milliseconds; NO_TIME where a row has none."""
    if not isinstance(table, list):
        table = table.select([name for name in table.column_names if f"{field}.".startswith(f"{name}.")])
        table = table.to_pylist()
    times = (time_of(_value_at(row, field)) for row in table)
    return np.array([NO_TIME if time is None else time for time in times], np.int64)


def _value_at(record: Any, dotted: str) -> Any:
    if not isinstance(record, Mapping):
        return None
    outer, _, inner = dotted.partition(".")
    return record[dotted] if dotted in record else _value_at(record.get(outer), inner)


def column_names(table: Table) -> list[str] | None:
    """None for a list of dicts, whose rows each have their own."""
    if isinstance(table, MixedTable):
        return list(table[0])
    return None if isinstance(table, list) else table.column_names


def renamed(table: Table, names: list[str]) -> Table:
    if isinstance(table, list):
        return MixedTable(dict(zip(names, row.values(), strict=True)) for row in table)
    return table.rename_columns(names)

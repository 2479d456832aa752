"""NumPy, pandas, polars and Arrow input as rows for a learner."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from goowe.errors import GooweError
from goowe.features.columns import Columns, Encoded
from goowe.records.decode import features_from_arrow
from goowe.records.framing import BadRecord

_BATCH_ROWS = 4096

Table: TypeAlias = pa.Table | list[Mapping[Any, Any]]


class InputError(GooweError, ValueError):
    """Rows or labels that cannot be taken. The model is as it was before the call."""


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns") or hasattr(rows, "__arrow_c_stream__")


def to_table(rows: Any) -> Table:
    """An Arrow table; or a list of dicts, where the input is one or has columns of mixed types."""
    if isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows):
        return list(rows)
    if hasattr(rows, "iloc") and hasattr(rows, "columns"):  # Arrow would take pandas' index for a column.
        return _from_columns([str(name) for name in rows.columns], [column for _, column in rows.items()])
    if isinstance(rows, Mapping):
        if not all(np.ndim(column) for column in rows.values()):
            raise InputError("A dict of single values is one row: use learn_one or predict_one.")
        return _from_columns([str(name) for name in rows], list(rows.values()))
    if is_frame(rows):
        return pa.table(rows)
    matrix = np.asarray(rows, dtype=object if isinstance(rows, list | tuple) else None)
    if matrix.ndim != 2 or matrix.dtype.kind == "c":
        raise InputError(f"X must be a table or a 2-D array of real values, not of shape {matrix.shape}.")
    return _from_columns([str(column) for column in range(matrix.shape[1])], list(matrix.T))


def _from_columns(names: list[str], columns: list[Any]) -> Table:
    if len(set(map(len, columns))) > 1:
        raise InputError("The columns of X differ in length.")
    try:
        return pa.table([pa.array(column, from_pandas=True) for column in columns], names=names)
    except (pa.ArrowException, OverflowError):
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def to_list(labels: Any) -> list[Any]:
    if hasattr(labels, "to_pylist"):
        return labels.to_pylist()
    if hasattr(labels, "to_list"):
        return labels.to_list()
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


def encode(columns: Columns, table: Table, grow: bool) -> Iterator[Encoded]:
    """The table's rows, in batches. Raises InputError at the first faulty one."""
    for start in range(0, len(table), _BATCH_ROWS):
        part = table[start : start + _BATCH_ROWS]
        if isinstance(part, list):
            encoded = _encode_dicts(columns, part, grow)
        else:
            batch = pa.record_batch([column.combine_chunks() for column in part.columns], schema=part.schema)
            unused = np.zeros(len(part), np.int64)
            features = features_from_arrow(batch, pa.nulls(len(part)), unused, unused, columns.options)
            encoded = columns.encode(features, grow)
        for row, cause in encoded.faults.items():
            raise InputError(f"Row {start + row}: {cause}")
        yield encoded


def _encode_dicts(columns: Columns, records: list[Mapping[Any, Any]], grow: bool) -> Encoded:
    rows, faults = [], {}
    for record in records:
        try:
            rows.append(columns.encode_one(record, grow))
        except BadRecord as fault:
            faults[len(rows)] = str(fault)
            break
    x = np.full((len(rows), len(columns)), np.nan)
    for target, row in zip(x, rows, strict=True):
        target[: len(row)] = row
    return Encoded(x, np.array(list(map(len, rows)), np.int32), faults, columns.ids, columns.nominal, [])


def require_known_columns(known: list[str], table: Table) -> None:
    """Otherwise an array given to a model of named columns would be read as all missing, in silence."""
    if isinstance(table, list) or not len(table):
        return
    roots = {name.partition(".")[0] for name in known}
    if known and roots.isdisjoint(name.partition(".")[0] for name in table.column_names):
        raise InputError(f"X has none of the model's columns, such as {known[0]!r}. Columns go by name.")


def renamed(table: Table, names: list[str]) -> Table:
    if isinstance(table, list):
        return [dict(zip(names, row.values(), strict=True)) for row in table]
    return table.rename_columns(names)

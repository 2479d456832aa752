"""A batch's cells and times, for a learner that reads more than the matrix."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.learners.raw import ID, NUMBER, QUANTITY, TAG, TEXT, RawRows
from goowe.records.cells import hash_text
from goowe.records.decode import Decoded
from goowe.records.options import RecordOptions

_INDEX = re.compile(r"\.\d+(?=\.|$)")


def role_of(name: str, options: RecordOptions) -> tuple[int, int]:
    """A column's role and, for an item of a list, the hash of the name that all its items share."""
    if options.is_numeric(name):
        return QUANTITY, 0
    if options.is_text(name):
        return TEXT, 0
    if (shared := _INDEX.sub("", name)) != name:
        return TAG, hash_text(shared)
    return ID if options.is_id(name) else NUMBER, 0


def raw_rows(
    features: Decoded,
    column_of: NDArray[np.int32],
    roles: NDArray[np.int64],
    rows: NDArray[Any] | None = None,
) -> RawRows:
    """Of these rows, or of all."""
    cells, values, raw = features.cells, features.values, RawRows()
    assert cells is not None and values is not None, "These are labels, not features."
    bounds, times = np.empty((len(features), 2), np.int64), np.ascontiguousarray(features.event_times)
    bounds[:, 0], bounds[:, 1] = cells.starts[:-1], cells.starts[1:]
    raw.cells, raw.times = (bounds, times) if rows is None else (bounds[rows], times[rows])
    raw.first_cell, raw.column_of, raw.roles = cells.starts.item(0), column_of, roles
    raw.kind, raw.token = values.kind, values.token
    raw.written, raw.span, raw.text = cells.kind, cells.value, cells.text
    return raw

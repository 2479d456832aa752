"""A short way from one dict to the encoding kernel, as a batch costs more to set up than a row to read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.features.categories import category_text
from goowe.features.columns import Columns
from goowe.features.encoding import DONE, Batch, encode_rows
from goowe.features.known import Known
from goowe.limits import MAX_FEATURES
from goowe.native.structs import entry
from goowe.records.meaning import of_double, value_of_text
from goowe.records.names import NameTable
from goowe.values import plain, read_text
from goowe.values.kinds import DURATION, INTEGER, MISSING, NUMBER, TIME
from goowe.values.python import Duration, Time

_MOST_LAYOUTS = 256
_WHOLE_KINDS = {int: INTEGER, Time: TIME, Duration: DURATION}


class _Layout:
    """Room for the values of a record with these keys."""

    def __init__(self, keys: tuple[Any, ...], columns: Columns) -> None:
        table, size = NameTable(columns.options), len(keys)
        names = [table.child(0, str(key)) for key in keys]
        self.repeats = len(set(names)) < size
        self.dropped = [at for at, name in enumerate(names) if not table.is_feature[name]]
        self.batch = batch = Batch()
        batch.rows = batch.known_only = 1
        batch.starts, batch.name, batch.names = (
            np.array([0, size]),
            np.array(names, np.int32),
            table.arrays()[0],
        )
        batch.kind, batch.number, batch.token = (
            np.empty(size, np.uint8),
            np.empty(size),
            np.empty(size, np.int64),
        )
        batch.faulty, batch.column_of = np.zeros(1, np.uint8), np.empty(size, np.int32)
        self.kind: Any
        self.number: Any
        self.token: Any
        self.kind, self.number, self.token = (
            memoryview(part) for part in (batch.kind, batch.number, batch.token)
        )
        self.all_numbers = bytes([NUMBER]) * size


class RowEncoder:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._layouts: dict[tuple[Any, ...], _Layout] = {}
        self._x = np.empty(MAX_FEATURES)

    def encode(self, record: Mapping[Any, Any], grow: bool) -> NDArray[np.float64] | None:
        """What `Columns.encode` gives, valid until the next call; or None, with nothing changed, if only that
        can take the record, as when it changes the columns."""
        layout = self._layouts.get(keys := tuple(record)) or self._new_layout(keys)
        kind, number, token, columns = layout.kind, layout.number, layout.token, self._columns
        kind[:] = layout.all_numbers
        for at, value in enumerate(record.values()):
            own = type(value)
            if own is float or own is np.float64:
                number[at] = value
            elif own is str or own is bool:
                kind[at], number[at], token[at] = value_of_text(str(value))
            elif value is None:
                kind[at] = MISSING
            elif own in _WHOLE_KINDS:
                if not -(2**63) < value < 2**63:
                    return None
                kind[at], number[at], token[at] = _WHOLE_KINDS[own], value, value
            else:
                flat: dict[str, Any] = {}
                return (
                    self.encode(flat, grow)
                    if _flatten(plain(record), "", flat) and not layout.repeats
                    else None
                )
        for at in layout.dropped:
            kind[at] = MISSING
        width = len(columns.names)
        if layout.repeats or (logged := _encode_one(columns.known, layout.batch, width, grow)) < 0:
            return None
        if logged:
            given = list(record.values())
            for at, field, code in columns.new_categories():
                text = read_text(str(given[at])).text if type(given[at]) in (str, bool) else None
                columns.name_category(field, code, category_text(text, number[at], token[at]))
        return self._x[:width]

    def _new_layout(self, keys: tuple[Any, ...]) -> _Layout:
        if len(self._layouts) == _MOST_LAYOUTS:
            self._layouts.clear()
        layout = self._layouts[keys] = _Layout(keys, self._columns)
        layout.batch.x = self._x
        return layout


def _flatten(outer: Any, prefix: str, into: dict[str, Any]) -> bool:
    """Returns whether no name came twice."""
    for key, item in outer.items() if isinstance(outer, dict) else enumerate(outer):
        name = f"{prefix}{key}"
        if isinstance(item, dict | list):
            if not _flatten(item, name + ".", into):
                return False
        elif name in into:
            return False
        else:
            into[name] = item
    return True


@entry()
def _encode_one(known: Known, batch: Batch, width: int, grow: bool) -> int:
    """Returns the count of new categories, or -1 if the row was not taken."""
    for cell in range(batch.starts[1]):
        if batch.kind[cell] == NUMBER:
            batch.kind[cell], batch.number[cell], batch.token[cell] = of_double(batch.number[cell])
    batch.row, batch.width, batch.grow = 0, width, 1 if grow else 0
    return known.logged if encode_rows(known, batch) == DONE else -1

"""A short way from one dict to the encoding kernel, as a batch costs more to set up than a row to read."""

from collections.abc import Mapping
from functools import lru_cache
from operator import is_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.features.categories import category_text
from goowe.features.columns import Columns
from goowe.features.encoding import DONE, Batch, encode_rows
from goowe.features.known import Known
from goowe.features.raw import role_of
from goowe.learners.raw import NO_TIME, SPAN_BITS, RawRows
from goowe.limits import MAX_FEATURES
from goowe.native.structs import entry
from goowe.records.cells import HASH, NAME_COLUMNS, SPAN_MASK, hash_text
from goowe.records.meaning import of_double, value_of_text
from goowe.values import plain, read_text
from goowe.values.kinds import CATEGORY, DURATION, INTEGER, MISSING, NUMBER, TEXT, TIME
from goowe.values.python import Duration, Time, to_bytes
from goowe.values.reading import normal
from goowe.values.scanning import trimmed

_ROOM = 2 * MAX_FEATURES
_READ, _NESTED, _TOO_LARGE = range(3)
_WHOLE_KINDS = {int: INTEGER, Time: TIME, Duration: DURATION}


class RowEncoder:
    def __init__(self, columns: Columns) -> None:
        self._columns, options = columns, columns.options
        self._hash_of = lru_cache(_ROOM)(lambda name: hash_text(name) if options.is_feature(name) else 0)
        self._batch = batch = Batch()
        batch.rows = batch.known_only = 1
        batch.starts, batch.faulty, batch.x = (
            np.zeros(2, np.int64),
            np.zeros(1, np.uint8),
            np.empty(MAX_FEATURES),
        )
        batch.name, batch.names = np.arange(_ROOM, dtype=np.int32), np.empty((_ROOM, NAME_COLUMNS), np.int64)
        batch.kind, batch.number, batch.token = (
            np.zeros(_ROOM, np.uint8),
            np.empty(_ROOM),
            np.empty(_ROOM, np.int64),
        )
        batch.column_of = np.empty(_ROOM, np.int32)
        self._views: tuple[Any, ...] = batch.kind.data, batch.number.data, batch.token.data
        self._keys: tuple[Any, ...] = ()
        self._values: tuple[Any, ...] = ()  # Those that are in the batch.

    def encode(self, record: Mapping[Any, Any], grow: bool) -> NDArray[np.float64] | None:
        """What `Columns.encode` gives, valid until the next call; or None, with nothing changed, if only that
        can take the record, as when it changes the columns."""
        if (keys := tuple(record)) != self._keys and not self._take_keys(keys):
            return None
        values, columns = tuple(record.values()), self._columns
        # A row is usually predicted and then learned, and need not be read twice.
        is_read = len(values) == len(self._values) and all(map(is_, values, self._values))
        if not is_read and (fault := self._read(values)):
            flat: dict[str, Any] = {}
            is_flat = fault == _NESTED and _flatten(plain(record), "", flat)
            return self.encode(flat, grow) if is_flat else None
        width = len(columns.names)
        if (logged := _encode_one(columns.known, self._batch, width, grow)) < 0:
            return None
        if logged:
            _, number, token = self._views
            for at, field, code in columns.new_categories():
                text = read_text(str(values[at])).text if type(values[at]) in (str, bool) else None
                columns.name_category(field, code, category_text(text, number[at], token[at]))
        return self._batch.x[:width]

    def _read(self, values: tuple[Any, ...]) -> int:
        (kind, number, token), self._values = self._views, ()
        for at, value in enumerate(values):
            own = type(value)
            if own is float or own is np.float64:
                kind[at], number[at] = NUMBER, value
            elif own is str or own is bool:
                kind[at], number[at], token[at] = value_of_text(str(value))
            elif value is None:
                kind[at] = MISSING
            elif own not in _WHOLE_KINDS:
                return _NESTED
            elif -(2**63) < value < 2**63:
                kind[at], number[at], token[at] = _WHOLE_KINDS[own], value, value
            else:
                return _TOO_LARGE
        self._values = values
        return _READ

    def new_raw(self) -> RawRows:
        """Room for the cells of one row, for `fill_raw`. It serves while the columns stay as they are."""
        raw, batch, columns = RawRows(), self._batch, self._columns
        raw.cells, raw.times = np.zeros((1, 2), np.int64), np.full(1, NO_TIME)
        raw.column_of, raw.kind, raw.token = batch.column_of, batch.kind, batch.token
        raw.written, raw.span = np.full(_ROOM, TEXT, np.uint8), np.zeros(_ROOM, np.int64)
        raw.text = np.zeros(1024, np.uint8)
        roles = [role_of(name, columns.options) for name in columns.names]
        raw.roles, raw.position = np.array(roles, np.int64).reshape(-1, 2), np.arange(len(roles))
        raw.source = np.zeros(1, np.int64)
        raw.hold_memos()
        return raw

    def fill_raw(self, raw: RawRows) -> None:
        """With the row that was encoded last."""
        kind, spans, text = self._views[0], raw.span.data, bytearray()
        for at, value in enumerate(self._values):
            if kind[at] == TEXT or kind[at] == CATEGORY:
                own = to_bytes(normal(value))[:SPAN_MASK]
                own = own[slice(*trimmed(own, 0, len(own)))]
                spans[at] = len(text) << SPAN_BITS | len(own)
                text += own
        if len(text) > len(raw.text):
            raw.text = np.zeros(2 * len(text), np.uint8)
        raw.text.data[: len(text)] = text
        raw.cells[0, 1], raw.memo_end = len(self._values), 0

    def _take_keys(self, keys: tuple[Any, ...]) -> bool:
        """A name that is no feature gets the hash 0."""
        names = list(map(str, keys))
        if len(names) > _ROOM or len(set(names)) < len(names):
            return False
        self._keys, self._values, self._batch.starts[1] = keys, (), len(keys)
        self._batch.names[: len(keys), HASH] = list(map(self._hash_of, names))
        return True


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
        if batch.names[cell * NAME_COLUMNS + HASH] == 0:
            batch.kind[cell] = MISSING
        elif batch.kind[cell] == NUMBER:
            batch.kind[cell], batch.number[cell], batch.token[cell] = of_double(batch.number[cell])
    batch.row, batch.width, batch.grow = 0, width, 1 if grow else 0
    return known.logged if encode_rows(known, batch) == DONE else -1

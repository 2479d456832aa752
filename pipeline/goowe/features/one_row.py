"""A short way from one dict to the encoding kernel, as a batch costs more to set up than a row to read."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.features.categories import category_text
from goowe.features.columns import Columns
from goowe.features.encoding import DONE, Batch, encode_rows
from goowe.features.known import Known
from goowe.limits import MAX_FEATURES
from goowe.native.structs import entry
from goowe.records.cells import HASH, NAME_COLUMNS, hash_text
from goowe.records.meaning import of_double, value_of_text
from goowe.values import plain, read_text
from goowe.values.kinds import DURATION, INTEGER, MISSING, NUMBER, TIME
from goowe.values.python import Duration, Time

_ROOM = 2 * MAX_FEATURES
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

    def encode(self, record: Mapping[Any, Any], grow: bool) -> NDArray[np.float64] | None:
        """What `Columns.encode` gives, valid until the next call; or None, with nothing changed, if only that
        can take the record, as when it changes the columns."""
        if (keys := tuple(record)) != self._keys and not self._take_keys(keys):
            return None
        (kind, number, token), columns = self._views, self._columns
        for at, value in enumerate(record.values()):
            own = type(value)
            if own is float or own is np.float64:
                kind[at], number[at] = NUMBER, value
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
                return self.encode(flat, grow) if _flatten(plain(record), "", flat) else None
        width = len(columns.names)
        if (logged := _encode_one(columns.known, self._batch, width, grow)) < 0:
            return None
        if logged:
            given = list(record.values())
            for at, field, code in columns.new_categories():
                text = read_text(str(given[at])).text if type(given[at]) in (str, bool) else None
                columns.name_category(field, code, category_text(text, number[at], token[at]))
        return self._batch.x[:width]

    def _take_keys(self, keys: tuple[Any, ...]) -> bool:
        """A name that is no feature gets the hash 0."""
        names = list(map(str, keys))
        if len(names) > _ROOM or len(set(names)) < len(names):
            return False
        self._keys, self._batch.starts[1] = keys, len(keys)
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

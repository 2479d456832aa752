"""A short way from one dict to the encoding kernel, as a batch costs more to set up than a row to read."""

import struct
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from operator import call, is_
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import NDArray

from goowe.features.categories import category_text
from goowe.features.columns import Columns
from goowe.features.encoding import DONE, Batch, encode_rows
from goowe.features.known import Known
from goowe.features.raw import role_of
from goowe.learners.raw import NO_TIME, SPAN_BITS, RawRows
from goowe.limits import MAX_FEATURES
from goowe.native.structs import Floats, Ints, Struct, entry
from goowe.records.cells import HASH, NAME_COLUMNS, SPAN_MASK, hash_text
from goowe.records.meaning import of_double, value_of_text
from goowe.values import plain, read_text
from goowe.values.kinds import CATEGORY, DURATION, INTEGER, MISSING, NUMBER, TEXT, TIME
from goowe.values.python import Duration, Time, to_bytes
from goowe.values.reading import normal
from goowe.values.scanning import trimmed

_ROOM = 2 * MAX_FEATURES
_CELL = struct.Struct("qdq")  # A value's kind, number and token.
_CELL_WORDS = _CELL.size // 8


@lru_cache(maxsize=4096)
def _pack_text(value: str | bool) -> bytes:
    return _CELL.pack(*value_of_text(str(value)))


def _pack_whole(kind: int, value: int) -> bytes:
    if not -(2**63) < value < 2**63:
        raise OverflowError
    return _CELL.pack(kind, value, value)


# The usual values are packed without a line of Python being run for each.
_PACKERS: dict[type, Callable[[Any], bytes]] = {
    **dict.fromkeys((float, np.float64), partial(struct.Struct("qd8x").pack, NUMBER)),
    **dict.fromkeys((str, bool), _pack_text),
    type(None): {None: _CELL.pack(MISSING, np.nan, 0)}.__getitem__,
    int: partial(_pack_whole, INTEGER),
    Time: partial(_pack_whole, TIME),
    Duration: partial(_pack_whole, DURATION),
}


class _PackedRow(Struct):
    wholes: Ints  # (_ROOM, _CELL_WORDS)
    reals: Floats  # The same words.
    batch: Batch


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
        self._packed = packed = _PackedRow()
        packed.wholes, packed.batch = np.zeros(_ROOM * _CELL_WORDS, np.int64), batch
        packed.reals, self._bytes = packed.wholes.view(np.float64), packed.wholes.data.cast("B")
        self._views: tuple[Any, ...] = batch.kind.data, batch.number.data, batch.token.data
        self._keys: tuple[Any, ...] = ()
        self._values: tuple[Any, ...] = ()  # Those that are in the batch.

    @cached_property
    def _kernel(self) -> Callable[[Known, _PackedRow, int, bool], int]:
        """`_encode_one` without Numba's choice among signatures, which takes longer than a row does."""
        signature = Known._numba_type_, _PackedRow._numba_type_, numba.int64, numba.boolean
        return cast(Any, _encode_one).compile(signature)

    def encode(self, record: Mapping[Any, Any], grow: bool) -> NDArray[np.float64] | None:
        """What `Columns.encode` gives, valid until the next call; or None, with nothing changed, if only that
        can take the record, as when it changes the columns."""
        if (keys := tuple(record)) != self._keys and not self._take_keys(keys):
            return None
        values, columns = tuple(record.values()), self._columns
        # A row is usually predicted and then learned, and need not be read twice.
        is_read = len(values) == len(self._values) and all(map(is_, values, self._values))  # noqa: B912
        if not is_read:
            try:
                cells = b"".join(map(call, map(_PACKERS.__getitem__, map(type, values)), values))  # noqa: B912
            except OverflowError:
                return None
            except KeyError:
                flat: dict[str, Any] = {}
                return self.encode(flat, grow) if _flatten(plain(record), "", flat) else None
            self._bytes[: len(cells)], self._values = cells, values
        width = len(columns.names)
        if (logged := self._kernel(columns.known, self._packed, width, grow)) < 0:
            return None
        if logged:
            _, number, token = self._views
            for at, field, code in columns.new_categories():
                text = read_text(str(values[at])).text if type(values[at]) in (str, bool) else None
                columns.name_category(field, code, category_text(text, number[at], token[at]))
        return self._batch.x[:width]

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
                own = _trimmed_bytes(value)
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


@lru_cache(maxsize=1024)
def _trimmed_bytes(text: str) -> bytes:
    own = to_bytes(normal(text))[:SPAN_MASK]
    return own[slice(*trimmed(own, 0, len(own)))]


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
def _encode_one(known: Known, packed: _PackedRow, width: int, grow: bool) -> int:
    """Returns the count of new categories, or -1 if the row was not taken."""
    batch = packed.batch
    for cell in range(batch.starts[1]):
        at = cell * _CELL_WORDS
        batch.kind[cell], batch.number[cell] = packed.wholes[at], packed.reals[at + 1]
        batch.token[cell] = packed.wholes[at + 2]
        if batch.names[cell * NAME_COLUMNS + HASH] == 0:
            batch.kind[cell] = MISSING
        elif batch.kind[cell] == NUMBER:
            batch.kind[cell], batch.number[cell], batch.token[cell] = of_double(batch.number[cell])
    batch.row, batch.width, batch.grow = 0, width, 1 if grow else 0
    return known.logged if encode_rows(known, batch) == DONE else -1

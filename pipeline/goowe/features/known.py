"""The columns and categories that are known already, in a form that a kernel can look up."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from goowe.limits import MAX_CATEGORIES, MAX_FEATURES, SHARED_CATEGORIES
from goowe.native.jit import kernel
from goowe.records.cells import (
    EMPTY_HASH,
    HASH,
    INTEGER,
    MISSING,
    NUMBER,
    SCATTER,
    SPAN_MASK,
    TEXT,
    Cells,
    Longs,
    hash_digits,
    hash_span,
    hash_text,
    int64,
    whole_number,
)
from goowe.records.values import MISSING_SPELLINGS

OWN_CATEGORIES = MAX_CATEGORIES - SHARED_CATEGORIES

# One table serves all look-ups. Its key is a hash and a scope: a column's index, or one of these.
_COLUMN_NAMES, _MISSING_SPELLINGS = -1, -2
_BY_BITS = MAX_FEATURES  # Added to a column's index, for the scope of its fractions.
_ABSENT = _NUMERIC = -1


@kernel(_nrt=False, forceinline=True)
def _find(table: Longs, scope: int, text_hash: int) -> tuple[int, int]:
    """The slot that holds an entry, or else the empty one where it belongs; and the entry's key."""
    key = text_hash + scope * 0x2545F4914F6CDD1D
    mask = len(table) - 2
    slot = (key * table[-1, 0] >> 32) & mask
    while table[slot, 1] != _ABSENT and table[slot, 0] != key:
        slot = (slot + 1) & mask
    return slot, key


@kernel(_nrt=False, forceinline=True)
def _get(table: Longs, scope: int, text_hash: int) -> int:
    return table[_find(table, scope, text_hash)[0], 1]


@kernel(_nrt=False)
def _put(table: Longs, scope: int, text_hash: int, value: int) -> None:
    slot, key = _find(table, scope, text_hash)
    table[slot, 0], table[slot, 1] = key, value


def _empty_table(slots: int) -> Longs:
    """Rows of a key and a value, and a last row that holds the multiplier."""
    table = np.full((slots + 1, 2), _ABSENT, np.int64)
    table[-1, 0] = SCATTER
    return table


class Known:
    def __init__(self) -> None:
        self._table = _empty_table(256)
        self._entries = 0
        self._categories = np.full(MAX_FEATURES, _NUMERIC, np.int64)  # Their count, by column.
        for spelling in MISSING_SPELLINGS:
            self._add(_MISSING_SPELLINGS, hash_text(spelling), 0)

    def add_name(self, name_hash: int, column: int) -> None:
        self._add(_COLUMN_NAMES, name_hash, column)

    def add_column(self, name_hash: int, column: int, nominal: bool) -> None:
        self.add_name(name_hash, column)
        self._categories[column] = 0 if nominal else _NUMERIC

    def add_category(self, column: int, text: str, text_hash: int) -> None:
        code = int(self._categories[column])
        self._add(column, text_hash, code)
        # A kernel cannot write a fraction's digits, so it finds that category by the number's bits.
        with suppress(ValueError):
            if not (number := float(text)).is_integer() and repr(number) == text:
                self._add(column + _BY_BITS, int(np.float64(number).view(np.int64)), code)
        self._categories[column] += 1

    def _add(self, scope: int, text_hash: int, value: int) -> None:
        self._entries += 1
        if 3 * self._entries > len(self._table):
            old, self._table = self._table, _empty_table(2 * (len(self._table) - 1))
            for key, kept in old[old[:, 1] != _ABSENT].tolist():
                _put(self._table, 0, key, kept)
        _put(self._table, scope, text_hash, value)

    def encode(
        self,
        cells: Cells,
        row: int,
        x: NDArray[np.float64],
        widths: NDArray[np.int32],
        width: int,
        grow: bool,
    ) -> int:
        """Fill in the rows from `row` on. Returns the first that it cannot settle, or else their count."""
        stop = _encode(cells, row, self._table, self._categories, x, grow)
        widths[row:stop] = width
        return stop


@kernel(_nrt=False)
def _encode(
    cells: Cells, first: int, table: Longs, categories: Longs, x: NDArray[np.float64], grow: bool
) -> int:
    for row in range(first, len(x)):
        for column in range(x.shape[1]):
            x[row, column] = np.nan
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            kind, bits = cells.kind[cell], cells.value[cell]
            number = float(bits) if kind == INTEGER else np.int64(bits).view(np.float64)
            if kind == MISSING or (kind == NUMBER and number - number != 0):
                continue
            column = _get(table, int64(_COLUMN_NAMES), cells.names[cells.name[cell], HASH])
            if column == _ABSENT and not grow:
                continue
            is_nominal = column != _ABSENT and categories[column] != _NUMERIC
            if kind == TEXT:
                text_hash = hash_span(cells.text, bits, int64(EMPTY_HASH))
                if not is_nominal or bits & SPAN_MASK == 0:
                    if _get(table, int64(_MISSING_SPELLINGS), text_hash) == _ABSENT:
                        return row
                    continue
            elif is_nominal:
                is_whole, whole = whole_number(kind, bits)
                if not is_whole:
                    code = _get(table, column + _BY_BITS, bits) if kind == NUMBER else _ABSENT
                    if code == _ABSENT:
                        return row
                    x[row, column] = code
                    continue
                text_hash = hash_digits(whole, int64(EMPTY_HASH))
            elif column == _ABSENT:
                return row
            else:
                x[row, column] = number
                continue
            code = _get(table, column, text_hash)
            if code != _ABSENT:
                x[row, column] = code
            elif categories[column] == OWN_CATEGORIES:
                x[row, column] = shared_code(text_hash)
            elif grow:
                return row
    return len(x)


@kernel(_nrt=False)
def shared_code(text_hash: int) -> int:
    return OWN_CATEGORIES + (text_hash ^ text_hash >> 32) % SHARED_CATEGORIES

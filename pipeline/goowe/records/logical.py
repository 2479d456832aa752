"""Gives the cells of Kafka Connect's JSON the logical types that its schemas declare."""

from functools import lru_cache
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from goowe.native.jit import kernel
from goowe.records.avro_reader import read_decimal
from goowe.records.cells import (
    HASH,
    KEY,
    PARENT,
    SPAN_BITS,
    SPAN_MASK,
    Bytes,
    Cells,
    Longs,
    dotted_name,
    span_text,
)
from goowe.records.sink import SPECIALS
from goowe.values import quote
from goowe.values.envelopes import DECIMAL, MAX_SCALE, SCALED_DECIMAL, TIME_TYPES, inner_schema, scale_of
from goowe.values.kinds import DURATION, INTEGER, MISSING, TEXT, TIME

# A conversion is a TIME or a DURATION with its multiplier and divisor, or one of these.
_AS_IT_IS, _FIXED_SCALE, _SCALE, _SCALED = range(4)
_NO_CONVERSION = (_AS_IT_IS, 0, 0)
_MOST_REMEMBERED = 4096

_BASE_64 = np.full(256, 64, np.uint8)
_BASE_64[list(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")] = range(64)
_PADDING = ord("=")


class _Schema:
    def __init__(self, text: bytes, is_change: bool) -> None:
        try:
            schema = orjson.loads(text)
        except orjson.JSONDecodeError:
            self.is_sound = False
            return
        self.is_sound = True
        self._root = inner_schema(schema, "after") if is_change else schema
        self._known: dict[int, tuple[int, int, int]] = {}

    def conversion(self, cells: Cells, name: int) -> tuple[int, int, int]:
        name_hash = cells.names.item(name, HASH)
        if (known := self._known.get(name_hash)) is None:
            known = self._find(cells, name)
            if len(self._known) < _MOST_REMEMBERED:
                self._known[name_hash] = known
        return known

    def _find(self, cells: Cells, name: int) -> tuple[int, int, int]:
        path: list[str | int] = []
        while name:
            key, name = cells.names.item(name, KEY), cells.names.item(name, PARENT)
            path.append(~key if key < 0 else span_text(cells.text, key))
        outer: dict[str, Any] = {}
        schema = self._root
        for part in reversed(path):
            outer, schema = schema, inner_schema(schema, part)
        if outer.get("name") == SCALED_DECIMAL:
            return _SCALE if path[0] == "scale" else _SCALED, 0, 0
        if schema.get("name") == DECIMAL and (scale := scale_of(schema)) is not None:
            return _FIXED_SCALE, scale, 0
        return TIME_TYPES.get(str(schema.get("name")), _NO_CONVERSION)


_schema_of = lru_cache(maxsize=64)(_Schema)


def apply_schemas(cells: Cells, schemas: Longs) -> dict[int, str]:
    """Converts the cells in place, and returns the faults. `schemas` is as `envelopes.unwrap` leaves it."""
    rows_of: dict[tuple[bytes, bool], list[int]] = {}
    spans, group = np.unique(schemas, return_inverse=True)
    for index, span in enumerate(spans.tolist()):
        if span:
            start, size = divmod(max(span, ~span), 1 << SPAN_BITS)
            rows_of.setdefault((cells.text[start : start + size].tobytes(), span < 0), []).append(index)
    faults: dict[int, str] = {}
    for described, indexes in rows_of.items():
        schema = _schema_of(*described)
        rows = np.flatnonzero(group == indexes[0] if len(indexes) == 1 else np.isin(group, indexes))
        if not schema.is_sound:
            faults |= dict.fromkeys(rows.tolist(), "The record's Kafka Connect schema is not valid JSON.")
            continue
        used, table = np.zeros(len(cells.names), np.bool_), np.zeros((len(cells.names), 3), np.int64)
        _mark_names(cells, rows, used)
        for name in np.flatnonzero(used).tolist():
            table[name] = schema.conversion(cells, name)
        if table.any():
            culprits = np.full(len(rows), -1)
            _convert(cells, rows, table, culprits)
            for at in np.flatnonzero(culprits >= 0).tolist():
                field = quote(dotted_name(cells.names, cells.text, culprits[at]))
                faults[int(rows[at])] = f"The decimal in the field {field} is not valid Base64 with a scale."
    return faults


@kernel(_nrt=False, forceinline=True)
def _cell(cells: Cells, row: int, place: int) -> int:
    """A row's special cells have the places before 0."""
    return (place + SPECIALS) * (len(cells.starts) - 1) + row if place < 0 else cells.starts[row] + place


@kernel(_nrt=False)
def _mark_names(cells: Cells, rows: Longs, used: NDArray[np.bool_]) -> None:
    for row in rows:
        for place in range(-SPECIALS, cells.starts[row + 1] - cells.starts[row]):
            cell = _cell(cells, row, place)
            if cells.kind[cell] != MISSING:
                used[cells.name[cell]] = True


@kernel(_nrt=False)
def _from_base_64(text: Bytes, span: int) -> int:
    """Decodes in place. Returns where the bytes end, or -1."""
    to = start = span >> SPAN_BITS
    bits = held = 0
    for at in range(start, start + (span & SPAN_MASK)):
        if text[at] == _PADDING:
            break
        if _BASE_64[text[at]] == 64:
            return -1
        bits, held = (bits << 6 | _BASE_64[text[at]]) & 0xFFFF, held + 6
        if held >= 8:
            held -= 8
            text[to] = bits >> held & 0xFF
            to += 1
    return to if span & 3 == 0 else -1


@kernel(_nrt=False)
def _convert(cells: Cells, rows: Longs, table: Longs, culprits: Longs) -> None:
    kind, value, name = cells.kind, cells.value, cells.name
    for index, row in enumerate(rows):
        first, stop = cells.starts[row], cells.starts[row + 1]
        for place in range(-SPECIALS, stop - first):
            cell = _cell(cells, row, place)
            if kind[cell] == MISSING:
                continue
            conversion, scale = table[name[cell], 0], table[name[cell], 1]
            if conversion in (TIME, DURATION) and kind[cell] == INTEGER:
                kind[cell], value[cell] = conversion, value[cell] * scale // table[name[cell], 2]
            elif conversion == _FIXED_SCALE or (conversion == _SCALED and place >= 0):
                if conversion == _SCALED:  # Its scale is in the cell before or after it.
                    scale, parent = MAX_SCALE + 1, cells.names[name[cell], PARENT]
                    for other in range(max(first, cell - 1), min(stop, cell + 2)):
                        is_scale = table[name[other], 0] == _SCALE and kind[other] == INTEGER
                        if is_scale and cells.names[name[other], PARENT] == parent:
                            scale, kind[other] = value[other], MISSING
                    name[cell] = parent
                if kind[cell] == TEXT:  # With `decimal.format=NUMERIC` it is a number already.
                    end = _from_base_64(cells.text, value[cell])
                    if end < 0 or not -MAX_SCALE <= scale <= MAX_SCALE:
                        culprits[index] = name[cell]
                    else:
                        kind[cell], value[cell] = read_decimal(
                            cells.text, value[cell] >> SPAN_BITS, end, scale
                        )

"""Python dicts as cells, the same as if each had come through Kafka."""

from collections.abc import Iterator, Mapping, Sequence
from struct import Struct
from typing import Any

import numpy as np

from goowe.records.cells import Cells
from goowe.records.names import NameTable
from goowe.records.options import RecordOptions
from goowe.records.sink import REPEATED_CAUSE
from goowe.values import BadValue, plain, quote
from goowe.values.kinds import DURATION, INTEGER, NUMBER, TEXT, TIME
from goowe.values.python import Duration, Time

_DOUBLE, _LONG = Struct("d"), Struct("q")
_WHOLE_KINDS = {int: INTEGER, Time: TIME, Duration: DURATION}


def cells_of_dicts(
    records: Sequence[Mapping[Any, Any]], options: RecordOptions
) -> tuple[Cells, dict[int, str]]:
    table, starts, faults = NameTable(options), [0], {}
    found: list[tuple[int, int, int]] = []
    for row, record in enumerate(records):
        try:
            cells: dict[int, tuple[int, int, int]] = {}
            for cell in _cells(plain(record), 0, table):
                if cells.setdefault(cell[0], cell) is not cell:
                    raise BadValue(REPEATED_CAUSE.format(quote(table.dotted[cell[0]])))
            found += cells.values()
        except BadValue as fault:
            faults[row] = str(fault)
        starts.append(len(found))
    name, kind, value = np.array(found, np.int64).reshape(-1, 3).T
    return Cells(
        np.array(starts), name.astype(np.int32), kind.astype(np.uint8), value.copy(), *table.arrays()
    ), faults


def _cells(
    outer: dict[str, Any] | list[Any], parent: int, table: NameTable
) -> Iterator[tuple[int, int, int]]:
    for key, item in outer.items() if isinstance(outer, dict) else enumerate(outer):
        name = table.child(parent, key)
        if isinstance(item, dict | list):
            yield from _cells(item, name, table)
        elif item is None or not table.is_feature[name]:
            continue
        elif isinstance(item, float):
            yield name, NUMBER, _LONG.unpack(_DOUBLE.pack(item))[0]
        elif type(item) in _WHOLE_KINDS and -(2**63) < item < 2**63:
            yield name, _WHOLE_KINDS[type(item)], int(item)
        else:
            yield name, TEXT, table.add_text(str(item))

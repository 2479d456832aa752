"""One model's segments, as entries of Faust's windowed table."""

from collections.abc import Iterator, MutableMapping
from typing import Any

import pyarrow as pa


class ModelTable(MutableMapping[str, pa.RecordBatch]):
    """A segment lies in the window of its first record's time. The task expires it, by the records' times."""

    def __init__(self, windowed: Any, number: int) -> None:
        self._table, self._number = windowed.table, number
        len(self._table)  # Faust makes the store on first use, and two runners must not race to it.
        self._keys: dict[str, Any] = {}

    def __setitem__(self, name: str, segment: pa.RecordBatch) -> None:
        timed = "time" in segment.schema.names and len(segment)
        window = self._table.window.current(segment["time"][0].as_py() / 1000 if timed else 0)
        # With our identity, as a runner that is still winding down may hold the same names.
        key = self._keys[name] = ((self._number, id(self), name), window)
        self._table[key] = segment

    def __getitem__(self, name: str) -> pa.RecordBatch:
        return self._table[self._keys[name]]

    def __delitem__(self, name: str) -> None:
        del self._table[self._keys.pop(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

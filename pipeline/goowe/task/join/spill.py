"""Keeps segments in memory up to a budget, and in memory-mapped files past it."""

import tempfile
import threading
from collections.abc import Iterator, MutableMapping
from pathlib import Path

import pyarrow as pa

from goowe.errors import GooweError
from goowe.storage.archive import read_batch, write_batch
from goowe.task.join.segments import SegmentTable
from goowe.task.settings import PENDING_MEMORY
from goowe.user_cache import cache_root

# Smaller segments are soon merged, and would only use up the process's memory maps.
_SMALLEST_FILE = 64 << 10


class Budget:
    """Bytes of memory that several tables share."""

    def __init__(self, size: int = PENDING_MEMORY, folder: Path | None = None) -> None:
        self.folder = folder or cache_root() / "pending"
        self._free = size
        self._lock = threading.Lock()

    def claim(self, size: int) -> bool:
        with self._lock:
            granted = size <= self._free or size < _SMALLEST_FILE
            self._free -= size if granted else 0
            return granted

    def give_back(self, size: int) -> None:
        with self._lock:
            self._free += size


class SpillingTable(MutableMapping[str, pa.RecordBatch]):
    def __init__(self, table: SegmentTable, budget: Budget) -> None:
        self._table = table
        self._budget = budget
        self._claimed: dict[str, int] = {}

    def __setitem__(self, name: str, batch: pa.RecordBatch) -> None:
        size = batch.get_total_buffer_size()
        if self._budget.claim(size):
            self._claimed[name] = size
        else:
            batch = self._mapped(batch)
        self._table[name] = batch

    def _mapped(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        folder = self._budget.folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # The file is unlinked once mapped, so that nothing is left to clean up after a crash.
            with tempfile.NamedTemporaryFile(dir=folder) as file:
                with pa.OSFile(file.name, "wb") as sink:
                    write_batch(batch, sink)
                with pa.memory_map(file.name) as source:
                    return read_batch(source)
        except OSError as error:
            raise GooweError(f"Cannot keep pending rows in {folder}: {error}. See --state-dir.") from error

    def __getitem__(self, name: str) -> pa.RecordBatch:
        return self._table[name]

    def __delitem__(self, name: str) -> None:
        del self._table[name]
        self._budget.give_back(self._claimed.pop(name, 0))

    def __iter__(self) -> Iterator[str]:
        return iter(self._table)

    def __len__(self) -> int:
        return len(self._table)

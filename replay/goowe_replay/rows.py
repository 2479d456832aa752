"""A batch of rows, and a source of such batches."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Integers = NDArray[np.int64]

_BATCH_ROWS = 16_384
_BATCH_CELLS = 1 << 20


def batch_rows(columns: int) -> int:
    """How many rows of this width make a batch."""
    return max(1, min(_BATCH_ROWS, _BATCH_CELLS // max(1, columns)))


@dataclass(frozen=True)
class Rows:
    """Consecutive rows of a stream.

    A feature is float64 if numeric, and string or dictionary<string> if nominal. Null is a missing value,
    or no label. A dictionary may list values that no row has yet. `times` are milliseconds since 1970.
    """

    features: pa.RecordBatch
    labels: pa.StringArray
    keys: pa.StringArray | None = None
    times: Integers | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def slice(self, start: int, stop: int) -> "Rows":
        return Rows(
            self.features[start:stop],
            self.labels[start:stop],
            None if self.keys is None else self.keys[start:stop],
            None if self.times is None else self.times[start:stop],
        )


class Source(ABC):
    """A stream. `rows` is its length if that is known, and `drifts` the rows at which it is known to drift."""

    name: str = ""
    rows: int | None = None
    drifts: tuple[int, ...] = ()

    @abstractmethod
    def batches(self) -> Iterator[Rows]:
        """The rows from the first on, in batches that are never empty."""


class Limited(Source):
    """The first rows of another source."""

    def __init__(self, source: Source, limit: int, *, endless: bool = False) -> None:
        self.source = source
        self.limit = limit
        self.name = source.name
        self.rows = limit if endless else source.rows and min(source.rows, limit)
        self.drifts = tuple(row for row in source.drifts if row < limit)

    def batches(self) -> Iterator[Rows]:
        wanted = self.limit
        if not wanted:
            return
        for rows in self.source.batches():
            yield rows.slice(0, wanted)
            wanted -= len(rows)
            if wanted <= 0:
                return

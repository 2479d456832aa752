"""A batch of rows, and a source of such batches."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Integers = NDArray[np.int64]
NOMINAL = pa.dictionary(pa.int32(), pa.string())
# The key in a field's metadata of the name that it has in its file, where Avro would not accept that name.
WRITTEN_NAME = b"written_name"

_BATCH_ROWS = 16_384
_BATCH_CELLS = 1 << 20
_BATCHES_AHEAD = 2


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

    def written_names(self) -> dict[str, str]:
        """The features that their file calls something else, such as `{"card_country": "card.country"}`."""
        renamed = (field for field in self.features.schema if field.metadata)
        return {field.name: field.metadata[WRITTEN_NAME].decode() for field in renamed}

    def take(self, positions: Integers) -> "Rows":
        return Rows(
            self.features.take(positions),
            self.labels.take(positions),
            None if self.keys is None else self.keys.take(positions),
            None if self.times is None else self.times[positions],
        )

    @staticmethod
    def concatenate(parts: Sequence["Rows"]) -> "Rows":
        """Batches with the same columns as one. It has keys or times only if they all have."""
        if len(parts) == 1:
            return parts[0]
        keys = [part.keys for part in parts if part.keys is not None]
        times = [part.times for part in parts if part.times is not None]
        return Rows(
            pa.concat_batches([part.features for part in parts]),
            pa.concat_arrays([part.labels for part in parts]),
            pa.concat_arrays(keys) if len(keys) == len(parts) else None,
            np.concatenate(times) if len(times) == len(parts) else None,
        )

    def widened(self, schema: pa.Schema) -> "Rows":
        """The same rows with the columns of `schema`; those that they lack are missing."""
        own = dict(zip(self.features.schema.names, self.features.columns, strict=True))
        columns = [
            own[field.name].cast(field.type) if field.name in own else pa.nulls(len(self), field.type)
            for field in schema
        ]
        return replace(self, features=pa.record_batch(columns, schema=schema))


class Source(ABC):
    """A stream of rows."""

    name: str = ""
    # Its length, if that is known before it is read.
    rows: int | None = None
    # The rows at which its concept is known to change.
    drifts: tuple[int, ...] = ()
    # Its classes in their declared order, if it declares any. They are for joins and writers, not learners.
    classes: Sequence[str] = ()
    endless = False

    @abstractmethod
    def batches(self) -> Iterator[Rows]:
        """The rows from the first on, in batches that are never empty."""


class Derived(Source):
    """A source that is made from another, and says the same of itself."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.name, self.rows, self.drifts = source.name, source.rows, source.drifts
        self.classes, self.endless = source.classes, source.endless


class Limited(Derived):
    """The first rows of a source."""

    def __init__(self, source: Source, limit: int) -> None:
        super().__init__(source)
        self.limit = limit
        self.rows = limit if source.endless else source.rows and min(source.rows, limit)
        self.drifts = tuple(row for row in source.drifts if row < limit)
        self.endless = False

    def batches(self) -> Iterator[Rows]:
        wanted = self.limit
        for rows in self.source.batches():
            yield rows.slice(0, wanted)
            wanted -= len(rows)
            if wanted <= 0:
                return


class ReadAhead(Derived):
    """A source whose next batches are made on a second thread while the consumer works on this one."""

    def batches(self) -> Iterator[Rows]:
        batches = self.source.batches()
        reader = ThreadPoolExecutor(1, thread_name_prefix="goowe-read-ahead")
        try:
            coming = deque(reader.submit(next, batches, None) for _ in range(_BATCHES_AHEAD))
            while (rows := coming.popleft().result()) is not None:
                coming.append(reader.submit(next, batches, None))
                yield rows
        finally:
            reader.shutdown(wait=False, cancel_futures=True)


class Cursor:
    """Hands out a source's rows in the amounts asked for."""

    def __init__(self, source: Source) -> None:
        self._batches = source.batches()
        self._rest: Rows | None = None

    def take(self, count: int) -> Rows | None:
        """The next `count` rows; fewer at the end, and None past it."""
        parts = []
        while count and (rows := self._rest or next(self._batches, None)):
            parts.append(rows.slice(0, count))
            self._rest = rows.slice(count, len(rows)) if count < len(rows) else None
            count -= len(parts[-1])
        if not parts:
            return None
        schema = parts[-1].features.schema
        return Rows.concatenate(
            [part if part.features.schema == schema else part.widened(schema) for part in parts]
        )

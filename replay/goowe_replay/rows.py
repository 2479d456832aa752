"""A batch of rows, and a source of such batches."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe_replay.arrays import as_type, common_type

Integers = NDArray[np.int64]
# Stands for a label time or a due time that a row lacks.
NO_TIME = int(np.iinfo(np.int64).min)

_BATCH_ROWS = 16_384
_BATCH_CELLS = 1 << 20
_BATCHES_AHEAD = 2


def batch_rows(columns: int) -> int:
    """How many rows of this width make a batch."""
    return max(1, min(_BATCH_ROWS, _BATCH_CELLS // max(1, columns)))


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    types: dict[str, pa.DataType] = {}
    for schema in schemas:
        for name, kind in zip(schema.names, schema.types, strict=True):
            types[name] = common_type(types.get(name, kind), kind)
    return pa.schema(types)


@dataclass(frozen=True)
class Rows:
    """Consecutive rows of a stream.

    Features are flat, under their source's own names. A dictionary<string> holds declared categories, and may
    list values that no row has yet. A plain string is text that `goowe.values` has yet to read, so a column
    may be float64 in one batch and text in the next. Null is a missing value, or no label.

    Times are milliseconds since 1970:
    the row's own, that of its label, and that by which its outcome is settled.
    """

    features: pa.RecordBatch
    labels: pa.StringArray
    keys: pa.StringArray | None = None
    times: Integers | None = None
    label_times: Integers | None = None
    due: Integers | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def _parts(self) -> list[Any]:
        return [self.features, self.labels, self.keys, self.times, self.label_times, self.due]

    def slice(self, start: int, stop: int) -> Rows:
        parts: list[Any] = [None if part is None else part[start:stop] for part in self._parts()]
        return Rows(*parts)

    def take(self, positions: Integers) -> Rows:
        parts: list[Any] = [None if part is None else part.take(positions) for part in self._parts()]
        return Rows(*parts)

    @staticmethod
    def concatenate(batches: Sequence[Rows]) -> Rows:
        """Batches as one, with the columns of all. It has keys or times only if they all have."""
        if len(batches) == 1:
            return batches[0]
        if any(rows.features.schema != batches[0].features.schema for rows in batches):
            schema = common_schema(rows.features.schema for rows in batches)
            batches = [rows.widened(schema) for rows in batches]
        joins = [pa.concat_batches, pa.concat_arrays, pa.concat_arrays, *[np.concatenate] * 3]
        parts: list[Any] = [
            None if any(piece is None for piece in pieces) else join(list(pieces))
            for join, *pieces in zip(joins, *map(Rows._parts, batches), strict=True)
        ]
        return Rows(*parts)

    def widened(self, schema: pa.Schema) -> Rows:
        """The same rows with the columns of `schema`; those that they lack are missing."""
        own = dict(zip(self.features.schema.names, self.features.columns, strict=True))
        columns = [
            as_type(own[field.name], field.type) if field.name in own else pa.nulls(len(self), field.type)
            for field in schema
        ]
        return replace(self, features=pa.record_batch(columns, schema=schema))


@dataclass(frozen=True)
class ColumnRoles:
    """What a source took its columns for, by their own names. A model keeps this as its spec.

    `drop` and those after it are selectors: names, and the patterns that the user gave. `nominal` also
    has the columns that the file itself declares to be categories.
    """

    target: str | None = None
    key: str | None = None
    time: str | None = None
    label_time: str | None = None
    due: str | None = None
    drop: tuple[str, ...] = ()
    nominal: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    text: tuple[str, ...] = ()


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
    roles = ColumnRoles()

    @abstractmethod
    def batches(self) -> Iterator[Rows]:
        """The rows from the first on, in batches that are never empty."""


class Derived(Source):
    """A source that is made from another, and says the same of itself."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.name, self.rows, self.drifts = source.name, source.rows, source.drifts
        self.classes, self.endless, self.roles = source.classes, source.endless, source.roles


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
        return Rows.concatenate(parts) if parts else None

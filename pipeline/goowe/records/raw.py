"""Records of one topic as Kafka holds them, by column."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from goowe.records.blobs import Blobs

Headers = Sequence[tuple[str, bytes | None]]

_BYTES_OF_OBJECTS = 200  # What Python spends on a record, or on a header, beside its bytes.


@dataclass(init=False)
class RawRecords:
    """Those of one partition are in order of offset."""

    keys: Blobs
    values: Blobs
    headers: list[Headers]
    offsets: NDArray[np.int64]
    times: NDArray[np.int64]  # Milliseconds since 1970.
    partitions: NDArray[np.int32]

    def __init__(
        self,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: list[Headers],
        offsets: NDArray[np.int64],
        times: NDArray[np.int64],
        partitions: NDArray[np.int32] | None = None,
    ) -> None:
        self.keys, self.values = Blobs.of(keys), Blobs.of(values)
        self.headers, self.offsets, self.times = headers, offsets, times
        self.partitions = np.zeros(len(offsets), np.int32) if partitions is None else partitions

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> RawRecords:
        if part.indices(len(self)) == (0, len(self), 1):
            return self
        columns = self.keys[part], self.values[part], self.headers[part]
        return RawRecords(*columns, self.offsets[part], self.times[part], self.partitions[part])

    def take(self, places: NDArray[np.int64]) -> RawRecords:
        if (part := as_slice(places)) is not None:
            return self[part]
        keys, values = self.keys[places], self.values[places]
        headers: list[Headers] = [()] * len(places)
        if any(self.headers):
            headers = list(itemgetter(*places.tolist())(self.headers))
        return RawRecords(
            keys, values, headers, self.offsets[places], self.times[places], self.partitions[places]
        )

    @staticmethod
    def concatenate(parts: Sequence[RawRecords]) -> RawRecords:
        if len(parts := [part for part in parts if len(part)]) <= 1:
            return parts[0] if parts else NO_RECORDS
        keys = Blobs.concatenate([part.keys for part in parts])
        values = Blobs.concatenate([part.values for part in parts])
        headers: list[Headers] = []
        for part in parts:
            headers += part.headers
        columns = zip(*((part.offsets, part.times, part.partitions) for part in parts), strict=True)
        return RawRecords(keys, values, headers, *map(np.concatenate, columns))


NO_RECORDS = RawRecords([], [], [], np.empty(0, np.int64), np.empty(0, np.int64))


def as_slice(places: NDArray[np.int64]) -> slice | None:
    """The slice that picks the same places, if there is one."""
    if not len(places):
        return slice(0, 0)
    first, last = int(places[0]), int(places[-1])
    if last - first + 1 == len(places) and (places[1:] > places[:-1]).all():
        return slice(first, last + 1)
    return None


def memory_of(
    keys: Sequence[bytes | None], values: Sequence[bytes | None], headers: Sequence[Headers]
) -> int:
    """About how many bytes these records take."""
    size = sum(int(Blobs.of(column).sizes.sum()) for column in (keys, values)) + _BYTES_OF_OBJECTS * len(keys)
    if any(headers):
        pairs = list(chain.from_iterable(headers))
        size += sum(map(len, filter(None, chain.from_iterable(pairs)))) + _BYTES_OF_OBJECTS * len(pairs)
    return size

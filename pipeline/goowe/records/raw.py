"""Records of one topic as Kafka holds them, by column."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Headers = Sequence[tuple[str, bytes | None]]

_BYTES_OF_OBJECTS = 200  # What Python spends on a record, or on a header, beside its bytes.


class Blobs(Sequence[bytes | None]):
    """Keys or values in one Arrow array, as a Python object for each costs as much as to learn a row."""

    __slots__ = ("array",)

    def __init__(self, items: "pa.LargeBinaryArray | Sequence[bytes | None]") -> None:
        self.array = items if isinstance(items, pa.Array) else pa.array(items, pa.large_binary())

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        return self.array if type in (None, self.array.type) else self.array.cast(type)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, place: Any) -> Any:
        return Blobs(self.array[place]) if isinstance(place, slice) else self.array[place].as_py()

    def __iter__(self) -> Iterator[bytes | None]:
        return iter(self.array.to_numpy(zero_copy_only=False).tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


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
        self.keys = keys if type(keys) is Blobs else Blobs(keys)
        self.values = values if type(values) is Blobs else Blobs(values)
        self.headers, self.offsets, self.times = headers, offsets, times
        self.partitions = np.zeros(len(offsets), np.int32) if partitions is None else partitions

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> "RawRecords":
        if part.indices(len(self)) == (0, len(self), 1):
            return self
        columns = self.keys[part], self.values[part], self.headers[part]
        return RawRecords(*columns, self.offsets[part], self.times[part], self.partitions[part])

    def take(self, places: NDArray[np.int64]) -> "RawRecords":
        if (part := as_slice(places)) is not None:
            return self[part]
        indices = pa.array(places)
        keys, values = (Blobs(column.array.take(indices)) for column in (self.keys, self.values))
        headers: list[Headers] = [()] * len(places)
        if any(self.headers):
            headers = list(itemgetter(*places.tolist())(self.headers))
        return RawRecords(
            keys, values, headers, self.offsets[places], self.times[places], self.partitions[places]
        )

    @staticmethod
    def concatenate(parts: Sequence["RawRecords"]) -> "RawRecords":
        if len(parts := [part for part in parts if len(part)]) <= 1:
            return parts[0] if parts else NO_RECORDS
        keys = Blobs(pa.concat_arrays([part.keys.array for part in parts]))
        values = Blobs(pa.concat_arrays([part.values.array for part in parts]))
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
    size = sum(Blobs(column).array.nbytes for column in (keys, values)) + _BYTES_OF_OBJECTS * len(keys)
    if any(headers):
        pairs = list(chain.from_iterable(headers))
        size += sum(map(len, filter(None, chain.from_iterable(pairs)))) + _BYTES_OF_OBJECTS * len(pairs)
    return size

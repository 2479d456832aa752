"""Keys or values as spans of one buffer: a Python object for each would cost as much as to learn its row."""

from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.native.jit import kernel

Bytes = NDArray[np.uint8]
Longs = NDArray[np.int64]

NULL = -1  # In place of a size.


class Blobs(Sequence[bytes | None]):
    """`pyarrow.array` takes it without a Python object for each item."""

    __slots__ = ("data", "sizes", "starts")

    def __init__(self, data: Bytes, starts: Longs, sizes: Longs) -> None:
        self.data, self.starts, self.sizes = data, starts, sizes

    @classmethod
    def of(cls, items: Sequence[bytes | None]) -> Blobs:
        if type(items) is cls:
            return items
        sizes = np.array([NULL if item is None else len(item) for item in items], np.int64)
        _add_up(sizes, bounds := np.empty(len(sizes) + 1, np.int64))
        return cls(np.frombuffer(bytearray().join(filter(None, items)), np.uint8), bounds[:-1], sizes)

    @classmethod
    def concatenate(cls, parts: Sequence[Blobs]) -> Blobs:
        """In a buffer of their own, so that the parts' can go."""
        sizes = np.concatenate([part.sizes for part in parts])
        data, bounds = _packed(parts, sizes)
        return cls(data, bounds[:-1], sizes)

    def packed(self) -> tuple[Bytes, Longs]:
        """The items end to end, and their bounds."""
        return _packed([self], self.sizes)

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        data, bounds = self.packed()
        narrow = type == pa.binary() and len(data) < 1 << 31
        present = None
        if self.sizes.min(initial=0) == NULL:
            present = pa.py_buffer(np.packbits(self.sizes != NULL, bitorder="little"))
        buffers = [present, pa.py_buffer(bounds.astype(np.int32) if narrow else bounds), pa.py_buffer(data)]
        return pa.Array.from_buffers(pa.binary() if narrow else pa.large_binary(), len(self), buffers)

    def __len__(self) -> int:
        return len(self.sizes)

    @overload
    def __getitem__(self, place: int) -> bytes | None: ...
    @overload
    def __getitem__(self, place: slice | Longs) -> Blobs: ...
    def __getitem__(self, place: Any) -> Any:
        start, size = self.starts[place], self.sizes[place]
        if size.ndim:
            return Blobs(self.data, start, size)
        return None if size == NULL else self.data[start : start + size].tobytes()

    def __iter__(self) -> Iterator[bytes | None]:
        return iter(self.__arrow_array__().to_numpy(zero_copy_only=False).tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def _packed(parts: Sequence[Blobs], sizes: Longs) -> tuple[Bytes, Longs]:
    bounds = np.empty(len(sizes) + 1, np.int64)
    data, done = np.empty(_add_up(sizes, bounds), np.uint8), 0
    for part in parts:
        _copy(part.data, part.starts, bounds[done:], data)
        done += len(part)
    return data, bounds


@kernel(_nrt=False)
def _add_up(sizes: Longs, bounds: Longs) -> int:
    total = bounds[0] = 0
    for index in range(len(sizes)):
        total += max(sizes[index], 0)
        bounds[index + 1] = total
    return total


@kernel(_nrt=False)
def _copy(data: Bytes, starts: Longs, bounds: Longs, out: Bytes) -> None:
    for index in range(len(starts)):
        start, to = np.uint64(starts[index]), np.uint64(bounds[index])
        for i in range(np.uint64(bounds[index + 1]) - to):
            out[to + i] = data[start + i]

"""Takes the place of aiokafka's unpacking of a fetch.

Records stay packed until there is room, and then go straight into columns, with no Python object for each.
"""

import struct
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from aiokafka import codec
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from goowe.kafka.messages import UNREADABLE_NAME
from goowe.records.blobs import Blobs
from goowe.records.raw import NO_RECORDS, Headers, RawRecords
from goowe.worker.faust import record_batches as batches
from goowe.worker.faust.record_batches import (
    ATTRIBUTES,
    BATCH,
    HEAD,
    LENGTH_END,
    MAGIC,
    NEXT_OFFSET,
    SIZE,
    Bytes,
    Longs,
)

_BATCH_START = struct.Struct(">qi")  # The first offset, and the length of the rest.
_SMALLEST_RECORD = 7
_DECOMPRESS = {1: codec.gzip_decode, 2: codec.snappy_decode, 3: codec.lz4_decode, 4: codec.zstd_decode}
_FAULTS = {
    batches.BAD_CHECKSUM: "its checksum does not match",
    batches.MALFORMED: "its records are malformed",
}
_NONE_ABORTED = np.empty((0, 2), np.int64)


class FetchedBytes:
    """In place of aiokafka's `MemoryRecords`."""

    def __init__(self, data: bytes | None) -> None:
        self.data = data or b""

    def size_in_bytes(self) -> int:
        return len(self.data)

    def has_next(self) -> bool:
        return len(self.data) > MAGIC and LENGTH_END + _BATCH_START.unpack_from(self.data)[1] <= len(
            self.data
        )


class Unpacked:
    """The records of one topic, from any of its partitions, as places in the bytes that they came in."""

    def __init__(self) -> None:
        self.size = 0
        self._pieces: list[Bytes] = []
        self._rows: list[Longs] = []

    def add(self, piece: Bytes, rows: Longs) -> None:
        """The rows' places count from the start of the first piece."""
        self._pieces.append(piece)
        self._rows.append(rows)
        self.size += len(piece)

    def by_column(self) -> RawRecords:
        if not self._rows:
            return NO_RECORDS
        data, rows = np.concatenate(self._pieces), np.concatenate(self._rows)
        return RawRecords(
            _fields(data, rows[:, batches.KEY]),
            _fields(data, rows[:, batches.VALUE]),
            _headers(data, rows),
            rows[:, batches.OFFSET].copy(),
            rows[:, batches.TIME].copy(),
            rows[:, batches.PARTITION].astype(np.int32),
        )


def _fields(data: Bytes, places: Longs) -> Blobs:
    places, sizes = places.copy(), np.empty(len(places), np.int64)
    batches.measure_fields(data, places, sizes)
    return Blobs(data, places, sizes)


def _headers(data: Bytes, rows: Longs) -> list[Headers]:
    if not (counts := rows[:, batches.HEADER_COUNT]).any():
        return [()] * len(rows)
    places = np.empty(2 * counts.sum(), np.int64)
    batches.find_headers(data, rows, places)
    coded = pa.array(_fields(data, places[::2])).dictionary_encode(null_encoding="encode")
    names = np.array(list(map(_name, coded.dictionary.to_pylist())), object)[coded.indices.to_numpy()]
    pairs = tuple(zip(names.tolist(), _fields(data, places[1::2]), strict=True))
    return [pairs[start:stop] for start, stop in pairwise([0, *counts.cumsum().tolist()])]


def _name(name: bytes | None) -> str:
    try:
        return (name or b"").decode()
    except UnicodeDecodeError:
        return UNREADABLE_NAME


class PackedRecords:
    """In place of aiokafka's `PartitionRecords`: one partition's part of a fetch."""

    def __init__(self, place: Any, fetched: FetchedBytes, aborted: Any, fetch_offset: int, *_: Any) -> None:
        self.next_fetch_offset = fetch_offset  # It follows what has been unpacked.
        self.used_up = False
        self._partition = place.partition
        self._aborted = np.array(sorted(aborted, key=lambda each: each[1])) if aborted else _NONE_ABORTED
        self._fetched = np.frombuffer(fetched.data, np.uint8), np.zeros(SIZE + 1, np.int64)
        self._plain: tuple[Bytes, Longs] | None = None  # The batch in hand, if it had to be converted.

    def __iter__(self) -> Any:
        return iter([self])  # aiokafka hands on whatever this gives, in place of the records.

    @property
    def batch_end(self) -> int:
        """The offset after the batch in hand."""
        data, cursor = self._plain or self._fetched
        batch = data[cursor[BATCH] :][:HEAD].tobytes()
        last = _BATCH_START.unpack_from(batch)[0]
        if batch[MAGIC] >= 2:
            last += int.from_bytes(batch[batches.LAST_DELTA :][:4])
        return max(last, self.next_fetch_offset) + 1

    def unpack(self, records: Unpacked, room: int) -> int:
        """Add committed records until they take about `room` bytes. Returns how many they take."""
        size = 0
        while size < room and not self.used_up:
            data, cursor = self._plain or self._fetched
            start = cursor.item(batches.RECORD) or cursor.item(BATCH)
            most = min((room - size) // batches.BYTES_A_RECORD, (len(data) - start) // _SMALLEST_RECORD)
            rows = np.empty((most + 1, batches.PARTITION + 1), np.int64)
            cursor[NEXT_OFFSET], cursor[SIZE] = self.next_fetch_offset, size
            end, count = batches.scan(
                data, cursor, self._aborted, room, rows, records.size - start, self._plain is None
            )
            self.next_fetch_offset, size = cursor.item(NEXT_OFFSET), cursor.item(SIZE)
            if count:
                rows[:count, batches.PARTITION] = self._partition
                records.add(data[start : cursor.item(batches.RECORD) or cursor.item(BATCH)], rows[:count])
            if end in _FAULTS:
                raise CorruptRecordException(_FAULTS[end])
            if end == batches.NOT_PLAIN:
                self._convert(data, cursor)
            elif end == batches.USED_UP:
                self.used_up, self._plain = self._plain is None, None
        return size

    def _convert(self, data: Bytes, cursor: Longs) -> None:
        start = cursor.item(BATCH)
        stop = start + LENGTH_END + _BATCH_START.unpack_from(data.data, start)[1]
        batch = data[start:stop].tobytes()
        plain = _decompressed(batch) if batch[MAGIC] >= 2 else _modernised(batch)
        self._plain, cursor[BATCH] = (np.frombuffer(plain, np.uint8), np.zeros_like(cursor)), stop


def _decompressed(batch: bytes) -> bytes:
    head, attributes = bytearray(batch[:HEAD]), batch[ATTRIBUTES + 1]
    if (decompress := _DECOMPRESS.get(attributes & batches.CODEC)) is None:
        raise CorruptRecordException("its compression is of an unknown kind")
    records = decompress(batch[HEAD:])
    head[ATTRIBUTES + 1] = attributes & ~batches.CODEC
    head[batches.LENGTH : LENGTH_END] = (HEAD - LENGTH_END + len(records)).to_bytes(4)
    return b"".join([head, records])


def _modernised(batch: bytes) -> bytes:
    """A batch that was written before Kafka 0.11."""
    old: Any = MemoryRecords(batch).next_batch()
    if not old.validate_crc():
        raise CorruptRecordException(_FAULTS[batches.BAD_CHECKSUM])
    records = list(old)
    return plain_batch([(each.offset, each.timestamp or 0, each.key, each.value, []) for each in records])


def plain_batch(records: list[tuple[int, int, bytes | None, bytes | None, Any]]) -> bytes:
    """Each record is its offset, time, key, value and headers."""
    builder, first = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 2**31 - 1), records[0][0]
    for offset, *rest in records:
        builder.append(offset - first, *rest)
    return first.to_bytes(8) + bytes(builder.build()[8:])

"""Takes the place of aiokafka's unpacking of a fetch, so that records stay packed until there is room."""

import struct
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from aiokafka.consumer import fetcher
from aiokafka.errors import CorruptRecordException, KafkaError
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords

from goowe.kafka.messages import UNREADABLE_NAME
from goowe.records.raw import memory_of

_BATCH_HEAD = struct.Struct(">qi")  # The first offset, and the length of the rest.
_CODEC_BITS = 7
_BYTES_A_RECORD = 256  # About what Python spends on a small record.


class FetchedBytes:
    """aiokafka's `MemoryRecords`, with the bytes kept at hand."""

    def __init__(self, data: bytes) -> None:
        self.data, self.batches = data, MemoryRecords(data)
        self.has_next, self.size_in_bytes = self.batches.has_next, self.batches.size_in_bytes


class PackedRecords(fetcher.PartitionRecords):
    """One partition's part of a fetch. `next_fetch_offset` follows what has been unpacked."""

    next_fetch_offset: int
    _batch: Any = None
    _rest: Iterator[Any] | None = None
    _at = _next_at = 0  # Where the batch in hand and the next one start, in the fetched bytes.

    def __iter__(self) -> Iterator[Any]:
        return iter([self])  # aiokafka hands on whatever this gives, in place of the records.

    @property
    def used_up(self) -> bool:
        return self._rest is None and not self._records.has_next()

    @property
    def batch_end(self) -> int:
        return self.next_fetch_offset + 1 if self._batch is None else self._batch.next_offset

    def unpack(self, records: list[Any], room: int) -> int:
        """Add committed records until they take about `room` bytes. Returns how many they take."""
        size = 0
        while size < room and (self._rest is not None or self._open_batch()):
            assert self._rest is not None
            wanted = (room - size) // _BYTES_A_RECORD + 1
            try:
                some = list(islice(self._rest, wanted))
            except UnicodeDecodeError:
                self._rest = chain(_AnyHeaders(self._records.data[self._at : self._next_at]))
                continue
            ended = len(some) < wanted
            if some and some[0].offset < self.next_fetch_offset:
                some = [record for record in some if record.offset >= self.next_fetch_offset]
            if some:
                size += self._size(some)
                records += some
                self.next_fetch_offset = some[-1].offset + 1
            if ended:
                self._rest, self.next_fetch_offset = (
                    None,
                    max(self.next_fetch_offset, self._batch.next_offset),
                )
        return size

    def _size(self, some: list[Any]) -> int:
        batch = self._batch
        if batch.producer_id is None or batch.attributes & _CODEC_BITS:
            keys, values = [record.key for record in some], [record.value for record in some]
            return memory_of(keys, values, [record.headers for record in some])
        return len(some) * (_BYTES_A_RECORD + (self._next_at - self._at) // (batch.last_offset_delta + 1))

    def _open_batch(self) -> bool:
        """Go to the next batch of committed records, if there is one."""
        while self._records.has_next():
            batch = self._batch = self._records.batches.next_batch()
            self._at = self._next_at
            self._next_at += _BATCH_HEAD.size + _BATCH_HEAD.unpack_from(self._records.data, self._at)[1]
            if not batch.validate_crc():
                raise CorruptRecordException("its checksum does not match")
            if batch.is_transactional:
                self._consume_aborted_up_to(batch.base_offset)
                if batch.is_control_batch and self._contains_abort_marker(batch):
                    self._aborted_producers.discard(batch.producer_id)
            if not (
                batch.is_control_batch
                or (batch.is_transactional and batch.producer_id in self._aborted_producers)
            ):
                self._rest = chain(batch)
                return True
            self.next_fetch_offset = batch.next_offset
        return False

    def _contains_abort_marker(self, next_batch: Any) -> bool:
        # Compaction leaves empty control batches behind, on which aiokafka would stick for good.
        try:
            return super()._contains_abort_marker(next_batch)
        except KafkaError:
            return False


class _AnyHeaders(_DefaultRecordBatchPy):
    """aiokafka's slower parser, made to take a header whose name is not UTF-8."""

    _buffer: bytearray

    def _maybe_uncompress(self) -> None:
        super()._maybe_uncompress()
        self._buffer = _AnyName(self._buffer)


class _AnyName(bytearray):
    def __getitem__(self, part: Any) -> Any:
        found = super().__getitem__(part)
        return _AnyName(found) if isinstance(part, slice) else found

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        try:
            return super().decode(encoding, errors)
        except UnicodeDecodeError:
            return UNREADABLE_NAME

"""Reads partitions from given offsets with confluent-kafka, outside any consumer group."""

import time
from collections import defaultdict, deque
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from typing import Self

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from goowe.kafka.messages import headers_of
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Partition
from goowe.records.raw import RawRecords, memory_of

_PATIENCE_SECONDS = 30
_POLL_RECORDS, _POLL_BYTES = 10_000, 4 << 20
_HELD_BYTES = 24 << 20  # Of records that a reader has fetched before they are asked for.
_LEAST_SHARE = 256 << 10


class PartitionReader:
    """The committed records of some partitions. With `exact`, an offset that Kafka lacks is an error."""

    def __init__(self, cluster: Cluster, starts: Mapping[Partition, int], exact: bool = True) -> None:
        self.positions: dict[Partition, int] = {}  # Everything below these has been returned.
        self.at_end: set[Partition] = set()
        self._consumer = cluster.consumer(
            enable_partition_eof=True,
            auto_offset_reset="error" if exact else "earliest",
            fetch_wait_max_ms=20,
            queued_max_messages_kbytes=8192,
            # A fetch is unpacked whole, and may be compressed a hundredfold. A larger batch still comes.
            fetch_max_bytes=1 << 18,
            message_max_bytes=1 << 18,
        )
        self.assign(starts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._consumer.close()

    def assign(self, starts: Mapping[Partition, int]) -> None:
        if starts:
            self.positions |= starts
            self._consumer.incremental_assign([TopicPartition(*place, at) for place, at in starts.items()])

    def poll(self, seconds: float) -> list[Message]:
        """The records that are there, after waiting up to `seconds` for the first."""
        records = []
        for event in self._events(seconds):
            place, error = (event.topic() or "", event.partition() or 0), event.error()
            if error is None:
                records.append(event)
                self.positions[place] = (event.offset() or 0) + 1
                self.at_end.discard(place)
            elif error.code() == KafkaError._PARTITION_EOF:
                # Past the markers of transactions, which no record's offset reaches.
                self.positions[place] = max(self.positions.get(place, 0), event.offset() or 0)
                self.at_end.add(place)
            else:
                self._on_error(place, error)
        return records

    def _events(self, seconds: float) -> list[Message]:
        if (first := self._consumer.poll(seconds)) is None:
            return []
        events, size = [first], 0
        while size < _POLL_BYTES and len(events) < _POLL_RECORDS and (more := self._consumer.consume(256, 0)):
            events += more
            size += sum(map(len, more))
        return events

    def _on_error(self, place: Partition, error: KafkaError) -> None:
        raise KafkaException(error)

    def read_to(
        self, ends: Mapping[Partition, int], patience_seconds: float = _PATIENCE_SECONDS
    ) -> Iterator[list[Message]]:
        """All records below `ends`, in batches, and perhaps some more."""
        deadline = time.monotonic() + patience_seconds
        while behind := [place for place, end in ends.items() if self.positions.get(place, end) < end]:
            if records := self.poll(0.02):
                yield records
                deadline = time.monotonic() + patience_seconds
            elif time.monotonic() > deadline:
                cause = "{} [{}] gives no records".format(*behind[0])
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, cause))


class BufferedReader(PartitionReader):
    """Keeps each partition's records until they are taken, and pauses one that is far ahead."""

    def __init__(self, cluster: Cluster, starts: Mapping[Partition, int], exact: bool = True) -> None:
        super().__init__(cluster, starts, exact)
        self._held: dict[Partition, deque[tuple[RawRecords, int]]] = defaultdict(deque)
        self._bytes: dict[Partition, int] = defaultdict(int)
        self._paused: set[Partition] = set()

    def fetch(self, seconds: float) -> None:
        self._steer(())
        self._hold(self.poll(seconds))

    def fetch_to(self, ends: Mapping[Partition, int]) -> None:
        self._steer({place for place, end in ends.items() if self.positions[place] < end})
        for records in self.read_to(ends):
            self._hold(records)
            self._steer({place for place, end in ends.items() if self.positions[place] < end})

    def take(self, place: Partition, below: int) -> RawRecords:
        held, parts = self._held[place], []
        while held and held[0][0].offsets[0] < below:
            records, size = held.popleft()
            cut = int(records.offsets.searchsorted(below))
            parts.append(records[:cut])
            if cut < len(records):
                held.appendleft((records[cut:], size))
            else:
                self._bytes[place] -= size
        return RawRecords.concatenate(parts)

    def read(self, place: Partition, below: int) -> Iterator[RawRecords]:
        """Takes the records of the one partition as they come."""
        yield self.take(place, below)
        for records in self.read_to({place: below}):
            self._hold(records)
            yield self.take(place, below)

    def _hold(self, messages: list[Message]) -> None:
        arrived = defaultdict(list)
        for message in messages:
            arrived[message.topic() or "", message.partition() or 0].append(message)
        for place, some in arrived.items():
            records = _raw_records(some, place[1])
            size = memory_of(records.keys, records.values, records.headers)
            self._held[place].append((records, size))
            self._bytes[place] += size

    def _steer(self, needed: Collection[Partition]) -> None:
        share = max(_LEAST_SHARE, _HELD_BYTES // len(self.positions))
        full = {
            place
            for place, size in self._bytes.items()
            if size > (share // 2 if place in self._paused else share) and place not in needed
        }
        if full != self._paused:
            self._consumer.pause([TopicPartition(*place) for place in full - self._paused])
            self._consumer.resume([TopicPartition(*place) for place in self._paused - full])
            self.at_end -= full  # It will not be heard of while it is paused.
            self._paused = full


def _raw_records(messages: Sequence[Message], partition: int) -> RawRecords:
    return RawRecords(
        [message.key() for message in messages],
        [message.value() for message in messages],
        [headers_of(message) for message in messages],
        np.array([message.offset() for message in messages], np.int64),
        np.array([message.timestamp()[1] for message in messages], np.int64),
        np.full(len(messages), partition, np.int32),
    )


def read_range(cluster: Cluster, topic: str, partition: int, start: int, end: int) -> Generator[RawRecords]:
    """The committed records from `start` up to `end` that the partition still holds."""
    if start < end:
        with BufferedReader(cluster, {(topic, partition): start}, exact=False) as reader:
            yield from filter(len, reader.read((topic, partition), end))

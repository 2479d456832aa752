"""Read whole topics, outside any consumer group."""

from collections.abc import Iterable, Iterator
from typing import Self

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from goowe.errors import GooweError
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Partition, end_offsets, partition_counts, partitions_of, start_offsets

_BATCH = 10_000
# The topic was deleted, made anew, or trimmed past our position.
_REPLACED = (KafkaError._AUTO_OFFSET_RESET, KafkaError._UNKNOWN_PARTITION, KafkaError.UNKNOWN_TOPIC_OR_PART)


class Reader:
    """The committed records of every partition of `topics`. A topic that is missing is left out."""

    def __init__(self, cluster: Cluster, topics: Iterable[str], from_beginning: bool = True) -> None:
        self._cluster = cluster
        self._admin = cluster.admin()
        self._topics = list(topics)
        self._what = f"read {' and '.join(self._topics)}"
        self._positions: dict[Partition, int] = {}
        self._consumer = cluster.consumer(
            enable_partition_eof=True, auto_offset_reset="error", queued_max_messages_kbytes=16_384
        )
        self.discover(from_beginning)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._consumer.close()

    @property
    def found(self) -> set[str]:
        return {topic for topic, _ in self._positions}

    def discover(self, from_beginning: bool = True) -> None:
        """Take in the topics and partitions that have appeared, and drop those that have gone."""
        with self._cluster.doing(self._what):
            existing = partitions_of(partition_counts(self._admin, self._topics))
            if gone := self._positions.keys() - set(existing):
                self._drop(gone)
            if new := [partition for partition in existing if partition not in self._positions]:
                admin = self._admin
                offsets = start_offsets(admin, new) if from_beginning else end_offsets(admin, new, True)
                self._positions |= offsets
                self._consumer.incremental_assign([TopicPartition(*key, at) for key, at in offsets.items()])

    def poll(self, seconds: float) -> list[Message]:
        """The records that are there, after waiting up to `seconds` for the first."""
        with self._cluster.doing(self._what):
            first = self._consumer.poll(seconds)
            events = [] if first is None else [first, *self._consumer.consume(_BATCH, 0)]
            records = []
            for event in events:
                partition = (event.topic() or "", event.partition() or 0)
                error = event.error()
                if error is None:
                    records.append(event)
                    self._positions[partition] = (event.offset() or 0) + 1
                elif error.code() == KafkaError._PARTITION_EOF:
                    # Past the markers of transactions, which no record's offset reaches.
                    self._positions[partition] = event.offset() or 0
                elif error.code() in _REPLACED:
                    self._drop({partition} & self._positions.keys())
                    self.discover()
                elif error.fatal() or error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                    raise KafkaException(error)
            return records

    def to_end(self, patience_seconds: float = 60) -> Iterator[list[Message]]:
        """All that is committed by now, in batches, and perhaps a little more."""
        self.discover()
        with self._cluster.doing(self._what):
            ends = end_offsets(self._admin, self._positions, committed=True)
        idle = 0.0
        while any(self._positions.get(partition, end) < end for partition, end in ends.items()):
            if records := self.poll(0.02):
                idle = 0
                yield records
            elif (idle := idle + 0.02) > patience_seconds:
                raise GooweError(f"Cannot {self._what}: Kafka has stopped answering.")

    def _drop(self, partitions: set[Partition]) -> None:
        self._consumer.incremental_unassign([TopicPartition(*partition) for partition in partitions])
        for partition in partitions:
            del self._positions[partition]

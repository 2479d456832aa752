"""Read whole topics, outside any consumer group."""

from collections.abc import Iterable, Iterator

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from goowe.kafka.ranges import PartitionReader
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Partition, end_offsets, partition_counts, partitions_of, start_offsets

# The topic was deleted, made anew, or trimmed past our position.
_REPLACED = (KafkaError._AUTO_OFFSET_RESET, KafkaError._UNKNOWN_PARTITION, KafkaError.UNKNOWN_TOPIC_OR_PART)


class Reader(PartitionReader):
    """The committed records of every partition of `topics`. A topic that is missing is left out."""

    def __init__(self, cluster: Cluster, topics: Iterable[str], from_beginning: bool = True) -> None:
        self._cluster = cluster
        self._admin = cluster.admin()
        self._topics = list(topics)
        self._what = f"read {' and '.join(self._topics)}"
        super().__init__(cluster, {})
        self.discover(from_beginning)

    @property
    def found(self) -> set[str]:
        return {topic for topic, _ in self.positions}

    def discover(self, from_beginning: bool = True) -> None:
        """Take in the topics and partitions that have appeared, and drop those that have gone."""
        with self._cluster.doing(self._what):
            existing = partitions_of(partition_counts(self._admin, self._topics))
            if gone := self.positions.keys() - set(existing):
                self._drop(gone)
            if new := [partition for partition in existing if partition not in self.positions]:
                admin = self._admin
                self.assign(start_offsets(admin, new) if from_beginning else end_offsets(admin, new, True))

    def poll(self, seconds: float) -> list[Message]:
        with self._cluster.doing(self._what):
            return super().poll(seconds)

    def to_end(self, patience_seconds: float = 60) -> Iterator[list[Message]]:
        """All that is committed by now, in batches, and perhaps a little more."""
        self.discover()
        with self._cluster.doing(self._what):
            ends = end_offsets(self._admin, self.positions, committed=True)
            yield from self.read_to(ends, patience_seconds)

    def _on_error(self, place: Partition, error: KafkaError) -> None:
        if error.code() in _REPLACED:
            self._drop({place} & self.positions.keys())
            self.discover()
        elif error.fatal() or error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise KafkaException(error)

    def _drop(self, partitions: set[Partition]) -> None:
        self._consumer.incremental_unassign([TopicPartition(*partition) for partition in partitions])
        for partition in partitions:
            del self.positions[partition]

"""A bounded sample of a topic, however long it is: evenly spaced records, and the latest ones closely."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from confluent_kafka import Message, TopicPartition
from confluent_kafka.admin import AdminClient

from goowe.kafka.ranges import PartitionReader
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Partition, end_offsets, partition_counts, partitions_of, start_offsets

_WORTH_A_SEEK = 2000  # Offsets.
_LEAST_POINTS = 8  # Of a partition.
_LAST_OFFSETS = 3  # The last record lies before a transaction's marker.


class Plan(NamedTuple):
    """All three are shared among the topic's partitions."""

    points: int  # At most so many over the whole topic,
    tail: int  # and over this many latest offsets
    tail_points: int  # so many more.


def _spread(start: int, end: int, points: int) -> range:
    """Multiples of a power of two, so that most stay the same while the topic grows."""
    stride = 1 << max(0, (end - start - 1) // points).bit_length()
    return range(start + -start % stride, end, stride)


class _SeekingReader(PartitionReader):
    def first_records(self, place: Partition, offsets: list[int], end: int) -> Iterator[tuple[int, Message]]:
        """Each of the rising offsets with the first record at or after it, where there is one."""
        wanted = deque(offsets)
        self.assign({place: wanted[0]})
        for messages in self.read_to({place: end}):
            for message in messages:
                while wanted and wanted[0] <= (message.offset() or 0):
                    yield wanted.popleft(), message
            if not wanted:
                break
            if wanted[0] > self.positions[place] + _WORTH_A_SEEK:
                self.positions[place] = wanted[0]
                self._consumer.seek(TopicPartition(*place, wanted[0]))
        self._consumer.incremental_unassign([TopicPartition(*place)])


class Sample[Item]:
    """Only what `parse` makes of a record is kept, and a record is fetched once."""

    def __init__(
        self, cluster: Cluster, kind: str, parse: Callable[[Message], Item | None], plan: Plan
    ) -> None:
        self._cluster, self._topic, self._parse, self._plan = cluster, cluster.topic(kind), parse, plan
        self._kept: dict[Partition, dict[int, tuple[int | None, Item | None]]] = {}
        self._spans: dict[Partition, tuple[int, int]] = {}

    def read(self, admin: AdminClient) -> list[Item]:
        """The sample as of now, partition by partition and in their order."""
        with self._cluster.doing(f"read {self._topic}"):
            places = partitions_of(partition_counts(admin, [self._topic]))
            starts, ends = start_offsets(admin, places), end_offsets(admin, places, committed=True)
            spans = {place: (starts[place], ends[place]) for place in places}
            if moved := [place for place in places if spans[place] != self._spans.get(place)]:
                with _SeekingReader(self._cluster, {}, exact=False) as reader:
                    for place in moved:
                        self._renew(reader, place, self._wanted(*spans[place], len(places)), ends[place])
            self._spans = spans
        by_offset = (dict(self._kept[place].values()) for place in places)
        return [item for items in by_offset for item in items.values() if item is not None]

    def _wanted(self, start: int, end: int, partitions: int) -> list[int]:
        points, tail, tail_points = (max(_LEAST_POINTS, each // partitions) for each in self._plan)
        wanted = {
            *_spread(max(start, end - tail), end, tail_points),
            *range(max(start, end - _LAST_OFFSETS), end),
        }
        if self._plan.points and start < end:
            wanted |= {start, *_spread(start, end, points)}
        return sorted(wanted)

    def _renew(self, reader: _SeekingReader, place: Partition, wanted: list[int], end: int) -> None:
        kept = self._kept.get(place, {})
        if missing := [offset for offset in wanted if offset not in kept]:
            for offset, message in reader.first_records(place, missing, end):
                kept[offset] = message.offset(), self._parse(message)
        self._kept[place] = {offset: kept[offset] for offset in wanted if offset in kept}

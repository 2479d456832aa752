"""What the broker knows of our consumer group, and our proof of belonging to it."""

import struct
import time
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from confluent_kafka import (
    ConsumerGroupState,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
    version,
)
from confluent_kafka.admin import AdminClient

from goowe.errors import GooweError
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Partition

# As while a new cluster creates its topic of offsets.
_COORDINATOR_AWAY = (
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
)
_SECONDS = 10


class GroupMetadata(NamedTuple):
    """A member's place in one generation of its group. The broker refuses the offsets of an older one."""

    group: str
    generation: int
    member: str

    def to_bytes(self) -> bytes:
        """What confluent-kafka's `consumer_group_metadata` would give, were the member its own."""
        names = self.group.encode() + b"\0" + self.member.encode() + b"\0"
        return b"CGMDv2:" + struct.pack("=i", self.generation) + names + b"\1"


def check_metadata_format(cluster: Cluster) -> None:
    """Stop if confluent-kafka no longer writes group metadata as we do. The format is private to it."""
    consumer = cluster.consumer(group_id=cluster.name)
    try:
        theirs: Any = consumer.consumer_group_metadata()
    finally:
        consumer.close()
    if theirs != GroupMetadata(cluster.name, -1, "").to_bytes():
        raise GooweError(
            f"confluent-kafka {version()} writes group metadata in a format that goowe does not know, "
            "so transactions could not be fenced. Install the version that `pip check` asks for."
        )


def describe_group(admin: AdminClient, group: str) -> Any:
    """The group's description, or None if it does not exist."""
    deadline = time.monotonic() + _SECONDS
    while True:
        try:
            return admin.describe_consumer_groups([group], request_timeout=_SECONDS)[group].result()
        except KafkaException as error:
            if error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND:
                return None
            if error.args[0].code() not in _COORDINATOR_AWAY or time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def owners(description: Any) -> dict[int, Any]:
    """The member that has each partition, and so that model; none while the group rebalances."""
    if description is None or description.state != ConsumerGroupState.STABLE:
        return {}
    return {
        place.partition: member
        for member in description.members
        for place in member.assignment.topic_partitions
    }


def owns(admin: AdminClient, metadata: GroupMetadata, number: int) -> bool:
    owner = owners(describe_group(admin, metadata.group)).get(number)
    return owner is not None and owner.member_id == metadata.member


class GroupOffsets:
    """Reads a group's committed offsets, without joining it.

    Through a consumer: librdkafka's admin client crashes the process if it asks a coordinator that has moved.
    """

    def __init__(self, cluster: Cluster, group: str, settled: bool = False) -> None:
        """With `settled` it waits for open transactions, of which a busy worker nearly always has one."""
        level = "read_committed" if settled else "read_uncommitted"
        self._consumer = cluster.consumer(group_id=group, isolation_level=level)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def of(self, places: Iterable[Partition]) -> dict[Partition, int]:
        """The offsets of those partitions that have one."""
        answers = self._consumer.committed([TopicPartition(*place) for place in places], _SECONDS)
        for answer in answers:
            if answer.error is not None:
                raise KafkaException(answer.error)
        return {(found.topic, found.partition): found.offset for found in answers if found.offset >= 0}


def committed_offsets(cluster: Cluster, group: str, places: Iterable[Partition]) -> dict[Partition, int]:
    with GroupOffsets(cluster, group, settled=True) as offsets:
        return offsets.of(places)


def topic_ids(admin: AdminClient, topics: Iterable[str]) -> dict[str, str]:
    names = list(topics)
    answers = admin.describe_topics(TopicCollection(names), request_timeout=_SECONDS)
    return {name: str(answers[name].result().topic_id) for name in names}

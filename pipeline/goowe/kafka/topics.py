"""Create the topics that are missing, check those that exist, and ask for their offsets."""

import time
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from goowe.errors import GooweError
from goowe.kafka.settings import CONTROL, INPUTS, LARGEST_RECORD, REPARTITIONED, STATE, UNAVAILABLE, Cluster

Partition = tuple[str, int]

_PATIENCE_SECONDS = 30
_SETTLE_SECONDS = 3
_NOT_COMPACTED = {"cleanup.policy": "delete"}
_KEEP_ALL = _NOT_COMPACTED | {"retention.ms": "-1", "retention.bytes": "-1"}
# Kafka frees trimmed records a segment at a time. Some hosted clusters refuse segments this small.
_SMALL_SEGMENTS = {"segment.bytes": str(8 * 1024 * 1024)}
_LARGEST = "max.message.bytes"
_HEADER_ROOM = 64 * 1024
_KAFKAS_DEFAULT_LIMIT = 1_048_588
_LEAST_LIMIT = 16 * 1024
_FRAMING_BYTES = 1024  # Of a batch and its one record, with what compression may add to random bytes.
LARGEST_BATCH = 900_000
# Their records may have no key, which a compacted topic refuses.
_KEYLESS = ("predictions", "alerts", "dead-letters", *REPARTITIONED)


class Forbidden(GooweError):
    """A server's refusal, which asking again would not change."""


def ensure_inputs(cluster: Cluster, partitions: int | None = None) -> tuple[int, int]:
    """Create the missing inputs, like the other input or with one partition, and return both counts."""
    admin, topics = cluster.admin(), [cluster.topic(kind) for kind in INPUTS]
    with cluster.doing(f"set up {' and '.join(topics)}"):
        counts = partition_counts(admin, topics)
        for topic in sorted(topics, key=lambda topic: topic not in counts):
            if topic not in counts:
                _create(cluster, admin, {topic: (partitions or next(iter(counts.values()), 1), {})})
                counts |= _await_leaders(admin, [topic])
            if partitions not in (None, counts[topic]):
                raise GooweError(
                    f"{topic} already has {counts[topic]} partition(s), not {partitions}: leave out "
                    "--partitions, or choose another --name."
                )
    return counts[topics[0]], counts[topics[1]]


def ensure_topics(cluster: Cluster, kinds: Iterable[str], partitions: int) -> dict[str, int]:
    """Create or check the topics of `kinds`, which are not inputs. Returns their partition counts by kind."""
    admin, topics = cluster.admin(), {kind: cluster.topic(kind) for kind in kinds}
    with cluster.doing(f"set up the topics of {cluster.name}"):
        wanted = {kind: _wanted_config(cluster, admin, kind) for kind in topics}
        existing = partition_counts(admin, topics.values())
        for kind, topic in topics.items():
            if topic in existing:
                _check_config(cluster, admin, kind, wanted[kind])
        missing = {
            topic: (1 if kind == "schemas" else partitions, _NOT_COMPACTED | wanted[kind])
            for kind, topic in topics.items()
            if topic not in existing
        }
        _create(cluster, admin, missing)
        counts = _await_leaders(admin, list(topics.values()))
        for kind, topic in topics.items():
            if kind in (*STATE, *CONTROL, *REPARTITIONED) and counts[topic] != partitions:
                raise GooweError(
                    f"{topic} has {counts[topic]} partition(s), but {partitions} are needed, one for "
                    "each model. Start afresh with `goowe reset` or another --name."
                )
            if topic in missing:  # It has the cluster's defaults, or another program was first.
                _check_config(cluster, admin, kind, wanted[kind])
    return {kind: counts[topic] for kind, topic in topics.items()}


def size_limits(cluster: Cluster, admin: AdminClient, kinds: Iterable[str]) -> dict[str, int]:
    """The `size_limit` of the topic of each of `kinds`."""
    return {kind: size_limit(admin, cluster.topic(kind)) for kind in kinds}


def size_limit(admin: AdminClient, topic: str) -> int:
    """The most bytes of key, value and headers that a record may have."""
    config = _visible_config(admin, topic)
    limit = int(config.get(_LARGEST) or _KAFKAS_DEFAULT_LIMIT)
    limit = min(limit, int(config.get("segment.bytes") or limit), LARGEST_RECORD)
    return limit - _FRAMING_BYTES - limit // 128


def partition_counts(admin: AdminClient, topics: Iterable[str]) -> dict[str, int]:
    """The number of partitions of each of `topics` that exists."""
    names, counts = list(topics), {}
    answers = (
        admin.describe_topics(TopicCollection(names), request_timeout=_PATIENCE_SECONDS) if names else {}
    )
    for topic, answer in answers.items():
        try:
            counts[topic] = len(answer.result().partitions)
        except KafkaException as error:
            if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise Forbidden(f"Kafka's ACLs do not let this user describe the topic {topic}.") from None
            if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise
    return counts


def partitions_of(counts: Mapping[str, int]) -> list[Partition]:
    return [(topic, partition) for topic, count in counts.items() for partition in range(count)]


def start_offsets(admin: AdminClient, partitions: Iterable[Partition]) -> dict[Partition, int]:
    """The first offset that each partition still holds."""
    return _offsets(admin, partitions, OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED)


def end_offsets(admin: AdminClient, partitions: Iterable[Partition], committed: bool) -> dict[Partition, int]:
    """Where each partition ends: before its first open transaction if `committed`, else after all."""
    isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
    return _offsets(admin, partitions, OffsetSpec.latest(), isolation)


def settled_ends(admin: AdminClient, partitions: list[Partition]) -> dict[Partition, int]:
    """The committed ends, once the transactions that are open now have closed, or have had a while to.

    Kafka answers a commit before it shows the records to readers.
    """
    written, deadline = end_offsets(admin, partitions, committed=False), time.monotonic() + _SETTLE_SECONDS
    while True:
        ends = end_offsets(admin, partitions, committed=True)
        if all(ends[partition] >= end for partition, end in written.items()) or time.monotonic() > deadline:
            return ends
        time.sleep(0.005)


def topic_config(admin: AdminClient, topic: str) -> dict[str, str]:
    """A topic's settings, the cluster's defaults included."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        [answer] = admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
        try:
            return {name: entry.value for name, entry in answer.result().items()}
        except KafkaException as error:
            _pause_or_raise(error, deadline)


def _visible_config(admin: AdminClient, topic: str) -> dict[str, str]:
    """Empty where ACLs let us write to a topic but not see its settings."""
    try:
        return topic_config(admin, topic)
    except KafkaException as error:
        if error.args[0].code() != KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise
        return {}


def set_topic_config(admin: AdminClient, topic: str, name: str, value: str) -> None:
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
    admin.incremental_alter_configs([resource])[resource].result()


def _offsets(
    admin: AdminClient, partitions: Iterable[Partition], which: OffsetSpec, isolation: IsolationLevel
) -> dict[Partition, int]:
    wanted, found = list(partitions), dict[Partition, int]()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while asked := {TopicPartition(*partition): which for partition in wanted if partition not in found}:
        try:
            answers = admin.list_offsets(asked, isolation_level=isolation, request_timeout=3)
            offsets = {(key.topic, key.partition): answer.result().offset for key, answer in answers.items()}
            # Where a leader does not answer in time, librdkafka gives a negative offset and no error.
            found |= {partition: offset for partition, offset in offsets.items() if offset >= 0}
            if min(offsets.values()) < 0:
                raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
        except KafkaException as error:
            _pause_or_raise(error, deadline)
            # librdkafka's admin client would go on asking an old leader, with an old epoch, for minutes.
            with suppress(KafkaException):
                for topic in {partition.topic for partition in asked}:
                    admin.list_topics(topic, timeout=3)
    return {partition: found[partition] for partition in wanted}


def _pause_or_raise(error: KafkaException, deadline: float) -> None:
    if error.args[0].code() not in UNAVAILABLE or time.monotonic() > deadline:
        raise error
    time.sleep(0.05)


def _wanted_config(cluster: Cluster, admin: AdminClient, kind: str) -> dict[str, str]:
    if kind in (*STATE, "control"):
        return _KEEP_ALL | _SMALL_SEGMENTS
    if kind == "versions":
        return {"cleanup.policy": "compact"} | _SMALL_SEGMENTS
    if kind == "redriven":
        return _KEEP_ALL
    if kind == "schemas":
        return {"cleanup.policy": "compact"}
    if kind != "dead-letters" and kind not in REPARTITIONED:
        return {}
    # These hold copies of input records, with headers added.
    sources = INPUTS if kind == "dead-letters" else [kind.removeprefix("repartitioned-")]
    inputs = [topic_config(admin, topic) for topic in partition_counts(admin, map(cluster.topic, sources))]
    if not inputs:
        return {}
    wanted = {_LARGEST: str(min(2**31 - 1, max(int(config[_LARGEST]) for config in inputs) + _HEADER_ROOM))}
    if kind in REPARTITIONED:
        # A copy keeps its record's time, so it has to be kept for as long as the original.
        expires = "delete" in inputs[0]["cleanup.policy"]
        wanted |= _KEEP_ALL | ({"retention.ms": inputs[0]["retention.ms"]} if expires else {})
    return wanted


def _check_config(cluster: Cluster, admin: AdminClient, kind: str, wanted: dict[str, str]) -> None:
    topic = cluster.topic(kind)
    if not (config := (topic_config if wanted else _visible_config)(admin, topic)):
        return
    if kind in _KEYLESS and "compact" in config["cleanup.policy"]:
        raise GooweError(
            f"{topic} is compacted, so Kafka would refuse its records that have no key, and drop those whose "
            "key comes again: set cleanup.policy=delete."
        )
    compacted = kind in ("schemas", "versions") and config["cleanup.policy"] == "compact"
    if kind in (*STATE, *CONTROL, "redriven", "schemas") and not compacted:
        wrong = [name for name, value in _KEEP_ALL.items() if config[name] != value]
        if wrong:
            raise GooweError(
                f"{topic} has {', '.join(f'{name}={config[name]}' for name in wrong)}, so Kafka would drop "
                f"records that are still needed: set {', '.join(f'{n}={_KEEP_ALL[n]}' for n in wrong)}."
            )
    limit = int(config[_LARGEST])
    if limit < int(wanted.get(_LARGEST, 0)):
        # A dead letter can be cut to fit instead.
        optional = suppress(GooweError) if kind == "dead-letters" else nullcontext()
        with optional, cluster.doing(f"set {_LARGEST}={wanted[_LARGEST]} on {topic}, to take any input"):
            set_topic_config(admin, topic, _LARGEST, wanted[_LARGEST])
            limit = int(wanted[_LARGEST])
    if limit < _LEAST_LIMIT:
        raise GooweError(f"{topic} has {_LARGEST}={limit}, which is too small: set {_LEAST_LIMIT} or more.")


def _create(cluster: Cluster, admin: AdminClient, topics: dict[str, tuple[int, dict[str, str]]]) -> None:
    new = [NewTopic(topic, partitions, -1, config=config) for topic, (partitions, config) in topics.items()]
    for topic, answer in admin.create_topics(new, request_timeout=_PATIENCE_SECONDS).items() if new else ():
        partitions, config = topics[topic]
        with cluster.doing(f"create the topic {topic}"):
            try:
                answer.result()
            except KafkaException as error:
                if error.args[0].code() == KafkaError.POLICY_VIOLATION and "segment.bytes" in config:
                    plainer = {name: config[name] for name in config.keys() - _SMALL_SEGMENTS.keys()}
                    _create(cluster, admin, {topic: (partitions, plainer)})
                elif error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise


def _await_leaders(admin: AdminClient, topics: list[str]) -> dict[str, int]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while len(counts := partition_counts(admin, topics)) < len(topics):
        if time.monotonic() > deadline:
            raise GooweError(f"Kafka does not list {', '.join(sorted(set(topics) - set(counts)))}.")
        time.sleep(0.05)
    # Only a leader that is ready to serve answers this.
    end_offsets(admin, partitions_of(counts), committed=False)
    return counts

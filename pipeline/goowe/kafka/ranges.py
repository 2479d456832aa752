"""Reads a range of one partition with confluent-kafka, outside any consumer group."""

import time
from collections.abc import Generator, Sequence
from contextlib import closing

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from goowe.kafka.settings import Cluster
from goowe.records.raw import RawRecords

_PATIENCE_SECONDS = 30


def raw_records(messages: Sequence[Message]) -> RawRecords:
    return RawRecords(
        [message.key() for message in messages],
        [message.value() for message in messages],
        [message.headers() or () for message in messages],  # type: ignore[misc]
        np.array([message.offset() for message in messages], np.int64),
        np.array([message.timestamp()[1] for message in messages], np.int64),
    )


def read_range(
    cluster: Cluster, topic: str, partition: int, start: int, end: int, at_once: int = 4096
) -> Generator[RawRecords, None, None]:
    """The committed records from `start` up to `end` that the partition still holds."""
    if start >= end:
        return
    settings = {"enable.partition.eof": True, "fetch.wait.max.ms": 10, "queued.max.messages.kbytes": 16_384}
    with closing(cluster.consumer(**settings)) as consumer:
        consumer.assign([TopicPartition(topic, partition, start)])
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            records, done = [], False
            for message in consumer.consume(at_once, 0.02):
                error, offset = message.error(), message.offset() or 0
                if error is not None and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if error is None and offset < end:
                    records.append(message)
                done = done or offset + (error is None) >= end
            if records:
                yield raw_records(records)
                deadline = time.monotonic() + _PATIENCE_SECONDS
            if done:
                return
    raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"{topic} [{partition}] gives no records"))

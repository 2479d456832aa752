"""One partition's transactional producer. It commits on its own thread, while the next step is worked."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice, repeat
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from goowe.kafka.groups import GroupMetadata
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import LARGEST_BATCH, Partition
from goowe.records.raw import Headers

BY_KEY = -1
_SECONDS = 20
_MOST_WAITING = 16_384
_RECORDS_A_TURN = 256
_OPEN_SECONDS = 1  # For how long a transaction waits for the work that it was opened for.


class Outgoing(NamedTuple):
    topic: str
    partition: int
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[Headers] | None = None
    times: Sequence[int] | None = None


class Work(NamedTuple):
    """Records that must be committed together with these input offsets."""

    records: list[Outgoing]
    offsets: dict[Partition, int]
    group: GroupMetadata
    then: Callable[[], None] = lambda: None


def fence(cluster: Cluster, transactional_id: str, batch_bytes: int = LARGEST_BATCH) -> Producer:
    """A producer that has ended all earlier ones of its id, and settled their open transactions.

    `batch_bytes` is the least of the `size_limits` of the topics that it will write to.
    """
    producer = cluster.producer(
        **{
            "transactional.id": transactional_id,
            "linger.ms": 20,  # A commit does not wait for it.
            "batch.size": min(batch_bytes, LARGEST_BATCH),
            "retry.backoff.ms": 1,  # It doubles with each retry.
            "queue.buffering.max.messages": 0,
            "queue.buffering.max.kbytes": 2**31 - 1,
            "delivery.report.only.error": True,  # A failed delivery fails the commit.
        }
    )
    producer.init_transactions(_SECONDS)
    return producer


def _add_offsets(producer: Producer, offsets: dict[Partition, int], group: GroupMetadata) -> None:
    places = [TopicPartition(*place, offset) for place, offset in offsets.items()]
    producer.send_offsets_to_transaction(places, group.to_bytes(), _SECONDS)


def _commit(producer: Producer, records: list[Outgoing]) -> None:
    for topic, partition, keys, values, headers, times in records:
        if headers is None:
            calls = map(producer.produce, repeat(topic), values, keys, repeat(partition))
            for _ in range(len(values) // _RECORDS_A_TURN):
                deque(islice(calls, _RECORDS_A_TURN), maxlen=0)
                time.sleep(0)  # The calls keep the GIL, which the next step needs between its kernels.
            deque(calls, maxlen=0)
            continue
        for key, value, pairs, stamp in zip(keys, values, headers, times or repeat(0), strict=False):
            producer.produce(topic, value, key, partition, timestamp=stamp, headers=list(pairs))
    producer.commit_transaction(_SECONDS)


class Committer:
    """Commits work in order; whatever is waiting goes into one transaction. After an error it is finished."""

    def __init__(self, producer: Producer, wake: threading.Event) -> None:
        self._producer, self._wake = producer, wake
        self._changed = threading.Condition()
        self._waiting: list[Work] = []
        self._expected: Work | None = None
        self._closed = False
        self._deadline: float | None = None  # Of the transaction that is under way.
        self._error: Exception | None = None
        threading.Thread(target=self._run, name="commit", daemon=True).start()

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    @property
    def is_idle(self) -> bool:
        with self._changed:
            return not self._waiting and self._deadline is None

    def expect(self, offsets: dict[Partition, int], group: GroupMetadata) -> None:
        """The next work will have these offsets, so their two round trips can be made while it is done."""
        with self._changed:
            self._expected = Work([], offsets, group)
            self._changed.notify_all()

    def submit(self, work: Work) -> None:
        with self._changed:
            self._wait_for(self._has_room)
            self._waiting.append(work)
            self._expected = None
            self._changed.notify_all()

    def _has_room(self) -> bool:
        count = sum(len(records.keys) for work in self._waiting for records in work.records)
        return count < _MOST_WAITING and len(self._waiting) < 64

    def flush(self) -> None:
        with self._changed:
            self._wait_for(lambda: self.is_idle)

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        while not self._changed.wait_for(lambda: self._error is not None or condition(), 0.25):
            self.check()
        self.check()

    def check(self) -> None:
        if self._error is not None:
            raise self._error
        # After a coordinator has moved, librdkafka may never return, whatever timeout it was given.
        if time.monotonic() > (self._deadline or math.inf):
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "a transaction got no answer"))

    def close(self) -> None:
        """Drop what is waiting. A transaction that is under way may still commit."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _run(self) -> None:
        while self._error is None:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._expected or self._closed)
                if self._closed:
                    return
                expected, self._expected = None if self._waiting else self._expected, None
                self._deadline = time.monotonic() + _SECONDS
            try:
                self._transact(expected)
            except Exception as error:
                self._error = error
                self._wake.set()
            with self._changed:
                self._deadline = None
                self._changed.notify_all()

    def _transact(self, expected: Work | None) -> None:
        producer = self._producer
        producer.begin_transaction()
        # The broker refuses a transaction until it has closed the last. librdkafka retries offsets after our
        # backoff, but records only after 20 ms, so the offsets go first.
        if expected:
            _add_offsets(producer, expected.offsets, expected.group)
        if not (batch := self._take(expected)):
            producer.abort_transaction(_SECONDS)
            return
        if rest := batch[1:] if expected else batch:
            offsets = {place: offset for work in rest for place, offset in work.offsets.items()}
            _add_offsets(producer, offsets, rest[-1].group)
        _commit(producer, [records for work in batch for records in work.records])
        for work in batch:
            work.then()

    def _take(self, expected: Work | None) -> list[Work]:
        """All that waits; nothing unless it starts with what was expected."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed, _OPEN_SECONDS)
            if self._closed or not (batch := self._waiting):
                return []
            if expected and (batch[0].offsets, batch[0].group) != (expected.offsets, expected.group):
                return []
            self._waiting = []
            self._changed.notify_all()
            return batch

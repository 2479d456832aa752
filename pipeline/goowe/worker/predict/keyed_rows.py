"""Puts the rows of requests on the features topic, once for each key.

Only a model's owner writes its rows. A row that is on the topic is either in the model's join, or among the
keys that are remembered here: those that we wrote, and those that the model had yet to read when we began.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec
from numpy.typing import NDArray

from goowe.checkpoints.state import TaskState
from goowe.errors import GooweError
from goowe.kafka.groups import GroupMetadata, committed_offsets, owns
from goowe.kafka.ranges import BufferedReader
from goowe.kafka.topics import Partition, end_offsets, partition_counts, partitions_of
from goowe.records.decode import Decoded, Decoder
from goowe.records.framing import SchemaLookup
from goowe.task.join.lookup import entries_of_rows, identities
from goowe.worker.options import WorkerOptions
from goowe.worker.predict.requests import NotNow, Refusal, Row

log = logging.getLogger(__name__)

_REMEMBERED_SECONDS = 600
_MOST_REMEMBERED = 500_000  # In each of two generations.
_POLL_SECONDS = 0.05
_NO_IDENTITIES = np.empty(0, np.uint64)


class Addition(NamedTuple):
    is_new: bool
    delivery: Future[None] | None  # None if the row is known to be on the topic.


class KeyedRows:
    """`obstacle`, `add` and `flush` are for the model's thread."""

    def __init__(
        self,
        options: WorkerOptions,
        state: TaskState,
        schemas: SchemaLookup,
        admin: Callable[[], AdminClient],
        group: Callable[[], GroupMetadata | None],
        partitioner: str,
    ) -> None:
        self._cluster, self._state, self._schemas = options.cluster, state, schemas
        self._admin, self._group, self._partitioner = admin, group, partitioner
        # Once the broker has said that the model is ours, no other worker gets it for nearly a session
        # timeout. A row is sent within the first part of that time, and given up within the second.
        self._lease_seconds = options.session_timeout / 1000 * 0.4
        self._lease: tuple[GroupMetadata | None, float] = (None, 0.0)
        self._producer: Producer | None = None  # None while the topic may hold rows that we do not know of.
        self._trouble = "The worker is finding out which rows the features topic has."
        self._unread = _NO_IDENTITIES  # Sorted.
        self._recent: set[int] = set()
        self._older: set[int] = set()
        self._turned_at = time.monotonic()
        self._in_flight: dict[int, Future[None]] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._keep_lease, name="keyed-rows", daemon=True).start()

    def obstacle(self) -> str | None:
        """Why no row can be added just now."""
        group, until = self._lease
        if self._producer is None:
            return self._trouble
        if group is None or group != self._group() or time.monotonic() > until:
            return "Kafka has not confirmed that this worker has the model."
        return None

    def add(self, rows: list[Row], decoded: Decoded, now: int) -> list[Addition | None]:
        """Start to write those of the rows with keys that are not on the topic."""
        if not any(row.key for row in rows):
            return [None] * len(rows)
        task, entries = self._state.task, entries_of_rows(decoded, self._state.task.settings.match)
        own, known = identities(entries), task.join.has_seen(entries)
        if len(unread := self._unread):
            known |= unread.take(unread.searchsorted(own), mode="clip") == own
        if time.monotonic() - self._turned_at > _REMEMBERED_SECONDS or len(self._recent) > _MOST_REMEMBERED:
            self._recent, self._older, self._turned_at = set(), self._recent, time.monotonic()
        return [
            self._add(row, identity, is_known, now) if row.key else None
            for row, identity, is_known in zip(rows, own.tolist(), known.tolist(), strict=True)
        ]

    def _add(self, row: Row, identity: int, is_known: bool, now: int) -> Addition:
        delivery = self._in_flight.get(identity)
        if delivery or is_known or identity in self._recent or identity in self._older:
            return Addition(False, delivery)
        delivery = Future()
        delivery.set_running_or_notify_cancel()  # Retries share it, so none of them may cancel it.
        # The process may have stood still since this batch of requests began, or a write may have failed.
        if (producer := self._producer) is None or self.obstacle():
            delivery.set_exception(NotNow(self.obstacle() or self._trouble))
            return Addition(True, delivery)
        self._in_flight[identity], done = delivery, partial(self._delivered, identity)
        try:
            producer.produce(
                self._cluster.topic("features"), row.value, row.key, timestamp=now, callback=done
            )
        except KafkaException as error:
            done(error.args[0])
        except BufferError:
            done(KafkaError(KafkaError._QUEUE_FULL))
        return Addition(True, delivery)

    def _delivered(self, identity: int, error: KafkaError | None, *_: object) -> None:
        if error is None:
            self._recent.add(identity)
            return self._in_flight.pop(identity).set_result(None)
        cause = f"Kafka did not take the row: {self._cluster.redact(error.str())}"
        if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
            refusal = Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)
        else:  # It may have been written all the same.
            self._producer, self._trouble, refusal = None, cause, NotNow(cause)
        self._in_flight.pop(identity).set_exception(refusal)

    def flush(self) -> None:
        deadline = time.monotonic() + 2 * self._lease_seconds
        while self._in_flight and time.monotonic() < deadline:
            time.sleep(0.001)

    def close(self) -> None:
        self._closed.set()

    def _keep_lease(self) -> None:
        while True:
            held, until = self._lease
            group, asked = self._group(), time.monotonic()
            try:
                is_due = group != held or until - asked < self._lease_seconds * 0.7
                if group and is_due and owns(self._admin(), group, self._state.number):
                    self._lease = group, asked + self._lease_seconds
                if self._producer is None and not self._in_flight and self._lease[1] > asked:
                    self._begin()
            except (KafkaException, GooweError) as error:
                self._trouble = self._cluster.redact(f"Kafka does not answer: {error}")
                log.debug("Model %d cannot add rows now. %s", self._state.number, self._trouble)
            if self._closed.wait(_POLL_SECONDS):
                return

    def _begin(self) -> None:
        timeout = round(1000 * self._lease_seconds)
        producer = self._cluster.producer(
            linger_ms=0, message_timeout_ms=timeout, partitioner=self._partitioner
        )
        producer.list_topics(self._cluster.topic("features"), 10)  # Else the first row waits for this.
        self._unread = self._read_ahead()
        self._producer = producer
        threading.Thread(target=self._poll, args=[producer], name="deliveries", daemon=True).start()

    def _poll(self, producer: Producer) -> None:
        while (self._producer is producer and not self._closed.is_set()) or len(producer):
            producer.poll(0.2)

    def _read_ahead(self) -> NDArray[np.uint64]:
        """The identities of the recent rows that the model has yet to read, in the topic or in its copy."""
        state, admin, layout = self._state, self._admin(), self._state.layout
        starts = {place: at for place, at in state.offsets.items() if place[0] == layout.inputs[0]}
        counts = partition_counts(admin, {layout.sources[0], layout.inputs[0]})
        places = [place for place in partitions_of(counts) if place[1] % layout.models == state.number]
        if layout.copied:  # In this order, as a row that the copier has passed is then in the copy.
            sources = partitions_of({layout.sources[0]: counts[layout.sources[0]]})
            starts |= committed_offsets(self._cluster, self._cluster.groups[1], sources)
            places = sorted({*places, *sources})
        ends, found = end_offsets(admin, places, committed=False), [_NO_IDENTITIES]
        behind = [place for place in places if starts.get(place, 0) < ends[place]]
        decoder = Decoder(state.task.model.options, self._schemas)
        with BufferedReader(self._cluster, {}, exact=False) as reader:
            for place, recent in _recent_offsets(admin, behind).items():
                if 0 <= recent < ends[place]:
                    reader.assign({place: max(recent, starts.get(place, 0))})
                    for raw in filter(len, reader.read(place, ends[place])):
                        decoded = decoder.features(raw)
                        entries = entries_of_rows(decoded, state.task.settings.match)
                        found.append(np.delete(identities(entries), list(decoded.faults)))
        return np.unique(np.concatenate(found))


def _recent_offsets(admin: AdminClient, places: list[Partition]) -> dict[Partition, int]:
    """Where the records of the last minutes begin, or -1."""
    since = OffsetSpec.for_timestamp(round(1000 * (time.time() - _REMEMBERED_SECONDS)))
    wanted = {TopicPartition(*place): since for place in places}
    answers = admin.list_offsets(wanted, request_timeout=10) if wanted else {}
    return {(key.topic, key.partition): answer.result().offset for key, answer in answers.items()}

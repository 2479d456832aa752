"""When a task takes a snapshot, what it writes, and what may be deleted afterwards."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from goowe.checkpoints.state import TaskState
from goowe.checkpoints.store import Record, segment_records, snapshot_records
from goowe.kafka.failures import is_fatal
from goowe.kafka.settings import STATE, Cluster
from goowe.kafka.topics import end_offsets, topic_config
from goowe.kafka.transactions import Outgoing
from goowe.task.task import segments_of

log = logging.getLogger(__name__)

_LONGEST_WAIT = 25  # Seconds from a step to its snapshot.
_MOST_WORK = 2.5  # Seconds of steps that a recovery may have to take again.
_MOST_WORK_IF_ASKED = 10
_WORK_PER_COST = 10  # A large model is saved less often, so that snapshots take a tenth of the time at most.
_EARLY_IN_A_ROW = 20  # Each seals a segment, so past these there is only one for each `_LONGEST_WAIT`.
_KAFKAS_RETENTION = 7 * 86_400_000
_FOR_EVER = 1 << 62


def outgoing(topic: str, partition: int, records: list[Record]) -> Outgoing:
    return Outgoing(topic, partition, [key for key, _ in records], [value for _, value in records])


def shortest_retention(admin: AdminClient, topics: Iterable[str]) -> int:
    """In milliseconds; Kafka's default where ACLs hide it."""
    with suppress(KafkaException):
        kept = [int(topic_config(admin, topic).get("retention.ms") or _KAFKAS_RETENTION) for topic in topics]
        return min((each for each in kept if each >= 0), default=_FOR_EVER)
    return _KAFKAS_RETENTION


class Snapshots:
    def __init__(
        self,
        cluster: Cluster,
        admin: AdminClient,
        state: TaskState,
        size_limit: int,
        retention: int = _FOR_EVER,
    ) -> None:
        self.trim_error: str | None = None  # Why old state cannot be deleted.
        self._admin, self._state, self._size_limit, self._retention = admin, state, size_limit, retention
        self._places = [(cluster.topic(kind), state.number) for kind in STATE]
        self._needed_from = [state.snapshot_offset, min(state.segment_offsets.values(), default=0)]
        self._due_at: float | None = None
        self._work = self._cost = self._taken_at = 0.0
        self._early_from = -math.inf

    def note_step(self, seconds: float, oldest_timestamp: int | None = None) -> None:
        self._due_at = self._due_at or time.monotonic() + _LONGEST_WAIT
        self._work += seconds
        if oldest_timestamp is not None and 1000 * time.time() - oldest_timestamp > 0.9 * self._retention:
            # Kafka may delete such records at any moment, and the journal is of no use without them.
            self._due_at = min(
                self._due_at, max(self._early_from, self._taken_at + _WORK_PER_COST * self._cost)
            )

    @property
    def behind(self) -> bool:
        return self._due_at is not None

    def is_due(self, is_asked: bool) -> bool:
        """`is_asked` says that requests are coming, which a snapshot holds up."""
        most = max(_MOST_WORK_IF_ASKED if is_asked else _MOST_WORK, _WORK_PER_COST * self._cost)
        return self._due_at is not None and (time.monotonic() >= self._due_at or self._work >= most)

    def take(
        self, aside: Callable[[Callable[[], Any]], Any] | None = None
    ) -> tuple[list[Outgoing], Callable[[], None]]:
        """The records of a snapshot, and what to call once they are committed.

        `aside` runs the parts that do not touch the model, and may score rows meanwhile.
        """
        run = aside or (lambda work: work())
        state, limit, started = self._state, self._size_limit, time.monotonic()
        # We are the only writer, so what we write next lies at or after these.
        ends = run(lambda: end_offsets(self._admin, self._places, committed=False))
        checkpoints, pending = self._places
        snapshot = state.task.snapshot()
        state.segment_offsets = {
            name: state.segment_offsets.get(name, ends[pending]) for name in segments_of(snapshot.arrays)
        }
        chunks = run(lambda: snapshot_records(state.pack(snapshot.arrays), limit))
        self._taken_at = time.monotonic()
        self._early_from = (
            min(started, max(self._early_from, started - _EARLY_IN_A_ROW * _LONGEST_WAIT)) + _LONGEST_WAIT
        )
        self._due_at, self._work, self._cost = None, 0.0, self._taken_at - started
        new = snapshot.new_segments.items()
        segments = run(lambda: [record for item in new for record in segment_records(*item, limit)])

        # The snapshot before this one is kept, for whoever is reading it now.
        keep_from = [
            TopicPartition(*place, at) for place, at in zip(self._places, self._needed_from, strict=True)
        ]
        self._needed_from = [ends[checkpoints], min(state.segment_offsets.values(), default=ends[pending])]
        return [outgoing(*pending, segments), outgoing(*checkpoints, chunks)], lambda: self._trim(keep_from)

    def _trim(self, keep_from: list[TopicPartition]) -> None:
        # Deletion is not fenced, so it may only follow a commit. If it fails, the next one makes up for it.
        answers = list(self._admin.delete_records(keep_from).values())
        for answer in answers:
            answer.add_done_callback(lambda _: self._note_trim(answers))

    def _note_trim(self, answers: list[Future[Any]]) -> None:
        if not all(answer.done() for answer in answers):
            return
        errors = [answer.exception() for answer in answers]
        refusals = (e.args[0].str() for e in errors if isinstance(e, KafkaException) and is_fatal(e))
        known, self.trim_error = self.trim_error, next(refusals, None)
        if self.trim_error not in (None, known):
            log.warning("Old checkpoints cannot be deleted, so their topics will grow: %s", self.trim_error)

"""When a task takes a snapshot, what it writes, and what may be deleted afterwards."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from goowe.checkpoints.recovery import Life
from goowe.checkpoints.store import Record, segment_records, snapshot_records
from goowe.kafka.settings import STATE, Cluster
from goowe.kafka.topics import end_offsets
from goowe.kafka.transactions import Outgoing, is_hopeless
from goowe.task.task import segments_of

log = logging.getLogger(__name__)

_LONGEST_WAIT = 25  # Seconds from a step to its snapshot.
_MOST_WORK = 2.5  # Seconds of steps that a recovery may have to take again.
_WORK_PER_COST = 10  # A large model is saved less often, so that snapshots take a tenth of the time at most.


def outgoing(topic: str, partition: int, records: list[Record]) -> Outgoing:
    return Outgoing(topic, partition, [key for key, _ in records], [value for _, value in records])


class Snapshots:
    def __init__(self, cluster: Cluster, admin: AdminClient, life: Life) -> None:
        self._admin, self._life = admin, life
        self._places = [(cluster.topic(kind), life.partition) for kind in STATE]
        self._needed_from = [life.snapshot_offset, min(life.segment_offsets.values(), default=0)]
        self._first_step: float | None = None
        self._work = self._cost = 0.0

    def note_step(self, seconds: float) -> None:
        self._first_step = self._first_step or time.monotonic()
        self._work += seconds

    @property
    def behind(self) -> bool:
        return self._first_step is not None

    @property
    def due(self) -> bool:
        return self._first_step is not None and (
            time.monotonic() - self._first_step >= _LONGEST_WAIT
            or self._work >= max(_MOST_WORK, _WORK_PER_COST * self._cost)
        )

    def take(self) -> tuple[list[Outgoing], Callable[[], None]]:
        """The records of a snapshot, and what to call once they are committed."""
        life = self._life
        # We are the only writer, so what we write next lies at or after these.
        ends = end_offsets(self._admin, self._places, committed=False)
        checkpoints, pending = self._places
        started = time.monotonic()
        snapshot = life.task.snapshot()
        chunks = snapshot_records(life.pack(snapshot))
        self._first_step, self._work, self._cost = None, 0.0, time.monotonic() - started
        segments = [record for item in snapshot.new_segments.items() for record in segment_records(*item)]

        life.segment_offsets = {
            name: life.segment_offsets.get(name, ends[pending]) for name in segments_of(snapshot.arrays)
        }
        # The snapshot before this one is kept, for whoever is reading it now.
        keep_from = [
            TopicPartition(*place, at) for place, at in zip(self._places, self._needed_from, strict=True)
        ]
        self._needed_from = [ends[checkpoints], min(life.segment_offsets.values(), default=ends[pending])]
        return [outgoing(*pending, segments), outgoing(*checkpoints, chunks)], lambda: self._trim(keep_from)

    def _trim(self, keep_from: list[TopicPartition]) -> None:
        # Deletion is not fenced, so it may only follow a commit. If it fails, the next one makes up for it.
        for answer in self._admin.delete_records(keep_from).values():
            answer.add_done_callback(_report_refusal)


def _report_refusal(answer: Future[Any]) -> None:
    error = answer.exception()
    if isinstance(error, KafkaException) and is_hopeless(error):
        log.warning("Old checkpoints cannot be deleted, so their topics will grow: %s", error.args[0].str())

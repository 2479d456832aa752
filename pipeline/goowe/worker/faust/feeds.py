"""Steers aiokafka's partitions for a model's inbox, and makes one batch of what a fetch brings for it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from goowe.checkpoints.store import skip_command
from goowe.errors import GooweError
from goowe.kafka.settings import Cluster
from goowe.task.merge import UNKNOWN_END
from goowe.worker.faust.unpacking import PackedRecords, Unpacked
from goowe.worker.inbox import Batch, Inbox, Span
from goowe.worker.options import WorkerOptions

_LOST_BATCH_SECONDS = 2
_BUDGET = 24 << 20  # Bytes of unpacked records that may wait, over all partitions.
_SMALLEST_BUDGET = 64 << 10


@dataclass(slots=True)
class _Cursor:
    place: Any
    state: Any  # aiokafka's.
    side: int
    lane: int
    packed: PackedRecords | None = None


class Feed:
    """One model's partitions, for as long as an assignment lasts."""

    def __init__(self, cluster: Cluster, number: int, cursors: list[_Cursor], budget: int) -> None:
        self.number = number
        self._cluster, self._cursors, self._budget = cluster, cursors, budget
        self._inbox: Inbox | None = None
        self._sent, self._sent_at = 0, 0.0

    def steer(self, inbox: Inbox | None, on_done: Callable[[], object]) -> bool:
        """Fetch where there is room. True if records are at hand that need no fetch."""
        if inbox is None:
            self._inbox = None
            for cursor in self._cursors:
                cursor.state.pause()
            return False
        lost = inbox.offered < self._sent and time.monotonic() - self._sent_at > _LOST_BATCH_SECONDS
        if inbox is not self._inbox or inbox.out_of_step or lost:
            self._rewind(inbox)
        inbox.on_done = on_done
        ready = False
        for cursor in self._cursors:
            state, has_room = cursor.state, inbox.room(cursor.side, cursor.lane, self._budget) > 0
            if cursor.packed is not None:
                ready |= has_room and inbox.offered >= self._sent
            elif not has_room:
                state.pause()
            elif state.paused:
                state.resume()
                state.lso = None  # What was known before the pause may be far out of date.
        return ready

    def _rewind(self, inbox: Inbox) -> None:
        self._inbox, self._sent, inbox.out_of_step = inbox, inbox.offered, False
        for cursor in self._cursors:
            inbox.grow(cursor.side, cursor.lane + 1)
            cursor.state.seek(inbox.delivered[cursor.side][cursor.lane])
            cursor.packed = cursor.state.lso = None

    def batch(self, fetched: Mapping[Any, list[PackedRecords]]) -> Batch | None:
        if (inbox := self._inbox) is None:
            return None
        spans, records = [], (Unpacked(), Unpacked())
        ends = [[UNKNOWN_END] * len(offsets) for offsets in inbox.delivered]
        for cursor in self._cursors:
            state, side = cursor.state, cursor.side
            if cursor.place in fetched:
                [cursor.packed] = fetched[cursor.place]
            if cursor.packed is not None:
                start = state.position
                size = self._unpack(cursor, records[side], inbox.room(side, cursor.lane, self._budget))
                if state.position != start:
                    spans.append(Span(side, cursor.lane, start, state.position, size))
            if state.lso is not None and not state.paused:
                ends[side][cursor.lane] = state.lso
        # Before the batch travels, so that no partition's records are taken as if the others had none.
        inbox.announce(ends, batch_follows=bool(spans))
        if not spans:
            return None
        self._sent, self._sent_at = self._sent + 1, time.monotonic()
        return Batch(inbox, spans, (records[0].by_column(), records[1].by_column()))

    def _unpack(self, cursor: _Cursor, records: Unpacked, room: int) -> int:
        packed = cursor.packed
        assert packed is not None
        try:
            size = packed.unpack(records, room)
        except Exception as error:  # Each codec has errors of its own.
            topic, partition = cursor.place
            way_on = skip_command(self._cluster, f"--to {topic}:{partition}:{packed.batch_end}")
            raise GooweError(
                f"The batch of records at offset {packed.next_fetch_offset} of {topic} [{partition}] "
                f"cannot be unpacked: {error}. {way_on} passes over it, and keeps the model and its "
                "pending rows."
            ) from error
        cursor.state.consumed_to(packed.next_fetch_offset)
        if packed.used_up:
            cursor.packed = None
        else:
            cursor.state.pause()
        return size


def feeds_of(assignment: Any, options: WorkerOptions) -> list[Feed]:
    models, cursors = options.layout.models, dict[int, list[_Cursor]]()
    for place in sorted(assignment.tps):
        lane, number = divmod(place.partition, models)
        cursor = _Cursor(place, assignment.state_value(place), options.inputs.index(place.topic), lane)
        cursors.setdefault(number, []).append(cursor)
    budget = max(_SMALLEST_BUDGET, _BUDGET // max(1, len(assignment.tps)))
    return [Feed(options.cluster, number, some, budget) for number, some in cursors.items()]

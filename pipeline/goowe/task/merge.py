"""Merges a partition's features and labels by time, keeping each side in order of offset."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.native.jit import kernel
from goowe.records.decode import Decoded
from goowe.records.raw import RawRecords
from goowe.task.inputs import MergedBatch, SideRecords

NO_RECORDS = RawRecords([], [], [], np.empty(0, np.int64), np.empty(0, np.int64))
_EARLIEST = -(1 << 62)


class _Queue(NamedTuple):
    times: NDArray[np.int64]
    steps: NDArray[np.int64]
    previous_time: NDArray[np.int64]  # The steady time of the last record that went.
    more: bool  # Records follow these, here or on the broker.
    trusted: int  # So many of these need not wait for the step before them.


class Side:
    """The records of one input that have been fetched and not yet stepped."""

    def __init__(self, decode: Callable[[RawRecords], Decoded], position: int) -> None:
        self.position = position  # Everything below it has been added.
        self.end: int | None = None  # The end of what the broker has committed, when last heard.
        self.trusted_until = 0
        self._decode = decode
        self._backlog: deque[RawRecords] = deque()
        self._raw = NO_RECORDS
        self._head = SideRecords(decode(NO_RECORDS), NO_RECORDS.offsets, NO_RECORDS)
        self._previous_time = np.array([_EARLIEST])

    def add(self, records: RawRecords, position: int) -> None:
        if len(records):
            self._backlog.append(records)
        self.position = position

    @property
    def next_offset(self) -> int:
        """Where a reader should go on, after all that has been stepped."""
        waiting = self._raw if len(self._raw) else self._backlog[0] if self._backlog else None
        return self.position if waiting is None else int(waiting.offsets[0])

    @property
    def empty(self) -> bool:
        return not len(self._raw) and not self._backlog

    def queue(self, size: int) -> _Queue:
        if self._backlog and len(self._raw) <= max(1, size // 8):
            self._refill(size)
        more = bool(self._backlog) or self.end is None or self.position < self.end
        trusted = int(np.searchsorted(self._raw.offsets, self.trusted_until))
        decoded = self._head.decoded
        return _Queue(np.array(decoded.times), np.array(decoded.steps), self._previous_time, more, trusted)

    def _refill(self, size: int) -> None:
        parts, count = [self._raw], len(self._raw)
        while self._backlog and count < size:
            part = self._backlog.popleft()
            if count + len(part) > size:
                self._backlog.appendleft(part[size - count :])
                part = part[: size - count]
            parts.append(part)
            count += len(part)
        self._raw = RawRecords.concatenate(parts)
        self._head = SideRecords(self._decode(self._raw), self._raw.offsets, self._raw)

    def take(self, count: int) -> SideRecords:
        taken, self._head = self._head[:count], self._head[count:]
        self._raw = self._head.raw or NO_RECORDS
        return taken


class Merger:
    def __init__(self, features: Side, labels: Side) -> None:
        self.sides = (features, labels)
        self._last_step = np.array([-1])

    def next_step(self, size: int) -> MergedBatch:
        """Up to `size` records of each side: as many as can be ordered with what is known now."""
        features, labels = (side.queue(size) for side in self.sides)
        order = np.empty(len(features.times) + len(labels.times), np.bool_)
        order = order[: _interleave(features, labels, self._last_step, order)]
        label_count = int(np.count_nonzero(order))
        return MergedBatch(
            self.sides[0].take(len(order) - label_count), self.sides[1].take(label_count), order
        )


@kernel(_nrt=False, forceinline=True)
def _steady_time(queue: _Queue, at: int) -> int:
    """The median of a record's time and its neighbours': its own, unless that is wild."""
    time = queue.times[at]
    if at + 1 == len(queue.times):
        return time
    before, after = queue.previous_time[0], queue.times[at + 1]
    return time if after < before else min(max(before, time), after)


@kernel(_nrt=False, forceinline=True)
def _may_go_alone(queue: _Queue, at: int, other: _Queue, last_step: int) -> bool:
    if queue.steps[at] < 0:
        return not other.more
    return queue.steps[at] == last_step + 1 or (at < queue.trusted and not other.more)


@kernel(_nrt=False)
def _interleave(
    features: _Queue, labels: _Queue, last_step: NDArray[np.int64], order: NDArray[np.bool_]
) -> int:
    row = label = 0
    feature_count, label_count = len(features.times), len(labels.times)
    while row + label < len(order):
        if row == feature_count:
            label_next = True
            if not _may_go_alone(labels, label, features, last_step[0]):
                break
        elif label == label_count:
            label_next = False
            if not _may_go_alone(features, row, labels, last_step[0]):
                break
        elif features.steps[row] >= 0 and labels.steps[label] >= 0:
            label_next = labels.steps[label] < features.steps[row]
        elif (features.more and row + 1 == feature_count) or (labels.more and label + 1 == label_count):
            break  # A record's time is not known until the record after it is.
        else:
            label_next = _steady_time(labels, label) < _steady_time(features, row)
        queue, at = (labels, label) if label_next else (features, row)
        queue.previous_time[0] = _steady_time(queue, at)
        if queue.steps[at] >= 0:
            last_step[0] = queue.steps[at]
        order[row + label] = label_next
        label += label_next
        row += not label_next
    return row + label

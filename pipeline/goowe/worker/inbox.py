"""Where fetched records wait for their model's runner. The agent fills it while it has room."""

import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from goowe.records.raw import RawRecords
from goowe.task.merge import UNKNOWN_END, Merger


class Span(NamedTuple):
    """All that one partition holds from `start` up to `end`, which may be no record at all."""

    side: int
    lane: int
    start: int
    end: int
    size: int  # Bytes of memory.


class Batch(NamedTuple):
    """What one fetch brought for a model, from all its partitions."""

    inbox: Inbox
    spans: list[Span]
    records: tuple[RawRecords, RawRecords]


class Inbox:
    """Its lists go by side, and then by lane."""

    def __init__(self, merger: Merger, wake: threading.Event) -> None:
        self.merger = merger
        self.delivered = [side.next_offsets for side in merger.sides]
        self.offered = 0  # Batches, taken or not.
        self.out_of_step = False  # A batch was dropped, so the fetcher must go back to `delivered`.
        self.on_done: Callable[[], object] = lambda: None  # For when all that could be stepped is committed.
        self.pause = 0.0  # Seconds for which the model wants records to gather while it keeps up.
        self._ends = [[UNKNOWN_END] * len(offsets) for offsets in self.delivered]
        self._held = [[0] * len(offsets) for offsets in self.delivered]
        self._spans = [[deque[Span]() for _ in offsets] for offsets in self.delivered]
        self._batches: list[Batch] = []
        self._wake = wake
        self._lock = threading.Lock()

    def grow(self, side: int, lanes: int) -> None:
        """Take in partitions that have been added to a topic."""
        with self._lock:
            for _ in range(lanes - len(self.delivered[side])):
                self.delivered[side].append(0)
                self._ends[side].append(UNKNOWN_END)
                self._held[side].append(0)
                self._spans[side].append(deque())

    def offer(self, batch: Batch) -> None:
        """Take the batch if it is the next."""
        with self._lock:
            self.offered += 1
            if any(span.start != self.delivered[span.side][span.lane] for span in batch.spans):
                self.out_of_step = True
                return
            for span in batch.spans:
                self.delivered[span.side][span.lane] = span.end
                self._spans[span.side][span.lane].append(span)
                self._held[span.side][span.lane] += span.size
            self._batches.append(batch)
        self._wake.set()

    def announce(self, ends: list[list[int]], batch_follows: bool) -> None:
        """Where the partitions end now."""
        if ends != self._ends:
            with self._lock:
                self._ends = ends
            if not batch_follows:
                self._wake.set()

    def room(self, side: int, lane: int, budget: int) -> int:
        # The merge may hold back a partition's last record, so two batches always fit.
        free = budget - self._held[side][lane]
        return free if len(self._spans[side][lane]) >= 2 else max(free, budget // 2)

    def collect(self) -> None:
        """Hand what has come to the merger. Only the runner calls this and `release`, and uses the merger."""
        with self._lock:
            batches, self._batches = self._batches, []
            for index, side in enumerate(self.merger.sides):
                if added := len(self._ends[index]) - len(side.lanes):
                    side.add_lanes([0] * added)
                side.lanes["end"] = self._ends[index]
                for batch in batches:
                    if fetched := {span.lane: span.end for span in batch.spans if span.side == index}:
                        side.add(batch.records[index], fetched)

    def release(self, position: tuple[list[int], list[int]]) -> None:
        """Free the room of what has been stepped."""
        with self._lock:
            for held, lanes, offsets in zip(self._held, self._spans, position, strict=True):
                for spans, offset in zip(lanes, offsets, strict=False):
                    while spans and spans[0].end <= offset:
                        span = spans.popleft()
                        held[span.lane] -= span.size

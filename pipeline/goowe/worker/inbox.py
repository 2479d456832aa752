"""Where fetched records wait for their partition's runner. Agents fill it while it has room."""

import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from goowe.checkpoints.origins import Decode
from goowe.checkpoints.store import Position
from goowe.records.raw import RawRecords
from goowe.task.merge import Merger, Side

_BYTES_BESIDE_VALUE = 200  # What Python spends on a record's key and objects.


class Batch(NamedTuple):
    """All that a partition holds from `start` up to `end`, which may be no record at all."""

    inbox: "Inbox"
    side: int
    start: int
    end: int
    records: RawRecords


class Inbox:
    def __init__(self, decoders: tuple[Decode, Decode], position: Position, wake: threading.Event) -> None:
        self.merger = Merger(
            *(Side(decode, offset) for decode, offset in zip(decoders, position, strict=True))
        )
        self.delivered = list(position)
        self.ends: list[int | None] = [None, None]
        self._wake = wake
        self._lock = threading.Lock()
        self._batches: list[Batch] = []
        self._sizes: tuple[deque[tuple[int, int]], ...] = (deque(), deque())  # Each batch's end and bytes.
        self._held = [0, 0]

    def offer(self, batch: Batch) -> None:
        """Take the batch if it is the next. After a dropped one, the fetcher goes back to `delivered`."""
        values = batch.records.values
        size = sum(map(len, filter(None, values))) + _BYTES_BESIDE_VALUE * len(values)
        with self._lock:
            if batch.start != self.delivered[batch.side]:
                return
            self.delivered[batch.side] = batch.end
            self._batches.append(batch)
            self._sizes[batch.side].append((batch.end, size))
            self._held[batch.side] += size
        self._wake.set()

    def announce(self, ends: list[int | None]) -> None:
        """Where the two partitions end now; None where that is not known."""
        if ends != self.ends:
            self.ends = ends
            self._wake.set()

    def has_room(self, side: int, budget: int) -> bool:
        # The merge may hold back a side's last record, so two batches always fit.
        return self._held[side] < budget or len(self._sizes[side]) < 2

    def collect(self) -> None:
        """Hand what has come to the merger. Only the runner calls this, and uses the merger."""
        with self._lock:
            batches, self._batches = self._batches, []
            for batch in batches:
                self.merger.sides[batch.side].add(batch.records, batch.end)
            for index, side in enumerate(self.merger.sides):
                side.end, sizes = self.ends[index], self._sizes[index]
                while sizes and sizes[0][0] <= side.next_offset:
                    self._held[index] -= sizes.popleft()[1]

    @property
    def position(self) -> Position:
        features, labels = self.merger.sides
        return features.next_offset, labels.next_offset

    @property
    def stuck(self) -> bool:
        """Whether records wait on one side alone, although the other seems to be read to its end."""
        features, labels = self.merger.sides
        idle = labels if labels.empty else features
        return features.empty != labels.empty and idle.end is not None and idle.position >= idle.end

    def stop_waiting_for_missing_steps(self, true_ends: Callable[[], Position]) -> None:
        """A transaction writes all its records before it commits. So if one side is read to its very end,
        open transactions included, no step is missing from before the records already seen on the other."""
        sides, ends = self.merger.sides, true_ends()
        for side, other, end in zip(sides, reversed(sides), reversed(ends), strict=True):
            if other.empty and other.position >= end:
                side.trusted_until = side.position

"""Records that wait for their other half, as immutable Arrow segments in a mapping that the caller owns."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.records.raw import as_slice
from goowe.storage.archive import Arrays
from goowe.task.join.index import ENTRY, NONE

GONE = -2
_MERGE_BELOW_BYTES = 4 << 20
_FEWEST_MERGED = 4  # A merge of a few rows costs as much as one of hundreds.
_KEPT_FACTS = ("serial", "time", "key_high", "key_low", "digest", "label")

SegmentTable = MutableMapping[str, pa.RecordBatch]


@dataclass
class _Segment:
    name: str
    serials: NDArray[np.int64]
    marks: NDArray[np.int32]  # GONE, NONE, or the label that a row holds until it is learned.
    live: int
    size: int  # In bytes.
    saved: bool = False


def fact_columns(entries: NDArray[Any], facts: tuple[str, ...] = _KEPT_FACTS) -> dict[str, NDArray[Any]]:
    """What the index needs to take these entries in again after a restore."""
    return {fact: np.ascontiguousarray(entries[fact]) for fact in facts}


class Segments:
    """One side of the join. Records are added in order of serial, and asked for by sorted serials."""

    def __init__(self, side: str, table: SegmentTable) -> None:
        self.side = side
        self._table = table
        self._segments: list[_Segment] = []

    def add(self, batch: pa.RecordBatch) -> None:
        self._put(batch, np.full(len(batch), NONE, np.int32))
        # Like carries in a binary counter: few segments, and each record is copied only a few times.
        count = live = 0
        for segment in self._mergeable():
            if count and segment.live > 2 * live:
                break
            count, live = count + 1, live + segment.live
        if count >= _FEWEST_MERGED:
            self._merge_last(count)

    @property
    def first_serial(self) -> int | None:
        """Of the oldest record that still waits."""
        if not self._segments:
            return None
        return int(self._segments[0].serials[np.argmax(self._segments[0].marks != GONE)])

    def take(self, serials: NDArray[np.int64]) -> pa.RecordBatch:
        parts = [_picked(self._table[segment.name], places) for segment, places, _ in self._locate(serials)]
        return parts[0] if len(parts) == 1 else pa.concat_batches(parts)

    def hold(self, serials: NDArray[np.int64], labels: NDArray[np.int32]) -> None:
        for segment, places, part in self._locate(serials):
            segment.marks[places] = labels[part]

    def release(self, serials: NDArray[np.int64]) -> None:
        emptied = False
        for segment, places, _ in self._locate(serials):
            segment.marks[places] = GONE
            segment.live -= len(places)
            if not segment.live:
                del self._table[segment.name]
                emptied = True
        if emptied:
            self._segments = [segment for segment in self._segments if segment.live]

    def _locate(self, serials: NDArray[np.int64]) -> Iterator[tuple[_Segment, NDArray[np.int64], slice]]:
        start = 0
        while start < len(serials):
            segment = self._segments[bisect_right(self._segments, serials.item(start), key=_first_of) - 1]
            stop = int(serials.searchsorted(segment.serials[-1], "right"))
            if stop <= start:
                raise KeyError(f"No segment of {self.side} holds the serial {serials[start]}.")
            yield segment, segment.serials.searchsorted(serials[start:stop]), slice(start, stop)
            start = stop

    def _put(self, batch: pa.RecordBatch, marks: NDArray[np.int32]) -> None:
        serials = batch["serial"]
        name = f"{self.side}-{serials[0].as_py()}-{serials[-1].as_py()}"
        self._table[name] = batch
        # Read it back: the table may have moved it to a file, and the first copy must not be kept alive.
        stored = self._table[name]["serial"].to_numpy()
        self._segments.append(_Segment(name, stored, marks, len(marks), batch.get_total_buffer_size()))

    def _mergeable(self) -> Iterator[_Segment]:
        """The last segments that may become one, the latest first."""
        size = 0
        for segment in reversed(self._segments):
            if segment.saved or (size := size + segment.size) >= _MERGE_BELOW_BYTES:
                return
            yield segment

    def _merge_last(self, count: int) -> None:
        last = self._segments[-count:]
        del self._segments[-count:]
        parts = [_picked(self._table.pop(each.name), (each.marks != GONE).nonzero()[0]) for each in last]
        marks = np.concatenate([segment.marks for segment in last])
        self._put(pa.concat_batches(parts), marks[marks != GONE])

    def seal(self) -> dict[str, pa.RecordBatch]:
        """The segments that no earlier call gave. They are never rewritten after this."""
        if count := len(list(self._mergeable())):
            self._merge_last(count)
        fresh = [segment for segment in self._segments if not segment.saved]
        for segment in fresh:
            segment.saved = True
        return {segment.name: self._table[segment.name] for segment in fresh}

    def mark_unsaved(self) -> None:
        """They came from a model's file, so the next snapshot must write them."""
        for segment in self._segments:
            segment.saved = False

    def to_arrays(self) -> Arrays:
        return {segment.name: segment.marks for segment in self._segments}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> Iterator[NDArray[Any]]:
        """Take up the segments that `arrays` names, from the table, and yield their live entries."""
        for name in sorted(arrays, key=lambda name: int(name.split("-")[1])):
            batch, marks = self._table[name], np.array(arrays[name], np.int32)
            live = marks != GONE
            serials, size = batch["serial"].to_numpy(), batch.get_total_buffer_size()
            self._segments.append(_Segment(name, serials, marks, int(live.sum()), size, saved=True))
            entries = np.zeros(len(batch), ENTRY)
            for fact in _KEPT_FACTS:
                entries[fact] = batch[fact].to_numpy()
            entries["label"] = np.where(marks >= 0, marks, entries["label"])
            yield entries[live]


def _first_of(segment: _Segment) -> int:
    return segment.serials.item(0)


def _picked(batch: pa.RecordBatch, places: NDArray[np.int64]) -> pa.RecordBatch:
    """Records mostly leave in the order in which they came, and a slice copies nothing."""
    if (part := as_slice(places)) is None:
        return batch.take(places)
    return batch if len(places) == len(batch) else batch.slice(part.start, len(places))

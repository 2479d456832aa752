"""Records that wait for their other half, as immutable Arrow segments in a mapping that the caller owns."""

from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.storage.archive import Arrays
from goowe.task.join.index import ENTRY, NONE

GONE = -2
_MERGE_BELOW_BYTES = 4 << 20
_KEPT_FACTS = ("serial", "time", "key_high", "key_low", "digest", "label")

SegmentTable = MutableMapping[str, pa.RecordBatch]


@dataclass
class _Segment:
    name: str
    serials: NDArray[np.int64]
    marks: NDArray[np.int32]  # GONE, NONE, or the label that a row holds until it is learned.
    live: int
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
        self._firsts = np.empty(0, np.int64)

    def add(self, batch: pa.RecordBatch) -> None:
        self._put(batch, np.full(len(batch), NONE, np.int32))
        # Like carries in a binary counter: few segments, and each record is copied only a few times.
        while self._mergeable(2) and self._segments[-2].live <= 2 * self._segments[-1].live:
            self._merge_last(2)

    @property
    def first_serial(self) -> int | None:
        """Of the oldest record that still waits."""
        if not self._segments:
            return None
        return int(self._segments[0].serials[np.argmax(self._segments[0].marks != GONE)])

    def take(self, serials: NDArray[np.int64]) -> pa.RecordBatch:
        parts = [self._table[segment.name].take(places) for segment, places, _ in self._locate(serials)]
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
            self._set([segment for segment in self._segments if segment.live])

    def _locate(self, serials: NDArray[np.int64]) -> Iterator[tuple[_Segment, NDArray[np.int64], slice]]:
        if not len(serials):
            return
        owners = np.searchsorted(self._firsts, serials, "right") - 1
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(owners)) + 1), len(serials)]):
            segment = self._segments[owners[start]]
            yield segment, np.searchsorted(segment.serials, serials[start:stop]), slice(start, stop)

    def _set(self, segments: list[_Segment]) -> None:
        self._segments = segments
        self._firsts = np.array([segment.serials[0] for segment in segments], np.int64)

    def _put(self, batch: pa.RecordBatch, marks: NDArray[np.int32], saved: bool = False) -> None:
        serials = batch["serial"]
        name = f"{self.side}-{serials[0].as_py()}-{serials[-1].as_py()}"
        self._table[name] = batch
        # Read it back: the table may have moved it to a file, and the first copy must not be kept alive.
        stored = self._table[name]["serial"].to_numpy()
        self._segments.append(_Segment(name, stored, marks, int(np.count_nonzero(marks != GONE)), saved))
        self._firsts = np.append(self._firsts, stored[0])

    def _mergeable(self, count: int) -> bool:
        last = self._segments[-count:]
        return (
            len(last) == count
            and not last[0].saved
            and sum(self._table[segment.name].get_total_buffer_size() for segment in last)
            < _MERGE_BELOW_BYTES
        )

    def _merge_last(self, count: int) -> None:
        last = self._segments[-count:]
        del self._segments[-count:]
        self._firsts = self._firsts[:-count]
        parts = [self._table.pop(segment.name).filter(segment.marks != GONE) for segment in last]
        marks = np.concatenate([segment.marks for segment in last])
        self._put(pa.concat_batches(parts), marks[marks != GONE])

    def seal(self) -> dict[str, pa.RecordBatch]:
        """The segments that no earlier call gave. They are never rewritten after this."""
        count = 0
        while self._mergeable(count + 1):
            count += 1
        if count:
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
            self._segments.append(_Segment(name, batch["serial"].to_numpy(), marks, int(live.sum()), True))
            entries = np.zeros(len(batch), ENTRY)
            for fact in _KEPT_FACTS:
                entries[fact] = batch[fact].to_numpy()
            entries["label"] = np.where(marks >= 0, marks, entries["label"])
            yield entries[live]
        self._set(self._segments)

"""Label records: those of the step in hand, and those that wait with their bytes for a dead letter."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.task.inputs import LABELS, DeadLetter, SideRecords
from goowe.task.join import state
from goowe.task.join.segments import Segments, fact_columns

_CAUSES = {
    state.KEYLESS: "the label has no key, so it cannot be joined",
    state.AMBIGUOUS: "several different rows wait under the label's key; name a unique id with "
    "--key-field, or choose a row with --match latest or --match oldest",
    state.CONFLICTING: "another label, of a different class, was already learned for this key",
    state.LATE: "the label came after its row's join window had closed; see --join-window",
    state.ROWLESS: "no row with the label's key came within the join window; see --join-window",
    state.CROWDED: "too many labels are waiting for their rows; see --max-pending",
    state.NO_PLACE: "the label is one of a flood of new classes, so it is probably an id or a measurement; "
    "see --classes",
}
_HEADERS = pa.list_(pa.struct([("name", pa.string()), ("value", pa.binary())]))


class LabelRecords:
    """Finds labels by serial. Those of the step in hand are numbered from `first`."""

    def __init__(self, waiting: Segments, fresh: SideRecords, entries: NDArray[Any], first: int) -> None:
        self._waiting, self._fresh, self._entries, self._first = waiting, fresh, entries, first

    def name(self, serial: int) -> str | None:
        """None for one that version 1 stored."""
        if serial >= self._first:
            return self._fresh.decoded.labels[serial - self._first].as_py()
        return self._waiting.take(np.array([serial]))["name"][0].as_py()

    def settle(self, events: NDArray[Any]) -> list[tuple[int, DeadLetter]]:
        """Store those that now wait and drop those that are done. Returns the refused, by arrival."""
        ended = events[events["kind"] >= state.RELEASE_LABEL]
        letters = self._letters(ended[ended["kind"] > state.RELEASE_LABEL])
        done = ended["serial"]
        is_fresh = done >= self._first
        self._waiting.release(np.sort(done[~is_fresh]))
        if np.count_nonzero(is_fresh) < len(self._fresh):
            waiting = self._entries["label"] >= 0
            waiting[done[is_fresh] - self._first] = False
            if len(places := np.flatnonzero(waiting)):
                self._waiting.add(self._segment(places))
        return letters

    def _letters(self, refusals: NDArray[Any]) -> list[tuple[int, DeadLetter]]:
        if not len(refusals):
            return []
        serials = np.sort(refusals["serial"][refusals["serial"] < self._first])
        older = {
            row["serial"]: row for row in (self._waiting.take(serials).to_pylist() if len(serials) else [])
        }
        places = refusals["serial"][refusals["serial"] >= self._first] - self._first
        fresh, letters = self._originals(places), []
        for serial, arrival, _, kind in refusals.tolist():
            if row := older.get(serial):
                headers = tuple(tuple(header.values()) for header in row["headers"])
                record = row["key"], row["value"], headers, row["partition"]
                letters.append((arrival, DeadLetter(LABELS, row["offset"], _CAUSES[kind], *record)))
            else:
                offset, *original = next(fresh)
                letters.append((arrival, DeadLetter(LABELS, offset, _CAUSES[kind], *original)))
        return letters

    def _originals(self, places: NDArray[np.int64]) -> Iterator[tuple[Any, ...]]:
        """The offset, key, value, headers and partition of these labels of the step in hand."""
        offsets, raw = self._fresh.offsets[places].tolist(), self._fresh.raw
        if raw is None:
            return ((offset, None, None, (), 0) for offset in offsets)
        headers = map(raw.headers.__getitem__, places.tolist())
        columns = raw.keys[places], raw.values[places], headers, raw.partitions[places].tolist()
        return zip(offsets, *columns, strict=True)

    def _segment(self, places: NDArray[np.int64]) -> pa.RecordBatch:
        fresh = self._fresh
        _, keys, values, headers, _ = zip(*self._originals(places), strict=True)
        originals = {
            "key": pa.array(keys, pa.binary()),
            "value": pa.array(values, pa.binary()),
            "headers": pa.array([list(pairs) for pairs in headers], _HEADERS),
            "name": fresh.decoded.labels.take(places),
            "partition": np.zeros(len(places), np.int32)
            if fresh.raw is None
            else fresh.raw.partitions[places],
            "offset": fresh.offsets[places],
        }
        return pa.record_batch(fact_columns(self._entries[places]) | originals)

"""Merges the partitions of both inputs by time, keeping each partition in order of offset."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from goowe.records.decode import Decoded, Order
from goowe.records.raw import NO_RECORDS, RawRecords, as_slice
from goowe.task.inputs import MergedBatch, SideRecords
from goowe.task.lanes import (
    EARLIEST,
    LANE,
    NOTHING,
    OFFSET,
    RECORDS,
    STEP,
    STEP_NUMBER,
    TIME,
    UNKNOWN_END,
    WAITING_TIME,
    WAITS_FOR,
    merge_lanes,
    rank_keys,
)

Longs = NDArray[np.int64]
Decode = Callable[[RawRecords], Decoded]
ReadOrder = Callable[[RawRecords], Order]

_CLOCK_SKEW = 3_600_000  # A time that is further ahead of its record's Kafka timestamp is not believed.
_NO_LONGS = np.empty(0, np.int64)


class Side:
    """The records of one input that have been fetched and not yet stepped.

    Partition p is lane `p // stride`. `has_time_field` says that times are known only by decoding.
    `read_order` may stand in for `decode` until the records are in order.
    """

    def __init__(
        self,
        decode: Decode,
        offsets: Sequence[int],
        stride: int = 1,
        has_time_field: bool = False,
        read_order: ReadOrder | None = None,
    ) -> None:
        self._read_order = read_order or decode
        self.lanes = np.zeros(0, LANE)
        self._decode, self._stride, self._has_time_field = decode, stride, has_time_field
        self._backlog: deque[RawRecords] = deque()
        self._raw = NO_RECORDS
        self._reads_steps = False
        self._decoded: Decoded | None = None  # All of `_raw`, where one lane lets steps be slices of it.
        self._nothing = SideRecords(decode(NO_RECORDS), NO_RECORDS.offsets, NO_RECORDS)
        # The pool, lane after lane: each record's place in `_raw`, and what it is ordered by.
        self._places, self.pool = _NO_LONGS, np.empty((0, 4), np.int64)
        self.add_lanes(offsets)

    def add_lanes(self, offsets: Sequence[int]) -> None:
        lanes = np.zeros(len(offsets), LANE)
        lanes["fetched"] = lanes["pooled"] = offsets
        lanes["end"], lanes["last_time"], lanes["lead"] = UNKNOWN_END, EARLIEST, EARLIEST
        self.lanes = np.concatenate([self.lanes, lanes])

    def add(self, records: RawRecords, fetched: Mapping[int, int]) -> None:
        """Take all that some lanes hold below the offsets in `fetched`."""
        if len(records):
            self._backlog.append(records)
        moved = list(fetched)
        self.lanes["fetched"][moved], self.lanes["lead"][moved] = list(fetched.values()), EARLIEST
        if not self._backlog:
            self.lanes["pooled"] = self.lanes["fetched"]

    @property
    def waiting(self) -> Longs:
        """How many records each lane has in the pool."""
        return self.lanes["stop"] - self.lanes["head"]

    @property
    def next_offsets(self) -> list[int]:
        """Where a reader should go on in each lane, after all that has been stepped."""
        if not len(self.pool):
            return self.lanes["pooled"].tolist()
        heads = self.pool[:, OFFSET].take(self.lanes["head"], mode="clip")
        return np.where(self.waiting > 0, heads, self.lanes["pooled"]).tolist()

    def refill(self, size: int) -> None:
        """Move the backlog to the pool once that runs low, so that few records are moved twice."""
        if not self._backlog:
            return
        lanes, waiting = self.lanes, self.waiting
        count = sum(waiting.tolist())
        if count > size // 8 and not ((waiting < 2) & (lanes["pooled"] < lanes["fetched"])).any():
            return
        left, kept = _NO_LONGS, NO_RECORDS
        if count:
            left = np.arange(count) + np.repeat(lanes["stop"] - waiting.cumsum(), waiting)
            kept = self._raw.take(self._places[left])
        if len(lanes) == 1:
            self._refill_one_lane(kept, size)
        else:
            self._refill_lanes(kept, self.pool[left], size)
        lanes["pooled"] = self._backlog[0].offsets[0] if self._backlog else lanes["fetched"]

    def _refill_one_lane(self, kept: RawRecords, size: int) -> None:
        parts, room = [kept], max(2, size - len(kept))
        while self._backlog and room:
            part = self._backlog.popleft()
            if len(part) > room:
                self._backlog.appendleft(part[room:])
                part = part[:room]
            parts.append(part)
            room -= len(part)
        self._raw = RawRecords.concatenate(parts)
        self._decoded = self._decode(self._raw)
        self._places, self.pool = np.arange(len(self._raw)), _sort_keys(self._raw, self._decoded)
        self.lanes["head"], self.lanes["stop"] = 0, len(self._raw)

    def _refill_lanes(self, kept: RawRecords, kept_keys: Longs, size: int) -> None:
        self._raw, self._decoded = RawRecords.concatenate([kept, *self._backlog]), None
        self._backlog.clear()
        fresh = self._raw[len(kept) :]
        fresh_keys = self._keys_of(fresh, size)
        self._reads_steps &= bool(fresh_keys[:, STEP_NUMBER].max() >= 0)
        lane_of = self._raw.partitions // self._stride
        self._places = lane_of.astype(np.min_scalar_type(len(self.lanes))).argsort(kind="stable")
        self.pool = np.concatenate([kept_keys, fresh_keys]).take(self._places, axis=0)
        counts = np.bincount(lane_of, minlength=len(self.lanes))
        self.lanes["stop"] = counts.cumsum()
        self.lanes["head"] = self.lanes["stop"] - counts

    def _keys_of(self, records: RawRecords, size: int) -> Longs:
        # Most producers write no steps, so their records are decoded only once they are in order.
        if self._has_time_field or self._reads_steps:
            pieces = (records[start : start + size] for start in range(0, len(records), size))
            keys = np.concatenate([_sort_keys(piece, self._read_order(piece)) for piece in pieces])
        else:
            keys = _sort_keys(records, None)
        rank_keys(records.keys.data, records.keys.starts, records.keys.sizes, keys)
        return keys

    def overlooked_steps(self, taken: SideRecords) -> bool:
        unread = not (self._reads_steps or self._has_time_field or len(self.lanes) == 1)
        return unread and bool(taken.decoded.steps.max(initial=-1) >= 0)

    def read_steps(self, size: int) -> None:
        """From now on, for as long as records have them."""
        self._reads_steps = True
        if len(self.lanes) > 1 and len(self.pool):
            self.pool = self._keys_of(self._raw, size).take(self._places, axis=0)

    def take(self, chosen: Longs) -> SideRecords:
        """These records of the pool, which the lanes' heads have passed."""
        if not len(chosen):
            return self._nothing
        if self._decoded is not None and len(chosen) == len(self._raw):
            return SideRecords(self._decoded, self._raw.offsets, self._raw)
        places = self._places[chosen]
        raw = self._raw.take(places)
        if self._decoded is None or (part := as_slice(places)) is None:
            return SideRecords(self._decode(raw), raw.offsets, raw)
        return SideRecords(self._decoded[part], raw.offsets, raw)


def _sort_keys(raw: RawRecords, decoded: Decoded | Order | None) -> Longs:
    keys = np.zeros((len(raw), 4), np.int64)
    keys[:, OFFSET], keys[:, TIME] = raw.offsets, raw.times
    keys[:, STEP_NUMBER] = -1 if decoded is None else decoded.steps
    if decoded is not None and decoded.times is not raw.times:
        ahead = (decoded.times > raw.times + _CLOCK_SKEW) & (raw.times > 0)
        keys[:, TIME] = np.where(ahead, raw.times, decoded.times)
        # In a back-fill, the timestamp of a record whose own time is unreadable would block its lane.
        faulty = np.array(list(decoded.faults), np.int64)
        keys[faulty[decoded.times[faulty] == raw.times[faulty]], TIME] = EARLIEST
    return keys


class Merger:
    def __init__(self, features: Side, labels: Side) -> None:
        self.sides = (features, labels)
        self._state = np.array([-1, 0, NOTHING])

    def next_step(self, size: int) -> MergedBatch:
        """Up to `size` records of each side: as many as can be ordered with what is known now."""
        for side in self.sides:
            side.refill(size)
        lanes, state = [side.lanes.tobytes() for side in self.sides], self._state.copy()
        step = self._merged(size)
        if not any(map(Side.overlooked_steps, self.sides, step[:2], strict=True)):
            return step
        self._state = state
        for side, before in zip(self.sides, lanes, strict=True):
            side.lanes[:] = np.frombuffer(before, LANE)
            side.read_steps(size)
        return self._merged(size)

    def _merged(self, size: int) -> MergedBatch:
        features, labels = self.sides
        chosen = np.empty((2, size), np.int64)
        order = np.empty(2 * size, np.bool_)
        lanes, pools = (features.lanes, labels.lanes), (features.pool, labels.pool)
        ranks = np.empty(len(features.lanes) + len(labels.lanes), np.int64)
        rows, count = merge_lanes(lanes, pools, self._state, ranks, chosen, order)
        return MergedBatch(
            features.take(chosen[0, :rows]), labels.take(chosen[1, : count - rows]), order[:count].copy()
        )

    @property
    def waits_for_records(self) -> bool:
        """Whether the last step ended at a partition that holds records which have not been fetched."""
        return self._state[WAITS_FOR] == RECORDS

    def pass_slow_lanes(self, lead: int) -> None:
        """Until they next deliver, let the others go ahead of them by up to `lead` milliseconds."""
        for side in self.sides:
            lanes = side.lanes
            slow = (side.waiting < 2) & (lanes["fetched"] < lanes["end"]) & (lanes["lead"] == EARLIEST)
            lanes["lead"][slow] = self._state[WAITING_TIME] + lead

    @property
    def waits_for_step(self) -> bool:
        """Whether the last step ended at a gap in a replay's numbers, which `note_written` may explain."""
        return self._state[WAITS_FOR] == STEP and all(
            (side.lanes["fetched"] >= side.lanes["written"]).all() for side in self.sides
        )

    def note_written(self, ends: Sequence[Sequence[int]]) -> None:
        """Take the lanes' present ends, with open transactions.

        A transaction writes all its records before it commits. So a lane that is read to that end holds no
        step from before the records that have been seen by now.
        """
        for side, written in zip(self.sides, ends, strict=True):
            side.lanes["seen"], side.lanes["written"] = side.lanes["fetched"], written

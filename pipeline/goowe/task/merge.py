"""Merges the partitions of both inputs by time, keeping each partition in order of offset."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.native.jit import kernel
from goowe.records.cells import offsets_and_bytes
from goowe.records.decode import Decoded
from goowe.records.raw import NO_RECORDS, Blobs, RawRecords, as_slice
from goowe.task.inputs import MergedBatch, SideRecords

Longs = NDArray[np.int64]
Decode = Callable[[RawRecords], Decoded]

UNKNOWN_END = 1 << 62
_EARLIEST = -(1 << 62)
_CLOCK_SKEW = 3_600_000  # A time that is further ahead of its record's Kafka timestamp is not believed.
_NO_LONGS = np.empty(0, np.int64)

# A lane is one partition's queue.
_LANE = np.dtype(
    [
        (name, np.int64)
        for name in (
            "fetched",  # The offset below which everything has been added.
            "pooled",  # The offset below which everything has gone from the backlog to the pool.
            "end",  # Of what the broker has committed, when last heard.
            "seen",  # What had been fetched when the broker was asked for `written`.
            "written",  # Its end, with open transactions.
            "head",  # Its records that wait are those of the pool from `head` up to `stop`.
            "stop",
            "time",  # The steady time of its head.
            "last_time",  # That of the last record that went.
            "ties",  # How many records of that time went.
            "last_key",  # The rank of that record's key.
            "doubt",  # How many more keys must rise before its keys count as serial numbers again.
            "lead",  # While it is slow, records up to this time do not wait for it.
        )
    ]
)
_TIME, _STEP_NUMBER, _OFFSET, _KEY = range(4)  # The columns of a pool.
_RISING_KEYS = 6
_LAST_STEP, _WAITING_TIME, _WAITS_FOR = range(3)
_NOTHING, _RECORDS, _STEP = range(3)


class Side:
    """The records of one input that have been fetched and not yet stepped.

    Partition p is lane `p // stride`. `has_time_field` says that times are known only by decoding.
    """

    def __init__(
        self, decode: Decode, offsets: Sequence[int], stride: int = 1, has_time_field: bool = False
    ) -> None:
        self.lanes = np.zeros(0, _LANE)
        self._decode, self._stride, self._has_time_field = decode, stride, has_time_field
        self._backlog: deque[RawRecords] = deque()
        self._raw = NO_RECORDS
        self._decoded: Decoded | None = None  # All of `_raw`, where one lane lets steps be slices of it.
        self._nothing = SideRecords(decode(NO_RECORDS), NO_RECORDS.offsets, NO_RECORDS)
        # The pool, lane after lane: each record's place in `_raw`, and what it is ordered by.
        self._places, self.pool = _NO_LONGS, np.empty((0, 4), np.int64)
        self.add_lanes(offsets)

    def add_lanes(self, offsets: Sequence[int]) -> None:
        lanes = np.zeros(len(offsets), _LANE)
        lanes["fetched"] = lanes["pooled"] = offsets
        lanes["end"], lanes["last_time"], lanes["lead"] = UNKNOWN_END, _EARLIEST, _EARLIEST
        self.lanes = np.concatenate([self.lanes, lanes])

    def add(self, records: RawRecords, fetched: Mapping[int, int]) -> None:
        """Take all that some lanes hold below the offsets in `fetched`."""
        if len(records):
            self._backlog.append(records)
        moved = list(fetched)
        self.lanes["fetched"][moved], self.lanes["lead"][moved] = list(fetched.values()), _EARLIEST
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
        heads = self.pool[:, _OFFSET].take(self.lanes["head"], mode="clip")
        return np.where(self.waiting > 0, heads, self.lanes["pooled"]).tolist()

    def refill(self, size: int) -> None:
        """Move the backlog to the pool once that runs low, so that few records are moved twice."""
        if not self._backlog:
            return
        lanes, waiting = self.lanes, self.waiting
        if waiting.sum() > size // 8 and not ((waiting < 2) & (lanes["pooled"] < lanes["fetched"])).any():
            return
        left = np.arange(waiting.sum()) + np.repeat(lanes["stop"] - waiting.cumsum(), waiting)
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
        fresh = RawRecords.concatenate(self._backlog)
        self._backlog.clear()
        # Most producers write no steps, so their records are decoded only once they are in order.
        if self._has_time_field or self._has_steps(fresh):
            pieces = (fresh[start : start + size] for start in range(0, len(fresh), size))
            keys = [_sort_keys(piece, self._decode(piece)) for piece in pieces]
        else:
            keys = [_sort_keys(fresh, None)]
        fresh_keys = np.concatenate(keys)
        fresh_keys[:, _KEY] = _key_ranks(fresh.keys)
        self._raw, self._decoded = RawRecords.concatenate([kept, fresh]), None
        lane_of = self._raw.partitions // self._stride
        self._places = lane_of.argsort(kind="stable")
        self.pool = np.concatenate([kept_keys, fresh_keys]).take(self._places, axis=0)
        counts = np.bincount(lane_of, minlength=len(self.lanes))
        self.lanes["stop"] = counts.cumsum()
        self.lanes["head"] = self.lanes["stop"] - counts

    def _has_steps(self, records: RawRecords) -> bool:
        last_of_each_fetch = np.append(np.flatnonzero(np.diff(records.partitions)), len(records) - 1)
        return bool(self._decode(records.take(last_of_each_fetch)).steps.max() >= 0)

    def take(self, chosen: Longs) -> SideRecords:
        """These records of the pool, which the lanes' heads have passed."""
        if not len(chosen):
            return self._nothing
        places = self._places[chosen]
        raw = self._raw.take(places)
        if self._decoded is None or (part := as_slice(places)) is None:
            return SideRecords(self._decode(raw), raw.offsets, raw)
        return SideRecords(self._decoded[part], raw.offsets, raw)


def _sort_keys(raw: RawRecords, decoded: Decoded | None) -> Longs:
    keys = np.zeros((len(raw), 4), np.int64)
    keys[:, _OFFSET] = raw.offsets
    if decoded is None:
        keys[:, _TIME], keys[:, _STEP_NUMBER] = raw.times, -1
    else:
        ahead = (decoded.times > raw.times + _CLOCK_SKEW) & (raw.times > 0)
        keys[:, _TIME], keys[:, _STEP_NUMBER] = np.where(ahead, raw.times, decoded.times), decoded.steps
    return keys


def _key_ranks(keys: Blobs) -> Longs:
    """Numbers that rise as keys do that are serial numbers: each key's length, and its last seven bytes."""
    bounds, data = offsets_and_bytes(keys.array)
    padded, lengths = bytes(8) + data.tobytes(), np.diff(bounds)
    last_words = np.ndarray(len(padded) - 7, ">i8", padded, strides=(1,))[bounds[1:]]
    return lengths.clip(max=127) << 56 | last_words & (1 << 8 * lengths.clip(max=7)) - 1


class Merger:
    def __init__(self, features: Side, labels: Side) -> None:
        self.sides = (features, labels)
        self._state = np.array([-1, 0, _NOTHING])

    def next_step(self, size: int) -> MergedBatch:
        """Up to `size` records of each side: as many as can be ordered with what is known now."""
        features, labels = self.sides
        features.refill(size)
        labels.refill(size)
        chosen = np.empty((2, size), np.int64)
        order = np.empty(2 * size, np.bool_)
        rows, count = _merge(
            (features.lanes, labels.lanes), (features.pool, labels.pool), self._state, chosen, order
        )
        return MergedBatch(
            features.take(chosen[0, :rows]), labels.take(chosen[1, : count - rows]), order[:count].copy()
        )

    @property
    def waits_for_records(self) -> bool:
        """Whether the last step ended at a partition that holds records which have not been fetched."""
        return self._state[_WAITS_FOR] == _RECORDS

    def pass_slow_lanes(self, lead: int) -> None:
        """Until they next deliver, let the others go ahead of them by up to `lead` milliseconds."""
        for side in self.sides:
            lanes = side.lanes
            slow = (side.waiting < 2) & (lanes["fetched"] < lanes["end"]) & (lanes["lead"] == _EARLIEST)
            lanes["lead"][slow] = self._state[_WAITING_TIME] + lead

    @property
    def waits_for_step(self) -> bool:
        """Whether the last step ended at a gap in a replay's numbers, which `note_written` may explain."""
        return self._state[_WAITS_FOR] == _STEP and all(
            (side.lanes["fetched"] >= side.lanes["written"]).all() for side in self.sides
        )

    def note_written(self, ends: Sequence[Sequence[int]]) -> None:
        """Take the lanes' present ends, with open transactions.

        A transaction writes all its records before it commits. So a lane that is read to that end holds no
        step from before the records that have been seen by now.
        """
        for side, written in zip(self.sides, ends, strict=True):
            side.lanes["seen"], side.lanes["written"] = side.lanes["fetched"], written


@kernel(_nrt=False, forceinline=True)
def _time_head(lane: Any, pool: Longs) -> None:
    """Its steady time is the median of its own and its neighbours': its own, unless that is wild."""
    head = lane["head"]
    if head + 1 < lane["stop"] and pool[head + 1, _TIME] >= lane["last_time"]:
        lane["time"] = min(max(lane["last_time"], pool[head, _TIME]), pool[head + 1, _TIME])
    elif head < lane["stop"]:
        lane["time"] = pool[head, _TIME]


@kernel(_nrt=False)
def _merge(
    sides: tuple[NDArray[Any], ...],
    pools: tuple[Longs, ...],
    state: Longs,
    chosen: Longs,
    order: NDArray[np.bool_],
) -> tuple[int, int]:
    """Returns how many rows, and how many records, go.

    Rows win a tie. Kafka keeps no order within a millisecond across partitions, so there the keys decide if
    they have been rising, as serial numbers do. If not, the partitions take turns.
    """
    for side in range(2):
        for number in range(len(sides[side])):
            _time_head(sides[side][number], pools[side])
    rows = count = 0
    state[_WAITS_FOR] = _NOTHING
    while max(rows, count - rows) < chosen.shape[1]:
        best_side = best = best_step = -1
        best_time = best_turn = best_key = filled = 0
        # Up to which time records may go, given the lanes with no record, or no record after their head.
        empty_lead = unsure_lead = UNKNOWN_END
        incomplete = False
        for side in range(2):
            for number in range(len(sides[side])):
                lane = sides[side][number]
                waiting = lane["stop"] - lane["head"]
                if waiting < 2:
                    lead = lane["lead"] if lane["pooled"] < max(lane["end"], lane["fetched"]) else UNKNOWN_END
                    if not waiting:
                        empty_lead = min(empty_lead, lead)
                        incomplete |= lane["pooled"] < lane["written"]
                        continue
                    unsure_lead = min(unsure_lead, lead)
                filled += 1
                time, step = lane["time"], pools[side][lane["head"], _STEP_NUMBER]
                turn = lane["ties"] if time == lane["last_time"] else 0
                key = pools[side][lane["head"], _KEY]
                key = key if key > lane["last_key"] and not lane["doubt"] else 0
                if step >= 0 and best_step >= 0:
                    sooner = step < best_step
                elif time != best_time or side != best_side:
                    sooner = time < best_time
                else:
                    sooner = key < best_key if key and best_key else turn < best_turn
                if sooner or best < 0:
                    best_side, best, best_step = side, number, step
                    best_time, best_turn, best_key = time, turn, key
        if best < 0:
            break
        lane, pool = sides[best_side][best], pools[best_side]
        if best_step < 0:
            if best_time > min(empty_lead, unsure_lead if filled > 1 else UNKNOWN_END):
                state[_WAITS_FOR], state[_WAITING_TIME] = _RECORDS, best_time
                break
        elif (
            best_step == state[_LAST_STEP] + 1
            or filled == len(sides[0]) + len(sides[1])
            or (pool[lane["head"], _OFFSET] < lane["seen"] and not incomplete)
        ):
            state[_LAST_STEP] = best_step
        else:
            state[_WAITS_FOR] = _STEP
            break
        chosen[best_side, count - rows if best_side else rows] = lane["head"]
        order[count] = best_side == 1
        count += 1
        rows += 1 - best_side
        lane["last_time"], lane["ties"] = best_time, best_turn + 1
        key = pool[lane["head"], _KEY]
        lane["doubt"] = max(0, lane["doubt"] - 1) if key > lane["last_key"] else _RISING_KEYS
        lane["last_key"] = key
        lane["head"] += 1
        _time_head(lane, pool)
    return rows, count

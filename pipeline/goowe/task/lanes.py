"""The kernel that orders the records of many partitions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.native.jit import kernel

Longs = NDArray[np.int64]
Lanes = tuple[NDArray[Any], ...]  # By side, as are pools.
Pools = tuple[Longs, ...]

UNKNOWN_END = 1 << 62
EARLIEST = -(1 << 62)
_NO_RANK = (1 << 63) - 1

# A lane is one partition's queue.
LANE = np.dtype(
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
TIME, STEP_NUMBER, OFFSET, KEY = range(4)  # The columns of a pool.
_RISING_KEYS = 6
_LAST_STEP, WAITING_TIME, WAITS_FOR = range(3)
NOTHING, RECORDS, STEP = range(3)


@kernel(_nrt=False)
def rank_keys(data: NDArray[np.uint8], starts: Longs, sizes: Longs, pool: Longs) -> None:
    """Numbers that rise as keys do that are serial numbers: each key's length, and its last seven bytes."""
    for index in range(len(starts)):
        size, tail = max(sizes[index], 0), 0
        for at in range(starts[index] + max(size - 7, 0), starts[index] + size):
            tail = tail << 8 | data[at]
        pool[index, KEY] = min(size, 127) << 56 | tail


@kernel(_nrt=False, forceinline=True)
def _time_head(lane: Any, pool: Longs) -> None:
    """Its steady time is the median of its own and its neighbours': its own, unless that is wild."""
    head = lane["head"]
    if head + 1 < lane["stop"] and pool[head + 1, TIME] >= max(lane["last_time"], EARLIEST + 1):
        lane["time"] = min(max(lane["last_time"], pool[head, TIME]), pool[head + 1, TIME])
    elif head < lane["stop"]:
        lane["time"] = pool[head, TIME]


@kernel(_nrt=False, forceinline=True)
def _survey(sides: Lanes, pools: Pools, ranks: Longs) -> tuple[int, int, int, bool]:
    """What holds until a lane runs low, or its records begin or cease to have steps.

    Returns how many lanes have a record, how many of those a step, up to which time records may go, and
    whether an empty lane has yet to be read to where it is written. Only lanes of the least rank can be next.
    """
    filled = stepped = 0
    empty_lead = unsure_lead = UNKNOWN_END  # Given the lanes with no record, or no record after their head.
    incomplete = False
    for side in range(2):
        for number in range(len(sides[side])):
            lane = sides[side][number]
            waiting = lane["stop"] - lane["head"]
            lead = lane["lead"] if lane["pooled"] < max(lane["end"], lane["fetched"]) else UNKNOWN_END
            if waiting:
                filled += 1
                stepped += pools[side][lane["head"], STEP_NUMBER] >= 0
                unsure_lead = min(unsure_lead, lead if waiting == 1 else UNKNOWN_END)
            else:
                empty_lead = min(empty_lead, lead)
                incomplete |= lane["pooled"] < lane["written"]
    for side in range(2):
        for number in range(len(sides[side])):
            ranks[side * len(sides[0]) + number] = _rank(sides[side][number], pools[side], filled, stepped)
    return filled, stepped, min(empty_lead, unsure_lead if filled > 1 else UNKNOWN_END), incomplete


@kernel(_nrt=False, forceinline=True)
def _rank(lane: Any, pool: Longs, filled: int, stepped: int) -> int:
    if lane["head"] == lane["stop"]:
        return _NO_RANK
    if stepped:
        return min(pool[lane["head"], STEP_NUMBER], _NO_RANK - 1) if stepped == filled else 0
    return min(lane["time"], _NO_RANK - 1)


@kernel(_nrt=False, forceinline=True)
def _soonest(sides: Lanes, pools: Pools, ranks: Longs) -> tuple[int, int, int]:
    """The side and the lane whose record is next, and its turn.

    Rows win a tie. Kafka keeps no order within a millisecond across partitions, so there the keys decide if
    they have been rising, as serial numbers do. If not, the partitions take turns.
    """
    least = _NO_RANK
    for index in range(len(ranks)):
        least = min(least, ranks[index])
    best_side = best = best_step = -1
    best_time = best_turn = best_key = 0
    for index in range(len(ranks)):
        if ranks[index] != least:
            continue
        side = 1 if index >= len(sides[0]) else 0
        number = index - side * len(sides[0])
        lane = sides[side][number]
        time, step = lane["time"], pools[side][lane["head"], STEP_NUMBER]
        turn = lane["ties"] if time == lane["last_time"] else 0
        key = pools[side][lane["head"], KEY]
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
    return best_side, best, best_turn


@kernel(_nrt=False)
def merge_lanes(
    sides: Lanes, pools: Pools, state: Longs, ranks: Longs, chosen: Longs, order: NDArray[np.bool_]
) -> tuple[int, int]:
    """Returns how many rows, and how many records, go."""
    for side in range(2):
        for number in range(len(sides[side])):
            _time_head(sides[side][number], pools[side])
    rows = count = filled = stepped = latest = 0
    incomplete, changed = False, True
    state[WAITS_FOR] = NOTHING
    while max(rows, count - rows) < chosen.shape[1]:
        if changed:
            filled, stepped, latest, incomplete = _survey(sides, pools, ranks)
            if not filled:
                break
        side, number, turn = _soonest(sides, pools, ranks)
        lane, pool = sides[side][number], pools[side]
        head = lane["head"]
        step = pool[head, STEP_NUMBER]
        if step < 0:
            if lane["time"] > latest:
                state[WAITS_FOR], state[WAITING_TIME] = RECORDS, lane["time"]
                break
        elif (
            step == state[_LAST_STEP] + 1
            or filled == len(ranks)
            or (pool[head, OFFSET] < lane["seen"] and not incomplete)
        ):
            state[_LAST_STEP] = step
        else:
            state[WAITS_FOR] = STEP
            break
        chosen[side, count - rows if side else rows] = head
        order[count] = side == 1
        count += 1
        rows += 1 - side
        lane["last_time"], lane["ties"] = lane["time"], turn + 1
        key = pool[head, KEY]
        lane["doubt"] = max(0, lane["doubt"] - 1) if key > lane["last_key"] else _RISING_KEYS
        lane["last_key"], lane["head"] = key, head + 1
        _time_head(lane, pool)
        changed = lane["stop"] - head <= 2 or (pool[head + 1, STEP_NUMBER] < 0) != (step < 0)
        ranks[side * len(sides[0]) + number] = _rank(lane, pool, filled, stepped)
    return rows, count

"""Entries that wait, in a queue by arrival or in a heap by the time of a timer, and are looked up by key.

Keys are 96-bit hashes. The entries of one key form a ring, and only the latest is in a hash bucket, so a key
that is used a million times costs no more than a million keys.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.native.jit import kernel

NONE = -1
SCHEDULED = -2  # In `before`, for a node that has left the queue. Its `after` is its place in the heap.
HELD_BIT = np.uint64(
    1 << 62
)  # Flipped in the key of a row that has its label, so that the key is free again.

_FACTS = [
    ("label", "i4"),
    ("serial", "i8"),
    ("time", "i8"),
    ("key_high", "u8"),
    ("key_low", "u4"),
    ("digest", "u4"),
]
_LINKS = [(name, "i4") for name in ("before", "after", "older", "newer", "next_in_bucket")]
ENTRY = np.dtype(_FACTS, align=True)
NODE = np.dtype(_LINKS + _FACTS, align=True)
TIMER = np.dtype([("time", "i8"), ("node", "i4"), ("is_due", "i4")])

# The places in Index.head.
FIRST, LAST, SIZE, FREE, USED, TIMERS = range(6)


class Index(NamedTuple):
    nodes: NDArray[Any]
    buckets: NDArray[np.int32]
    head: NDArray[np.int64]
    timers: NDArray[Any]


def new_index() -> Index:
    head = np.array([NONE, NONE, 0, NONE, 0, 0])
    return Index(np.zeros(64, NODE), np.full(64, NONE, np.int32), head, np.empty(64, TIMER))


def reserve(index: Index, more: int) -> Index:
    """The index with room for more entries. The one passed in must not be used again."""
    needed = int(index.head[SIZE]) + more
    if needed > len(index.nodes):
        # In place, so that ten million entries are remapped and never held twice.
        index.nodes.resize(needed + needed // 8, refcheck=False)
        timers = np.empty(len(index.nodes), TIMER)  # Pages that are not written cost nothing.
        timers[: index.head[TIMERS]] = index.timers[: index.head[TIMERS]]
        index = index._replace(timers=timers)
    if needed <= len(index.buckets):
        return index
    grown = index._replace(buckets=np.full(1 << needed.bit_length(), NONE, np.int32))
    _rehash(index.buckets, grown)
    return grown


@kernel(_nrt=False)
def _rehash(old_buckets: NDArray[np.int32], index: Index) -> None:
    for at in old_buckets:
        while at != NONE:
            node = index.nodes[at]
            following = node["next_in_bucket"]
            bucket = _bucket(index, node)
            node["next_in_bucket"] = index.buckets[bucket]
            index.buckets[bucket] = at
            at = following


@kernel(_nrt=False, forceinline=True)
def _bucket(index: Index, entry: Any) -> np.int64:
    return np.int64(entry["key_high"] & np.uint64(len(index.buckets) - 1))


@kernel(_nrt=False, forceinline=True)
def find(index: Index, entry: Any) -> Any:
    """The latest node with the entry's key, or NONE. That node's `newer` is the oldest."""
    at = np.int64(index.buckets[_bucket(index, entry)])
    while at != NONE:
        node = index.nodes[at]
        if node["key_high"] == entry["key_high"] and node["key_low"] == entry["key_low"]:
            break
        at = np.int64(node["next_in_bucket"])
    return at


@kernel(_nrt=False, forceinline=True)
def copy_facts(source: Any, target: Any) -> None:
    target["serial"] = source["serial"]
    target["time"] = source["time"]
    target["key_high"] = source["key_high"]
    target["key_low"] = source["key_low"]
    target["digest"] = source["digest"]
    target["label"] = source["label"]


@kernel(_nrt=False, forceinline=True)
def _replace_in_bucket(index: Index, old: Any, new: Any) -> None:
    """Put `new` in the place of `old`, or with NONE take `old` out."""
    nodes = index.nodes
    following = np.int64(nodes[old]["next_in_bucket"])
    if new != NONE:
        nodes[new]["next_in_bucket"] = following
        following = new
    bucket = _bucket(index, nodes[old])
    at = index.buckets[bucket]
    if at == old:
        index.buckets[bucket] = following
        return
    while nodes[at]["next_in_bucket"] != old:
        at = nodes[at]["next_in_bucket"]
    nodes[at]["next_in_bucket"] = following


@kernel(_nrt=False, forceinline=True)
def append(index: Index, entry: Any) -> Any:
    """Add the entry at the end of the queue, and return its node."""
    nodes, head = index.nodes, index.head
    at = head[FREE]
    if at == NONE:
        at = head[USED]
        head[USED] += 1
    else:
        head[FREE] = nodes[at]["after"]
    node = nodes[at]
    copy_facts(entry, node)

    node["before"], node["after"] = head[LAST], NONE
    if head[LAST] == NONE:
        head[FIRST] = at
    else:
        nodes[head[LAST]]["after"] = at
    head[LAST] = at
    head[SIZE] += 1
    _link_key(index, at)
    return at


@kernel(_nrt=False, forceinline=True)
def _link_key(index: Index, at: Any) -> None:
    nodes = index.nodes
    node = nodes[at]
    latest = find(index, node)
    if latest == NONE:
        node["older"] = node["newer"] = at
        bucket = _bucket(index, node)
        node["next_in_bucket"] = index.buckets[bucket]
        index.buckets[bucket] = at
    else:
        oldest = nodes[latest]["newer"]
        node["older"], node["newer"] = latest, oldest
        nodes[latest]["newer"] = nodes[oldest]["older"] = at
        _replace_in_bucket(index, latest, at)


@kernel(_nrt=False, forceinline=True)
def _unlink_key(index: Index, at: Any) -> None:
    nodes = index.nodes
    older, newer = np.int64(nodes[at]["older"]), np.int64(nodes[at]["newer"])
    if older == at:
        _replace_in_bucket(index, at, np.int64(NONE))
    else:
        if find(index, nodes[at]) == at:
            _replace_in_bucket(index, at, older)
        nodes[older]["newer"], nodes[newer]["older"] = newer, older


@kernel(_nrt=False)
def hold(index: Index, at: int) -> None:
    """From now on only `find_held` finds this node."""
    _unlink_key(index, at)
    index.nodes[at]["key_high"] ^= HELD_BIT
    _link_key(index, at)


@kernel(_nrt=False, forceinline=True)
def find_held(index: Index, entry: Any) -> Any:
    entry["key_high"] ^= HELD_BIT
    at = find(index, entry)
    entry["key_high"] ^= HELD_BIT
    return at


@kernel(_nrt=False, forceinline=True)
def _leave_line(index: Index, at: Any) -> None:
    """Take a node out of the queue or the heap."""
    nodes, head = index.nodes, index.head
    before, after = nodes[at]["before"], nodes[at]["after"]
    if before == SCHEDULED:
        head[TIMERS] -= 1
        if after != head[TIMERS]:
            last = index.timers[head[TIMERS]]
            _sift(index, np.int64(after), last["time"], np.int64(last["node"]), np.int64(last["is_due"]))
        return
    if before == NONE:
        head[FIRST] = after
    else:
        nodes[before]["after"] = after
    if after == NONE:
        head[LAST] = before
    else:
        nodes[after]["before"] = before


@kernel(_nrt=False, forceinline=True)
def remove(index: Index, at: Any) -> None:
    _unlink_key(index, at)
    _leave_line(index, at)
    index.nodes[at]["after"] = index.head[FREE]
    index.head[FREE] = at
    index.head[SIZE] -= 1


@kernel(_nrt=False, forceinline=True)
def _rings_before(index: Index, place: Any, time: Any, at: Any) -> Any:
    timer = index.timers[place]
    if timer["time"] != time:
        return timer["time"] < time
    return index.nodes[timer["node"]]["serial"] < index.nodes[at]["serial"]


@kernel(_nrt=False, forceinline=True)
def _set_timer(index: Index, place: Any, time: Any, at: Any, is_due: Any) -> None:
    timer = index.timers[place]
    timer["time"], timer["node"], timer["is_due"] = time, at, is_due
    index.nodes[at]["before"], index.nodes[at]["after"] = SCHEDULED, place


@kernel(_nrt=False)
def _sift(index: Index, place: Any, time: Any, at: Any, is_due: Any) -> None:
    """Fill a hole in the heap with this timer."""
    timers, count = index.timers, index.head[TIMERS]
    while True:
        other = (place - 1) // 2
        if place == 0 or _rings_before(index, other, time, at):
            other = 2 * place + 1
            if other + 1 < count:
                other += _rings_before(index, other + 1, timers[other]["time"], timers[other]["node"])
            if other >= count or not _rings_before(index, other, time, at):
                break
        _set_timer(index, place, timers[other]["time"], timers[other]["node"], timers[other]["is_due"])
        place = other
    _set_timer(index, place, time, at, is_due)


@kernel(_nrt=False)
def schedule(index: Index, at: Any, time: Any, is_due: Any) -> None:
    """Give a node a timer, in place of its turn in the queue or of the timer that it had."""
    _leave_line(index, at)
    index.head[TIMERS] += 1
    _sift(index, index.head[TIMERS] - 1, time, at, is_due)


@kernel(_nrt=False, forceinline=True)
def awaits_due_time(index: Index, at: Any) -> Any:
    return index.nodes[at]["before"] == SCHEDULED and index.timers[index.nodes[at]["after"]]["is_due"] != 0


@kernel(_nrt=False)
def bring_forward(index: Index, time: int) -> None:
    """Let no timer ring after this time, but for due times."""
    for place in range(index.head[TIMERS]):
        timer = index.timers[place]
        if timer["time"] > time and not timer["is_due"]:
            _sift(index, place, time, np.int64(timer["node"]), np.int64(0))


@kernel(_nrt=False)
def extend(index: Index, entries: NDArray[Any], timers: NDArray[Any], hold_labelled: bool) -> None:
    """Add entries. The `node` of each of the timers is a place in `entries`, and these ascend."""
    timed = 0
    for i in range(len(entries)):
        at = append(index, entries[i])
        if hold_labelled and entries[i]["label"] != NONE:
            hold(index, at)
        if timed < len(timers) and timers[timed]["node"] == i:
            schedule(index, at, timers[timed]["time"], np.int64(timers[timed]["is_due"]))
            timed += 1


def timers_of(index: Index) -> dict[str, NDArray[Any]]:
    """The timers, in the order of their entries' serials."""
    timers = index.timers[: index.head[TIMERS]]
    serials = index.nodes["serial"][timers["node"]]
    order = np.argsort(serials)
    return {"serial": serials[order], "time": timers["time"][order], "is_due": timers["is_due"][order]}


@kernel(_nrt=False)
def _copy_out(index: Index, entries: NDArray[Any]) -> None:
    at = index.head[FIRST]
    for i in range(len(entries)):
        copy_facts(index.nodes[at], entries[i])
        at = index.nodes[at]["after"]


def entries_of(index: Index) -> NDArray[Any]:
    """All entries of an index that has no timers, in order of arrival."""
    entries = np.zeros(index.head[SIZE], ENTRY)
    _copy_out(index, entries)
    return entries

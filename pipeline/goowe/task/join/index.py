"""A queue of entries in order of arrival, which can also be looked up by key.

Keys are 96-bit hashes. The entries of one key form a ring, and only the latest is in a hash bucket, so a key
that is used a million times costs no more than a million keys.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.native.jit import kernel

NONE = -1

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

# The places in Index.head.
FIRST, LAST, SIZE, FREE, USED = range(5)


class Index(NamedTuple):
    nodes: NDArray[Any]
    buckets: NDArray[np.int32]
    head: NDArray[np.int64]


def new_index() -> Index:
    return Index(np.zeros(64, NODE), np.full(64, NONE, np.int32), np.array([NONE, NONE, 0, NONE, 0]))


def reserve(index: Index, more: int) -> Index:
    """The index with room for more entries. The one passed in must not be used again."""
    needed = int(index.head[SIZE]) + more
    if needed > len(index.nodes):
        # In place, so that ten million entries are remapped and never held twice.
        index.nodes.resize(needed + needed // 8, refcheck=False)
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
    return at


@kernel(_nrt=False, forceinline=True)
def unkey(index: Index, at: Any) -> None:
    """Hide a node from `find`; it keeps its place in the queue."""
    nodes = index.nodes
    older, newer = np.int64(nodes[at]["older"]), np.int64(nodes[at]["newer"])
    if older == NONE:
        return
    if older == at:
        _replace_in_bucket(index, at, np.int64(NONE))
    else:
        if find(index, nodes[at]) == at:
            _replace_in_bucket(index, at, older)
        nodes[older]["newer"], nodes[newer]["older"] = newer, older
    nodes[at]["older"] = NONE


@kernel(_nrt=False, forceinline=True)
def remove(index: Index, at: Any) -> None:
    nodes, head = index.nodes, index.head
    unkey(index, at)
    before, after = nodes[at]["before"], nodes[at]["after"]
    if before == NONE:
        head[FIRST] = after
    else:
        nodes[before]["after"] = after
    if after == NONE:
        head[LAST] = before
    else:
        nodes[after]["before"] = before
    nodes[at]["after"] = head[FREE]
    head[FREE] = at
    head[SIZE] -= 1


@kernel(_nrt=False)
def extend(index: Index, entries: NDArray[Any], hide_labelled: bool) -> None:
    for i in range(len(entries)):
        at = append(index, entries[i])
        if hide_labelled and entries[i]["label"] != NONE:
            unkey(index, at)


@kernel(_nrt=False)
def _copy_out(index: Index, entries: NDArray[Any]) -> None:
    at = index.head[FIRST]
    for i in range(len(entries)):
        copy_facts(index.nodes[at], entries[i])
        at = index.nodes[at]["after"]


def entries_of(index: Index) -> NDArray[Any]:
    """All entries, in order of arrival."""
    entries = np.zeros(index.head[SIZE], ENTRY)
    _copy_out(index, entries)
    return entries

"""Whether the join has had a row, asked from outside the stream."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.native.jit import kernel
from goowe.records.decode import Decoded
from goowe.task.join.fingerprints import hash_keys
from goowe.task.join.index import ENTRY, NONE, Index, find, find_held

_ROWS_SEARCHED = 64


def entries_of_rows(features: Decoded, match: str) -> NDArray[Any]:
    """Where a key names one row, the digest is 0. Else rows share keys, and their values tell them apart."""
    entries = np.zeros(len(features), ENTRY)
    hash_keys(features.keys, entries)
    if match != "one":
        entries["digest"] = features.row_hashes() >> 32 & 0xFFFFFFFF
    return entries


def identities(entries: NDArray[Any]) -> NDArray[np.uint64]:
    return entries["key_high"] ^ entries["digest"]


@kernel(_nrt=False)
def find_rows(rows: Index, recent: Index, entries: NDArray[Any], found: NDArray[np.bool_]) -> None:
    """Among the rows that wait, and the keys of those that have lately been labelled or have expired."""
    for i in range(len(entries)):
        entry = entries[i]
        found[i] = entry["digest"] == 0 and find(recent, entry) != NONE
        for latest in (find(rows, entry), find_held(rows, entry)):
            at = latest
            for _ in range(_ROWS_SEARCHED if latest != NONE else 0):
                found[i] |= entry["digest"] == 0 or rows.nodes[at]["digest"] == entry["digest"]
                at = np.int64(rows.nodes[at]["older"])
                if at == latest:
                    break

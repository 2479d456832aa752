"""What the join's kernels keep, what they are told, and what they report."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.native.structs import inlined
from goowe.task.join.classes import ClassCache, new_cache
from goowe.task.join.clock import CLOCK, UNSET
from goowe.task.join.feed import FEED
from goowe.task.join.index import ENTRY, Index, new_index, reserve
from goowe.task.summary import JoinCounts

RECENT_KEYS = 65_536
COUNTS = np.dtype([(name, "i8") for name in JoinCounts._fields])
SCALARS = np.dtype(
    [
        (name, "i8")
        for name in (
            "halvings",  # Of the share of keys whose rows may wait.
            "next_label",
            "next_row",
            "version_1_below",  # Rows below this serial have version 1's digests.
            "carried_below",  # Rows below this serial came with a warm start,
            "carried_start",  # and their windows start no sooner than this.
        )
    ]
)

# In place of a label: a record that was refused before the join, and is only counted.
BAD_ROW, BAD_LABEL, NO_RECORD = -3, -4, -5

# What becomes of a row. LEARN_HELD is for one whose label came with an earlier HOLD; CORRECT replaces that.
PREDICT_ROW, LEARN, LEARN_HELD, HOLD, CORRECT, REPEATED_ROW, RELEASE_ROW = range(7)
# A class gets a place, with the serial of a label that spells it, or gives it back.
ADMIT_CLASS, FORGET_CLASS = 7, 8
# What becomes of a label: it is done with, or refused for one of these causes.
RELEASE_LABEL, KEYLESS, AMBIGUOUS, CONFLICTING, LATE, ROWLESS, CROWDED, NO_PLACE = range(9, 17)
EVENT = np.dtype([("serial", "i8"), ("arrival", "i4"), ("label", "i4"), ("kind", "i8")])

MATCH_ONE, MATCH_LATEST, MATCH_OLDEST = range(3)


class Rules(NamedTuple):
    window: int
    match: int
    default_label: Any
    max_pending: int
    report_every: int
    as_version_1: bool  # To take version 1's journal again, with the fates that it committed.


class State(NamedTuple):
    """The arrays have one record each."""

    rows: Index
    labels: Index
    recent: Index
    classes: ClassCache
    counts: NDArray[Any]
    scalars: NDArray[Any]
    clock: NDArray[Any]
    feed: NDArray[Any]
    early_label: NDArray[Any]  # Scratch, for a label that has waited for the row in hand.


def new_state() -> State:
    counts, scalars, clock, feed = (np.zeros(1, kind) for kind in (COUNTS, SCALARS, CLOCK, FEED))
    for name in ("now", "latest", "second", "third", "fourth", "fifth", "before_leap"):
        clock[name] = UNSET
    scalars["carried_start"] = UNSET
    recent = reserve(new_index(), RECENT_KEYS)
    return State(
        new_index(), new_index(), recent, new_cache(), counts, scalars, clock, feed, np.zeros(1, ENTRY)
    )


class Arrivals(NamedTuple):
    """The records of a step: a label next wherever `order` is true."""

    rows: NDArray[Any]
    labels: NDArray[Any]
    order: NDArray[np.bool_]
    due: NDArray[np.int64]
    version_1_digests: NDArray[np.uint32]


class Log(NamedTuple):
    events: NDArray[Any]
    reports: NDArray[Any]  # The counts at every `report_every` labels learned.
    cursor: NDArray[np.int64]  # Events written, reports written, and the arrival in hand.


@inlined()
def emit(log: Log, kind: Any, serial: Any, label: Any) -> None:
    event = log.events[log.cursor[0]]
    event["kind"], event["serial"], event["label"], event["arrival"] = kind, serial, label, log.cursor[2]
    log.cursor[0] += 1

"""The stream's time, by which windows close. It moves far only on evidence that lasts."""

import math
from typing import Any

import numpy as np

from goowe.native.jit import kernel

UNSET = -(1 << 60)
MOST_AHEAD_OF_KAFKA = 300_000  # Milliseconds by which a record's time may lead its Kafka timestamp.

_HOUR = 3_600_000
_MOST_EVIDENCE = 5000
_EVIDENCE_PER_DOUBLING = 32  # Of a leap past one window: a year, with a window of a day, takes 272 records.
_LEAST_TO_GO_BACK = 256

CLOCK = np.dtype(
    [
        (name, "i8")
        for name in (
            "now",
            *("latest", "second", "third", "fourth", "fifth"),  # The latest records' times.
            "records",
            "ahead",  # The evidence for a later time, in records.
            "behind",  # The records since one was near `now`.
            "before_leap",  # `now` before it last moved by more than a window.
            "records_at_leap",
        )
    ]
)


@kernel(_nrt=False, forceinline=True)
def slack(window: Any) -> Any:
    """Times that differ by no more than this are as good as equal."""
    return min(window // 64, _HOUR)


@kernel(_nrt=False, forceinline=True)
def median_time(clock: Any, time: Any) -> Any:
    """Take a record's time. Returns the median of the last five, which one or two wild ones cannot move."""
    a, b, c, d = clock["latest"], clock["second"], clock["third"], clock["fourth"]
    clock["latest"], clock["second"], clock["third"], clock["fourth"], clock["fifth"] = time, a, b, c, d
    clock["records"] += 1
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return max(min(low, high), min(max(low, high), time))


@kernel(_nrt=False, forceinline=True)
def follow(clock: Any, median: Any, window: Any, queued: Any, scheduled: Any) -> None:
    """Move to the median if there is evidence enough. Rows are `queued` by window or `scheduled` by time."""
    now, near = clock["now"], slack(window)
    move = median - now
    if move > near and now != UNSET:
        clock["ahead"] += 1
        if clock["ahead"] >= _evidence_needed(move, window, queued, scheduled):
            clock["now"], clock["ahead"] = median, 0
            if move > window:
                clock["before_leap"], clock["records_at_leap"] = now, clock["records"]
    elif move > 0:
        clock["now"], clock["ahead"] = median, 0
    elif move >= -near:
        clock["ahead"] = max(0, clock["ahead"] - 4)

    clock["behind"] = clock["behind"] + 1 if clock["latest"] < now - max(window, _HOUR) else 0
    if clock["behind"] >= _LEAST_TO_GO_BACK:
        # Records that go on from before a leap show that it was false. Older ones are a back-fill,
        # unless they dwarf all that came before them.
        agreed = clock["records"] - clock["behind"]
        undoes_leap = clock["before_leap"] != UNSET and median >= clock["before_leap"] - near
        if clock["behind"] >= (agreed - clock["records_at_leap"] if undoes_leap else 16 * agreed):
            clock["now"], clock["ahead"], clock["behind"], clock["before_leap"] = median, 0, 0, UNSET


@kernel(_nrt=False)
def _evidence_needed(move: int, window: int, queued: int, scheduled: int) -> float:
    """A quarter as many records as the move would close rows, and more for a leap of many windows."""
    windows = move / max(window, 1)
    at_stake = queued * min(windows, 1.0) + scheduled * min(move / max(window, 720 * _HOUR), 1.0)
    return min(max(at_stake / 4, _EVIDENCE_PER_DOUBLING * math.log2(windows)), _MOST_EVIDENCE)

"""Lets rounds out no faster than a rate, or than the stream's own times."""

import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from goowe_replay.errors import SourceError
from goowe_replay.schedule import Round


def paced(
    rounds: Iterable[Round],
    *,
    rate: float | None = None,
    speed: float | None = None,
    tick: float = 0.005,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], object] = time.sleep,
) -> Iterator[Round]:
    """The same records in small rounds, each let out when its last row is due.

    `rate` is rows a second. `speed` follows the rows' own times, that many times as fast as they happened;
    a time that runs backwards is due at once. With both, the slower one holds; with neither, nothing waits.
    A round covers `tick` seconds, or all that is due if the consumer has fallen behind.
    """
    if not rate and not speed:
        yield from rounds
        return
    started = first_time = None
    for whole in rounds:
        if not len(whole.rows):
            yield whole
            continue
        started = clock() if started is None else started
        due = whole.row_numbers / rate if rate else np.zeros(len(whole.rows))
        if speed:
            if whole.rows.times is None:
                raise SourceError("To keep the stream's own pace, name its times with --time-column.")
            first_time = whole.rows.times[0] if first_time is None else first_time
            due = np.maximum(due, np.maximum.accumulate(whole.rows.times - first_time) / (1000 * speed))
        start = 0
        while start < len(due):
            now = clock() - started
            stop = int(np.searchsorted(due, max(now, due[start] + tick), side="right"))
            if due[stop - 1] > now:
                sleep(float(due[stop - 1] - now))
            yield whole.slice(start, stop)
            start = stop

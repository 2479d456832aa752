"""Spreads a period's alerts over its rows: each gets what is left, over the rows that are still expected.

So a busy hour gets more than a quiet one, and a period gets its budget however many rows it has.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.native.jit import kernel
from goowe.storage.archive import Arrays, from_json_array, json_array
from goowe.storage.arrays import Saved
from goowe.task.join.clock import CLOCK, UNSET, follow, median_time
from goowe.values.budgets import AlertBudget

_SLICES = 24  # Of a period.
_TO_MONDAY = 3 * 86_400_000  # 1970 began on a Thursday.
_UNKNOWN = -1.0
_LEARNING_RATE = 0.4  # Of a slice's usual rows.
_KEPT = 0.6  # Of the comparison with the usual traffic, at the end of each slice.
_FEW = 8.0  # Rows. Fewer say little of how busy the period will be.

_PACE = np.dtype(
    [(name, "i8") for name in ("began", "slice", "rows", "slice_rows")]
    + [(name, "f8") for name in ("left", "recent_rows", "recent_usual", "usual_ahead", "unknown_ahead")]
)


class Pacing:
    def __init__(self, budget: AlertBudget) -> None:
        self._budget, self._usual = budget, np.full(_SLICES, _UNKNOWN)
        self.forget_time()

    def forget_time(self) -> None:
        """The next rows may be from any time. The usual traffic stays."""
        self._clock, self._pace = np.zeros(1, CLOCK), np.zeros(1, _PACE)
        self._clock["now"] = self._clock["before_leap"] = UNSET

    def allowances(self, times: NDArray[np.int64]) -> NDArray[np.float64]:
        """Take the next rows' times. Returns the part of an alert that each adds to what may be raised."""
        alerts, period = self._budget
        allowances = np.full(len(times), alerts)
        if period:
            _allow(self._clock, self._pace, self._usual, alerts, period, times + _TO_MONDAY, allowances)
        return allowances

    def rescale(self, budget: AlertBudget) -> Pacing:
        """For another budget, with what is known of the traffic if the period is the same."""
        if budget.period != self._budget.period:
            return Pacing(budget)
        self._pace["left"] *= budget.alerts / self._budget.alerts
        self._budget = budget
        return self

    def to_arrays(self) -> Arrays:
        named = [dict(zip(each.dtype.names or (), each.item(), strict=True)) for each in self._records]
        return {"about": json_array(named), "usual": self._usual}

    def load_arrays(self, arrays: Arrays) -> None:
        for record, named in zip(self._records, from_json_array(arrays["about"]), strict=True):
            record[0] = tuple(named[name] for name in record.dtype.names or ())
        self._usual = Saved(arrays).take("usual", np.float64, (_SLICES,), _UNKNOWN)

    @property
    def _records(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return self._clock, self._pace


@kernel(_nrt=False)
def _allow(
    clocks: NDArray[Any],
    paces: NDArray[Any],
    usual: NDArray[np.float64],
    alerts: float,
    period: int,
    times: NDArray[np.int64],
    allowances: NDArray[np.float64],
) -> None:
    clock, pace = clocks[0], paces[0]
    for row in range(len(times)):
        if clock["now"] == UNSET:
            for _ in range(4):
                median_time(clock, times[row])
        follow(clock, median_time(clock, times[row]), period, 0, 0)
        now = clock["now"]
        current = now * _SLICES // period
        if current != pace["slice"] or not pace["rows"]:
            _enter_slice(pace, usual, alerts, period, now)
        pace["rows"] += 1
        pace["slice_rows"] += 1
        allowances[row] = min(pace["left"] / (1.0 + _rows_to_come(pace, usual, period, now)), 1.0)
        pace["left"] -= allowances[row]


@kernel(_nrt=False)
def _enter_slice(pace: Any, usual: NDArray[np.float64], alerts: float, period: int, now: int) -> None:
    last, current = pace["slice"], now * _SLICES // period
    if not pace["rows"] or not 0 < current - last <= 2 * _SLICES:  # The start, or a break in the times.
        pace["began"], pace["rows"], pace["slice_rows"] = now, 0, 0
        pace["left"] = alerts * (1.0 - now % period / period)
    else:
        for ended in range(last, current):
            before, rows = usual[ended % _SLICES], pace["slice_rows"]
            if before != _UNKNOWN:
                pace["recent_rows"] = (pace["recent_rows"] + rows) * _KEPT
                pace["recent_usual"] = (pace["recent_usual"] + before) * _KEPT
            if ended * period >= pace["began"] * _SLICES:
                rate = 1.0 if before == _UNKNOWN else _LEARNING_RATE
                usual[ended % _SLICES] += rate * (rows - before)
            pace["slice_rows"] = 0
        if current // _SLICES != last // _SLICES:
            pace["left"] = alerts
    pace["slice"], pace["usual_ahead"], pace["unknown_ahead"] = current, 0.0, 0.0
    for later in range(current % _SLICES + 1, _SLICES):
        pace["usual_ahead"] += max(usual[later], 0.0)
        pace["unknown_ahead"] += usual[later] == _UNKNOWN


@kernel(_nrt=False)
def _rows_to_come(pace: Any, usual: NDArray[np.float64], period: int, now: int) -> float:
    """In this period: the usual traffic, scaled by how the latest slices compare with it."""
    seen, own = pace["slice_rows"], usual[pace["slice"] % _SLICES]
    rest = 1.0 - now * _SLICES % period / period
    mean = pace["rows"] / max((now - pace["began"]) * _SLICES / period, 0.001)
    if own == _UNKNOWN:
        return mean * (rest + pace["unknown_ahead"]) + pace["usual_ahead"]
    rows, expected = pace["recent_rows"] + _FEW, pace["recent_usual"] + _FEW
    scale = max(rows / expected, (rows + seen) / (expected + own))
    # Rows may all come at a slice's start, as where times are dates.
    in_slice = max(scale * own - seen, 0.25 * rest * seen)
    return in_slice + scale * pace["usual_ahead"] + mean * pace["unknown_ahead"]

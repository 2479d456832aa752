"""The two detectors behind all alerts. Each learns from its own past how much is too much.

A gauge takes a figure once a window, and opens when it stays far from its level. A surge takes each record,
and opens when bad ones pile up: it is a cumulative sum (Page's CUSUM).
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.native.structs import inlined, inner
from goowe.quality.alerts.alert import State

WINDOW = 200  # Rows or labels.
WARM_WINDOWS = 4
LEVEL_WINDOWS = 32  # A level is a mean over about this many, so it follows a slow drift.
STREAK = 3
UNBOUNDED = 1e9
RIGHT_ANGLE = math.pi / 2

_MARGIN = 2.0
_FADING = 1 - 1 / 512
_USUAL_EPISODES = 3
# A change that lasts for both of these is the new normal.
_LASTING_COUNT, _LASTING_MILLISECONDS = 20_000, 3_600_000
_SURGE_MEMORY = 5000


def record_type(whole: str, real: str = "", **parts: np.dtype[Any]) -> np.dtype[Any]:
    numbers = [(name, "i8") for name in whole.split()] + [(name, "f8") for name in real.split()]
    return np.dtype(numbers + list(parts.items()))


MOMENT = record_type("count time learned")  # The count is of the rows or labels that a watcher has seen.
GAUGE = record_type(
    "windows streak open accepted episodes opened_count opened_time learned learned_before",
    # `usual` is near the largest deviation of late. `held` is one that may yet prove the start of trouble.
    "level latest usual held",
)
SURGE = record_type("count open calm learned_before run run_bad", "level level_before sum")


@inlined()
def angle(share: float) -> float:
    """On this scale a share has the same noise whatever its size."""
    return math.asin(math.sqrt(min(max(share, 0.0), 1.0)))


@inlined()
def is_steady(gauge: Any) -> bool:
    return gauge.streak == 0 and gauge.open == 0


@inner()
def judge(gauge: Any, value: float, deviation: float, least: float, most: float, now: Any) -> bool:
    """Take a window's figure. Returns whether the gauge has opened or closed.

    No deviation under `least` is odd, and none can be over `most`.
    """
    youth = 1 + WARM_WINDOWS / max(1, gauge.windows)
    limit = youth * max(least, _MARGIN * gauge.usual)
    if gauge.usual < 0.6 * most:
        limit = min(limit, 0.9 * most)
    if gauge.open:
        gauge.latest = value
        gauge.streak = gauge.streak + 1 if deviation < 0.75 * limit else 0
        gauge.accepted = (
            gauge.streak == 0
            and now.count - gauge.opened_count >= _LASTING_COUNT
            and now.time - gauge.opened_time >= _LASTING_MILLISECONDS
        )
        if gauge.streak < STREAK and not gauge.accepted:
            return False
        gauge.episodes += 1
        if gauge.episodes >= _USUAL_EPISODES:
            gauge.usual, gauge.episodes = max(gauge.usual, gauge.held), 0
        if gauge.accepted:
            gauge.level, gauge.windows = value, 1
        gauge.open = gauge.streak = 0
        gauge.held = 0.0
        return True
    if gauge.windows >= WARM_WINDOWS and deviation > limit:
        gauge.streak += 1
        gauge.latest += (value - gauge.latest) / max(1, gauge.streak - 1)  # The first is only partly odd.
        gauge.held = min(deviation, limit)
        if gauge.streak < STREAK:
            return False
        gauge.open, gauge.streak, gauge.accepted, gauge.held = 1, 0, 0, min(deviation, most)
        gauge.opened_count, gauge.opened_time = now.count, now.time
        return True
    if gauge.held > gauge.usual:
        gauge.usual += (gauge.held - gauge.usual) / 2
    else:
        gauge.usual *= _FADING
    gauge.held, gauge.streak, gauge.latest = deviation if gauge.windows else 0.0, 0, value
    gauge.windows += 1
    gauge.level += (value - gauge.level) / min(gauge.windows, LEVEL_WINDOWS)
    gauge.learned_before, gauge.learned = gauge.learned, now.learned
    return False


@inlined()
def pile_up(surge: Any, bad: int, learned: int, slack: float, limit: float, hold: int) -> bool:
    """Take a record. Returns whether the surge has opened or closed.

    It grows while more than the share `slack` are bad, and closes `hold` records after it was at `limit`.
    """
    surge.count += 1
    if surge.sum == 0 and not surge.open:
        surge.run = surge.run_bad = 0
        surge.learned_before, surge.level_before = learned, surge.level
    surge.run += 1
    surge.run_bad += bad
    surge.sum = min(max(0.0, surge.sum + bad - slack), limit)
    surge.calm = 0 if bad > 0 and surge.sum == limit else surge.calm + 1
    if not surge.open:
        surge.level += (bad - surge.level) / min(surge.count, _SURGE_MEMORY)
        surge.open = surge.sum == limit
        return surge.open != 0
    if surge.calm >= hold:
        surge.open, surge.sum, surge.level = 0, 0.0, surge.level_before
    return surge.open == 0


def how_it_cleared(gauges: NDArray[Any]) -> State:
    return "accepted" if gauges["accepted"].any() else "ended"


def close(detectors: NDArray[Any]) -> None:
    """For a warm start, whose own records must show whatever is still wrong."""
    for name in {"open", "streak", "held", "sum", "learned", "learned_before"}.intersection(
        detectors.dtype.names or ()
    ):
        detectors[name] = 0


def restored(arrays: Mapping[str, NDArray[Any]], name: str, like: NDArray[Any], length: int) -> NDArray[Any]:
    """A stored array, which kernels can trust to have the layout of `like`."""
    array = arrays[name]
    if array.dtype != like.dtype or array.shape != (length, *like.shape[1:]):
        raise ValueError(f"the alerts' array {name} has the wrong layout")
    return array.copy()

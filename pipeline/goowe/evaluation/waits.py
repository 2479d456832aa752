"""How long a backtest's labels take to come, and so the join window that they need."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from goowe.task.settings import TaskSettings
from goowe_replay import Source
from goowe_replay.rows import NO_TIME
from goowe_replay.schedule import LabelDelay, Round

DEFAULT_WINDOW = TaskSettings().join_window
NO_LIMIT = 36_500 * 86_400_000


def fitting_window(source: Source, delay: LabelDelay, join: Mapping[str, Any]) -> int:
    """The window where none is given: the worker's, or a longer one if the labels need that."""
    roles = source.roles
    if delay.is_time:
        return max(DEFAULT_WINDOW, delay.amount)
    if join.get("default_label"):  # The window says when the default is learned, so it must close.
        return DEFAULT_WINDOW if roles.time else delay.amount
    return NO_LIMIT if roles.time and (delay.amount or roles.label_time or roles.due) else DEFAULT_WINDOW


def as_duration(milliseconds: int) -> str:
    """Rounded up, as --join-window takes it."""
    units = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000}
    unit, size = next(((unit, size) for unit, size in units.items() if milliseconds >= 2 * size), ("ms", 1))
    return f"{math.ceil(milliseconds / size)}{unit}"


class Waits:
    def __init__(self, delay: LabelDelay) -> None:
        self.longest = 0  # Milliseconds from a row to its label.
        self._delay = delay
        self._latest_times = np.empty(0, np.int64)

    def add(self, part: Round) -> None:
        rows, delay = part.rows, self._delay
        if rows.times is None or delay.is_time:
            self.longest = delay.amount
        elif delay.amount and len(rows):
            times = np.concatenate([self._latest_times, rows.times])
            earlier = np.maximum(np.arange(len(self._latest_times), len(times)) - delay.amount, 0)
            self.longest = max(self.longest, int((rows.times - times[earlier]).max()))
            self._latest_times = times[-delay.amount :]
        else:
            for ends in (rows.label_times, rows.due):
                if ends is not None:
                    self.longest = int((ends - rows.times).max(initial=self.longest, where=ends != NO_TIME))

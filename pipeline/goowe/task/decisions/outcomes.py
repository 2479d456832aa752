"""Counts the alerts and, as their labels are learned, those that were right."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.quality.decisions import COUNTS
from goowe.storage.archive import Arrays, from_json_array, json_array
from goowe.storage.arrays import Saved
from goowe.task.join import state


class Outcomes:
    def __init__(self, first_serial: int) -> None:
        """Rows before `first_serial` were served with no decision, and do not count."""
        self._first_serial = first_serial
        self._counts = np.zeros(len(COUNTS), np.int64)
        self._waiting = np.empty(0, np.int64)  # The serials of alerts that may yet get a label, ascending.

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(COUNTS, self._counts.tolist(), strict=True))

    def add(
        self, events: NDArray[Any], alerts: NDArray[np.int64], label: int | None, stops: list[int]
    ) -> list[dict[str, Any]]:
        """Take a step's events, the serials of its alerts, and the join's number for the alert class.

        Returns the counts as they were when each of `stops` rows of the step had been learned.
        """
        kinds, serials = events["kind"], events["serial"]
        waiting = np.concatenate([self._waiting, alerts]) if len(alerts) else self._waiting
        places = waiting.searchsorted(serials)
        is_alert = waiting.take(places, mode="clip") == serials if len(waiting) else serials < -1
        served, learned = kinds == state.PREDICT_ROW, (kinds == state.LEARN) | (kinds == state.LEARN_HELD)
        positive = learned & (serials >= self._first_serial) & (events["label"] == label)
        marks = np.stack([served, served & is_alert, learned & is_alert, positive & is_alert, positive])
        ends = (np.flatnonzero(learned)[np.array(stops) - 1] + 1).tolist() if stops else list[int]()
        counts, start = [], 0
        for end in [*ends, len(events)]:
            self._counts += marks[:, start:end].sum(axis=1)
            counts.append(self.counts)
            start = end
        settled = is_alert & (learned | (kinds == state.RELEASE_ROW) | (kinds == state.REPEATED_ROW))
        self._waiting = np.delete(waiting, places[settled]) if settled.any() else waiting
        return counts[:-1]

    def to_arrays(self) -> Arrays:
        about = self.counts | {"first_serial": self._first_serial}
        return {"about": json_array(about), "waiting": self._waiting}

    def load_arrays(self, arrays: Arrays) -> None:
        about = from_json_array(arrays["about"])
        self._first_serial, self._counts[:] = int(about["first_serial"]), [about[name] for name in COUNTS]
        self._waiting = Saved(arrays).take("waiting", np.int64, (None,), 0)

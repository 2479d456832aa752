"""The quality of predictions as they were served: over the latest labels, in total, and when it shifts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.learners.adwin import detectors_are_sound, find_shifts, new_detectors
from goowe.limits import MAX_CLASSES
from goowe.quality import tally
from goowe.quality.tally import ACTUAL, HITS, MEASURES, ROWS, TOTAL, WINDOW, Codes

Report = dict[str, Any]


class Quality:
    """Bounded in size, and the same bit for bit however the rows are cut into calls."""

    def __init__(self, window: int = 1000) -> None:
        if window < 1:
            raise GooweError(f"The metrics window must hold at least 1 label, not {window}.")
        self.window = window
        self.drifts = 0
        self._classes = 0
        self._tallies = np.zeros((2, tally.TALLY_SIZE), np.int64)
        self._entries = np.zeros((window, tally.ENTRY_SIZE), np.int32)
        self._detector = new_detectors(1)[0]

    @property
    def learned(self) -> int:
        return int(self._tallies[TOTAL, ROWS])

    def observe(
        self,
        labels: Codes,
        probabilities: NDArray[np.float32],
        predicted: Codes,
        majority: Codes,
        last: Codes,
        classes: Sequence[str],
    ) -> list[Report]:
        """Take labels in the order in which they are learned, each with what was served for its row.

        `predicted`, `majority` and `last` hold -1 where there was no answer. Returns a report for each
        shift in the error, and one for every `window` labels, as in schemas/metrics.avsc.
        """
        served = (labels, probabilities, predicted, majority, last)
        events: list[tuple[int, Report | None]] = [
            (at + 1, _drift(before, after, since))
            for at, before, after, since in find_shifts(self._detector, (labels != predicted).astype(float))
        ]
        self.drifts += len(events)
        first_report = self.window - self.learned % self.window
        events += [(stop, None) for stop in range(first_report, len(labels) + 1, self.window)]
        reports, start = [], 0
        for stop, drift in sorted(events, key=lambda event: event[0]):
            self._add(served, start, stop)
            reports.append(
                {
                    "event": "drift" if drift else "report",
                    "learned": self.learned,
                    "window": self.latest(classes),
                    "total": self.totals(classes),
                    "drift": drift,
                }
            )
            start = stop
        self._add(served, start, len(labels))
        return reports

    def totals(self, classes: Sequence[str]) -> Report:
        """The measures over all labels so far; None for one that is undefined."""
        return self._measures(TOTAL, classes)

    def latest(self, classes: Sequence[str]) -> Report:
        """The measures over the latest `window` labels."""
        return self._measures(WINDOW, classes)

    def _add(self, served: Any, start: int, stop: int) -> None:
        self._classes = max(self._classes, tally.add_rows(self._tallies, self._entries, served, start, stop))

    def _measures(self, span: int, classes: Sequence[str]) -> Report:
        counts = self._tallies[span]
        rarer = int(self._tallies[TOTAL, ACTUAL + 1] <= self._tallies[TOTAL, ACTUAL])
        record: Report = {"rows": int(counts[ROWS])}
        for name, value in zip(MEASURES, tally.measure(counts, self._classes, rarer), strict=True):
            record[name] = value if value == value else None
        record["positive_class"] = classes[rarer] if self._classes == 2 else None
        actual = counts[ACTUAL : ACTUAL + self._classes].tolist()
        hits = counts[HITS : HITS + self._classes].tolist()
        record["recall_by_class"] = {
            classes[code]: hits[code] / rows for code, rows in enumerate(actual) if rows
        }
        return record

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "counters": np.array([self._classes, self.drifts], np.int64),
            "tallies": self._tallies.copy(),
            "entries": self._entries.copy(),
            "detector": self._detector.copy(),
        }

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, own in self.to_arrays().items():
            if name not in arrays or (arrays[name].shape, arrays[name].dtype) != (own.shape, own.dtype):
                raise GooweError(f"The stored metrics ({name}) are damaged, or for another window length.")
        classes, drifts = arrays["counters"].tolist()
        if not (
            0 <= classes <= MAX_CLASSES
            and 0 <= arrays["tallies"][WINDOW, ROWS] == min(arrays["tallies"][TOTAL, ROWS], self.window)
            and tally.entries_are_sound(arrays["entries"])
            and detectors_are_sound(arrays["detector"])
        ):
            raise GooweError("The stored metrics are damaged.")
        self._classes, self.drifts = classes, drifts
        self._tallies = arrays["tallies"].copy()
        self._entries = arrays["entries"].copy()
        self._detector = arrays["detector"].copy()


def _drift(before: float, after: float, since: int) -> Report:
    direction = "rose" if after > before else "fell"
    return {"direction": direction, "error_before": before, "error_after": after, "rows_since": since}

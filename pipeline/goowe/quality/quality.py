"""The quality of predictions as they were served: over the latest labels, in total, and when it shifts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.learners.adwin import detectors_are_sound, find_shifts, new_detectors
from goowe.quality import tally
from goowe.quality.measures import Measures
from goowe.quality.tally import ACTUAL, CALLED, HITS, MEASURES, ROWS, TOTAL, UNSCORED, WINDOW, Codes
from goowe.storage.archive import Arrays, nest, under
from goowe.storage.arrays import Saved

Report = dict[str, Any]


class Quality:
    """Bounded in size, and the same bit for bit however the rows are cut into calls."""

    def __init__(self, window: int = 1000) -> None:
        if window < 1:
            raise GooweError(f"The metrics window must hold at least 1 label, not {window}.")
        self.window = window
        self.drifts = self.rises = self.recoveries = 0
        self._tallies = np.zeros((2, tally.TALLY_SIZE), np.int64)
        self._entries = np.zeros((window, len(tally.ENTRY_COLUMNS)), np.int32)
        self._detector = new_detectors(1)[0]

    @property
    def learned(self) -> int:
        return int(self._tallies[TOTAL, ROWS] + self._tallies[TOTAL, UNSCORED])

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

        `predicted`, `majority` and `last` hold -1 where there was no answer; see `add`. Returns a report for
        each shift in the error, and one for every `window` labels, as in schemas/metrics.avsc.
        """
        scored = majority >= 0
        served, places = (labels, probabilities, predicted, majority, last, scored), np.flatnonzero(scored)
        shifts = find_shifts(self._detector, (labels != predicted)[places].astype(float))
        events: list[tuple[int, Report | None]] = [
            (int(places[at]) + 1, _drift(before, after, since)) for at, before, after, since in shifts
        ]
        rises = sum(bool(after > before) for _, before, after, _ in shifts)
        self.drifts += len(events)
        self.rises += rises
        self.recoveries += len(events) - rises
        first_report = self.window - self.learned % self.window
        events += [(stop, None) for stop in range(first_report, len(labels) + 1, self.window)]
        reports, start = [], 0
        for stop, drift in sorted(events, key=lambda event: event[0]):
            tally.add_rows(self._tallies, self._entries, served, start, stop)
            reports.append(
                {
                    "event": "drift" if drift else "report",
                    "learned": self.learned,
                    "window": self.recent(classes).to_record(),
                    "total": self.total(classes).to_record(),
                    "drift": drift,
                }
            )
            start = stop
        tally.add_rows(self._tallies, self._entries, served, start, len(labels))
        return reports

    def add(
        self,
        labels: Codes,
        probabilities: NDArray[np.float32],
        predicted: Codes,
        majority: Codes,
        last: Codes,
    ) -> None:
        """Count rows, with no reports. One that the baselines could not answer yet is counted apart."""
        served = (labels, probabilities, predicted, majority, last, majority >= 0)
        tally.add_rows(self._tallies, self._entries, served, 0, len(labels))

    def total(self, classes: Sequence[str]) -> Measures:
        """The measures over all labels so far."""
        return self._measures(TOTAL, classes)

    def recent(self, classes: Sequence[str]) -> Measures:
        """The measures over the latest `window` labels."""
        return self._measures(WINDOW, classes)

    def renumber(self, new_codes: Codes) -> None:
        """Class `code` becomes `new_codes[code]`, or is forgotten where that is -1."""
        tally.renumber(self._tallies, self._entries, new_codes)

    def _measures(self, span: int, classes: Sequence[str]) -> Measures:
        counts, whole = self._tallies[span], self._tallies[TOTAL]
        spanned, rarer = tally.classes_spanned(whole), int(whole[ACTUAL + 1] <= whole[ACTUAL])
        values = zip(MEASURES, tally.measure(counts, spanned, rarer), strict=True)
        defined: dict[str, Any] = {name: value for name, value in values if value == value}
        measures = Measures(int(counts[ROWS]), unscored_rows=int(counts[UNSCORED]), **defined)
        if spanned == 2:
            measures.positive_class = classes[rarer]
        by_class = (counts[start : start + spanned].tolist() for start in (ACTUAL, CALLED, HITS))
        for name, actual, called, hits in zip(classes, *by_class, strict=False):
            if actual:
                measures.rows_by_class[name], measures.recall_by_class[name] = actual, hits / actual
            if called:
                measures.predictions_by_class[name], measures.precision_by_class[name] = called, hits / called
        return measures

    def to_arrays(self) -> Arrays:
        """The totals by name, and the window's entries from the oldest on."""
        totals = self._tallies[TOTAL].copy()
        spanned = tally.classes_spanned(totals)
        counts = {
            name: part[:spanned] if name.endswith("by_class") else part
            for name, part in tally.named_counts(totals).items()
        }
        held = int(self._tallies[WINDOW, ROWS] + self._tallies[WINDOW, UNSCORED])
        entries = self._entries[self._ring_places(held)]
        return {
            "drifts": np.array(self.drifts, np.int64),
            "rises": np.array(self.rises, np.int64),
            "recoveries": np.array(self.recoveries, np.int64),
            "detector": self._detector.copy(),
            **nest("total", counts),
            **nest("window", dict(zip(tally.ENTRY_COLUMNS, entries.T.copy(), strict=True))),
        }

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        saved, totals, window = Saved(arrays), Saved(under("total", arrays)), Saved(under("window", arrays))
        self.drifts, self.rises, self.recoveries = map(saved.count, ("drifts", "rises", "recoveries"))
        self._detector = saved.take("detector", np.float64, self._detector.shape)
        saved.require(detectors_are_sound(self._detector), "detector")
        self._tallies[:] = 0
        for name, part in tally.named_counts(self._tallies[TOTAL]).items():
            shape = (None,) if name.endswith("by_class") else part.shape
            stored = totals.take(name, np.int64, shape, -np.inf if name == "overconfidence" else 0)
            totals.require(len(stored) <= len(part), name)
            part[: len(stored)] = stored
        length = len(window.take("scored", np.int32, (None,)))
        columns = [
            window.take(name, np.int32, (length,), *ends) for name, ends in tally.ENTRY_COLUMNS.items()
        ]
        entries = np.column_stack(columns)[-self.window :]
        self._entries[self._ring_places(len(entries))] = entries
        tally.count_window(self._tallies, entries)

    def _ring_places(self, count: int) -> NDArray[np.int64]:
        """Where the latest `count` entries lie."""
        return np.arange(self.learned - count, self.learned) % self.window


def _drift(before: float, after: float, since: int) -> Report:
    direction = "rose" if after > before else "fell"
    return {"direction": direction, "error_before": before, "error_after": after, "rows_since": since}

"""The two alerts that a task cannot raise, as they need the wall clock or the broker's word; and the log."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from goowe.quality.alerts.alert import Alert
from goowe.quality.alerts.feeds import LEAST_SILENCE, SILENT_GAPS, silence_figures
from goowe.quality.quality import Report
from goowe.task.alerts import MOST_CLEARED
from goowe.task.task import Task

log = logging.getLogger(__name__)

_KINDS = ("input_stopped", "state_not_trimmed")
_LEAST_SILENCE_IF_NONE_OWED = 60_000


class WorkerAlerts:
    """They are committed in each journal entry's summary, and go on from the `last` of those."""

    def __init__(self, task: Task, last: Mapping[str, Any], clock: Callable[[], float] = time.time) -> None:
        self._task, self._clock = task, clock
        own, self._cleared = (
            [Alert(**each) for each in last.get(name, ()) if each["kind"] in _KINDS]
            for name in ("alerts", "cleared_alerts")
        )
        self._open = {alert.kind: alert for alert in own}
        self._raised = Counter(
            {kind: n for kind, n in last.get("alerts_raised", {}).items() if kind in _KINDS}
        )
        self._reports: list[Report] = []
        counts = task.join.counts
        self._rows, self._labels = counts["rows"], counts["labels"]
        self._record_seen_at = clock()
        self._label_seen_at = last.get("label_seen_at") or clock()

    @property
    def open(self) -> list[Alert]:
        return [*self._task.alerts.open, *self._open.values()]

    def review(self, trim_error: str | None) -> bool:
        """Call it after each step, and often between them. Returns whether there is news to commit."""
        now, counts, changed = self._clock(), self._task.join.counts, []
        if counts["labels"] != self._labels:
            self._label_seen_at = now
        if counts["labels"] != self._labels or self._labels_have_stopped():
            changed += self._clear("input_stopped", now)
        if (counts["rows"], counts["labels"]) != (self._rows, self._labels):
            self._rows, self._labels, self._record_seen_at = counts["rows"], counts["labels"], now
        elif "input_stopped" not in self._open:
            changed += self._check_silence(now, counts["rows_pending"] > 0)
        if trim_error is not None and "state_not_trimmed" not in self._open:
            message = (
                f"Old checkpoints cannot be deleted, so their topics grow: {trim_error.rstrip('.')}. "
                "Allow DeleteRecords on them."
            )
            changed += self._raise("state_not_trimmed", message, "trimmed", "growing", now)
        elif trim_error is None:
            changed += self._clear("state_not_trimmed", now)
        self._reports += [self._task.alerts.report(self._task.model, alert) for alert in changed]
        return bool(self._reports)

    def take_reports(self) -> list[Report]:
        """For the metrics topic."""
        reports, self._reports = self._reports, []
        return reports

    def _labels_have_stopped(self) -> bool:
        return any(alert.kind == "labels_stopped" for alert in self._task.alerts.open)

    def _check_silence(self, now: float, labels_are_owed: bool) -> list[Alert]:
        least = LEAST_SILENCE if labels_are_owed else _LEAST_SILENCE_IF_NONE_OWED
        gap, silence = self._task.alerts.feeds.longest_gap, 1000 * (now - self._label_seen_at)
        if gap is None or silence < SILENT_GAPS * gap or 1000 * (now - self._record_seen_at) < least:
            return []
        if self._labels_have_stopped():
            return []
        before, after = silence_figures(gap, silence)
        message = f"Labels have stopped: {after}, and no rows are coming either. They came with {before}."
        return self._raise("input_stopped", message, before, after, now)

    def _raise(self, kind: str, message: str, before: str, after: str, now: float) -> list[Alert]:
        learned = self._task.model.learned
        self._open[kind] = Alert(kind, [], message, before, after, learned, int(1000 * now), self._rows)
        self._raised[kind] += 1
        return [self._open[kind]]

    def _clear(self, kind: str, now: float) -> list[Alert]:
        if kind not in self._open:
            return []
        alert = self._open.pop(kind)._replace(state="ended", cleared_time=int(1000 * now))
        self._cleared = [alert, *self._cleared][: MOST_CLEARED // 2]
        return [alert]

    def added_to(self, summary: dict[str, Any]) -> dict[str, Any]:
        return summary | {
            "alerts": [alert._asdict() for alert in self.open],
            "cleared_alerts": summary["cleared_alerts"] + [alert._asdict() for alert in self._cleared],
            "alerts_raised": summary["alerts_raised"] | self._raised,
            "label_seen_at": self._label_seen_at,
        }


def log_alerts(number: int, alerts: Iterable[Mapping[str, Any]]) -> None:
    for alert in alerts:
        about = f"{alert['kind']} {alert['fields']!r}" if alert["fields"] else alert["kind"]
        if alert["state"] == "open":
            log.warning("Model %d: alert %s: %s", number, alert["kind"], alert["message"])
        elif alert["state"] == "ended":
            log.info("Model %d: the alert %s has cleared.", number, about)
        else:
            log.warning("Model %d: the alert %s has lasted, and is now taken as normal.", number, about)

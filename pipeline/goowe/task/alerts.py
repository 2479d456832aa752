"""A task's alerts: it shows each step to the watchers, and keeps the list of what is open."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.features.columns import Encoded
from goowe.model.model import Model
from goowe.quality.alerts.alert import Alert, Change, Raised
from goowe.quality.alerts.classes import ClassWatcher
from goowe.quality.alerts.feeds import FeedWatcher
from goowe.quality.alerts.fields import FieldWatcher
from goowe.quality.measures import Measures
from goowe.quality.quality import Report
from goowe.storage.archive import Arrays, from_json_array, json_array, nest, under
from goowe.storage.envelope import UnreadableError
from goowe.task.causes import cause_kind
from goowe.task.inputs import MergedBatch
from goowe.task.join import state
from goowe.task.join.join import Paired

MOST_CLEARED = 10


class Alerts:
    """A step calls `begin`, then `predicted` and `scored` as it goes, and `finish`."""

    def __init__(self, model: Model) -> None:
        self.open: list[Alert] = []
        self.cleared: list[Alert] = []  # The latest first.
        self.raised: Counter[str] = Counter()
        self.fields, self.classes, self.feeds = FieldWatcher(), ClassWatcher(), FeedWatcher()
        self.fields.adopt(model.columns)
        nothing = Measures(0).to_record()
        self._report = {"learned": model.learned, "window": nothing, "total": nothing}  # The latest.
        self._rows = 0

    def begin(
        self,
        model: Model,
        batch: MergedBatch,
        encoded: Encoded,
        paired: Paired,
        scored: int,
        paused: bool = False,
    ) -> None:
        """`scored` is the count of labels scored so far, which goes on while learning is paused."""
        order, kinds, arrivals = batch.order, paired.events["kind"], paired.events["arrival"]
        size, row_arrivals = len(order), np.flatnonzero(~order)
        times = self._times = np.empty(size, np.int64)
        times[row_arrivals], times[order] = batch.features.decoded.times, batch.labels.decoded.times
        lessons = np.bincount(arrivals[(kinds == state.LEARN) | (kinds == state.LEARN_HELD)], minlength=size)
        self._scored = scored + lessons.cumsum()
        learned = self._learned = (self._scored - lessons - scored) * (not paused) + model.learned
        self._order = order

        joined = np.bincount(arrivals[kinds == state.RELEASE_LABEL], minlength=size)
        if faults := batch.labels.decoded.faults:  # They are dead letters, and say nothing of the join.
            joined[np.flatnonzero(order)[list(faults)]] = 1
        refused = np.bincount(np.array(paired.refused_at, np.int64), minlength=size)

        def cause_at(arrival: int) -> str:
            return cause_kind(paired.dead_letters[bisect_right(paired.refused_at, arrival) - 1].cause)

        good, features = paired.good, batch.features.decoded
        self._changes: list[Change] = [
            *self.fields.observe(
                features, encoded.column_of, good, row_arrivals[good], times, learned, model.options
            ),
            *self.feeds.observe(order, joined, refused, times, learned, cause_at),
        ]
        self._score_changes: list[Change] = []

    def predicted(self, model: Model, arrivals: NDArray[np.int32], scores: NDArray[np.float64]) -> None:
        self.classes.follow(model.class_ids, model.classes)
        given = np.ascontiguousarray(scores), arrivals.astype(np.int64), self._times, self._learned
        self._score_changes += self.classes.observe_scores(*given)

    def scored(
        self, model: Model, arrivals: NDArray[np.int32], codes: NDArray[np.int32], scores: NDArray[np.float32]
    ) -> None:
        """Take labels, each with the scores that its row was served."""
        self.classes.follow(model.class_ids, model.classes)
        given = codes, scores, arrivals.astype(np.int64), self._times, self._learned
        self._changes += self.classes.observe_labels(*given)

    def finish(self, model: Model, reports: list[Report]) -> list[Report]:
        """The step's reports of quality, with one among them for each alert that was raised or cleared."""
        self.classes.follow(model.class_ids, model.classes)
        merged, taken = [], 0
        for change in sorted(self._changes + self._score_changes, key=lambda change: change.arrival):
            while taken < len(reports) and _scored_by(reports[taken]) <= self._scored[change.arrival]:
                merged.append(self._note(reports[taken]))
                taken += 1
            merged.append(self.report(model, self._apply(change)))
        self._rows += len(self._order) - int(np.count_nonzero(self._order))
        return merged + [self._note(report) for report in reports[taken:]]

    def _note(self, report: Report) -> Report:
        self._report = {name: report[name] for name in self._report}
        return report | {"alert": None}

    def report(self, model: Model, alert: Alert) -> Report:
        """A record for the metrics topic. It repeats the latest measures, which every record there has."""
        own = {"event": "alert", "learner": model.name, "drift": None, "join": {}, "alert": alert._asdict()}
        return self._report | own

    def _apply(self, change: Change) -> Alert:
        time = self._times.item(change.arrival)
        if isinstance(change, Raised):
            rows = self._rows + int(np.count_nonzero(~self._order[: change.arrival + 1]))
            self.open.append(alert := change.alert._replace(time=time, rows=rows))
            self.raised[alert.kind] += 1
            return alert
        alert = next(each for each in self.open if (each.kind, each.fields) == (change.kind, change.fields))
        self.open.remove(alert)
        alert = alert._replace(state=change.state, cleared_time=time)
        self.cleared = [alert, *self.cleared][:MOST_CLEARED]
        return alert

    def summary(self) -> dict[str, Any]:
        """Its part of a `Summary`."""
        return {
            "alerts": self.open.copy(),
            "cleared_alerts": self.cleared,
            "alerts_raised": dict(self.raised),
            "fields": len(self.fields),
            "profiles": self.fields.profiles(),
            "class_profiles": self.classes.profiles(),
        }

    def profile_arrays(self) -> Arrays:
        """What a model's file holds for `carry_over`."""
        return nest("alerts/fields", self.fields.to_arrays()) | nest(
            "alerts/classes", self.classes.to_arrays()
        )

    def to_arrays(self) -> Arrays:
        about = {
            "open": [alert._asdict() for alert in self.open],
            "cleared": [alert._asdict() for alert in self.cleared],
            "raised": self.raised,
            "report": self._report,
            "rows": self._rows,
        }
        return {
            "about": json_array(about),
            **nest("fields", self.fields.to_arrays()),
            **nest("classes", self.classes.to_arrays()),
            **nest("feeds", self.feeds.to_arrays()),
        }

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """With no arrays, as from version 1, the profiles start from what the model knows."""
        if not arrays:
            return
        about = from_json_array(arrays["about"])
        self.open, self.cleared = ([Alert(**each) for each in about[name]] for name in ("open", "cleared"))
        self.raised, self._report, self._rows = Counter(about["raised"]), about["report"], about["rows"]
        self.fields.load_arrays(under("fields", arrays))
        self.classes.load_arrays(under("classes", arrays))
        self.feeds.load_arrays(under("feeds", arrays))

    def carry_over(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Take a saved model's profiles, so that live records are held against its history from the start.

        Its alerts stay behind, and so does the rhythm of its feeds.
        """
        for name, watcher in ("fields", self.fields), ("classes", self.classes):
            if part := under(f"alerts/{name}", arrays):
                try:
                    watcher.load_arrays(part)
                except (KeyError, TypeError, ValueError) as error:
                    raise UnreadableError(f"does not hold sound profiles: {error!r}") from error
                watcher.carry_over()


def _scored_by(report: Report) -> int:
    return report["total"]["rows"] + report["total"]["unscored_rows"]

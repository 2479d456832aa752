"""One learner on one source, as `evaluate` and `compare` both run it."""

import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from goowe.errors import GooweError
from goowe.evaluation.prequential import Evaluation, Progress
from goowe.evaluation.survey import spec_of
from goowe.evaluation.waits import NO_LIMIT, Waits, as_duration, fitting_window
from goowe.model.model import Model
from goowe.task.inputs import LABELS
from goowe.task.settings import TaskSettings
from goowe.task.warmup import warm_up_decisions
from goowe_replay import Source
from goowe_replay.schedule import LabelDelay, Round

# The share of the labels that may be lost to the window: to the default one, and to one that the user chose.
_MOST_LOST, _MOST_LOST_BY_CHOICE = 0.01, 0.5
_MOST_ALERTS = 100


class TimedModel(Model):
    """Adds up the time that it takes to predict and learn."""

    seconds = cpu_seconds = 0.0

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        started, cpu = time.perf_counter(), time.thread_time()
        output = super().run(*arguments, **keywords)
        self.seconds += time.perf_counter() - started
        self.cpu_seconds += time.thread_time() - cpu
        return output


class Backtest(Evaluation):
    """`join` has those of the task's settings that the user gave."""

    def __init__(
        self,
        source: Source,
        learner: str,
        settings: Mapping[str, Any],
        label_delay: int | LabelDelay,
        join: Mapping[str, Any],
    ) -> None:
        delay = LabelDelay.of(label_delay)
        self.model = TimedModel(learner, settings, spec_of(source))
        chosen = {"join_window": fitting_window(source, delay, join), **join}
        super().__init__(self.model, TaskSettings(weights_every=0, **chosen))
        if "alert_class" in join or "explain" in join:
            warm_up_decisions(self.model, self.task.settings.explain != "none")
        self._window_given = "join_window" in join
        self._waits = Waits(delay)
        self._refused_labels = self._late_labels = self._error_rises = 0
        self._alerts: list[dict[str, Any]] = []

    def run(self, rounds: Iterable[Round]) -> Iterator[Progress]:
        for part in rounds:
            self._waits.add(part)
            for progress in super().run([part]):
                causes = [letter.cause for letter in progress.output.dead_letters if letter.side == LABELS]
                self._refused_labels += len(causes)
                self._late_labels += sum("--join-window" in cause for cause in causes)
                drifts = (report["drift"] for report in progress.output.metrics)
                self._error_rises += sum(drift["direction"] == "rose" for drift in drifts if drift)
                for alert in filter(None, (report["alert"] for report in progress.output.metrics)):
                    self._note(alert)
                yield progress

    def _note(self, alert: dict[str, Any]) -> None:
        """Each alert is listed once, in its latest state."""
        if alert["state"] == "open" and len(self._alerts) < _MOST_ALERTS:
            self._alerts.append(alert)
        as_raised = alert | {"state": "open", "cleared_time": None}
        self._alerts = [alert if each == as_raised else each for each in self._alerts]

    def save(self, path: Path) -> None:
        """Rows without keys of their own can get no live label, so they are left out."""
        if self.model.options.key_column:
            self.task.save(path)
        else:
            self.model.save(path, self.task.alerts.profile_arrays())

    def summary(self) -> dict[str, Any]:
        """Raises GooweError where the figures would mislead, as the window has cost too many labels."""
        counts, window, model = self.task.join.counts, self.task.settings.join_window, self.model
        # Every label follows its row, so one that still waits has missed it.
        late = self._late_labels + counts["labels_waiting"]
        if late > self.labels_sent * (_MOST_LOST_BY_CHOICE if self._window_given else _MOST_LOST):
            raise GooweError(
                f"{late:,} of {self.labels_sent:,} labels came after the join window of "
                f"{as_duration(window)} had closed, and were lost. "
                f"They need --join-window {as_duration(self._waits.longest)}."
            )
        measures = self.measures().to_record()
        return {
            "learner": model.name,
            "settings": model.learner.settings,
            "rows": self.rows,
            "learned": counts["learned"],
            "scored_rows": measures.pop("rows"),
            **measures,
            "decisions": self.decisions(),
            "drifts": self.task.quality.drifts,
            "error_rises": self._error_rises,
            "alerts": self._alerts,
            "alerts_raised": self.task.alerts.raised.total(),
            "refused_labels": self._refused_labels + counts["labels_waiting"],
            "late_labels": late,
            "pending_rows": counts["rows_pending"],
            "join_window_ms": None if window == NO_LIMIT else window,
            "longest_wait_ms": self._waits.longest,
            "sooner_class": self.task.summary().sooner_class,
            "features": len(model.columns.names),
            "classes": len(model.classes),
            "model_bytes": model.learner.nbytes,
            "learner_seconds": model.seconds,
            "rows_per_second": self.rows / model.seconds if model.seconds else None,
        }

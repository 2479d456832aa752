"""What the demo has seen so far on the metrics, weights and alerts topics."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from goowe.values.printing import printable
from goowe_replay.schedule import LabelDelay

_WEIGHTS_KEPT = 200
_ALERTS_KEPT = 5


@dataclass
class Story:
    learner: str
    source: str
    seed: int
    label_delay: int | LabelDelay
    rows: int | None
    labels_have_times: bool = False
    dashboard: str = ""
    broker: str = ""
    sent: int = 0
    latest: dict[str, Any] | None = None
    decisions: dict[str, Any] | None = None
    # By labels learned: the latest accuracy or, where rows are flagged, the latest recall of the alerts.
    curve: list[tuple[int, float]] = field(default_factory=list)
    alerts: deque[tuple[str, dict[str, Any]]] = field(default_factory=lambda: deque(maxlen=_ALERTS_KEPT))
    drifts: list[int] = field(default_factory=list)
    members: list[dict[str, Any]] = field(default_factory=list)
    past_weights: deque[dict[int, float]] = field(default_factory=lambda: deque(maxlen=_WEIGHTS_KEPT))

    @property
    def title(self) -> str:
        labels = "labels at their own times" if self.labels_have_times else f"label delay {self.label_delay}"
        return f"{self.learner} on {printable(self.source)}, seed {self.seed}, {labels}"

    def add_metrics(self, record: dict[str, Any]) -> None:
        self.latest = record
        if record["drift"] and record["drift"]["error_after"] > record["drift"]["error_before"]:
            self.drifts.append(record["learned"])
        if record["event"] != "report":
            return
        if not (decisions := record["decisions"]) or not decisions["alert_class"]:
            self.curve.append((record["learned"], record["window"]["accuracy"]))
            return
        before, self.decisions = self.decisions or {"true_alerts": 0, "positives": 0}, decisions
        if positives := decisions["positives"] - before["positives"]:
            caught = decisions["true_alerts"] - before["true_alerts"]
            self.curve.append((record["learned"], caught / positives))

    def add_weights(self, record: dict[str, Any]) -> None:
        self.members = record["members"]
        self.past_weights.append({member["id"]: member["weight"] for member in self.members})

"""What the demo has seen so far on the metrics and weights topics."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from goowe_replay.schedule import LabelDelay

_WEIGHTS_KEPT = 200


@dataclass
class Story:
    learner: str
    source: str
    seed: int
    label_delay: int | LabelDelay
    rows: int | None
    dashboard: str = ""
    broker: str = ""
    sent: int = 0
    latest: dict[str, Any] | None = None
    accuracies: list[tuple[int, float]] = field(default_factory=list)  # By labels learned.
    drifts: list[int] = field(default_factory=list)
    members: list[dict[str, Any]] = field(default_factory=list)
    past_weights: deque[dict[int, float]] = field(default_factory=lambda: deque(maxlen=_WEIGHTS_KEPT))

    @property
    def title(self) -> str:
        source = "".join(letter if letter.isprintable() else "?" for letter in self.source)
        return f"{self.learner} on {source}, seed {self.seed}, label delay {self.label_delay}"

    def add_metrics(self, record: dict[str, Any]) -> None:
        self.latest = record
        if record["drift"] and record["drift"]["error_after"] > record["drift"]["error_before"]:
            self.drifts.append(record["learned"])
        if record["event"] == "report":
            self.accuracies.append((record["learned"], record["window"]["accuracy"]))

    def add_weights(self, record: dict[str, Any]) -> None:
        self.members = record["members"]
        self.past_weights.append({member["id"]: member["weight"] for member in self.members})

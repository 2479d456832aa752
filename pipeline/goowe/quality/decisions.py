"""How the alerts have gone, and which fields have mattered."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

COUNTS = ("rows", "alerts", "labelled_alerts", "true_alerts", "positives")


@dataclass
class DecisionMeasures:
    """The counts are of the rows served since the alert class was set."""

    alert_class: str | None = None  # None where rows are only explained.
    budget: str | None = None
    threshold: float | None = None
    rows: int = 0
    alerts: int = 0
    labelled_alerts: int = 0
    true_alerts: int = 0
    positives: int = 0  # Labelled rows of the alert class, alerts or not.
    importance: dict[str, float] = field(default_factory=dict)  # Shares of the effects, the largest first.

    @property
    def precision(self) -> float | None:
        return self.true_alerts / self.labelled_alerts if self.labelled_alerts else None

    @property
    def recall(self) -> float | None:
        return self.true_alerts / self.positives if self.positives else None

    def to_record(self) -> dict[str, Any]:
        return vars(self) | {"precision": self.precision, "recall": self.recall}

    def to_report(self) -> dict[str, Any]:
        """As `Decisions` in schemas/metrics.avsc has it."""
        return {name: getattr(self, name) for name in ("alert_class", *COUNTS, "precision", "recall")}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> DecisionMeasures:
        measures = cls(**{own.name: record[own.name] for own in fields(cls)})
        measures.importance = dict(Counter(measures.importance).most_common())
        return measures

    @classmethod
    def pooled(cls, parts: Sequence[DecisionMeasures | None]) -> DecisionMeasures | None:
        """Several models' rows as one. Each has a threshold of its own, so the whole has none."""
        some = [part for part in parts if part]
        if len(some) < 2:
            return some[0] if some else None
        counts: dict[str, Any] = {name: sum(getattr(part, name) for part in some) for name in COUNTS}
        shares, explained = Counter[str](), sum(bool(part.importance) for part in some)
        for part in some:
            shares.update({name: share / explained for name, share in part.importance.items()})
        first = some[0]
        threshold = None if first.budget else first.threshold
        return cls(
            first.alert_class, first.budget, threshold, **counts, importance=dict(shares.most_common())
        )

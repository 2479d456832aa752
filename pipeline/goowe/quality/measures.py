"""The measures over some served predictions, as `Measures` in schemas/metrics.avsc has them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# These are means over the rows, so that several models' figures can be pooled exactly.
_MEANS = ("accuracy", "log_loss", "majority_accuracy", "last_label_accuracy")


@dataclass
class Measures:
    """All are over the same `rows`. A measure is None where it is undefined."""

    rows: int = 0
    accuracy: float | None = None
    kappa: float | None = None
    temporal_kappa: float | None = None
    precision: float | None = None
    recall: float | None = None
    f_measure: float | None = None
    g_mean: float | None = None
    log_loss: float | None = None
    calibration_error: float | None = None
    roc_auc: float | None = None
    pr_auc: float | None = None
    majority_accuracy: float | None = None
    last_label_accuracy: float | None = None
    positive_class: str | None = None
    recall_by_class: dict[str, float] = field(default_factory=dict)
    precision_by_class: dict[str, float] = field(default_factory=dict)
    rows_by_class: dict[str, int] = field(default_factory=dict)
    predictions_by_class: dict[str, int] = field(default_factory=dict)
    unscored_rows: int = 0  # Served before the first label, when there was nothing to answer with.

    @property
    def rare_class(self) -> str | None:
        """The positive one of two classes, or else the class with the fewest rows."""
        if self.positive_class is not None or len(self.rows_by_class) < 2:
            return self.positive_class
        return min(self.rows_by_class, key=self.rows_by_class.__getitem__)

    @property
    def rare_precision(self) -> float | None:
        return self.precision_by_class.get(self.rare_class or "")

    @property
    def rare_recall(self) -> float | None:
        return self.recall_by_class.get(self.rare_class or "")

    def to_record(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Measures:
        return cls(**record)

    @classmethod
    def pooled(cls, parts: Sequence[Measures]) -> Measures:
        """Several models' rows as one. Measures that do not follow from the parts' own are None."""
        if len(parts) == 1:
            return parts[0]
        whole = cls(sum(part.rows for part in parts), unscored_rows=sum(part.unscored_rows for part in parts))
        if whole.rows:
            for name in _MEANS:
                total = sum(getattr(part, name) * part.rows for part in parts if part.rows)
                setattr(whole, name, total / whole.rows)
        whole.rows_by_class = _summed(part.rows_by_class for part in parts)
        whole.predictions_by_class = _summed(part.predictions_by_class for part in parts)
        hits = _summed(
            {name: round(part.recall_by_class[name] * rows) for name, rows in part.rows_by_class.items()}
            for part in parts
        )
        whole.recall_by_class = _shares(hits, whole.rows_by_class)
        whole.precision_by_class = _shares(hits, whole.predictions_by_class)
        if len(whole.rows_by_class) == 2:
            whole.positive_class = whole.rare_class
        return whole


def _summed(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: dict[str, int] = {}
    for each in counts:
        for name, count in each.items():
            total[name] = total.get(name, 0) + count
    return total


def _shares(hits: Mapping[str, int], counts: Mapping[str, int]) -> dict[str, float]:
    return {name: hits.get(name, 0) / count for name, count in counts.items()}

"""A backtest's alerts, judged like its other measures by the source's own labels; and its fields' weight."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.evaluation.survey import abridged
from goowe.model.reasons import code_among
from goowe.quality.decisions import DecisionMeasures
from goowe.task.settings import TaskSettings
from goowe.values import quote
from goowe.values.budgets import AlertBudget

_FIELDS_SHOWN, _LEAST_SHARE = 8, 0.01


def check_budget(settings: TaskSettings, has_times: bool) -> None:
    if settings.alert_budget and AlertBudget.parse(settings.alert_budget).period and not has_times:
        raise GooweError(
            f"--alert-budget {settings.alert_budget} goes by the rows' times, and these have none. "
            "Name them with --time-column, or give a share of the rows, such as 1%."
        )


class AlertTally:
    def __init__(self) -> None:
        self._labelled_alerts = self._true_alerts = self._positives = 0

    def add(self, alerts: NDArray[np.bool_], truth: NDArray[np.int32], code: int) -> None:
        """`truth` is -1 for a row with no label, and `code` is the alert class's, or -1."""
        positive = (truth == code) & (truth >= 0)
        self._labelled_alerts += int(np.count_nonzero(alerts & (truth >= 0)))
        self._true_alerts += int(np.count_nonzero(alerts & positive))
        self._positives += int(np.count_nonzero(positive))

    def to_record(self, served: DecisionMeasures, classes: list[str]) -> dict[str, Any]:
        if served.alert_class and code_among(served.alert_class, classes) < 0:
            some = ", ".join(map(quote, classes[:10]))
            raise GooweError(f"No row has the --alert-class {quote(served.alert_class)}. Classes are {some}.")
        counts = {"labelled_alerts": self._labelled_alerts, "true_alerts": self._true_alerts}
        return replace(served, positives=self._positives, **counts).to_record()  # type: ignore[arg-type]


def decision_facts(record: Mapping[str, Any] | None) -> list[tuple[str, float | str | None, str]]:
    """Lines of the summary, each a title, a value and its format."""
    if record is None:
        return []
    measures, facts = DecisionMeasures.from_record(record), list[tuple[str, float | str | None, str]]()
    if measures.alert_class:
        share = measures.alerts / max(measures.rows, 1)
        facts += [
            (
                "Alerts",
                f"{measures.alerts:,} of class {abridged(measures.alert_class)} ({share:.2%} of the rows)",
                "",
            ),
            ("  their precision", measures.precision, ".2%"),
            ("  their recall", measures.recall, ".2%"),
            ("  the last threshold", measures.threshold if measures.budget else None, ".4g"),
        ]
    title = "Fields that matter"
    for name, share in list(measures.importance.items())[:_FIELDS_SHOWN]:
        if share >= _LEAST_SHARE:
            facts.append((title, f"{share:<4.0%} {abridged(name)}", ""))
            title = ""
    return facts

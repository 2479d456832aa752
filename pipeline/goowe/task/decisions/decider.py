"""Which rows are alerts of one class, and how those have gone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.learners.watching import Trigger
from goowe.model.reasons import code_among
from goowe.native.structs import address_of
from goowe.quality.decisions import DecisionMeasures
from goowe.records.decode import NO_TIME, Decoded
from goowe.storage.archive import Arrays, from_json_array, json_array, nest, under
from goowe.storage.arrays import NO_FEATURES, Saved
from goowe.task.decisions.outcomes import Outcomes
from goowe.task.decisions.pacing import Pacing
from goowe.task.decisions.threshold import Threshold, decide, decide_all
from goowe.values import quote
from goowe.values.budgets import AlertBudget

# The alerts over which the threshold is judged: a period's, but at least the first, or else the second.
_LEAST_HORIZON, _HORIZON_OF_A_SHARE = 16.0, 100.0


class Decider:
    def __init__(self, alert_class: str, first_serial: int) -> None:
        self.alert_class = alert_class
        self.threshold, self.outcomes = Threshold(), Outcomes(first_serial)
        self._pacing: Pacing | None = None
        self._rule: tuple[str, float | None, int] = "", None, 1

    def set_rule(self, budget: str, fixed: float | None, models: int) -> None:
        """What is known of the scores and the traffic stays, where it still holds."""
        if (budget, fixed, models) == self._rule:
            return
        self._rule = budget, fixed, models
        if fixed is not None:
            self._pacing, self.threshold = None, Threshold()
            self.threshold.fixed = fixed
            return
        own = AlertBudget.parse(budget)
        own = own._replace(alerts=own.alerts / models) if own.period else own
        self._pacing = self._pacing.rescale(own) if self._pacing else Pacing(own)
        self.threshold.fixed, self.threshold.debt = -1.0, 0.0
        self.threshold.horizon = max(own.alerts, _LEAST_HORIZON) if own.period else _HORIZON_OF_A_SHARE

    def begin(self, features: Decoded, rows: NDArray[np.int64]) -> None:
        """Make ready to decide on these rows, in order."""
        times = np.where(features.event_times == NO_TIME, features.times, features.event_times)[rows]
        self.threshold.begin(self._pacing.allowances(times) if self._pacing else None, len(rows))

    def trigger(self, always: bool) -> Trigger:
        """In place of `decide`: it decides on each row inside the learner's own loop."""
        return Trigger(always, address_of(decide), address_of(self.threshold))

    def decide(self, classes: Sequence[str], probabilities: NDArray[np.float64], known: NDArray[Any]) -> None:
        """On the next rows, of which each knew only the first `known` classes."""
        scores = np.full(len(known), np.nan)
        if 0 <= (code := code_among(self.alert_class, classes)) < probabilities.shape[1]:
            np.copyto(scores, probabilities[:, code], where=code < known)
        decide_all(self.threshold, scores)

    @property
    def alerts(self) -> NDArray[np.bool_]:
        """For the rows in hand."""
        return self.threshold.flags > 0

    def measures(self) -> DecisionMeasures:
        counts: dict[str, Any] = self.outcomes.counts
        return DecisionMeasures(self.alert_class, self._rule[0] or None, self.threshold.score, **counts)

    def misfits(self, classes: Sequence[str]) -> list[str]:
        if len(classes) < 2 or code_among(self.alert_class, classes) >= 0:
            return []
        some = ", ".join(map(quote, classes[:5]))
        name = quote(self.alert_class)
        return [f"There are no alerts, as the --alert-class {name} has had no label. Classes are {some}."]

    def carry_over(self, first_serial: int) -> None:
        self.outcomes = Outcomes(first_serial)
        if self._pacing:
            self._pacing.forget_time()

    def to_arrays(self) -> Arrays:
        return {
            "about": json_array({"alert_class": self.alert_class, "rule": self._rule}),
            **nest("threshold", self.threshold.to_arrays()),
            **nest("outcomes", self.outcomes.to_arrays()),
            **nest("pacing", self._pacing.to_arrays() if self._pacing else {}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Decider:
        about = from_json_array(arrays["about"])
        decider = cls(about["alert_class"], 0)
        decider.set_rule(*about["rule"])
        decider.threshold.load(Saved(under("threshold", arrays)), NO_FEATURES, 0)
        decider.outcomes.load_arrays(under("outcomes", arrays))
        if decider._pacing:
            decider._pacing.load_arrays(under("pacing", arrays))
        return decider

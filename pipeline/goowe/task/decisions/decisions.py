"""What a task adds to its scores, if it is told to: alerts and reasons."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.features.columns import Encoded
from goowe.learners.watching import Trigger
from goowe.model.model import Model
from goowe.model.reasons import Explainer, Reason, code_among
from goowe.quality.baselines import PREDICTED
from goowe.quality.decisions import DecisionMeasures
from goowe.records.decode import Decoded
from goowe.storage.archive import Arrays, from_json_array, json_array, nest, under
from goowe.task.decisions.importance import Importance
from goowe.task.inputs import Output
from goowe.task.join.join import Paired
from goowe.task.settings import TaskSettings

if TYPE_CHECKING:
    from goowe.task.decisions.decider import Decider

_MOST_WORK = {"all": 1 << 22, "alerts": 1 << 26}  # Of a step, in cells of the rows that are tried.


def most_rows(explain: str, width: int) -> int | None:
    """For a step to end well within a transaction's time, even if every row is explained."""
    return max(_MOST_WORK[explain] // (width * width + 4096), 1) if explain in _MOST_WORK else None


class Answers(NamedTuple):
    """For rows outside the stream: what each would get if it were the next record."""

    classes: list[str]
    probabilities: NDArray[np.float64]
    predicted: NDArray[np.int32]  # -1 before the first label.
    learned: int
    alerts: NDArray[np.bool_]
    reasons: list[list[Reason]]

    def records(self) -> list[dict[str, Any]]:
        rows = self.predicted.tolist(), self.probabilities.tolist(), self.alerts.tolist(), self.reasons
        return [
            {
                "label": self.classes[predicted] if predicted >= 0 else None,
                "probabilities": dict(zip(self.classes, shares, strict=False)),
                "learned": self.learned,
                "alert": alert,
                "reasons": reasons,
            }
            for predicted, shares, alert, reasons in zip(*rows, strict=True)
        ]


class Decisions:
    def __init__(self) -> None:
        self._decider: Decider | None = None
        self._importance, self._explain = Importance(), "none"

    def following(self, settings: TaskSettings, next_serial: int) -> Decisions:
        """Bring itself into line with the settings, which may have changed since the last step."""
        self._explain = settings.explain
        if settings.alert_class != (self._decider.alert_class if self._decider else ""):
            self._decider = (
                _decider_class()(settings.alert_class, next_serial) if settings.alert_class else None
            )
            self._importance = Importance()
        if self._decider:
            self._decider.set_rule(settings.alert_budget, settings.alert_threshold, settings.models)
        return self

    def _explainer(self, model: Model) -> Explainer | None:
        decider, always = self._decider, self._explain == "all"
        if decider and self._explain != "none":
            return Explainer(model.options, decider.trigger(always), decider.alert_class)
        return Explainer(model.options, Trigger(always)) if always else None

    def begin(self, model: Model, features: Decoded, encoded: Encoded, paired: Paired) -> Explainer | None:
        """Before a step's rows are served. The learner is to be run with the explainer."""
        if self._decider:
            self._decider.begin(features, paired.good)
        if explainer := self._explainer(model):
            explainer.begin(features, encoded)
        return explainer

    def finish(
        self,
        output: Output,
        explainer: Explainer | None,
        paired: Paired,
        labels: Mapping[int, str],
        scored: int,
    ) -> Output:
        """`labels` are the join's, by number, and `scored` is the count of labels before the step."""
        if explainer:
            output = output._replace(reasons=explainer.reasons)
            for sizes in explainer.weighed:
                self._importance.add(sizes)
        if not (decider := self._decider):
            return output
        for classes, part in () if explainer else output.parts():
            decider.decide(classes, part.probabilities, part.known_classes)
        alerts, code = decider.alerts, code_among(decider.alert_class, list(labels.values()))
        stops = [report["learned"] - scored for report in output.metrics]
        serials, label = paired.rows["serial"][alerts], list(labels)[code] if code >= 0 else None
        for report, counts in zip(
            output.metrics, decider.outcomes.add(paired.events, serials, label, stops), strict=True
        ):
            report["decisions"] = DecisionMeasures(decider.alert_class, **counts).to_report()
        return output._replace(alerts=alerts)

    def ask(self, model: Model, features: Decoded) -> Answers:
        """It changes nothing, also in the middle of a step, and spends none of the budget."""
        if not self._decider:
            return self._ask(model, features)
        threshold = self._decider.threshold
        in_hand = threshold.allowances, threshold.flags, threshold.done
        threshold.begin(None, len(features))
        try:
            return self._ask(model, features)
        finally:
            threshold.allowances, threshold.flags, threshold.done = in_hand

    def _ask(self, model: Model, features: Decoded) -> Answers:
        decider, rows, explainer = self._decider, len(features), self._explainer(model)
        output = model.score(features, explainer)
        if decider and not explainer:
            decider.decide(model.classes, output.probabilities, output.known_classes)
        alerts = decider.alerts if decider else np.zeros(rows, np.bool_)
        reasons = [explainer.reasons.get(row, []) if explainer else [] for row in range(rows)]
        predicted = output.guesses[:, PREDICTED]
        return Answers(model.classes.copy(), output.probabilities, predicted, model.learned, alerts, reasons)

    def measures(self) -> DecisionMeasures | None:
        if not self._decider and self._explain != "all":
            return None
        measures = self._decider.measures() if self._decider else DecisionMeasures()
        measures.importance = {} if self._explain == "none" else self._importance.shares()
        return measures

    def misfits(self, classes: Sequence[str]) -> list[str]:
        return self._decider.misfits(classes) if self._decider else []

    def to_arrays(self) -> Arrays:
        if not self._decider and self._explain == "none":
            return {}
        decider = self._decider.to_arrays() if self._decider else {}
        return {"importance": json_array(self._importance.to_list()), **nest("decider", decider)}

    def load_arrays(self, arrays: Arrays) -> None:
        if "importance" in arrays:
            self._importance = Importance(*from_json_array(arrays["importance"]))
        if own := under("decider", arrays):
            self._decider = _decider_class().from_arrays(own)

    def carry_over(self, arrays: Arrays, next_serial: int) -> None:
        """Go on from a saved model, with its threshold. The counts start afresh."""
        self.load_arrays(arrays)
        if self._decider:
            self._decider.carry_over(next_serial)


def _decider_class() -> type[Decider]:
    from goowe.task.decisions.decider import Decider

    return Decider

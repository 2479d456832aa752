"""A prediction's reasons: the few fields that moved it most, by the user's names, with their values."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from heapq import nlargest
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from goowe.features.columns import Encoded
from goowe.learners.base import Learner, Outcome, Steps
from goowe.learners.effects import Effects
from goowe.learners.raw import RawRows
from goowe.learners.watching import Trigger, Watcher, run_watched
from goowe.records.cells import python_values
from goowe.records.decode import Decoded
from goowe.records.options import EVENT_TIME_FIELD, RecordOptions
from goowe.values import kinds, same_class
from goowe.values.python import to_bytes

MOST_REASONS = 3
_MOST_WEIGHED = 12  # Fields of a row whose effects count toward their importance.
_LEAST_EFFECT, _LEAST_SHARE = 0.001, 0.1  # In log-odds, and of the first reason's effect.
_LONGEST_VALUE = 200  # Characters.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"


class Reason(TypedDict):
    """As in schemas/prediction.avsc."""

    field: str
    value: str | float | None
    effect: float
    text: str


def code_among(name: str, classes: Sequence[str]) -> int:
    """The place of the class that `name` spells, or -1."""
    name = same_class(name, classes)
    return classes.index(name) if name in classes else -1


class Explainer(Watcher):
    """Gathers the reasons for one batch's rows: toward the class `toward`, or else each row's likeliest."""

    def __init__(self, options: RecordOptions, trigger: Trigger, toward: str = "") -> None:
        self.trigger, self._toward = trigger, toward
        self._time_name = options.time_field or options.time_column or EVENT_TIME_FIELD
        self.reasons: dict[int, list[Reason]] = {}  # By row.
        self.weighed: list[dict[str, float]] = []  # For each of those, the sizes of the largest effects.

    def begin(self, features: Decoded, encoded: Encoded) -> None:
        self._cells, self._encoded = features.cells, encoded

    def run(
        self, learner: Learner, classes: Sequence[str], steps: Steps, raw: RawRows, report_every: int
    ) -> Outcome:
        self._raw, self._classes = raw, classes[: learner.classes]
        self.trigger.label = code_among(self._toward, self._classes) if self._toward else -1
        self._columns = np.flatnonzero(raw.position >= 0).tolist()
        self._names = [*map(self._encoded.names.__getitem__, self._columns), self._time_name]
        return run_watched(learner, steps, raw, report_every, self)

    def label_to_explain(self, answer: NDArray[np.float64]) -> int:
        """The class asked for, or else the likeliest; -1 while there is none, or no other."""
        if len(answer) < 2:
            return -1
        return self.trigger.label if self._toward else int(answer.argmax())

    def note(self, row: int, effects: Effects) -> None:
        source, values = self._raw.source.item(row), effects.values.tolist()
        largest = nlargest(_MOST_WEIGHED, range(len(values)), key=lambda at: abs(values[at]))
        largest = [at for at in largest if abs(values[at]) >= _LEAST_EFFECT]
        self.weighed.append({self._names[at]: abs(values[at]) for at in reversed(largest)})
        if self.trigger.verdict[0]:  # An alert is explained by what raised it, if anything did.
            largest = [at for at in largest if values[at] > 0] or largest
        leading = [
            at for at in largest[:MOST_REASONS] if abs(values[at] / values[largest[0]]) >= _LEAST_SHARE
        ]
        self.reasons[source] = [self._reason(source, at, effects) for at in leading]

    def _reason(self, row: int, column: int, effects: Effects) -> Reason:
        name, value = self._names[column], None
        if column == len(self._columns):
            value = _iso(milliseconds := self._raw.times.item(row))
            said = f"a {_DAYS[(milliseconds // 86_400_000 + 3) % 7]}, at {value[11:16]} UTC"
        else:
            value = self._value(row, self._columns[column])
            said = effects.phrase(column, self._names, self._classes) or (
                "missing" if value is None else value
            )
        effect = round(effects.values.item(column), 4)
        return Reason(field=_sound(name), value=value, effect=effect, text=_sound(f"{name}: {said}"))

    def _value(self, row: int, column: int) -> Any:
        raw, cells = self._raw, self._cells
        assert cells is not None
        start, stop = raw.cells[row].tolist()
        columns = raw.column_of[start - raw.first_cell : stop - raw.first_cell].tolist()
        if column not in columns:
            return None
        cell = slice(at := start + columns.index(column), at + 1)
        (value,) = python_values(cells.kind[cell], cells.value[cell], cells.text)
        if isinstance(value, str):
            return _sound(value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}...")
        if cells.kind[at] == kinds.TIME:
            return _iso(value)
        return None if isinstance(value, float) and not math.isfinite(value) else value


def _iso(milliseconds: int) -> str:
    try:
        return (_EPOCH + timedelta(milliseconds=milliseconds)).isoformat().replace("+00:00", "Z")
    except OverflowError:
        return str(milliseconds)


def _sound(text: str) -> str:
    """Avro's `bytes` may hold what is no UTF-8."""
    return text if text.isascii() else to_bytes(text).decode(errors="replace")

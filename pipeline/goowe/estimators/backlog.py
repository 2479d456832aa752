"""Single rows on their way to a learner."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from goowe.estimators.tables import times_in
from goowe.features.one_row import RowEncoder
from goowe.learners.base import PREDICT, Steps
from goowe.learners.raw import HEAR, LEARN, NO_TIME, RawRows
from goowe.model.model import Model

if TYPE_CHECKING:
    from goowe.learners.plus.learner import GoowePlus

_ROOM = 32
_ACTIONS = np.array([0, HEAR | LEARN], np.uint8)


class Backlog:
    """Lessons wait here and go with the next prediction, as a call to a learner costs more than one row's
    work. No result shows it, since none depends on how steps are cut into calls.

    The model's learner must know all its columns and classes; when either changes, make a new backlog.
    """

    def __init__(self, model: Model, rows: RowEncoder) -> None:
        self.width, self._column_ids = len(model.columns), model.columns.ids.copy()
        self._model, self._rows, self._count = model, rows, 0
        self._time_field = model.options.time_field or model.options.time_column
        self._x, self._serial = np.empty((_ROOM, self.width)), np.empty(_ROOM, np.int64)
        self._row, self._label = (
            np.arange(_ROOM, dtype=np.int32).repeat(2),
            np.full(2 * _ROOM, PREDICT, np.int32),
        )
        self._answers = np.empty((_ROOM, len(model.classes)))
        self._plus = cast("GoowePlus", model.learner) if model.learner.reads_raw else None
        # The usual call learns one row and predicts the next.
        self._usual = self._steps(3), self._answers[:2]

    @property
    def fits_model(self) -> bool:
        model = self._model
        has_columns = np.array_equal(self._column_ids, model.columns.ids)
        return has_columns and self._answers.shape[1] == len(model.classes)

    def learn(self, record: Mapping[Any, Any], code: int) -> bool:
        """Returns False, with nothing changed, if only a batch can take the record."""
        model = self._model
        is_raw = model.learner.needs_raw(model.rows)
        time = self._time_of(record) if is_raw else NO_TIME
        if (row := self._rows.encode(record, True)) is None:
            return False
        if is_raw:
            self._run_raw(row, time, model.rows, code)
        else:
            at = self._count
            self._x[at], self._serial[at], self._label[2 * at + 1] = row, model.rows, code
            self._count += 1
            if self._count == _ROOM:
                self.flush()
        model.rows += 1
        model.learned += 1
        model.baselines.note(code)
        return True

    def predict(self, record: Mapping[Any, Any]) -> list[float] | None:
        """None if only a batch can take the record."""
        learner, at = self._model.learner, self._count
        if (row := self._rows.encode(record, False)) is None:
            return None
        if learner.history is not None:
            return self._run_raw(row, self._time_of(record), -1, PREDICT)[0].tolist()
        self._x[at], self._serial[at], self._count = row, -1, 0
        steps, answers = self._usual if at == 1 else (self._steps(2 * at + 1), self._answers[: at + 1])
        if self._plus:
            self._plus.run_into(answers, steps)
        else:
            answers = learner.run(steps, 0).probabilities
        return answers[at].tolist()

    def _time_of(self, record: Mapping[Any, Any]) -> int:
        return times_in([record], self._time_field).item() if self._time_field else NO_TIME

    @cached_property
    def _raw_rows(self) -> tuple[RawRows, Steps, Steps, NDArray[np.float64]]:
        """With the steps that predict and learn the row, the one that only predicts it, and the answer."""
        assert self._plus
        raw = self._rows.new_raw()
        both = Steps(np.empty((1, self.width)), np.empty(1, np.int64), *np.zeros((2, 2), np.int32))
        both.label[0], raw.action = PREDICT, _ACTIONS
        self._plus.attach(both, raw)
        return raw, both, both._replace(row=both.row[:1], label=both.label[:1]), self._answers[:1]

    def _run_raw(self, row: NDArray[np.float64], time: int, serial: int, label: int) -> NDArray[np.float64]:
        """For a learner that reads the row's cells too. These lessons cannot wait."""
        assert self._plus
        self.flush()
        raw, both, first, answer = self._raw_rows
        self._rows.fill_raw(raw)
        raw.times[0], both.x[0], both.serial[0], both.label[1] = time, row, serial, label
        self._plus.run_into(answer, first if label == PREDICT else both, raw)
        return answer

    def flush(self) -> None:
        count, self._count = self._count, 0
        if count:
            self._model.learner.run(self._steps(2 * count), 0)

    def _steps(self, count: int) -> Steps:
        rows = (count + 1) // 2
        return Steps(self._x[:rows], self._serial[:rows], self._row[:count], self._label[:count])

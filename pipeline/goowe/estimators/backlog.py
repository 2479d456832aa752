"""Single rows on their way to a learner."""

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import PREDICT, Steps
from goowe.model.model import Model

_ROOM = 32


class Backlog:
    """Lessons wait here and go with the next prediction, as a call to a learner costs more than one row's
    work. No result shows it, since none depends on how steps are cut into calls.

    The model's learner must know all its columns and classes; when either grows, make a new backlog.
    """

    def __init__(self, model: Model) -> None:
        self.width = len(model.columns)
        self._model, self._count = model, 0
        self._x, self._serial = np.empty((_ROOM, self.width)), np.empty(_ROOM, np.int64)
        self._row, self._label = (
            np.arange(_ROOM, dtype=np.int32).repeat(2),
            np.full(2 * _ROOM, PREDICT, np.int32),
        )
        self._usual = self._steps(3)

    @property
    def may_learn(self) -> bool:
        """Whether the learner needs no more of the next row than its numbers."""
        return not self._model.learner.needs_raw(self._model.rows)

    @property
    def may_predict(self) -> bool:
        return self._model.learner.history is None

    def learn(self, row: NDArray[np.float64], code: int) -> None:
        model, at = self._model, self._count
        self._x[at], self._serial[at], self._label[2 * at + 1] = row, model.rows, code
        model.rows += 1
        model.learned += 1
        model.baselines.note(code)
        self._count += 1
        if self._count == _ROOM:
            self.flush()

    def predict(self, row: NDArray[np.float64]) -> NDArray[np.float64]:
        at, self._count = self._count, 0
        self._x[at], self._serial[at] = row, -1
        return self._model.learner.run(self._usual if at == 1 else self._steps(2 * at + 1), 0).probabilities[
            -1
        ]

    def flush(self) -> None:
        count, self._count = self._count, 0
        if count:
            self._model.learner.run(self._steps(2 * count), 0)

    def _steps(self, count: int) -> Steps:
        rows = (count + 1) // 2
        return Steps(self._x[:rows], self._serial[:rows], self._row[:count], self._label[:count])

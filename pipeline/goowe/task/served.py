"""Rows with what was said of them when they came, which is what they are scored on when their label comes."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.limits import MAX_CLASSES
from goowe.native.jit import kernel
from goowe.task.join.segments import fact_columns

PREDICTED, MAJORITY, LAST = range(3)


class ServedRows(NamedTuple):
    x: NDArray[np.float64]
    probabilities: NDArray[np.float32]
    guesses: NDArray[np.int32]  # (rows, 3): the model's class and the two baselines'.

    def take(self, places: NDArray[Any]) -> "ServedRows":
        return ServedRows._make(part.take(places, axis=0) for part in self)

    def to_segment(self, entries: NDArray[Any]) -> pa.RecordBatch:
        lists = {name: _to_lists(part) for name, part in self._asdict().items()}
        return pa.record_batch(fact_columns(entries) | lists)

    @classmethod
    def from_segment(cls, batch: pa.RecordBatch, features: int, classes: int) -> "ServedRows":
        """Rows that were stored when there were fewer features or classes are widened."""
        return cls(
            _from_lists(batch["x"], features, np.nan),
            _from_lists(batch["probabilities"], classes, 0),
            _from_lists(batch["guesses"], 3, -1),
        )


def _to_lists(matrix: NDArray[Any]) -> pa.ListArray:
    rows, width = matrix.shape
    return pa.ListArray.from_arrays(np.arange(rows + 1, dtype=np.int32) * width, matrix.ravel())


def _from_lists(lists: pa.ListArray, width: int, padding: float) -> NDArray[Any]:
    values = lists.flatten().to_numpy()
    if len(values) == len(lists) * width:
        return values.reshape(len(lists), width)
    matrix = np.full((len(lists), width), padding, values.dtype)
    matrix[np.arange(width) < np.diff(lists.offsets.to_numpy())[:, None]] = values
    return matrix


_MAJORITY, _LAST, _LEARNED, _COUNTS = range(4)


def new_baselines(learned: int) -> NDArray[np.int64]:
    """The majority class, the last label, the number of labels learned, and then each class's count."""
    return np.array([-1, -1, learned] + [0] * MAX_CLASSES, np.int64)


@kernel(_nrt=False)
def note_guesses(
    labels: NDArray[np.int32],
    probabilities: NDArray[np.float64],
    baselines: NDArray[np.int64],
    guesses: NDArray[np.int32],
    learned: NDArray[np.int64],
) -> None:
    """Follow some steps' labels, and fill in `guesses` and `learned` for each prediction among them."""
    made = 0
    for label in labels:
        majority = baselines[_MAJORITY]
        if label >= 0:
            baselines[_COUNTS + label] += 1
            lead = baselines[_COUNTS + label] - baselines[_COUNTS + majority] if majority >= 0 else 1
            if lead > 0 or (lead == 0 and label < majority):
                baselines[_MAJORITY] = label
            baselines[_LAST] = label
            baselines[_LEARNED] += 1
            continue
        best, highest = -1, 0.0
        for code in range(probabilities.shape[1]):
            if probabilities[made, code] > highest:
                best, highest = code, probabilities[made, code]
        guesses[made, PREDICTED] = best
        guesses[made, MAJORITY] = majority
        guesses[made, LAST] = baselines[_LAST]
        learned[made] = baselines[_LEARNED]
        made += 1

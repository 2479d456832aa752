"""The labels that a schedule holds back."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe_replay.rows import Integers, Rows


class _Run(NamedTuple):
    """Labels in the order of their places."""

    labels: pa.RecordBatch
    places: Integers


def _merged(parts: list[pa.RecordBatch]) -> _Run:
    """Of equal places, the earlier row's comes first."""
    labels = parts[0] if len(parts) == 1 else pa.concat_batches(parts)
    places = labels["place"].to_numpy()
    if (places[1:] < places[:-1]).any():
        labels = labels.take(np.argsort(places, kind="stable"))
    return _Run(labels, labels["place"].to_numpy())


class WaitingLabels:
    """A priority queue of sorted runs, so that a round's cost does not grow with the labels that wait.

    A label has the columns `place`, `row` and `label`, and `key` if its row has one.
    """

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    def add(self, places: Integers, numbers: Integers, rows: Rows, sent: NDArray[np.bool_]) -> None:
        keys = {} if rows.keys is None else {"key": rows.keys}
        labels = pa.record_batch({"place": places, "row": numbers, "label": rows.labels, **keys})
        self._nothing = labels[:0]
        if not sent.any():
            return
        run = _merged([labels if sent.all() else labels.filter(sent)])
        # Merging runs that overlap keeps them few, and frees the room of the labels that have gone.
        while (
            self._runs
            and self._runs[-1].places[-1] > run.places[0]
            and len(self._runs[-1].places) <= 2 * len(run.places)
        ):
            run = _merged([self._runs.pop().labels, run.labels])
        self._runs.append(run)

    def take_before(self, place: int) -> pa.RecordBatch:
        taken = []
        for index, (labels, places) in enumerate(self._runs):
            if places[0] < place:
                count = int(np.searchsorted(places, place))
                taken.append(labels[:count])
                self._runs[index] = _Run(labels[count:], places[count:])
        self._runs = [run for run in self._runs if len(run.places)]
        return _merged(taken).labels if taken else self._nothing

"""Finds columns that give the label away, as one that is filled in after the outcome does."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.features.columns import Columns
from goowe.limits import MAX_CLASSES
from goowe.quality.tally import Codes
from goowe.records.decode import Decoded, features_from_arrow
from goowe.records.options import RecordOptions

_LEAST_RECALL = 0.97
_LEAST_ROWS_A_CLASS = 10
_SAMPLE_CELLS, _FEWEST_ROWS, _MOST_ROWS = 1 << 19, 400, 4000


class Leak(NamedTuple):
    column: str
    recall: float  # The mean over the classes, from this column alone.


class _Part(NamedTuple):
    features: pa.RecordBatch
    labels: Codes
    draws: NDArray[np.float64]


class LeakFinder:
    """Keeps about as many rows of each class, from all over the stream, so that a rare class counts too."""

    def __init__(self, options: RecordOptions) -> None:
        self._options = options
        self._random = np.random.default_rng(0)
        self._counts = np.zeros(MAX_CLASSES + 1, np.int64)  # The last place is that of rows with no label.
        self._parts: list[_Part] = []
        self._held = 0
        self._rows = _MOST_ROWS

    def add(self, features: pa.RecordBatch, labels: Codes) -> None:
        """`labels` is -1 where a row has none."""
        self._rows = min(self._rows, max(_FEWEST_ROWS, _SAMPLE_CELLS // max(1, features.num_columns)))
        self._counts[:-1] += np.bincount(labels + 1, minlength=MAX_CLASSES + 1)[1:]
        for part in self._thinned([_Part(features, labels, self._random.random(len(labels)))]):
            self._parts.append(part)
            self._held += len(part.labels)
        if self._held > 4 * self._rows + _LEAST_ROWS_A_CLASS * 4 * MAX_CLASSES:
            self._parts = self._thinned(self._parts)
            self._held = sum(len(part.labels) for part in self._parts)

    def _thinned(self, parts: list[_Part]) -> list[_Part]:
        quota = max(self._rows / max(1, int(np.count_nonzero(self._counts))), 2 * _LEAST_ROWS_A_CLASS)
        chances = np.where(self._counts > 0, quota / np.maximum(self._counts, 1), 0)
        kept = ((part, np.flatnonzero(part.draws < chances[part.labels])) for part in parts)
        return [_Part._make(each.take(places) for each in part) for part, places in kept if len(places)]

    def leaks(self) -> list[Leak]:
        parts = self._thinned(self._parts)
        if np.count_nonzero(self._counts >= _LEAST_ROWS_A_CLASS) < 2:
            return []
        columns, labels = Columns(self._options), np.concatenate([part.labels for part in parts])
        encoded = [columns.encode(as_records(part.features, self._options)) for part in parts]
        places = {column: place for place, column in enumerate(columns.ids.tolist())}
        x, start = np.full((len(places), len(labels)), np.nan), 0
        for each in encoded:
            for values, column in zip(each.x.T, each.ids.tolist(), strict=True):
                if column in places:
                    x[places[column], start : start + len(values)] = values
            start += len(each.x)
        # Equal values must not stay in the order of time, in which like labels come together.
        order = np.random.default_rng(0).permutation(len(labels))
        found = (
            Leak(name, _recall_alone(values[order], labels[order], nominal))
            for name, values, nominal in zip(columns.names, x, columns.nominal, strict=True)
        )
        return sorted((leak for leak in found if leak.recall >= _LEAST_RECALL), key=lambda leak: -leak.recall)


def as_records(features: pa.RecordBatch, options: RecordOptions) -> Decoded:
    """The rows with no keys or times."""
    zeros = np.zeros(features.num_rows, np.int64)
    return features_from_arrow(features, pa.nulls(len(zeros), pa.binary()), zeros, zeros, options)


def _recall_alone(values: NDArray[np.float64], labels: Codes, nominal: bool) -> float:
    """Each row gets the label of a neighbour in the order of the values: an equal one if there is one."""
    values = np.nan_to_num(values, nan=np.inf)
    if nominal:  # Categories that come once are as one, so that an id which only one class has is found.
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        values = np.where(counts[places] > 1, values, -1)
    order = np.argsort(values, kind="stable")
    values, labels = values[order], labels[order]
    ties = values[1:] == values[:-1]
    take_next = np.append(True, ~ties) & np.append(ties, False)
    take_next[0] = True
    hits = labels == np.where(take_next, np.roll(labels, -1), np.roll(labels, 1))
    rows = np.bincount(labels)
    counted = rows >= _LEAST_ROWS_A_CLASS
    return float((np.bincount(labels, hits)[counted] / rows[counted]).mean()) if counted.sum() > 1 else 0.0

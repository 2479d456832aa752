"""Rows with what was said of them when they came, which is what they are scored on when their label comes."""

from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.task.join.segments import fact_columns

Ids = NDArray[np.int64]


class ServedRows(NamedTuple):
    x: NDArray[np.float64]
    probabilities: NDArray[np.float32]
    guesses: NDArray[np.int32]  # (rows, 3): the model's class and the two baselines'.

    def take(self, places: NDArray[Any]) -> ServedRows:
        return ServedRows._make(part.take(places, axis=0) for part in self)

    def to_segment(self, entries: NDArray[Any], memos: pa.ListArray | None) -> pa.RecordBatch:
        """`memos` is None where the learner wrote none."""
        columns = {name: _to_array(fact) for name, fact in fact_columns(entries).items()}
        columns |= {name: _to_lists(part) for name, part in self._asdict().items()}
        columns["memos"] = _to_lists(np.empty((len(entries), 0), np.int32)) if memos is None else memos
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def with_classes(self, old: Ids, new: Ids) -> ServedRows:
        """Their probabilities and guesses, which were for the classes `old`, for `new`."""
        guesses = (
            self.guesses if _begins(new, old) else np.append(places_in(new, old), np.int32(-1))[self.guesses]
        )
        return ServedRows(self.x, _aligned(self.probabilities, old, new, 0), guesses)


def concatenated(parts: list[ServedRows]) -> ServedRows:
    return parts[0] if len(parts) == 1 else ServedRows._make(map(np.concatenate, zip(*parts, strict=True)))


class _Layout(NamedTuple):
    first_serial: int
    columns: Ids
    classes: Ids


class Layouts:
    """Which columns and classes the pending rows were stored with. A row may have only the first few."""

    def __init__(self, stored: Any = ()) -> None:
        self._layouts = [
            _Layout(first, *(np.array(each, np.int64) for each in ids)) for first, *ids in stored
        ]

    def to_lists(self) -> list[Any]:
        return [(first, columns.tolist(), classes.tolist()) for first, columns, classes in self._layouts]

    def note(self, first_serial: int, columns: Ids, classes: Ids) -> None:
        """Rows from this serial on are stored with these ids."""
        if (
            self._layouts
            and _begins(columns, self._layouts[-1].columns)
            and _begins(classes, self._layouts[-1].classes)
        ):
            first_serial = self._layouts.pop().first_serial
        self._layouts.append(_Layout(first_serial, columns, classes))

    def __len__(self) -> int:
        return len(self._layouts)

    def forget_before(self, serial: int) -> None:
        while len(self._layouts) > 1 and self._layouts[1].first_serial <= serial:
            del self._layouts[0]

    def read(self, batch: pa.RecordBatch, serials: Ids, columns: Ids, classes: Ids) -> ServedRows:
        """Stored rows, in order of serial, with these columns and classes."""
        starts = np.searchsorted(serials, [layout.first_serial for layout in self._layouts]).tolist()
        parts = []
        for layout, (start, stop) in zip(self._layouts, pairwise([*starts, len(serials)]), strict=True):
            if start < stop:
                part = batch if stop - start == len(batch) else batch[start:stop]
                x = _from_lists(part["x"], len(layout.columns), np.nan)
                rows = ServedRows(
                    _aligned(x, layout.columns, columns, np.nan),
                    _from_lists(part["probabilities"], len(layout.classes), 0),
                    _from_lists(part["guesses"], 3, -1),
                )
                parts.append(rows.with_classes(layout.classes, classes))
        return concatenated(parts)


def places_in(ids: Ids, wanted: Ids) -> NDArray[np.int32]:
    """Where each of the wanted is among the ascending ids, or -1."""
    return np.where(np.isin(wanted, ids), np.searchsorted(ids, wanted), -1).astype(np.int32)


def _begins(ids: Ids, start: Ids) -> bool:
    return ids is start or ids[: len(start)].tobytes() == start.tobytes()


def _aligned(matrix: NDArray[Any], old: Ids, new: Ids, padding: float) -> NDArray[Any]:
    if len(old) == len(new) and _begins(new, old):
        return matrix
    places = places_in(old, new)
    aligned = np.full((len(matrix), len(new)), padding, matrix.dtype)
    aligned[:, places >= 0] = matrix[:, places[places >= 0]]
    return aligned


@cache
def _arrow_types(dtype: np.dtype[Any]) -> tuple[pa.DataType, pa.DataType]:
    """That of such numbers, and that of lists of them."""
    return (own := pa.from_numpy_dtype(dtype)), pa.list_(own)


def _to_array(numbers: NDArray[Any]) -> pa.Array:
    """Of contiguous numbers. For the few rows of a live step, `pa.array` takes several times as long."""
    return pa.Array.from_buffers(_arrow_types(numbers.dtype)[0], len(numbers), [None, pa.py_buffer(numbers)])


def _to_lists(matrix: NDArray[Any]) -> pa.ListArray:
    rows, width = matrix.shape
    buffers = [None, pa.py_buffer(np.arange(rows + 1, dtype=np.int32) * width)]
    items = _to_array(matrix.ravel())
    return pa.Array.from_buffers(_arrow_types(matrix.dtype)[1], rows, buffers, children=[items])


def _from_lists(lists: pa.ListArray, width: int, padding: float) -> NDArray[Any]:
    values = lists.flatten().to_numpy()
    if len(values) == len(lists) * width:
        return values.reshape(len(lists), width)
    matrix = np.full((len(lists), width), padding, values.dtype)
    matrix[np.arange(width) < np.diff(lists.offsets.to_numpy())[:, None]] = values
    return matrix

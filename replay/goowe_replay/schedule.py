"""When each label is sent: the one order of a stream's feature records and label records."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goowe_replay.errors import SourceError
from goowe_replay.rows import Integers, Rows

# Keeps the choice of labels apart from the draws of a generator with the same seed.
_LABEL_DRAWS = 0x1ABE1


@dataclass(frozen=True)
class Round:
    """Some rows, and the labels that are sent among them.

    Steps number all records of the stream from 0 in sending order; a round holds a contiguous range of them.
    A label follows the row `label_after`, and has that row's time. Only the last round may have no rows.
    """

    rows: Rows
    row_numbers: Integers
    feature_steps: Integers
    labels: pa.StringArray
    label_row_numbers: Integers
    label_steps: Integers
    label_keys: pa.StringArray | None
    label_times: Integers | None
    label_after: Integers

    def slice(self, start: int, stop: int) -> "Round":
        """The rows from `start` to `stop` of this round, and the labels that follow them."""
        first, last = np.searchsorted(
            self.label_after, self.row_numbers[0] + np.array([start, stop])
        ).tolist()
        return Round(
            self.rows.slice(start, stop),
            self.row_numbers[start:stop],
            self.feature_steps[start:stop],
            self.labels[first:last],
            self.label_row_numbers[first:last],
            self.label_steps[first:last],
            None if self.label_keys is None else self.label_keys[first:last],
            None if self.label_times is None else self.label_times[first:last],
            self.label_after[first:last],
        )


class _WaitingLabels:
    """Labels that are not due yet, oldest first, each with its row's number and key."""

    def __init__(self) -> None:
        self._batches: deque[pa.RecordBatch] = deque()

    def add(self, rows: Rows, numbers: Integers, sent: np.ndarray) -> None:
        keys = {} if rows.keys is None else {"key": rows.keys}
        batch = pa.record_batch({"row": numbers, "label": rows.labels, **keys})
        self._schema = batch.schema
        if sent.any():
            self._batches.append(batch if sent.all() else batch.filter(sent))

    def take_before(self, row: int) -> pa.RecordBatch:
        due = []
        while self._batches:
            batch = self._batches.popleft()
            count = int(np.searchsorted(batch["row"].to_numpy(), row))
            due.append(batch[:count])
            if count < len(batch):
                self._batches.appendleft(batch[count:])
                break
        if not due:
            return pa.RecordBatch.from_pylist([], self._schema)
        return due[0] if len(due) == 1 else pa.concat_batches(due)


def _round(
    rows: Rows,
    numbers: Integers,
    due: pa.RecordBatch,
    after: Integers,
    times: Integers | None,
    labels_sent: int,
) -> Round:
    # A record's step is the count of feature records before it plus the count of labels before it.
    followed = np.bincount(after - numbers[0] + 1, minlength=len(rows) + 1) if len(rows) else numbers
    return Round(
        rows=rows,
        row_numbers=numbers,
        feature_steps=numbers + labels_sent + np.cumsum(followed[: len(rows)]),
        labels=due["label"],
        label_row_numbers=due["row"].to_numpy(),
        label_steps=after + np.arange(labels_sent + 1, labels_sent + 1 + len(due)),
        label_keys=None if rows.keys is None else due["key"],
        label_times=times,
        label_after=after,
    )


def schedule(
    batches: Iterable[Rows],
    *,
    label_delay: int = 0,
    label_fraction: float = 1.0,
    seed: int = 1,
    skip_label: str | None = None,
) -> Iterator[Round]:
    """Send the label of row i right after the features of row i + `label_delay`, and the rest at the end.

    A seeded `label_fraction` of the labels is sent, and none of the class `skip_label`. The order does not
    depend on the sizes of the batches.
    """
    if label_delay < 0 or not 0 <= label_fraction <= 1:
        raise SourceError("The label delay must be 0 or more, and the label fraction from 0 to 1.")
    random = np.random.default_rng([seed, _LABEL_DRAWS])
    waiting = _WaitingLabels()
    rows_sent = labels_sent = 0
    rows = None
    for rows in filter(len, batches):
        numbers = np.arange(rows_sent, rows_sent + len(rows))
        known = rows.labels.is_valid() if skip_label is None else pc.not_equal(rows.labels, skip_label)
        sent = known.fill_null(False).to_numpy(zero_copy_only=False)
        if label_fraction < 1:
            sent = sent & (random.random(len(rows)) < label_fraction)
        waiting.add(rows, numbers, sent)
        due = waiting.take_before(rows_sent + len(rows) - label_delay)
        after = due["row"].to_numpy() + label_delay
        times = None if rows.times is None else rows.times[after - rows_sent]
        yield _round(rows, numbers, due, after, times, labels_sent)
        rows_sent += len(rows)
        labels_sent += len(due)
    if rows is not None and len(due := waiting.take_before(rows_sent)):
        times = None if rows.times is None else np.full(len(due), rows.times[-1])
        yield _round(
            rows.slice(0, 0), np.arange(0), due, np.full(len(due), rows_sent - 1), times, labels_sent
        )

"""What a learner may be told of its rows beside the matrix: their cells and times, and its own memos."""

from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.native.structs import Floats, Ints, SmallInts, Struct, inlined
from goowe.storage.arrays import enlarged
from goowe.values import kinds

Bytes = Annotated[NDArray[np.uint8], np.dtype(np.uint8)]

# How a value is taken. A column's role is NUMBER unless an option or its name makes it one of the last four.
ABSENT, NUMBER, CATEGORY, TIME, ID, TEXT, QUANTITY, TAG = range(8)
# What a step does with its label, as bits. A label may be heard when it comes, and be learned later.
HEAR, LEARN = 1, 2
REPEAT = 4  # For a prediction: the row has come before, and counts once.
NO_TIME = -(2**63)
SPAN_BITS = 24


class RawRows(Struct):
    """The rows of a batch, and after them older rows, which have memos and no cells.

    A memo is what a learner wants back with a row's label. It writes one when it predicts the row.
    """

    cells: Ints  # (new rows, 2): where each row's cells begin and end
    times: Ints  # (new rows): in milliseconds, or NO_TIME
    first_cell: int
    column_of: SmallInts  # From `first_cell` on: the cell's column of the batch, or a negative number.
    kind: Bytes  # For each cell, one of `goowe.values.kinds`.
    token: Ints
    written: Bytes  # The kind that the cell was written as. If that is text, it has a span.
    span: Ints  # Its start in `text`, above SPAN_BITS bits of its length.
    text: Bytes
    roles: Ints  # (columns of the batch, 2): the role and, for a TAG, the hash of its list's name

    memo_bounds: Ints  # (rows, 2)
    memos: SmallInts
    memo_end: int
    inherited_below: int  # Rows with a lower serial were served by another state of the model.

    # These are of the steps in hand, which may be some of the batch's, with some of its columns.
    source: Ints  # For each row of the steps, its row here.
    position: Ints  # For each column of the batch, the learner's, or -1.
    action: Bytes  # For each step. With a label it is HEAR, LEARN or both.
    now: Ints  # For each step that learns: `newest` at that step.
    is_early: Bytes  # Likewise: whether its class's labels come far sooner than the others'.
    newest: int  # The serial of the last row that was predicted.
    x: Floats
    serial: Ints
    row: SmallInts
    label: SmallInts

    def hold_memos(self, older: pa.ListArray | None = None) -> None:
        """Take in the older rows' memos, in place of any before. New rows keep theirs."""
        if "memos" not in vars(self):
            self.memo_bounds, self.memos = np.zeros((len(self.times), 2), np.int64), np.empty(0, np.int32)
        if older is not None:
            words, offsets = older.flatten().to_numpy(), older.offsets.to_numpy().astype(np.int64)
            self.memo_end = int(self.memo_bounds[: len(self.times), 1].max(initial=0))
            offsets += self.memo_end - offsets[0]
            self.reserve_memos(len(words))
            self.memos[offsets[0] : offsets[-1]], self.memo_end = words, offsets[-1]
            bounds = np.column_stack([offsets[:-1], offsets[1:]])
            self.memo_bounds = np.concatenate([self.memo_bounds[: len(self.times)], bounds])

    def memos_of(self, rows: NDArray[np.int64]) -> pa.ListArray:
        """Those of new rows, which ascend."""
        starts, stops = self.memo_bounds[rows].T
        offsets = np.append(0, np.cumsum(stops - starts)).astype(np.int32)
        views = pa.ListViewArray.from_arrays(starts.astype(np.int32), np.diff(offsets), self.memos)
        return pa.ListArray.from_arrays(offsets, views.flatten())

    def reserve_memos(self, words: int) -> None:
        if self.memo_end + words > len(self.memos):
            self.memos = enlarged(self.memos[: self.memo_end], (2 * self.memo_end + words,))


def learning_steps(steps: Any, action: NDArray[np.uint8]) -> Any:
    """The `Steps` without those that only hear a label."""
    taken = action != HEAR
    return steps if taken.all() else steps._replace(row=steps.row[taken], label=steps.label[taken])


@inlined()
def text_span(raw: RawRows, cell: int) -> int:
    """A cell's span without the apostrophe that declares a category; 0 unless its value is text."""
    kind, span = raw.kind[cell], raw.span[cell]
    if kind not in (kinds.TEXT, kinds.CATEGORY) or raw.written[cell] not in (kinds.TEXT, kinds.CATEGORY):
        return 0
    return span + (1 << SPAN_BITS) - 1 if kind != raw.written[cell] else span

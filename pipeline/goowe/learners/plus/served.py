"""The scores that rows got when they were served, kept until their labels come.

A member must be judged by what it said then. Scored again when a late label comes, a member that leans on
the latest labels would look as good as if labels came at once.
"""

import numpy as np

from goowe.learners.plus.arithmetic import TINY, scramble
from goowe.learners.trees.forest import reserved
from goowe.native.structs import Floats, Ints, Singles, Struct, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import CLASSES, MOST_ROWS, Axis, Field, Saved, Stateful, counter, enlarged

ROOM = 2048

# What `recall` can say of a labelled row.
FOUND, NEVER_SERVED, LOST, NOT_KEPT = range(4)


class ServedScores(Struct, Stateful):
    """A queue in order of serial. When labels lag by more than it holds, it keeps an even sample of rows."""

    cells: int  # Of one row's scores.
    first: int  # Entry i is at (first + i) % ROOM.
    count: int
    newest: int  # The last serial that was served, kept or not.
    lost: int  # The last serial that was pushed out.
    labels: int  # Of served rows.
    delay: float  # The running mean of the rows served between a row and its label.
    found: int  # Whether any label has met the scores of its row.
    serials: Ints
    scores: Singles  # (ROOM, classes, width)

    def __init__(self, width: int) -> None:
        self.width = width

    def _fields(self) -> dict[str, Field]:
        return {
            "count": counter(ROOM),
            "serials": Field((Axis("entries"),), 0, MOST_ROWS, np.int64),
            "scores": Field((Axis("entries"), CLASSES, self.width), -1e6, 1e6, np.float32),
            "newest": counter(low=-1, start=-1),
            "lost": counter(low=-1, start=-1),
            "labels": counter(),
            "found": counter(1),
            "delay": Field(low=0, high=MOST_ROWS),
        }

    def clear(self) -> None:
        """Forget which rows were served, as for another stream's serials."""
        self.count, self.newest, self.lost = 0, -1, -1

    def _pack(self) -> Arrays:
        places = (self.first + np.arange(self.count)) % ROOM
        return super()._pack() | {"serials": self.serials[places], "scores": self.scores[places]}

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        saved.require(len(arrays["serials"]) == arrays["count"], "serials")

    def _prepare(self) -> None:
        self.first, self.cells = 0, self.classes * self.width
        self.serials = enlarged(self.serials, (ROOM,))
        kept, self.scores = self.scores, reserved((ROOM, self.classes, self.width), np.float32)
        self.scores[: len(kept)] = kept


@inlined()
def _is_sampled(served: ServedScores, serial: int) -> bool:
    return scramble(serial) % (1 + int(1.5 * served.delay / ROOM)) == 0


@inlined()
def note_served(served: ServedScores, serial: int) -> None:
    if serial <= served.newest:  # The rows are numbered anew, as after a warm start.
        served.count, served.lost = 0, -1
    served.newest = serial


@linked
def keep(served: ServedScores, serial: int, scores: Floats) -> None:
    if not _is_sampled(served, serial):
        return
    if served.count == ROOM:
        served.lost = served.serials[served.first]
        served.first, served.count = (served.first + 1) % ROOM, ROOM - 1
    place = (served.first + served.count) % ROOM
    served.serials[place], served.count = serial, served.count + 1
    kept = served.scores[place * served.cells :]
    for cell in range(served.cells):
        kept[cell] = scores[cell]


@linked
def recall(served: ServedScores, serial: int, scores: Floats) -> int:
    """Fill in `scores` if the row is FOUND. It is LOST if it was in the sample, but has been pushed out."""
    if not 0 <= serial <= served.newest:
        return NEVER_SERVED
    served.labels += 1
    served.delay += (served.newest - serial + TINY - served.delay) / min(served.labels, 64)
    low, high = 0, served.count
    while low < high:
        middle = (low + high) // 2
        if served.serials[(served.first + middle) % ROOM] < serial:
            low = middle + 1
        else:
            high = middle
    place = (served.first + low) % ROOM
    if low == served.count or served.serials[place] != serial:
        return LOST if serial <= served.lost and _is_sampled(served, serial) else NOT_KEPT
    kept = served.scores[place * served.cells :]
    for cell in range(served.cells):
        scores[cell] = kept[cell]
    served.found = 1
    if low == served.count - 1:
        served.count -= 1
    elif low == 0:
        served.first, served.count = (served.first + 1) % ROOM, served.count - 1
    return FOUND

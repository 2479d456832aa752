"""The scores that rows got when they were served, kept until their labels come.

A member must be judged by what it said then. Scored again when a late label comes, a member that leans on
the latest labels would look as good as if labels came at once.
"""

import numpy as np
from numpy.typing import NDArray

from goowe.learners.plus.parts import COLUMNS, MOST_ROWS, TINY, Field, Part, Singles, counter, scramble
from goowe.native.structs import Floats, Ints, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Saved

ROOM = 2048

# What `recall` can say of a labelled row.
FOUND, NEVER_SERVED, LOST, NOT_KEPT = range(4)


class Served(Part):
    """A queue in order of serial. When labels lag by more than it holds, it keeps an even sample of rows."""

    cells: int  # Of one row's scores.
    first: int  # Entry i is at (first + i) % ROOM.
    count: int
    newest: int  # The last serial that was served, kept or not.
    lost: int  # The last serial that was pushed out.
    labels: int  # Of served rows.
    delay: float  # The running mean of the rows served between a row and its label.
    serials: Ints
    scores: Singles  # (ROOM, classes, COLUMNS)

    def _fields(self, features: int, classes: int) -> dict[str, Field]:
        return {
            "count": counter(ROOM),
            "newest": counter(low=-1, start=-1),
            "lost": counter(low=-1, start=-1),
            "labels": counter(),
            "delay": Field(low=0, high=MOST_ROWS),
        }

    def _prepare(self, nominal: NDArray[np.bool_], classes: int) -> None:
        self._hold(self._entries(), classes)

    def to_arrays(self) -> Arrays:
        return super().to_arrays() | self._entries()

    def load(self, saved: Saved, nominal: NDArray[np.bool_], classes: int) -> None:
        super().load(saved, nominal, classes)
        serials = saved.take("serials", np.int64, (self.count,), 0, MOST_ROWS)
        scores = saved.take("scores", np.float32, (self.count, classes, COLUMNS), -1e6, 1e6)
        self._hold({"serials": serials, "scores": scores}, classes)

    def _entries(self) -> Arrays:
        if "scores" not in vars(self):
            return {"serials": np.zeros(0, np.int64), "scores": np.zeros((0, 0, COLUMNS), np.float32)}
        places = (self.first + np.arange(self.count)) % ROOM
        return {"serials": self.serials[places], "scores": self.scores[places]}

    def _hold(self, entries: Arrays, classes: int) -> None:
        self.first, self.cells = 0, classes * COLUMNS
        self.serials, self.scores = np.zeros(ROOM, np.int64), np.zeros((ROOM, classes, COLUMNS), np.float32)
        for held, given in (self.serials, entries["serials"]), (self.scores, entries["scores"]):
            held[tuple(map(slice, given.shape))] = given


@inlined()
def _is_sampled(served: Served, serial: int) -> bool:
    return scramble(serial) % (1 + int(1.5 * served.delay / ROOM)) == 0


@inlined()
def note_served(served: Served, serial: int) -> None:
    if serial <= served.newest:  # The rows are numbered anew, as after a warm start.
        served.count, served.lost = 0, -1
    served.newest = serial


@linked
def keep(served: Served, serial: int, scores: Floats) -> None:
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
def recall(served: Served, serial: int, scores: Floats) -> int:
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
    if low == served.count - 1:
        served.count -= 1
    elif low == 0:
        served.first, served.count = (served.first + 1) % ROOM, served.count - 1
    return FOUND

"""What a member of goowe-plus is given, and what it offers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from goowe.learners.plus.arithmetic import Roomy
from goowe.learners.plus.scaler import Scaler
from goowe.native.structs import Floats, Struct, inlined


class Row(Struct):
    """The row in hand. Scores are arrays (classes, width): a column for each kind, then one for each vote."""

    scaler: Scaler  # Its values, as given and scaled.
    width: int

    # While it is scored:
    scores: Floats  # Those of the members earlier in the list are in place.
    in_stream: int  # If not, scoring must change no saved state.

    # While it is learned:
    just_scored: int  # Whether the member's scratch is still about this row. No result may depend on it.
    sampled: int  # Whether it is in the sample of balance.py.
    has_served_scores: int
    served_scores: Floats  # What all members said when it was served, or else say now.

    def __init__(self, scaler: Scaler, width: int, classes: int) -> None:
        self.scaler, self.width = scaler, width
        self.scores, self.served_scores = np.zeros((2, classes, width))


class Member(Struct, Roomy):
    """A subclass declares its state as any Stateful does, and names its two kernels."""

    columns: range
    # Whether it learns the rows outside the sample too, so that its odds must be put to those of the sample.
    learns_every_row = False
    # Whether it may run on the second core. It then reads no scores, and only such members' state.
    runs_ahead = False
    # Whether its scores follow from a row's place in the stream, so that they mean nothing later on.
    is_momentary = False

    def kernels(self) -> tuple[Any, Any]:
        """Two `linked` kernels that return nothing.

        `score(member, row, columns: Floats)` writes its probabilities to `columns[class * row.width + i]`,
        for its i-th kind. `learn(member, row, label: int)` learns the row.
        """
        raise NotImplementedError

    def connect(self, members: Mapping[str, Member]) -> None:
        """Take hold of other members' arrays. It is called whenever those have been made anew."""


@inlined()
def write_column(row: Row, column: Floats, probabilities: Floats, classes: int) -> None:
    for label in range(classes):
        column[label * row.width] = probabilities[label]

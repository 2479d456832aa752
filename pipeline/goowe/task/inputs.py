"""What goes into a task, and what comes out."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import WeightLog
from goowe.records.decode import Decoded
from goowe.records.raw import Headers, RawRecords

if TYPE_CHECKING:
    from goowe.model.reasons import Reason

FEATURES, LABELS = 0, 1


@dataclass(frozen=True)
class SideRecords:
    """Records of one side, from any partitions. Offline there are no raw bytes."""

    decoded: Decoded
    offsets: NDArray[np.int64]
    raw: RawRecords | None = None

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> SideRecords:
        return SideRecords(
            self.decoded[part], self.offsets[part], None if self.raw is None else self.raw[part]
        )

    def original(self, place: int) -> tuple[bytes | None, bytes | None, Headers]:
        if self.raw is None:
            return None, None, ()
        return self.raw.keys[place], self.raw.values[place], self.raw.headers[place]

    def dead_letter(self, side: int, place: int, cause: str) -> DeadLetter:
        partition = 0 if self.raw is None else self.raw.partitions.item(place)
        return DeadLetter(side, self.offsets.item(place), cause, *self.original(place), partition)


class MergedBatch(NamedTuple):
    """Records of both sides, and how they interleave: `order[i]` is true where the next is a label."""

    features: SideRecords
    labels: SideRecords
    order: NDArray[np.bool_]


class Predictions(NamedTuple):
    """One for each feature record that is not a dead letter; `places` says which."""

    places: NDArray[np.int64]
    probabilities: NDArray[np.float64]
    known_classes: NDArray[np.int32]
    predicted: NDArray[np.int32]  # -1 before the first label.
    learned: NDArray[np.int64]
    guesses: NDArray[np.int32]  # (rows, 3): the model's class and the two baselines'.


class DeadLetter(NamedTuple):
    side: int
    offset: int
    cause: str
    key: bytes | None
    value: bytes | None
    headers: Headers
    partition: int = -1  # Where version 1 stored the label: the model's own number.


class Output(NamedTuple):
    predictions: Predictions
    weights: list[WeightLog]
    metrics: list[dict[str, Any]]
    dead_letters: list[DeadLetter]
    class_runs: Sequence[tuple[int, list[str]]] = ()  # Up to each of these predictions, the classes.
    alerts: NDArray[np.bool_] | None = None  # For each prediction, where there is an alert class.
    reasons: Mapping[int, list[Reason]] | None = None  # By prediction, for those that are explained.

    def parts(self) -> Iterator[tuple[list[str], Predictions]]:
        """The predictions, with the names of their classes: in several parts if some were given back."""
        start = 0
        for stop, classes in self.class_runs:
            if start < stop:
                part = Predictions._make(column[start:stop] for column in self.predictions)
                yield classes, part._replace(probabilities=part.probabilities[:, : len(classes)])
            start = stop

    @property
    def digest(self) -> int:
        return zlib.crc32(self.predictions.probabilities.tobytes(), len(self.dead_letters))

"""What goes into a task, and what comes out."""

import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import WeightLog
from goowe.records.decode import Decoded
from goowe.records.raw import Headers, RawRecords

FEATURES, LABELS = 0, 1


@dataclass(frozen=True)
class SideRecords:
    """Records of one side, in order of offset. Offline there are no raw bytes."""

    decoded: Decoded
    offsets: NDArray[np.int64]
    raw: RawRecords | None = None

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, part: slice) -> "SideRecords":
        return SideRecords(
            self.decoded[part], self.offsets[part], None if self.raw is None else self.raw[part]
        )

    def original(self, place: int) -> tuple[bytes | None, bytes | None, Headers]:
        if self.raw is None:
            return None, None, ()
        return self.raw.keys[place], self.raw.values[place], self.raw.headers[place]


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


class DeadLetter(NamedTuple):
    side: int
    offset: int
    cause: str
    key: bytes | None
    value: bytes | None
    headers: Headers


class Output(NamedTuple):
    predictions: Predictions
    weights: list[WeightLog]
    metrics: list[dict[str, Any]]
    dead_letters: list[DeadLetter]

    @property
    def digest(self) -> int:
        return zlib.crc32(self.predictions.probabilities.tobytes(), len(self.dead_letters))

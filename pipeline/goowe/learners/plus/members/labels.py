"""Three members that see only the labels: what follows the last one, and the classes' shares, new and old."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from goowe.learners.plus.arithmetic import TINY
from goowe.learners.plus.members.base import Member, Row
from goowe.native.structs import Floats, linked
from goowe.storage.arrays import CLASSES, Field, counter

_LONGEST_RUN = 31
_RUN_RATE = 0.005
_SUCCESSOR_RATE = 0.1
_FAST_RATE, _SLOW_RATE = 0.1, 0.002


class Labels(Member):
    """A run is a stretch of equal labels. The chance that it goes on is kept for each length."""

    learned: int
    last: int
    run: int  # How often `last` has been repeated.
    repeats: Floats  # (_LONGEST_RUN + 1): the chance of one more repeat
    runs_seen: Floats
    successors: Floats  # (classes, classes): the shares of the classes that ended a class's runs
    shares: Floats  # (classes, 2): fast and slow

    learns_every_row = is_momentary = True

    def __init__(self, settings: Mapping[str, Any]) -> None:
        pass

    def kernels(self) -> tuple[Any, Any]:
        return _score, _learn

    def _fields(self) -> dict[str, Field]:
        return {
            "learned": counter(),
            "last": Field(low=0, dtype=np.int64, index_of=CLASSES),
            "run": counter(_LONGEST_RUN),
            "repeats": Field((_LONGEST_RUN + 1,), 0, 1, start=0.5),
            "runs_seen": Field((_LONGEST_RUN + 1,), 0, start=0.2),
            "successors": Field((CLASSES, CLASSES), 0, 2),
            "shares": Field((CLASSES, 2), 0, 2),
        }


@linked
def _score(labels: Labels, row: Row, columns: Floats) -> None:
    classes, successors = labels.classes, labels.successors[labels.last * labels.classes :]
    repeat, mass = labels.repeats[labels.run] if classes > 1 else 1.0, TINY
    for label in range(classes):
        mass += (successors[label] + 1e-4) * (label != labels.last)
    scale = (1.0 - repeat) / mass
    for label in range(classes):
        columns[label * row.width] = (successors[label] + 1e-4) * scale
        columns[label * row.width + 1] = labels.shares[2 * label]
        columns[label * row.width + 2] = labels.shares[2 * label + 1]
    columns[labels.last * row.width] = repeat


@linked
def _learn(labels: Labels, row: Row, label: int) -> None:
    labels.learned += 1
    run, repeated = labels.run, label == labels.last
    labels.runs_seen[run] = min(labels.runs_seen[run] + 1.0, 1 / _RUN_RATE)
    labels.repeats[run] += (max(np.float64(repeated), TINY) - labels.repeats[run]) / labels.runs_seen[run]
    if not repeated:
        successors = labels.successors[labels.last * labels.classes :]
        for other in range(labels.classes):
            successors[other] += _SUCCESSOR_RATE * ((other == label) + TINY - successors[other])
    fast, slow = max(1 / labels.learned, _FAST_RATE), max(1 / labels.learned, _SLOW_RATE)
    for other in range(labels.classes):
        shares, target = labels.shares[2 * other :], (other == label) + TINY
        shares[0] += fast * (target - shares[0])
        shares[1] += slow * (target - shares[1])
    labels.last, labels.run = label, min(run + 1, _LONGEST_RUN) if repeated else 0

"""Learners that ignore the features. Any other learner should beat them."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import PREDICT, Learner, Outcome, Steps, WeightLog
from goowe.limits import MAX_CLASSES
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Saved, enlarged


class Majority(Learner):
    """Gives each class its share of the labels so far."""

    member_kinds: ClassVar[tuple[str, ...]] = ("majority",)

    def __init__(self, seed: int = 1) -> None:
        self._seed, self._learned, self._votes = seed, 0, np.zeros(0)

    @property
    def settings(self) -> dict[str, int | float | str | bool]:
        return {"seed": self._seed}

    def widen(self, nominal: NDArray[np.bool_], classes: int) -> None:
        self._votes = enlarged(self._votes, (classes,))

    def _votes_after_each(self, lessons: NDArray[np.float64]) -> NDArray[np.float64]:
        return lessons.cumsum(axis=0)

    def run(self, steps: Steps, report_every: int = 100) -> Outcome:
        learning = steps.label != PREDICT
        labels = steps.label[learning]
        lessons = np.vstack([self._votes, labels[:, None] == np.arange(len(self._votes))])
        history = self._votes_after_each(lessons)
        votes = history[learning.cumsum()[~learning]]
        votes[~votes.any(axis=1)] = 1
        before, self._learned, self._votes = self._learned, self._learned + len(labels), history[-1].copy()
        learned = np.arange(before + 1, self._learned + 1)
        learned = learned[learned % report_every == 0] if report_every else learned[:0]
        zeros = np.zeros_like(learned)
        log = WeightLog(learned, np.arange(len(learned) + 1), zeros, zeros, learned, np.ones(len(learned)))
        return Outcome(votes / votes.sum(axis=1, keepdims=True), log)

    def to_arrays(self) -> Arrays:
        return {"learned": np.array(self._learned, np.int64), "votes": self._votes.copy()}

    def load_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        saved = Saved(arrays)
        learned = saved.count("learned")
        votes = saved.take("votes", np.float64, (None,), 0, learned)
        saved.require(len(votes) <= MAX_CLASSES, "votes")
        self._learned, self._votes = learned, votes

    @property
    def nbytes(self) -> int:
        return 8 + self._votes.nbytes


class LastLabel(Majority):
    """Answers with the class of the latest label."""

    member_kinds = ("last-label",)

    def _votes_after_each(self, lessons: NDArray[np.float64]) -> NDArray[np.float64]:
        return lessons

"""Learners that ignore the features. Any other learner should beat them."""

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import PREDICT, Learner, Outcome, Steps, WeightLog
from goowe.storage.arrays import CLASSES, MOST_ROWS, NO_FEATURES, Field, Stateful, counter


class _Votes(Stateful):
    learned: int
    votes: NDArray[np.float64]

    def _fields(self) -> dict[str, Field]:
        return {"learned": counter(), "votes": Field((CLASSES,), 0, MOST_ROWS)}


class Majority(Learner):
    """Gives each class its share of the labels so far."""

    member_kinds: tuple[str, ...] = ("majority",)
    state: _Votes

    def __init__(self, seed: int = 1) -> None:
        self._seed, self.state = seed, _Votes()
        self.widen(NO_FEATURES, 0)

    @property
    def settings(self) -> dict[str, int | float | str | bool]:
        return {"seed": self._seed}

    def _votes_after_each(self, lessons: NDArray[np.float64]) -> NDArray[np.float64]:
        return lessons.cumsum(axis=0)

    def run(self, steps: Steps, report_every: int = 100) -> Outcome:
        state, learning = self.state, steps.label != PREDICT
        labels = steps.label[learning]
        lessons = np.vstack([state.votes, labels[:, None] == np.arange(len(state.votes))])
        history = self._votes_after_each(lessons)
        votes = history[learning.cumsum()[~learning]]
        votes[~votes.any(axis=1)] = 1
        before, state.learned, state.votes = state.learned, state.learned + len(labels), history[-1].copy()
        learned = np.arange(before + 1, state.learned + 1)
        learned = learned[learned % report_every == 0] if report_every else learned[:0]
        zeros = np.zeros_like(learned)
        log = WeightLog(learned, np.arange(len(learned) + 1), zeros, zeros, learned, np.ones(len(learned)))
        return Outcome(votes / votes.sum(axis=1, keepdims=True), log)


class LastLabel(Majority):
    """Answers with the class of the latest label."""

    member_kinds = ("last-label",)

    def _votes_after_each(self, lessons: NDArray[np.float64]) -> NDArray[np.float64]:
        return lessons

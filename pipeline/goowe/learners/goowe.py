"""GOOWE, the Geometrically Optimum and Online-Weighted Ensemble (Bonab and Can, 2017).

`_take_steps` is Algorithm 1 of the paper, with its lines 9 to 23 in `_learn_chunk`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.learners.base import FORGOTTEN, PREDICT, Learner, Outcome, Steps
from goowe.learners.trees.forest import Forest
from goowe.learners.trees.tree import learn_trees, reset_tree, score, score_trees, stage
from goowe.learners.weighting.weight_log import WeightRecorder, begin_report, report_is_due, report_member
from goowe.learners.weighting.weights import (
    Window,
    add_row,
    kept_scores,
    project_onto_simplex,
    queue_system,
    rebuild,
    solve,
    solve_queued,
    take_solution,
    weighted_vote,
)
from goowe.native.simd import LANES, WIDE_LANES, load, store
from goowe.native.structs import Floats, Ints, Struct, entry, flat, inlined, inner
from goowe.storage.archive import Arrays
from goowe.storage.arrays import CLASSES, MOST_ROWS, NO_FEATURES, Field, Saved, Stateful

MAX_MEMBERS = 256
MAX_ROWS = 100_000
# The scores of this many predictions are kept, in case their labels come before the trees change.
_SERVED = 128
# Members with equal scores have weights this close, and rounding should not choose between them.
_TIE = 1e-5


class _Ensemble(Struct, Stateful, short_loops=True):
    """Labelled row i is kept at i % window.history, in the window and in the forest's slots alike."""

    forest: Forest
    window: Window
    log: WeightRecorder
    chunk_size: int
    joined: Ints  # For each member, the labels learned when it joined. Over chunk_size, that is its id.
    first_labels: Floats  # The classes' counts, which predict until there is a member.

    served: Ints  # (_SERVED + 1): the serial of the row in each slot after the kept ones, or -1
    served_scores: Floats  # (_SERVED + 1, classes, width); the last is for a row that was not served
    waiting: int  # Predictions whose weights are not yet solved.
    waiting_scores: Floats  # (WIDE_LANES, classes, width)
    answered: int  # Predictions written in this call.
    probabilities: Floats  # (classes), scratch

    def parts(self) -> dict[str, Stateful]:
        return {"forest": self.forest, "window": self.window}

    def _fields(self) -> dict[str, Field]:
        return {
            "joined": Field((self.forest.size,), 0, MOST_ROWS, np.int64),
            "first_labels": Field((CLASSES,), 0, MAX_ROWS),
        }

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        window = self.window
        saved.require(
            window.members == min(window.rows // self.chunk_size, self.forest.size), "window.members"
        )
        saved.require(arrays["joined"] <= window.rows, "joined")

    def _prepare(self) -> None:
        shape = self.window.scores.shape[1:]
        self.served = np.full(_SERVED + 1, -1, np.int64)
        self.served_scores = np.zeros((_SERVED + 1, *shape))
        self.waiting_scores = np.zeros((WIDE_LANES, *shape))
        self.probabilities = np.zeros(self.classes)


class Goowe(Learner):
    """Hoeffding trees that learn chunk by chunk, and vote with weights that least squares finds."""

    member_kinds = ("tree",)
    state: _Ensemble

    def __init__(
        self,
        members: int = 10,
        chunk_size: int = 500,
        window_size: int = 500,
        grace_period: int = 100,
        confidence: float = 0.01,
        tie_threshold: float = 0.05,
        memory_mb: float = 32.0,
        seed: int = 1,
    ) -> None:
        if not 1 <= members <= MAX_MEMBERS:
            raise GooweError(f"members must be from 1 to {MAX_MEMBERS}, not {members}.")
        if not (1 <= chunk_size <= MAX_ROWS and 1 <= window_size <= MAX_ROWS):
            raise GooweError(f"chunk_size and window_size must be from 1 to {MAX_ROWS}.")
        tree: dict[str, Any] = {
            "grace_period": grace_period,
            "confidence": confidence,
            "tie_threshold": tie_threshold,
            "memory_mb": memory_mb,
        }
        self._settings = {
            "members": members,
            "chunk_size": chunk_size,
            "window_size": window_size,
            **tree,
            "seed": seed,
        }
        self.state = state = _Ensemble()
        state.window = Window(window_size, members, history=chunk_size)
        state.window.members = 0
        state.forest = Forest(members, state.window.history + _SERVED + 1, state.window.history, **tree)
        state.log, state.chunk_size = WeightRecorder(), chunk_size
        self.widen(NO_FEATURES, 0)

    @property
    def settings(self) -> dict[str, int | float | str | bool]:
        return dict(self._settings)

    def run(self, steps: Steps, report_every: int = 100) -> Outcome:
        state, count = self.state, len(steps.label)
        probabilities = np.empty((np.count_nonzero(steps.label == PREDICT), len(state.first_labels)))
        if report_every:
            state.log.reserve(count // report_every + count // state.chunk_size + 2, len(state.joined))
        state.answered = 0
        for begin, end in state.forest.stretches(steps):
            _take_steps(state, *steps, begin, end, report_every, probabilities)
        return Outcome(probabilities, state.log.take())


@entry()
def _take_steps(
    ensemble: _Ensemble,
    x: NDArray[np.float64],
    serial: NDArray[np.int64],
    row: NDArray[np.int32],
    label: NDArray[np.int32],
    begin: int,
    end: int,
    report_every: int,
    probabilities: NDArray[np.float64],
) -> None:
    window, out = ensemble.window, flat(probabilities)
    _forget_served(ensemble)
    for step in range(begin, end):
        instance = flat(x)[row[step] * ensemble.forest.features :]
        if label[step] == PREDICT:
            _weighted_majority_vote(ensemble, instance, serial[row[step]], out)
            continue
        _add_to_window_and_chunk(ensemble, instance, serial[row[step]], label[step])
        chunk_is_full = window.rows % ensemble.chunk_size == 0
        if chunk_is_full or report_is_due(window.rows, report_every, False):
            _answer_waiting(ensemble, out)
            if chunk_is_full:
                _learn_chunk(ensemble)
            if report_every:
                _report_weights(ensemble)
    _answer_waiting(ensemble, out)


@inner()
def _learn_chunk(ensemble: _Ensemble) -> None:
    """The trees keep to the memory limit as they learn (lines 24 to 26): see leaves.py."""
    window = ensemble.window
    if window.members == ensemble.forest.size:
        newcomer = _member_with_least_weight_on_chunk(ensemble)
    else:
        newcomer = window.members
        window.members += 1
    reset_tree(ensemble.forest, newcomer)
    ensemble.joined[newcomer] = window.rows
    _train_all_classifiers_with_chunk(ensemble, newcomer)
    rebuild(window, window.length)
    _forget_served(ensemble)


@inlined()
def _member_with_least_weight_on_chunk(ensemble: _Ensemble) -> int:
    window, least = ensemble.window, 0
    if window.length != ensemble.chunk_size:
        rebuild(window, ensemble.chunk_size)
    solve(window)
    for member in range(1, window.members):
        if abs(window.weights[member]) < abs(window.weights[least]) - _TIE:
            least = member
    return least


@inlined()
def _train_all_classifiers_with_chunk(ensemble: _Ensemble, newcomer: int) -> None:
    """The new one scores each row before it learns it: scores taken after would flatter it in the window."""
    window, first = ensemble.window, ensemble.window.rows - ensemble.chunk_size
    for row in range(first, window.rows):
        place = row % window.history
        if window.labels[place] != FORGOTTEN:
            _score_for_window(ensemble, newcomer, place)
            learn_trees(ensemble.forest, place, window.members, window.labels[place])
    for row in range(max(window.rows - window.length, 0), first):
        if window.labels[row % window.history] != FORGOTTEN:
            _score_for_window(ensemble, newcomer, row % window.history)


@inlined()
def _score_for_window(ensemble: _Ensemble, member: int, place: int) -> None:
    window = ensemble.window
    score(ensemble.forest, member, place, ensemble.probabilities)
    for label in range(window.classes):
        kept_scores(window, place)[label * window.width + member] = ensemble.probabilities[label]


@inlined()
def _forget_served(ensemble: _Ensemble) -> None:
    for place in range(_SERVED):
        ensemble.served[place] = -1


@inlined()
def _add_to_window_and_chunk(ensemble: _Ensemble, instance: Floats, serial: int, label: int) -> None:
    forest, window = ensemble.forest, ensemble.window
    slot, place = window.rows % window.history, serial & (_SERVED - 1)
    stage(forest, slot, instance)
    if serial >= 0 and ensemble.served[place] == serial:
        served = (window.history + place) * forest.size
        for member in range(window.members):
            forest.reached[slot * forest.size + member] = forest.reached[served + member]
            forest.verdicts[slot * forest.size + member] = forest.verdicts[served + member]
        scores = ensemble.served_scores[place * window.classes * window.width :]
    else:
        scores = ensemble.served_scores[_SERVED * window.classes * window.width :]
        score_trees(forest, slot, window.members, scores, window.width)
    add_row(window, scores, label)
    if window.members == 0:
        ensemble.first_labels[label] += 1


@inlined()
def _weighted_majority_vote(ensemble: _Ensemble, instance: Floats, serial: int, out: Floats) -> None:
    """The vote itself waits for `_answer_waiting`, which solves the weights of several rows at once."""
    forest, window = ensemble.forest, ensemble.window
    if window.members == 0:
        labels = 0.0
        for label in range(window.classes):
            labels += ensemble.first_labels[label]
        for label in range(window.classes):
            share = ensemble.first_labels[label] / labels if labels else 1 / window.classes
            out[ensemble.answered * window.classes + label] = share
        ensemble.answered += 1
        return
    place, size = serial & (_SERVED - 1), window.classes * window.width
    scores = ensemble.served_scores[place * size :]
    ensemble.served[place] = serial
    stage(forest, window.history + place, instance)
    score_trees(forest, window.history + place, window.members, scores, window.width)
    for at in range(0, size, LANES):
        store(ensemble.waiting_scores, ensemble.waiting * size + at, load(scores, at))
    queue_system(window, ensemble.waiting)
    ensemble.waiting += 1
    if ensemble.waiting == WIDE_LANES:
        _answer_waiting(ensemble, out)


@inner()
def _answer_waiting(ensemble: _Ensemble, out: Floats) -> None:
    window = ensemble.window
    if ensemble.waiting:
        solve_queued(window)
    for lane in range(ensemble.waiting):
        vote = out[(ensemble.answered + lane) * window.classes :]
        take_solution(window, lane)
        weighted_vote(window, ensemble.waiting_scores[lane * window.classes * window.width :], vote)
        project_onto_simplex(vote, window.classes)
    ensemble.answered += ensemble.waiting
    ensemble.waiting = 0


@inlined()
def _report_weights(ensemble: _Ensemble) -> None:
    window = ensemble.window
    solve(window)
    begin_report(ensemble.log, window.rows)
    for member in range(window.members):
        joined = ensemble.joined[member]
        report_member(
            ensemble.log, joined // ensemble.chunk_size - 1, 0, window.rows - joined, window.weights[member]
        )

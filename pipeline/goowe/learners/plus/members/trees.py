"""The Hoeffding trees of goowe-plus: two members, each the mean of a few trees that learn every row at once.

Veterans live long, and use only the features that the nearest neighbours find relevant.
A team serves one concept. When its error rises it goes to sleep, and a new team starts. For the next rows
the sleeping teams are tried beside it, and one that does clearly better wakes: the concept has come back.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.learners.adwin import ADWIN_SIZE, adwin_reset, detectors_are_sound
from goowe.learners.plus.arithmetic import scramble
from goowe.learners.plus.members.base import Member, Row
from goowe.learners.plus.members.drift import errs_more
from goowe.learners.trees.forest import Forest
from goowe.learners.trees.tree import learn, reset_tree, score, stage, use_feature
from goowe.native.structs import Floats, Ints, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import MOST_ROWS, Field, Saved, Stateful, counter

_VETERANS = 2
_TEAM_SIZE = 2
_TEAMS = 5
_LONGEST_TURN = 32768
_REVIEW_EVERY = 256
_TRIAL = 128
# The mistakes by which a sleeper must beat the new team, and by which it drops out behind the leader.
_CLEAR_LEAD = 8
_DRIFT_DELTA = 0.002
_NEVER = -1


def _poisson_quantiles(mean: float, count: int) -> NDArray[np.float64]:
    masses = [mean**k * math.exp(-mean) / math.factorial(k) for k in range(32)]
    return np.searchsorted(np.cumsum(masses), (np.arange(count) + 0.5) / count).astype(np.float64)


class Trees(Member):
    forest: Forest  # The veterans, then team after team.
    seed: int
    row_weights: Floats

    learned: int
    learning: int  # The team that learns.
    serving: int  # The team that votes: the same, but for a trial.
    trial: int  # Rows left of it.
    mistakes: Ints  # (_TEAMS), in this trial
    slept: Ints  # (_TEAMS): `learned` when the team last went to sleep, or _NEVER
    detector: Floats

    verdict: int  # The serving team's, on the row that was scored last.
    probabilities: Floats
    spare_columns: Floats
    relevance: Floats  # The logarithm of each feature's weight among the neighbours.

    runs_ahead = True

    def __init__(self, settings: Mapping[str, Any]) -> None:
        trees = _VETERANS + _TEAMS * _TEAM_SIZE
        self.forest = Forest(trees, grace_period=120, tie_threshold=0.1, memory_mb=settings["memory_mb"])
        self.forest.trees["tie_threshold"][:_VETERANS] = 0.2
        self.seed, self.row_weights = settings["seed"] % 2**31, _poisson_quantiles(6.0, 64)

    def _fields(self) -> dict[str, Field]:
        return {
            "learned": counter(),
            "learning": counter(_TEAMS - 1),
            "serving": counter(_TEAMS - 1),
            "trial": counter(_TRIAL),
            "mistakes": Field((_TEAMS,), 0, 4 * _TRIAL, np.int64),
            "slept": Field((_TEAMS,), _NEVER, MOST_ROWS, np.int64, _NEVER),
            "detector": Field((ADWIN_SIZE,)),
        }

    def _prepare(self) -> None:
        self.probabilities, self.spare_columns = np.zeros(self.classes), np.zeros((self.classes, 2))

    def parts(self) -> dict[str, Stateful]:
        return {"forest": self.forest}

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        saved.require(detectors_are_sound(arrays["detector"]), "detector")

    def kernels(self) -> tuple[Any, Any]:
        return _score, _learn

    def connect(self, members: Mapping[str, Any]) -> None:
        neighbours = members.get("neighbours")
        self.relevance = neighbours.log_weights if neighbours else np.zeros(self.features)


@inlined()
def _first_tree(team: int) -> int:
    return _VETERANS + team * _TEAM_SIZE


@linked
def _mean_score(trees: Trees, first: int, count: int, column: Floats, width: int) -> int:
    """Also returns the class that leads."""
    for label in range(trees.classes):
        column[label * width] = 0.0
    for tree in range(first, first + count):
        score(trees.forest, tree, 0, trees.probabilities)
        for label in range(trees.classes):
            column[label * width] += trees.probabilities[label] * (1 / count)
    best = 0
    for label in range(1, trees.classes):
        best = label if column[label * width] > column[best * width] else best
    return best


@inlined()
def _score_team(trees: Trees, team: int, column: Floats, width: int) -> int:
    return _mean_score(trees, _first_tree(team), _TEAM_SIZE, column, width)


@inlined()
def _score_both(trees: Trees, row: Row, columns: Floats, width: int) -> None:
    """The veterans' column, then the team's."""
    stage(trees.forest, 0, row.scaler.given)
    _mean_score(trees, 0, _VETERANS, columns, width)
    trees.verdict = _score_team(trees, trees.serving, columns[1:], width)


@linked
def _score(trees: Trees, row: Row, columns: Floats) -> None:
    _score_both(trees, row, columns, row.width)


@inlined()
def _start_team(trees: Trees) -> None:
    """It takes the place of the team that has slept longest."""
    trees.slept[trees.learning], newcomer = trees.learned, 0
    for team in range(_TEAMS):
        newcomer = team if trees.slept[team] < trees.slept[newcomer] else newcomer
        trees.mistakes[team] = 2 * _TRIAL if trees.slept[team] == _NEVER else 0
    for tree in range(_first_tree(newcomer), _first_tree(newcomer + 1)):
        reset_tree(trees.forest, tree)
    trees.slept[newcomer], trees.mistakes[newcomer] = _NEVER, _CLEAR_LEAD // 2
    trees.learning, trees.trial = newcomer, _TRIAL
    adwin_reset(trees.detector)


@inlined()
def _try_sleepers(trees: Trees, label: int) -> None:
    mistakes, newcomer, leader = trees.mistakes, trees.learning, trees.serving
    cut = mistakes[leader] + 2 * _CLEAR_LEAD
    for team in range(_TEAMS):
        if mistakes[team] > cut and team != newcomer:
            mistakes[team] = 2 * _TRIAL
        else:
            mistakes[team] += _score_team(trees, team, trees.spare_columns, 1) != label
    for team in range(_TEAMS):
        leader = team if mistakes[team] < mistakes[leader] else leader
    trees.trial -= 1
    if not trees.trial:
        leader = leader if mistakes[leader] + 2 * _CLEAR_LEAD < mistakes[newcomer] else newcomer
        trees.learning = leader
    trees.serving = leader


@inlined()
def _review_veterans(trees: Trees) -> None:
    """They take turns to start anew, ever more rarely, to shed the splits on irrelevant features."""
    turn, length = 0, _REVIEW_EVERY
    while length < min(trees.learned, _LONGEST_TURN):
        turn, length = turn + 1, 2 * length
    if trees.learned % length == 0:
        reset_tree(trees.forest, (turn + trees.learned // length) % _VETERANS)
    top, relevance = -np.inf, trees.relevance
    for f in range(trees.forest.features):
        top = max(top, relevance[f])
    for f in range(trees.forest.features):
        for tree in range(_VETERANS):
            use_feature(trees.forest, tree, f, relevance[f] > min(top - 3.0, -1.5))


@linked
def _learn(trees: Trees, row: Row, label: int) -> None:
    if not row.sampled:
        return
    if not row.just_scored:
        _score_both(trees, row, trees.spare_columns, 2)
    drifted = False
    if trees.trial:
        _try_sleepers(trees, label)
    else:
        drifted = errs_more(trees.detector, int(trees.verdict != label), _DRIFT_DELTA) > 0
    trees.learned += 1
    for index in range(_VETERANS + _TEAM_SIZE):
        tree = index if index < _VETERANS else index + trees.learning * _TEAM_SIZE
        chance = scramble((trees.seed << 32) + trees.learned * (_VETERANS + _TEAM_SIZE) + index)
        learn(trees.forest, tree, 0, label, trees.row_weights[chance & 63])
    if drifted:
        _start_team(trees)
    if trees.learned % _REVIEW_EVERY == 0:
        _review_veterans(trees)

"""The Hoeffding trees of goowe-plus: two members, each the mean of a few trees that learn every row at once.

Veterans live long, and use only the features that the nearest neighbours find relevant.
A team serves one concept. When its error rises it goes to sleep, and a new team starts. For the next rows
the sleeping teams are tried beside it, and one that does clearly better wakes: the concept has come back.
"""

import math

import numpy as np
from numpy.typing import NDArray

from goowe.learners.adwin import ADWIN_SIZE, adwin_add, adwin_reset, detectors_are_sound
from goowe.learners.plus.parts import COLUMNS, MOST_ROWS, Field, Part, counter, scramble
from goowe.learners.trees.forest import Forest
from goowe.learners.trees.tree import learn, reset_tree, score, stage, use_feature
from goowe.native.structs import Floats, Ints, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Saved, prefixed

_VETERANS = 2
_TEAM_SIZE = 2
_TEAMS = 5
_LONGEST_TURN = 32768
_REVIEW_EVERY = 256
_AUDITION = 128
# The mistakes by which a sleeper must beat the new team, and by which it drops out behind the leader.
_CLEAR_LEAD = 8
_DRIFT_DELTA = 0.002
_NEVER = -1


def _poisson_quantiles(mean: float, count: int) -> NDArray[np.float64]:
    masses = [mean**k * math.exp(-mean) / math.factorial(k) for k in range(32)]
    return np.searchsorted(np.cumsum(masses), (np.arange(count) + 0.5) / count).astype(np.float64)


class Trees(Part):
    forest: Forest  # The veterans, then team after team.
    seed: int
    classes: int
    row_weights: Floats

    learned: int
    learning: int  # The team that learns.
    serving: int  # The team that votes: the same, but for an audition.
    audition: int  # Rows left of it.
    mistakes: Ints  # (_TEAMS), in this audition
    slept: Ints  # (_TEAMS): `learned` when the team last went to sleep, or _NEVER
    detector: Floats

    verdict: int  # The serving team's, on the row that was scored last.
    probabilities: Floats
    spare_column: Floats

    def __init__(self, memory_mb: float, seed: int) -> None:
        trees = _VETERANS + _TEAMS * _TEAM_SIZE
        self.forest = Forest(trees, grace_period=120, tie_threshold=0.1, memory_mb=memory_mb)
        self.forest.trees["tie_threshold"][:_VETERANS] = 0.2
        self.seed, self.row_weights = seed % 2**31, _poisson_quantiles(6.0, 64)

    def _fields(self, features: int, classes: int) -> dict[str, Field]:
        return {
            "learned": counter(),
            "learning": counter(_TEAMS - 1),
            "serving": counter(_TEAMS - 1),
            "audition": counter(_AUDITION),
            "mistakes": Field((_TEAMS,), 0, 4 * _AUDITION, np.int64),
            "slept": Field((_TEAMS,), _NEVER, MOST_ROWS, np.int64, _NEVER),
            "detector": Field((ADWIN_SIZE,)),
        }

    def _prepare(self, nominal: NDArray[np.bool_], classes: int) -> None:
        self.classes, self.probabilities = classes, np.zeros(classes)
        self.spare_column = np.zeros((classes, COLUMNS))

    def widen(self, nominal: NDArray[np.bool_], classes: int) -> None:
        self.forest.widen(nominal, classes)
        super().widen(nominal, classes)

    def to_arrays(self) -> Arrays:
        return super().to_arrays() | prefixed("forest", self.forest.to_arrays())

    def load(self, saved: Saved, nominal: NDArray[np.bool_], classes: int) -> None:
        forest, trees = self.forest, self.forest.size
        forest.load(saved.part("forest"))
        fits = (forest.size, forest.classes) == (trees, classes) and np.array_equal(forest.nominal, nominal)
        saved.require(fits, "forest.nodes")
        super().load(saved, nominal, classes)
        saved.require(detectors_are_sound(self.detector), "detector")

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.forest.nbytes


@inlined()
def _first_tree(team: int) -> int:
    return _VETERANS + team * _TEAM_SIZE


@linked
def _mean_score(trees: Trees, first: int, count: int, column: Floats) -> int:
    """Also returns the class that leads."""
    for label in range(trees.classes):
        column[label * COLUMNS] = 0.0
    for tree in range(first, first + count):
        score(trees.forest, tree, 0, trees.probabilities)
        for label in range(trees.classes):
            column[label * COLUMNS] += trees.probabilities[label] * (1 / count)
    best = 0
    for label in range(1, trees.classes):
        best = label if column[label * COLUMNS] > column[best * COLUMNS] else best
    return best


@inlined()
def _score_team(trees: Trees, team: int, column: Floats) -> int:
    return _mean_score(trees, _first_tree(team), _TEAM_SIZE, column)


@linked
def score_forest(trees: Trees, x: Floats, columns: Floats) -> None:
    """The veterans' column, then the team's."""
    stage(trees.forest, 0, x)
    _mean_score(trees, 0, _VETERANS, columns)
    trees.verdict = _score_team(trees, trees.serving, columns[1:])


@inlined()
def _start_team(trees: Trees) -> None:
    """It takes the place of the team that has slept longest."""
    trees.slept[trees.learning], newcomer = trees.learned, 0
    for team in range(_TEAMS):
        newcomer = team if trees.slept[team] < trees.slept[newcomer] else newcomer
        trees.mistakes[team] = 2 * _AUDITION if trees.slept[team] == _NEVER else 0
    for tree in range(_first_tree(newcomer), _first_tree(newcomer + 1)):
        reset_tree(trees.forest, tree)
    trees.slept[newcomer], trees.mistakes[newcomer] = _NEVER, _CLEAR_LEAD // 2
    trees.learning, trees.audition = newcomer, _AUDITION
    adwin_reset(trees.detector)


@inlined()
def _audition(trees: Trees, label: int) -> None:
    mistakes, newcomer, leader = trees.mistakes, trees.learning, trees.serving
    cut = mistakes[leader] + 2 * _CLEAR_LEAD
    for team in range(_TEAMS):
        if mistakes[team] > cut and team != newcomer:
            mistakes[team] = 2 * _AUDITION
        else:
            mistakes[team] += _score_team(trees, team, trees.spare_column) != label
    for team in range(_TEAMS):
        leader = team if mistakes[team] < mistakes[leader] else leader
    trees.audition -= 1
    if not trees.audition:
        leader = leader if mistakes[leader] + 2 * _CLEAR_LEAD < mistakes[newcomer] else newcomer
        trees.learning = leader
    trees.serving = leader


@inlined()
def _review_veterans(trees: Trees, relevance: Floats) -> None:
    """They take turns to start anew, ever more rarely, to shed the splits on irrelevant features."""
    turn, length = 0, _REVIEW_EVERY
    while length < min(trees.learned, _LONGEST_TURN):
        turn, length = turn + 1, 2 * length
    if trees.learned % length == 0:
        reset_tree(trees.forest, (turn + trees.learned // length) % _VETERANS)
    top = -np.inf
    for f in range(trees.forest.features):
        top = max(top, relevance[f])
    for f in range(trees.forest.features):
        for tree in range(_VETERANS):
            use_feature(trees.forest, tree, f, relevance[f] > min(top - 3.0, -1.5))


@linked
def learn_forest(trees: Trees, label: int, relevance: Floats) -> None:
    """Learn the row that was scored last. `relevance` is the logarithm of each feature's weight."""
    drifted = False
    if trees.audition:
        _audition(trees, label)
    else:
        drifted = adwin_add(trees.detector, np.float64(trees.verdict != label), _DRIFT_DELTA) > 0
    trees.learned += 1
    for index in range(_VETERANS + _TEAM_SIZE):
        tree = index if index < _VETERANS else index + trees.learning * _TEAM_SIZE
        chance = scramble((trees.seed << 32) + trees.learned * (_VETERANS + _TEAM_SIZE) + index)
        learn(trees.forest, tree, 0, label, trees.row_weights[chance & 63])
    if drifted:
        _start_team(trees)
    if trees.learned % _REVIEW_EVERY == 0:
        _review_veterans(trees, relevance)

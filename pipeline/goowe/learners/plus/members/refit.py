"""A few decision trees, which take turns to be grown anew from the rows of the present concept.

A Hoeffding tree chooses its root from its first few rows, and lives with it. These choose every split from
all the rows, so they find deep and sharp rules. Between turns their leaves go on counting labels.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from goowe.learners.adwin import ADWIN_SIZE, adwin_width, detectors_are_sound
from goowe.learners.plus.arithmetic import TINY
from goowe.learners.plus.members.base import Member, Row
from goowe.learners.plus.members.drift import errs_more
from goowe.learners.plus.members.grove import LEAF, MOST_NODES, TREES, Grove, branch_of
from goowe.learners.plus.members.growing import grow
from goowe.learners.trees.forest import LARGEST_VALUE
from goowe.native.structs import Floats, Ints, Singles, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Field, Saved, Stateful, counter

_DRIFT_DELTA = 1e-9
_LEAST_WAIT = 32
_YOUTH = 1024
_LEAF_MEMORY = 32.0
_LOSS_RATE = 1 / 512


class Refit(Member):
    grove: Grove
    seed: int
    column: int
    members: int  # The columns of all members.

    waited: int  # Rows since a tree was grown.
    turn: int
    detector: Floats
    losses: Floats  # (members): the running mean of the square of what each left the true class short

    values: Singles  # Of the row that was scored last, like those below.
    leaves: Ints
    shares: Floats
    verdict: int

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.grove, self.seed = Grove(settings["memory_mb"] / 2), settings["seed"] % 2**31
        self.members = len(settings["member_kinds"].split("+"))

    def kernels(self) -> tuple[Any, Any]:
        return _score, _learn

    def parts(self) -> dict[str, Stateful]:
        return {"grove": self.grove}

    def _fields(self) -> dict[str, Field]:
        return {
            "waited": counter(),
            "turn": counter(TREES - 1),
            "detector": Field((ADWIN_SIZE,)),
            "losses": Field((self.members,), 0),
        }

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        saved.require(detectors_are_sound(arrays["detector"]), "detector")

    def _prepare(self) -> None:
        self.column, self.shares = self.columns.start, np.zeros(self.classes)
        self.values, self.leaves = np.zeros(self.grove.stride, np.float32), np.zeros(TREES, np.int64)


@linked
def _consult(refit: Refit, row: Row) -> None:
    """Find the row's leaves, and the sum of their shares."""
    grove, values, shares, given = refit.grove, refit.values, refit.shares, row.scaler.given
    for f in range(grove.features):
        values[f] = given[f] if abs(given[f]) <= LARGEST_VALUE else np.nan
    for label in range(grove.classes):
        shares[label] = TINY
    for tree in range(TREES):
        node = root = tree * grove.node_room
        while grove.child[node] != LEAF:
            node = root + grove.child[node] + branch_of(grove, node, values[grove.feature[node]])
        refit.leaves[tree], votes, mass = node, grove.votes[node * grove.classes :], TINY
        for label in range(grove.classes):
            mass += votes[label]
        scale = 1.0 / mass
        for label in range(grove.classes):
            shares[label] += votes[label] * scale
    verdict = 0
    for label in range(grove.classes):
        verdict = label if shares[label] > shares[verdict] else verdict
    refit.verdict = verdict


@linked
def _score(refit: Refit, row: Row, column: Floats) -> None:
    _consult(refit, row)
    mass = 0.0
    for label in range(refit.grove.classes):
        mass += refit.shares[label]
    for label in range(refit.grove.classes):
        column[label * row.width] = refit.shares[label] * (1.0 / mass)


@inlined()
def _count_label(grove: Grove, leaf: int, label: int) -> None:
    votes, mass = grove.votes[leaf * grove.classes :], 0.0
    for other in range(grove.classes):
        mass += votes[other]
    kept = _LEAF_MEMORY / max(mass, _LEAF_MEMORY)
    for other in range(grove.classes):
        votes[other] = votes[other] * kept + TINY
    votes[label] += 1.0


@inlined()
def _pace(refit: Refit) -> float:
    """The share of the rows that must be new for a tree to be grown: more where other members do better."""
    least = own = refit.losses[refit.column]
    for member in range(refit.members):
        least = min(least, refit.losses[member])
    if own <= least or refit.grove.learned <= _YOUTH:
        return 0.25
    return 0.5 if own < 1.5 * least else 0.9


@linked
def _learn(refit: Refit, row: Row, label: int) -> None:
    if not row.sampled:
        return
    if not row.just_scored:
        _consult(refit, row)
    grove, losses = refit.grove, refit.losses
    if row.has_served_scores:
        for member in range(refit.members):
            short = 1.0 - row.served_scores[label * row.width + member]
            losses[member] += _LOSS_RATE * (short * short + TINY - losses[member])
    for tree in range(TREES):
        if grove.sizes[tree]:
            _count_label(grove, refit.leaves[tree], label)
    place = grove.learned % grove.row_room
    for f in range(grove.features):
        grove.rows[place * grove.stride + f] = refit.values[f]
    grove.labels[place], grove.kept = label, min(grove.kept + 1, grove.row_room)
    grove.learned, refit.waited = grove.learned + 1, refit.waited + 1
    if errs_more(refit.detector, int(refit.verdict != label), _DRIFT_DELTA):
        grove.kept = min(grove.kept, max(int(adwin_width(refit.detector)), 1))
    if refit.waited % _LEAST_WAIT == 0 and refit.waited >= grove.kept * _pace(refit):
        grow(grove, refit.turn, (refit.seed << 32) + grove.learned * MOST_NODES)
        refit.waited, refit.turn = 0, (refit.turn + 1) % TREES

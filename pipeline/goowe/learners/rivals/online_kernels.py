"""The ensembles whose members learn each row at once. They share one loop, so that it is compiled once."""

import math

import numpy as np
from numpy.typing import NDArray

from goowe.learners.adwin import ADWIN_SIZE, adwin_add, adwin_mean, adwin_reset, detectors_are_sound
from goowe.learners.base import FORGOTTEN, PREDICT
from goowe.learners.rivals.committee import (
    VACANT,
    Members,
    add_votes,
    choose,
    count_label,
    first_maximum,
    next_answer,
    report_weights,
    score_row,
    vote,
)
from goowe.learners.trees.tree import learn, reset_tree, score
from goowe.learners.weighting.weight_log import report_is_due
from goowe.native.simd import LANES, load, log2, store, where
from goowe.native.splitmix import top_bits
from goowe.native.structs import Floats, Ints, Struct, entry, flat, inlined, inner
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Field, Saved, Stateful

ALONE, BAGGING, LEVERAGING, BOOSTING, DWM, OAUE = range(6)

_TINY = 1e-9


class Online(Struct, Stateful):
    members: Members
    rule: int
    seed: int
    period: int  # Of DWM's reviews, and OAUE's window.

    rate: float  # Bagging: the mean of a row's Poisson weight,
    chance_of_zero: float  # and exp(-rate).
    delta: float  # Leveraging Bagging.
    detectors: Floats  # (size, ADWIN_SIZE)
    boosted: Floats  # (2, width): the weight of the rows that a member got wrong, and right

    beta: float  # DWM.
    threshold: float

    candidate: int  # OAUE: the tree that learns for a window before it votes.
    losses: Floats  # (period + 1, width): squared errors over the window, then their sums
    labels: Ints  # (period)
    chance_error: float

    def __init__(self, rule: int, members: Members, founders: int, fields: dict[str, Field]) -> None:
        """`fields` are those that the rule uses."""
        self.rule, self.members, self.rate, self._declared = rule, members, 1.0, fields
        members.count = members.recruits = founders
        members.ids[:founders], members.weights[:founders] = np.arange(founders), 1

    def parts(self) -> dict[str, Stateful]:
        return {"": self.members}

    def _fields(self) -> dict[str, Field]:
        return self._declared

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        members = self.members
        saved.require(members.count and members.ids[members.count - 1] != VACANT, "count")
        saved.require(members.weights.min() >= 0 and members.weights[: members.count].max() > 0, "weights")
        saved.require(self.rule != LEVERAGING or detectors_are_sound(arrays["detectors"]), "detectors")


@entry()
def take_steps(
    online: Online,
    x: NDArray[np.float64],
    serial: NDArray[np.int64],
    row: NDArray[np.int32],
    label: NDArray[np.int32],
    begin: int,
    end: int,
    report_every: int,
    probabilities: NDArray[np.float64],
) -> None:
    members, forest, slot = online.members, online.members.forest, 0
    members.served = -1
    for step in range(begin, end):
        score_row(members, slot, flat(x)[row[step] * forest.features :], serial[row[step]])
        if label[step] == PREDICT:
            vote(members, next_answer(members, flat(probabilities)))
            continue
        truth = label[step]
        count_label(members, truth)
        changed = _review(online, truth)
        rate = online.rate
        for member in range(members.count):
            weight = _row_weight(online, member, rate)
            learn(forest, member, slot, truth, weight)
            if weight and online.rule in (LEVERAGING, BOOSTING):
                score(forest, member, slot, members.tally)
                members.choices[member] = first_maximum(members.tally, forest.classes)
            if online.rule == BOOSTING:
                rate = _boost(online, member, truth, rate)
        if online.rule == BOOSTING:
            _weigh_boosted(online)
        elif online.rule == LEVERAGING:
            changed = _review_detectors(online, truth)
        if report_is_due(members.learned, report_every, changed):
            report_weights(members)


@inner()
def _review(online: Online, label: int) -> bool:
    """Judge the members on a row that they have not learned yet. Returns whether any came or went."""
    if online.rule == OAUE:
        return _review_window(online, label)
    if online.rule == DWM:
        return online.members.learned % online.period == 0 and _review_experts(online, label)
    if online.rule in (LEVERAGING, BOOSTING):
        choose(online.members)
    return False


@inner()
def _recruit(members: Members, member: int, weight: float) -> None:
    reset_tree(members.forest, member)
    members.ids[member], members.joined[member] = members.recruits, members.learned
    members.weights[member] = weight
    members.recruits += 1
    members.count = max(members.count, member + 1)


@inlined()
def _row_weight(online: Online, member: int, rate: float) -> float:
    """Oza's Poisson draw. It follows from the seed, the row and the member, so it has no state."""
    if online.rule not in (BAGGING, LEVERAGING, BOOSTING):
        return 0.0 if online.members.ids[member] == VACANT else 1.0
    place = online.seed + online.members.learned * online.members.count + member
    uniform = (top_bits(place, 12) + 0.5) * 2.0**-52
    if rate > 100:
        # Tukey's approximation to the normal quantile.
        return np.floor(rate + 0.5 + math.sqrt(rate) * 4.91 * (uniform**0.14 - (1 - uniform) ** 0.14))
    draw, chance = 0.0, math.exp(-rate) if online.rule == BOOSTING else online.chance_of_zero
    while uniform > chance > 0:
        uniform -= chance
        draw += 1
        chance *= rate / draw
    return draw


@inlined()
def _boost(online: Online, member: int, label: int, rate: float) -> float:
    """The next member's rate: the rows that this one gets wrong come to half of all the weight."""
    at = (online.members.choices[member] == label) * online.members.width + member
    online.boosted[at] += rate
    return min(max(rate * online.members.learned / (2 * online.boosted[at]), _TINY), 1 / _TINY)


@inlined()
def _weigh_boosted(online: Online) -> None:
    members = online.members
    for first in range(0, members.count, LANES):
        wrong, right = load(online.boosted, first), load(online.boosted, members.width + first)
        store(members.weights, first, where(right > wrong, log2((right + 1.0) / (wrong + 1.0)), 0.0))
    # The first member sees the stream as it is. It answers if none is right half of the time.
    members.weights[0] = max(members.weights[0], _TINY)


@inlined()
def _review_detectors(online: Online, label: int) -> bool:
    """If any member's error rises, the worst member starts afresh; if every member's does, the worst two."""
    members, alarms = online.members, 0
    for member in range(members.count):
        wrong = 1.0 if members.choices[member] != label else 0.0
        alarms += adwin_add(online.detectors[member * ADWIN_SIZE :], wrong, online.delta, True) > 0
    for _ in range(min(alarms, 1 + (alarms == members.count))):
        worst, greatest = 0, -1.0
        for member in range(members.count):
            error = adwin_mean(online.detectors[member * ADWIN_SIZE :])
            if error > greatest:
                worst, greatest = member, error
        adwin_reset(online.detectors[worst * ADWIN_SIZE :])
        _recruit(members, worst, 1.0)
    return alarms > 0


@inlined()
def _review_experts(online: Online, label: int) -> bool:
    """Punish those that are wrong, drop the weak, and add one if the ensemble is wrong too."""
    members, changed = online.members, False
    choose(members)
    for member in range(members.count):
        if members.choices[member] != label:
            members.weights[member] *= online.beta
    add_votes(members, members.tally)
    greatest = members.weights[first_maximum(members.weights, members.count)]
    for member in range(members.count):
        members.weights[member] /= greatest
        if members.weights[member] < online.threshold and members.ids[member] != VACANT:
            reset_tree(members.forest, member)
            members.ids[member], members.weights[member], changed = VACANT, 0.0, True
    while members.count > 1 and members.ids[members.count - 1] == VACANT:
        members.count -= 1
    if first_maximum(members.tally, members.forest.classes) == label:
        return changed
    weakest = 0
    for member in range(members.forest.size):
        if members.weights[member] < members.weights[weakest]:
            weakest = member
    _recruit(members, weakest, 1.0)
    return True


@inlined()
def _review_window(online: Online, label: int) -> bool:
    """Weigh each member by its squared error over the window, or over its life as a voter if shorter."""
    members, period, width = online.members, online.period, online.members.width
    place = (members.learned - 1) % period
    losses, sums = online.losses[place * width :], online.losses[period * width :]
    online.labels[place] = label
    for member in range(members.count):
        loss = 0.0 if member == online.candidate else (1.0 - members.scores[label * width + member]) ** 2
        sums[member] += loss - losses[member]
        losses[member] = loss
    if place + 1 == period:
        _promote_candidate(online)
    for member in range(members.count):
        rows = min(max(members.learned - members.joined[member] - period, 1), period)
        members.weights[member] = rows / (rows * (online.chance_error + _TINY) + max(sums[member], 0.0))
    if members.count > 1:
        members.weights[online.candidate] = 0.0
    return place + 1 == period


@inner()
def _promote_candidate(online: Online) -> None:
    members, period, width = online.members, online.period, online.members.width
    for label in range(members.forest.classes):
        members.tally[label] = 0.0
    for place in range(period):
        if online.labels[place] != FORGOTTEN:
            members.tally[online.labels[place]] += 1 / period
    online.chance_error = 0.0
    for label in range(members.forest.classes):
        online.chance_error += members.tally[label] * (1 - members.tally[label]) ** 2

    sums, weakest = online.losses[period * width :], members.count
    if members.count == members.forest.size:
        sums[online.candidate] = -1.0
        weakest = first_maximum(sums, members.count)
    online.candidate = weakest
    _recruit(members, weakest, 0.0)
    # Summed afresh, so that rounding cannot build up.
    for member in range(members.count):
        sums[member] = 0.0
    for place in range(period):
        online.losses[place * width + weakest] = 0.0
        for member in range(members.count):
            sums[member] += online.losses[place * width + member]

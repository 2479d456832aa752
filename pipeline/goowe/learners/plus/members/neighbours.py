"""Nearest neighbours that learn what near means.

A memory holds points: the latest rows, or prototypes that rows of one class have been merged into. The
points are dealt into CANDIDATES hands and each hand's nearest is a candidate, which takes no sorting. The
candidates vote by a softmax over cues such as distance and age. The log loss of that vote trains both the
cues' strengths and the features' weights in the distance, as in neighbourhood components analysis
(Goldberger and others, 2004).
"""

import math

import numpy as np
from numpy.typing import NDArray

from goowe import limits
from goowe.learners.plus.inputs import Inputs
from goowe.learners.plus.parts import COLUMNS, MOST_ROWS, TINY, Field, Part, Singles, counter, softmax
from goowe.native.simd import LANES, load, log2, multiply_add, padded, splat, store, total
from goowe.native.structs import Floats, Ints, SmallInts, inlined, linked
from goowe.storage.arrays import enlarged

CANDIDATES = 32
# A distance's lowest bits are replaced by its point's place, so that one integer minimum finds both.
MOST_POINTS = 4096

# Cues. Those from _MERGED on are for prototypes only.
_LOG_DISTANCE, _LOG_AGE, _AGE, _MERGED, _LOG_RADIUS, _LOG_REACH = range(6)
_CUES = 6

_DISTANCE_FLOOR = 0.03
_FAR = 1e30
_CUE_RATE = 0.3
_FORGETTING = 0.999
_WEIGHT_DECAY = 0.0003
_LOG_WEIGHTS = -6.0, 5.0
# Keeps a label that no candidate foresaw from swamping the gradient.
_SURPRISE_FLOOR = 0.02


class Memory(Part):
    """`size` points, feature by feature, with their classes."""

    size: int
    stride: int
    cues: int
    hands: int  # CANDIDATES, which as a variable lets LLVM vectorise the loops over it.
    metric_rate: float
    features: int
    classes: int

    learned: int
    filled: int
    points: Singles  # (features, stride)
    labels: Ints
    touched: Ints  # `learned` when a row last went into the point.
    merged: Floats  # Rows in the point.
    radius: Floats  # Their mean distance from it.
    strengths: Floats  # (_CUES)
    strength_errors: Floats
    log_weights: Floats  # (features)
    weight_errors: Floats

    weights: Floats  # exp(log_weights)
    caps: Singles  # (features): the most that a squared difference counts, which is 1 for categories
    distances: Singles  # (size)
    keys: SmallInts  # The same memory as `distances`.
    places: Ints  # (CANDIDATES), like those below
    nearness: Floats
    evidence: Floats  # (_CUES, CANDIDATES)
    attention: Floats
    gradient: Floats  # (features)

    def __init__(self, size: int, cues: int, metric_rate: float) -> None:
        self.size, self.cues, self.hands, self.metric_rate = size, cues, CANDIDATES, metric_rate
        self.stride = size + 16  # With a power of two, one point's features would fight for a cache line.

    def _fields(self, features: int, classes: int) -> dict[str, Field]:
        width, size = padded(features), self.size
        return {
            "learned": counter(),
            "filled": counter(size),
            "points": Field((width, self.stride), -limits.MAX_CATEGORIES, limits.MAX_CATEGORIES, np.float32),
            "labels": Field((size,), 0, max(classes - 1, 0), np.int64),
            "touched": Field((size,), 0, MOST_ROWS, np.int64),
            "merged": Field((size,), 1, start=1),
            "radius": Field((size,), 0),
            "strengths": Field((_CUES,)),
            "strength_errors": Field((_CUES,), 0, _FAR),
            "log_weights": Field((width,), *_LOG_WEIGHTS),
            "weights": Field((width,), 0, 1e3, start=1),
            "weight_errors": Field((width,), 0, _FAR),
        }

    def _prepare(self, nominal: NDArray[np.bool_], classes: int) -> None:
        self.features, self.classes, width = len(nominal), classes, padded(len(nominal))
        if not self.learned:
            self.strengths[_LOG_DISTANCE] = -5.0
        self.caps = enlarged(np.where(nominal, 1, _FAR).astype(np.float32), (width,))
        self.distances = np.zeros(self.size, np.float32)
        self.keys = self.distances.view(np.int32)
        self.places = np.zeros(CANDIDATES, np.int64)
        self.nearness, self.attention = np.zeros(CANDIDATES), np.zeros(CANDIDATES)
        self.evidence, self.gradient = np.zeros((_CUES, CANDIDATES)), np.zeros(width)

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        self.keys = self.distances.view(np.int32)


def new_window(size: int) -> Memory:
    """For `remember_row`. Its metric learns fast."""
    return Memory(size, _MERGED, metric_rate=1.5)


def new_prototypes(size: int) -> Memory:
    """For `merge_row`. Running means see through noise and outlast the latest rows; the metric is slow."""
    return Memory(size, _CUES, metric_rate=0.1)


@inlined()
def _gap(point: np.float32, value: np.float32, cap: np.float32) -> np.float32:
    square = (point - value) * (point - value)
    return square if square < cap else cap


@inlined()
def _measure(memory: Memory, values: Floats, count: int) -> None:
    distances, stride, weights, caps = memory.distances, memory.stride, memory.weights, memory.caps
    for place in range(count):
        distances[place] = _DISTANCE_FLOOR
    for place in range(memory.filled, count):
        distances[place] = _FAR
    for f in range(0, memory.features, 4):
        points = memory.points[f * stride :]
        p0, p1, p2, p3 = points, points[stride:], points[2 * stride :], points[3 * stride :]
        v0, v1 = np.float32(values[f]), np.float32(values[f + 1])
        v2, v3 = np.float32(values[f + 2]), np.float32(values[f + 3])
        w0, w1 = np.float32(weights[f]), np.float32(weights[f + 1])
        w2, w3 = np.float32(weights[f + 2]), np.float32(weights[f + 3])
        c0, c1, c2, c3 = caps[f], caps[f + 1], caps[f + 2], caps[f + 3]
        for place in range(count):
            first = w0 * _gap(p0[place], v0, c0) + w1 * _gap(p1[place], v1, c1)
            distances[place] += first + (w2 * _gap(p2[place], v2, c2) + w3 * _gap(p3[place], v3, c3))


@inlined()
def _pick_candidates(memory: Memory, count: int) -> None:
    keys, hands = memory.keys, memory.hands
    for place in range(count):
        keys[place] = (keys[place] & -MOST_POINTS) | place
    while count > hands:
        half = count // (2 * hands) * hands
        count -= half
        upper = keys[count:]
        for place in range(half):
            keys[place] = min(keys[place], upper[place])
    for hand in range(hands):
        memory.places[hand] = keys[hand] & (MOST_POINTS - 1)
        memory.nearness[hand] = memory.distances[hand]


@inlined()
def _voters(memory: Memory) -> int:
    return max(min(memory.filled, CANDIDATES), 1)


@linked
def search(memory: Memory, inputs: Inputs) -> None:
    """Find a row's candidates, and the attention that each gets."""
    count = max((memory.filled + CANDIDATES - 1) // CANDIDATES, 1) * CANDIDATES
    _measure(memory, inputs.values, count)
    _pick_candidates(memory, count)
    evidence, places, attention = memory.evidence, memory.places, memory.attention
    for hand in range(memory.hands):
        evidence[_AGE * CANDIDATES + hand] = memory.learned - memory.touched[places[hand]]
    if memory.cues > _MERGED:
        for hand in range(memory.hands):
            evidence[_MERGED * CANDIDATES + hand] = memory.merged[places[hand]]
            evidence[_LOG_RADIUS * CANDIDATES + hand] = memory.radius[places[hand]]
    for hand in range(0, memory.hands, LANES):
        cues, distance = evidence[hand:], load(memory.nearness, hand)
        age = load(cues, _AGE * CANDIDATES)
        store(cues, _LOG_DISTANCE * CANDIDATES, log2(distance))
        store(cues, _LOG_AGE * CANDIDATES, log2(age + 1.0) * 0.5)
        store(cues, _AGE * CANDIDATES, age / (age + 1024.0) * 3.0)
        if memory.cues > _MERGED:
            radius = load(cues, _LOG_RADIUS * CANDIDATES)
            store(cues, _MERGED * CANDIDATES, log2(load(cues, _MERGED * CANDIDATES)))
            store(cues, _LOG_RADIUS * CANDIDATES, log2(radius + 1e-3))
            store(cues, _LOG_REACH * CANDIDATES, log2(multiply_add(radius, 4.0, distance)))
        logits = splat(0.0)
        for cue in range(memory.cues):
            logits = multiply_add(load(cues, cue * CANDIDATES), memory.strengths[cue], logits)
        store(attention, hand, logits)
    for hand in range(_voters(memory), CANDIDATES):
        attention[hand] = 0.0
    softmax(attention, _voters(memory))


@linked
def score_memory(memory: Memory, column: Floats) -> None:
    """The candidates' vote on the row that was searched last."""
    for label in range(memory.classes):
        column[label * COLUMNS] = 0.0
    for hand in range(_voters(memory)):
        column[memory.labels[memory.places[hand]] * COLUMNS] += memory.attention[hand]


@inlined()
def _learn_metric(memory: Memory, inputs: Inputs) -> None:
    gradient, stride, caps, values = memory.gradient, memory.stride, memory.caps, inputs.values
    for f in range(memory.features):
        gradient[f] = 0.0
    for hand in range(_voters(memory)):
        if abs(memory.attention[hand]) > 1e-3:
            point = memory.points[memory.places[hand] :]
            share = memory.attention[hand] * memory.strengths[_LOG_DISTANCE] / memory.nearness[hand]
            for f in range(memory.features):
                gradient[f] += share * _gap(point[f * stride], np.float32(values[f]), caps[f])
    for f in range(memory.features):
        slope = gradient[f] * memory.weights[f]
        memory.weight_errors[f] = errors = memory.weight_errors[f] * _FORGETTING + slope * slope + TINY
        moved = memory.log_weights[f] * (1.0 - _WEIGHT_DECAY) + memory.metric_rate * slope / math.sqrt(
            errors + 1.0
        )
        memory.log_weights[f] = min(max(moved + TINY, _LOG_WEIGHTS[0]), _LOG_WEIGHTS[1])
        memory.weights[f] = math.exp(memory.log_weights[f])


@linked
def learn_attention(memory: Memory, inputs: Inputs, label: int) -> None:
    """Take a gradient step for the row that was searched last."""
    attention, places, voters, right = memory.attention, memory.places, _voters(memory), 0.0
    for hand in range(voters):
        right += attention[hand] * (memory.labels[places[hand]] == label)
    if right * (1.0 - right) < 1e-4:
        return
    scale = 1.0 / (right + _SURPRISE_FLOOR)
    for hand in range(voters):
        attention[hand] *= ((memory.labels[places[hand]] == label) - right) * scale
    _learn_metric(memory, inputs)
    for cue in range(memory.cues):
        partial = splat(0.0)
        for hand in range(0, CANDIDATES, LANES):
            partial = multiply_add(
                load(attention, hand), load(memory.evidence, cue * CANDIDATES + hand), partial
            )
        slope = total(partial) * math.log(2.0)
        memory.strength_errors[cue] = errors = (
            memory.strength_errors[cue] * _FORGETTING + slope * slope + TINY
        )
        memory.strengths[cue] += _CUE_RATE * slope / math.sqrt(errors + 1.0)
    memory.strengths[_LOG_DISTANCE] = min(memory.strengths[_LOG_DISTANCE], -0.5)


@linked
def _put(memory: Memory, place: int, inputs: Inputs, label: int) -> None:
    point, stride = memory.points[place:], memory.stride
    for f in range(memory.features):
        point[f * stride] = inputs.values[f]
    memory.labels[place], memory.touched[place] = label, memory.learned
    memory.filled = max(memory.filled, place + 1)


@inlined()
def remember_row(memory: Memory, inputs: Inputs, label: int) -> None:
    place = memory.learned % memory.size
    memory.learned += 1
    _put(memory, place, inputs, label)


@inlined()
def _least_useful(memory: Memory) -> int:
    """The prototype that has been idle longest, where each of its first rows makes up for 100 idle ones."""
    least = 2**62
    for place in range(memory.size):
        credit = 100 * int(min(memory.merged[place], 8.0))
        least = min(least, (memory.touched[place] + credit - memory.learned) * MOST_POINTS + place)
    return least & (MOST_POINTS - 1)


@linked
def merge_row(memory: Memory, inputs: Inputs, label: int) -> None:
    """Move the nearest prototype toward the row that was searched last, or else start a new one with it."""
    own, own_distance, other_distance = 0, _FAR, _FAR
    for hand in range(min(memory.filled, CANDIDATES)):
        if memory.labels[memory.places[hand]] != label:
            other_distance = min(other_distance, memory.nearness[hand])
        elif memory.nearness[hand] < own_distance:
            own, own_distance = memory.places[hand], memory.nearness[hand]
    memory.learned += 1
    if own_distance >= 0.9 * other_distance:
        place = memory.filled if memory.filled < memory.size else _least_useful(memory)
        _put(memory, place, inputs, label)
        memory.merged[place], memory.radius[place] = 1.0, 0.5 * min(own_distance, other_distance, 1e3)
        return
    memory.merged[own], memory.touched[own] = min(memory.merged[own] + 1.0, 64.0), memory.learned
    rate = max(1.0 / memory.merged[own], 0.25)
    memory.radius[own] += rate * (own_distance - memory.radius[own])
    # A row from the fringe says less of where the centre is than one from the core.
    rate = min(rate * min(memory.radius[own] / own_distance, 2.0), 0.8)
    point, stride = memory.points[own:], memory.stride
    for f in range(memory.features):
        point[f * stride] += (1.0 if inputs.is_nominal[f] else rate) * (inputs.values[f] - point[f * stride])

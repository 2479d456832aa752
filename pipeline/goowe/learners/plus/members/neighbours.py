"""Nearest neighbours that learn what near means.

A memory holds points: the latest rows, or prototypes that rows of one class have been merged into. The
points fall into CANDIDATES buckets and each bucket's nearest is a candidate, which takes no sorting. The
candidates vote by a softmax over covariates such as distance and age. The log loss of that vote trains both
the covariates' strengths and the features' weights in the distance, as in neighbourhood components analysis
(Goldberger and others, 2004).
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from goowe import limits
from goowe.errors import GooweError
from goowe.learners.plus.arithmetic import PADDED_FEATURES, TINY, softmax
from goowe.learners.plus.members.base import Member, Row
from goowe.learners.plus.scaler import Scaler
from goowe.native.simd import LANES, load, log2, multiply_add, padded, splat, store, total
from goowe.native.structs import Floats, Ints, Singles, SmallInts, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import CLASSES, MOST_ROWS, Field, Kept, counter, enlarged

CANDIDATES = 32
# A distance's lowest bits are replaced by its point's place, so that one integer minimum finds both.
MOST_POINTS = 4096

# Covariates. Those from _MERGED on are for prototypes only.
_LOG_DISTANCE, _LOG_AGE, _AGE, _MERGED, _LOG_RADIUS, _LOG_REACH = range(6)
_COVARIATES = 6

_DISTANCE_FLOOR = 0.03
_FAR = 1e30
_STRENGTH_RATE = 0.3
_FORGETTING = 0.999
_WEIGHT_DECAY = 0.0003
_LOG_WEIGHTS = -6.0, 5.0
# Keeps a label that no candidate foresaw from swamping the gradient.
_SURPRISE_FLOOR = 0.02
# A metric is dear to train, and after this many rows some of them are enough.
_SETTLED = 1000


class Memory(Member):
    """`size` points, feature by feature, with their classes."""

    size: int
    stride: int
    covariates: int
    buckets: int  # CANDIDATES, which as a variable lets LLVM vectorise the loops over it.
    metric_rate: float

    learned: int
    filled: int
    points: Singles  # (features, stride)
    labels: Ints
    touched: Ints  # `learned` when a row last went into the point.
    merged: Floats  # Rows in the point.
    radius: Floats  # Their mean distance from it.
    strengths: Floats  # (_COVARIATES)
    strength_errors: Floats
    log_weights: Floats  # (features)
    weight_errors: Floats

    weights: Floats  # exp(log_weights)
    caps: Singles  # (features): the most that a squared difference counts, which is 1 for categories
    distances: Singles  # (size)
    keys: SmallInts  # (size): the distances' bits, with their places
    places: Ints  # (CANDIDATES), like those below
    nearness: Floats
    evidence: Floats  # (_COVARIATES, CANDIDATES)
    attention: Floats
    gradient: Floats  # (features)

    def __init__(self, size: int, covariates: int, metric_rate: float) -> None:
        self.size, self.covariates, self.buckets, self.metric_rate = size, covariates, CANDIDATES, metric_rate
        self.stride = size + 16  # With a power of two, one point's features would fight for a cache line.

    def _has_room(self, classes: int) -> bool:
        return True

    def _fields(self) -> dict[str, Field]:
        width, size = PADDED_FEATURES, self.size
        return {
            "learned": counter(),
            "filled": counter(size),
            "points": Field((width, self.stride), -limits.MAX_CATEGORIES, limits.MAX_CATEGORIES, np.float32),
            "labels": Field((size,), 0, dtype=np.int64, index_of=CLASSES),
            "touched": Field((size,), 0, MOST_ROWS, np.int64),
            "merged": Field((size,), 1, start=1),
            "radius": Field((size,), 0),
            "strengths": Field((_COVARIATES,)),
            "strength_errors": Field((_COVARIATES,), 0, _FAR),
            "log_weights": Field((width,), *_LOG_WEIGHTS),
            "weights": Field((width,), 0, 1e3, start=1),
            "weight_errors": Field((width,), 0, _FAR),
        }

    def _keep(self, arrays: Arrays, kept: Kept) -> Arrays:
        stays = np.flatnonzero(np.isin(self.labels[: self.filled], kept["classes"]))
        arrays = super()._keep(arrays, kept)
        if len(stays) < self.filled:
            # The other points close ranks, oldest first, and the clock moves on to the first free place.
            stays = stays[np.argsort(self.touched[stays], kind="stable")]
            skipped = (len(stays) - self.learned) % self.size
            arrays["touched"] = self.touched + skipped
            arrays["learned"], arrays["filled"] = np.array(self.learned + skipped), np.array(len(stays))
            for name in "points", "labels", "touched", "merged", "radius":
                start = self._fields()[name].start
                arrays[name] = enlarged(arrays[name][..., stays], arrays[name].shape, start)
        return arrays

    def _prepare(self) -> None:
        width = padded(self.features)
        if not self.learned:
            self.strengths[_LOG_DISTANCE] = -5.0
        self.caps = enlarged(np.where(self.nominal, 1, _FAR).astype(np.float32), (width,))
        self.distances = np.zeros(self.size, np.float32)
        self.keys = np.zeros(self.size, np.int32)
        self.places = np.zeros(CANDIDATES, np.int64)
        self.nearness, self.attention = np.zeros(CANDIDATES), np.zeros(CANDIDATES)
        self.evidence, self.gradient = np.zeros((_COVARIATES, CANDIDATES)), np.zeros(width)

    def kernels(self) -> tuple[Any, Any]:
        return _score, _learn_prototypes if self.covariates > _MERGED else _learn_window


def _size(settings: Mapping[str, Any], name: str) -> int:
    size = settings[name]
    if not CANDIDATES <= size <= MOST_POINTS or size % CANDIDATES:
        raise GooweError(f"{name} must be a multiple of {CANDIDATES} up to {MOST_POINTS}, not {size}.")
    return size


def new_window(settings: Mapping[str, Any]) -> Memory:
    """The latest rows. Its metric learns fast."""
    memory = Memory(_size(settings, "neighbours"), _MERGED, metric_rate=1.5)
    memory.runs_ahead = True
    return memory


def new_prototypes(settings: Mapping[str, Any]) -> Memory:
    """Running means see through noise and outlast the latest rows; the metric is slow."""
    memory = Memory(_size(settings, "prototypes"), _COVARIATES, metric_rate=0.1)
    memory.learns_every_row = True
    return memory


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
    keys, distances, buckets = memory.keys, memory.distances, memory.buckets
    for place in range(count):
        keys[place] = (np.float32(distances[place]).view(np.int32) & -MOST_POINTS) | place
    while count > buckets:
        half = count // (2 * buckets) * buckets
        count -= half
        upper = keys[count:]
        for place in range(half):
            keys[place] = min(keys[place], upper[place])
    for bucket in range(buckets):
        memory.places[bucket] = keys[bucket] & (MOST_POINTS - 1)
        memory.nearness[bucket] = np.int32(keys[bucket]).view(np.float32)


@inlined()
def _voters(memory: Memory) -> int:
    return max(min(memory.filled, CANDIDATES), 1)


@linked
def _search(memory: Memory, scaler: Scaler) -> None:
    """Find a row's candidates, and the attention that each gets."""
    count = max((memory.filled + CANDIDATES - 1) // CANDIDATES, 1) * CANDIDATES
    _measure(memory, scaler.values, count)
    _pick_candidates(memory, count)
    evidence, places, attention = memory.evidence, memory.places, memory.attention
    for bucket in range(memory.buckets):
        evidence[_AGE * CANDIDATES + bucket] = memory.learned - memory.touched[places[bucket]]
    if memory.covariates > _MERGED:
        for bucket in range(memory.buckets):
            evidence[_MERGED * CANDIDATES + bucket] = memory.merged[places[bucket]]
            evidence[_LOG_RADIUS * CANDIDATES + bucket] = memory.radius[places[bucket]]
    for bucket in range(0, memory.buckets, LANES):
        covariates, distance = evidence[bucket:], load(memory.nearness, bucket)
        age = load(covariates, _AGE * CANDIDATES)
        store(covariates, _LOG_DISTANCE * CANDIDATES, log2(distance))
        store(covariates, _LOG_AGE * CANDIDATES, log2(age + 1.0) * 0.5)
        store(covariates, _AGE * CANDIDATES, age / (age + 1024.0) * 3.0)
        if memory.covariates > _MERGED:
            radius = load(covariates, _LOG_RADIUS * CANDIDATES)
            store(covariates, _MERGED * CANDIDATES, log2(load(covariates, _MERGED * CANDIDATES)))
            store(covariates, _LOG_RADIUS * CANDIDATES, log2(radius + 1e-3))
            store(covariates, _LOG_REACH * CANDIDATES, log2(multiply_add(radius, 4.0, distance)))
        logits = splat(0.0)
        for covariate in range(memory.covariates):
            logits = multiply_add(
                load(covariates, covariate * CANDIDATES), memory.strengths[covariate], logits
            )
        store(attention, bucket, logits)
    for bucket in range(_voters(memory), CANDIDATES):
        attention[bucket] = 0.0
    softmax(attention, _voters(memory))


@linked
def _score(memory: Memory, row: Row, column: Floats) -> None:
    _search(memory, row.scaler)
    for label in range(memory.classes):
        column[label * row.width] = 0.0
    for bucket in range(_voters(memory)):
        column[memory.labels[memory.places[bucket]] * row.width] += memory.attention[bucket]


@inlined()
def _learn_metric(memory: Memory, scaler: Scaler) -> None:
    gradient, stride, caps, values = memory.gradient, memory.stride, memory.caps, scaler.values
    for f in range(memory.features):
        gradient[f] = 0.0
    for bucket in range(_voters(memory)):
        if abs(memory.attention[bucket]) > 1e-3:
            point = memory.points[memory.places[bucket] :]
            share = memory.attention[bucket] * memory.strengths[_LOG_DISTANCE] / memory.nearness[bucket]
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
def _learn_attention(memory: Memory, scaler: Scaler, label: int) -> None:
    """Take a gradient step for the row that was searched last."""
    attention, places, voters, right = memory.attention, memory.places, _voters(memory), 0.0
    for bucket in range(voters):
        right += attention[bucket] * (memory.labels[places[bucket]] == label)
    if right * (1.0 - right) < 1e-4:
        return
    scale = 1.0 / (right + _SURPRISE_FLOOR)
    for bucket in range(voters):
        attention[bucket] *= ((memory.labels[places[bucket]] == label) - right) * scale
    _learn_metric(memory, scaler)
    for covariate in range(memory.covariates):
        partial = splat(0.0)
        for bucket in range(0, CANDIDATES, LANES):
            partial = multiply_add(
                load(attention, bucket), load(memory.evidence, covariate * CANDIDATES + bucket), partial
            )
        slope = total(partial) * math.log(2.0)
        memory.strength_errors[covariate] = errors = (
            memory.strength_errors[covariate] * _FORGETTING + slope * slope + TINY
        )
        memory.strengths[covariate] += _STRENGTH_RATE * slope / math.sqrt(errors + 1.0)
    memory.strengths[_LOG_DISTANCE] = min(memory.strengths[_LOG_DISTANCE], -0.5)


@linked
def _put(memory: Memory, place: int, scaler: Scaler, label: int) -> None:
    point, stride = memory.points[place:], memory.stride
    for f in range(memory.features):
        point[f * stride] = scaler.values[f]
    memory.labels[place], memory.touched[place] = label, memory.learned
    memory.filled = max(memory.filled, place + 1)


@linked
def _learn_window(memory: Memory, row: Row, label: int) -> None:
    if not row.sampled:
        return
    if memory.learned % 2 == 0 or memory.learned < _SETTLED:
        if not row.just_scored:
            _search(memory, row.scaler)
        _learn_attention(memory, row.scaler, label)
    place = memory.learned % memory.size
    memory.learned += 1
    _put(memory, place, row.scaler, label)


@inlined()
def _least_useful(memory: Memory) -> int:
    """The prototype that has been idle longest, where each of its first rows makes up for 100 idle ones."""
    least = 2**62
    for place in range(memory.size):
        credit = 100 * int(min(memory.merged[place], 8.0))
        least = min(least, (memory.touched[place] + credit - memory.learned) * MOST_POINTS + place)
    return least & (MOST_POINTS - 1)


@linked
def _learn_prototypes(memory: Memory, row: Row, label: int) -> None:
    """Move the nearest prototype toward the row, or else start a new one with it."""
    scaler = row.scaler
    if not row.just_scored:
        _search(memory, scaler)
    if memory.learned % 4 == 1 or memory.learned < _SETTLED:
        _learn_attention(memory, scaler, label)
    own, own_distance, other_distance = 0, _FAR, _FAR
    for bucket in range(min(memory.filled, CANDIDATES)):
        if memory.labels[memory.places[bucket]] != label:
            other_distance = min(other_distance, memory.nearness[bucket])
        elif memory.nearness[bucket] < own_distance:
            own, own_distance = memory.places[bucket], memory.nearness[bucket]
    memory.learned += 1
    if own_distance >= 0.9 * other_distance:
        place = memory.filled if memory.filled < memory.size else _least_useful(memory)
        _put(memory, place, scaler, label)
        memory.merged[place], memory.radius[place] = 1.0, 0.5 * min(own_distance, other_distance, 1e3)
        return
    memory.merged[own], memory.touched[own] = min(memory.merged[own] + 1.0, 64.0), memory.learned
    rate = max(1.0 / memory.merged[own], 0.25)
    memory.radius[own] += rate * (own_distance - memory.radius[own])
    # A row from the fringe says less of where the centre is than one from the core.
    rate = min(rate * min(memory.radius[own] / own_distance, 2.0), 0.8)
    point, stride = memory.points[own:], memory.stride
    for f in range(memory.features):
        point[f * stride] += (1.0 if scaler.is_nominal[f] else rate) * (scaler.values[f] - point[f * stride])

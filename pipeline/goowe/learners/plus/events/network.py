"""A network of one hidden layer over the codes, with an embedding for each term, and a linear path."""

from typing import Any

import numpy as np

from goowe.learners.plus.arithmetic import TINY
from goowe.learners.plus.events.replay import Replay, short_term
from goowe.learners.plus.events.row import (
    CODES,
    TERMS,
    Bytes,
    Row,
    Shorts,
    normalise,
    uniform,
)
from goowe.limits import MAX_CLASSES
from goowe.native.singles import LANES, add_scaled, aligned, dot, load, store, zeros
from goowe.native.structs import Floats, Singles, Struct, inlined, linked
from goowe.storage.arrays import CLASSES, Field, Stateful, counter

UNITS, _STRAIGHT = LANES, 8
_EMBEDDINGS = 1 << 13
_AVERAGE_EVERY = 16
_AVERAGING = 0.01
_DECAY = 1e-4  # Of the weights, each time that they are averaged.
_RATE, _EMBEDDING_RATE, _OFFSET_RATE = 0.03, 0.2, 0.1
_FORGETTING, _EMBEDDING_FORGETTING = 1 - 2e-5, 1 - 1e-4


class Network(Struct, Stateful):
    """It learns in `weights`, and answers from their running average, which has less noise.

    The first eight units have no bend, and are the linear path.
    """

    seed: int
    classes: int
    steps: int
    started: int  # Inputs whose weights have been drawn.
    weights: Singles  # (1 + CODES + classes, UNITS): the biases, each input's weights, each class's
    average: Singles
    offsets: Floats
    unit_squares: Floats  # (UNITS): running sums of squared gradients, which set the steps
    class_squares: Floats
    embeddings: Singles  # (_EMBEDDINGS, UNITS)
    embedding_squares: Floats

    values: Singles  # (1 + CODES)
    terms: Shorts
    hidden: Singles
    back: Singles
    floor: Singles  # It keeps decayed weights from becoming slow subnormals.
    logits: Floats
    shares: Floats

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def _fields(self) -> dict[str, Field]:
        return {
            "steps": counter(),
            "started": counter(1 + CODES),
            "weights": Field((CLASSES._replace(before=1 + CODES), UNITS), dtype=np.float32),
            "average": Field((CLASSES._replace(before=1 + CODES), UNITS), dtype=np.float32),
            "offsets": Field((CLASSES,)),
            "unit_squares": Field((UNITS,), 0),
            "class_squares": Field((CLASSES,), 0),
            "embeddings": Field((_EMBEDDINGS, UNITS), dtype=np.float32),
            "embedding_squares": Field((_EMBEDDINGS,), 0),
        }

    def _prepare(self) -> None:
        self.values, self.terms = np.zeros(1 + CODES, np.float32), np.zeros(TERMS, np.uint16)
        self.hidden, self.back, self.floor = aligned(np.full((3, UNITS), 1e-20, np.float32))
        self.weights, self.average, self.embeddings = map(
            aligned, (self.weights, self.average, self.embeddings)
        )
        self.logits, self.shares = np.zeros((2, MAX_CLASSES))


@linked
def _forward(
    net: Network, replay: Replay, weights: Singles, codes: Bytes, terms: Shorts, out: Floats
) -> None:
    embedded, sums, hidden = zeros(), load(weights), net.hidden
    for at in range(replay.term_width):
        if terms[at]:
            embedded = add_scaled(embedded, load(net.embeddings[terms[at] % _EMBEDDINGS * UNITS :]), 1.0)
    net.values[0] = 1.0
    for at in range(1, net.started):
        code = replay.inputs[at - 1]
        value = min(max((codes[code] - replay.mean[code]) * replay.factor[code], -6.0), 6.0)
        net.values[at] = value * (codes[code] > 0)
        sums = add_scaled(sums, load(weights[at * UNITS :]), net.values[at])
    store(hidden, add_scaled(sums, embedded, 1.0))
    for unit in range(_STRAIGHT, UNITS):
        hidden[unit] = max(hidden[unit], np.float32(0.0))
    for label in range(net.classes):
        out[label] = net.offsets[label] + dot(load(hidden), load(weights[(1 + CODES + label) * UNITS :]))
    normalise(out, net.shares, net.classes)


@linked
def score_network(net: Network, replay: Replay, row: Row, out: Floats) -> None:
    for at in range(replay.term_width):
        net.terms[at] = short_term(row.terms[at])
    _forward(net, replay, net.average, row.codes, net.terms, out)


@inlined()
def _add(row: Singles, change: Any, factor: float) -> None:
    store(row, add_scaled(load(row), change, factor))


@inlined()
def _start_inputs(net: Network, replay: Replay) -> None:
    while net.started <= replay.input_count:
        for cell in range(net.started * UNITS, (net.started + 1) * UNITS):
            weight = (uniform(net.seed, cell) - 0.5) * (0.15 if net.steps < 500 else 0.02)
            net.weights[cell] = net.average[cell] = weight
        net.started += 1


@inlined()
def _average(net: Network, first: int, count: int) -> None:
    rate = max(min(8.0 * _AVERAGE_EVERY / net.steps, 1.0), _AVERAGING)
    for cell in range(first * UNITS, (first + count) * UNITS, UNITS):
        mean, weight = load(net.average[cell:]), load(net.weights[cell:])
        store(net.average[cell:], add_scaled(mean, add_scaled(weight, mean, -1.0), rate))
        store(net.weights[cell:], add_scaled(load(net.floor), weight, 1.0 - _DECAY))


@linked
def learn_network(net: Network, replay: Replay, at: int, fresh: int) -> None:
    """One step on the kept row `at`. Embeddings learn only a `fresh` row, or they would know it by heart."""
    weights, back, hidden, terms = net.weights, net.back, net.hidden, replay.terms[at * replay.term_width :]
    _start_inputs(net, replay)
    _forward(net, replay, weights, replay.codes[at * replay.width :], terms, net.logits)
    net.shares[replay.labels[at]] -= 1.0
    store(back, zeros())
    for label in range(net.classes):
        error, row = net.shares[label] * replay.weights[at], weights[(1 + CODES + label) * UNITS :]
        if not net.class_squares[label]:
            for unit in range(UNITS):
                row[unit] = (uniform(net.seed, -label * UNITS - unit - 1) - 0.5) * 0.5
        net.class_squares[label] = squares = net.class_squares[label] * _FORGETTING + error * error + TINY
        _add(back, load(row), error)
        step = -error / np.sqrt(squares + 1.0)
        _add(row, load(hidden), step * _RATE)
        net.offsets[label] += step * _OFFSET_RATE
    for unit in range(_STRAIGHT, UNITS):
        back[unit] = back[unit] if hidden[unit] > 0.0 else np.float32(0.0)
    for unit in range(UNITS):
        slope = np.float64(back[unit])
        net.unit_squares[unit] = squares = net.unit_squares[unit] * _FORGETTING + slope * slope + TINY
        hidden[unit] = slope * -_RATE / np.sqrt(squares + 0.1)
    steps, slopes = load(hidden), load(back)
    for index in range(net.started):
        _add(weights[index * UNITS :], steps, net.values[index])
    size = dot(slopes, slopes)
    for index in range(replay.term_width if fresh else 0):
        if terms[index]:
            cell = terms[index] % _EMBEDDINGS
            net.embedding_squares[cell] = squares = net.embedding_squares[cell] * _EMBEDDING_FORGETTING + size
            _add(net.embeddings[cell * UNITS :], slopes, -_EMBEDDING_RATE / np.sqrt(squares + 1.0))
    net.steps += 1
    if net.steps % _AVERAGE_EVERY == 0:
        _average(net, 0, net.started)
        _average(net, 1 + CODES, net.classes)

"""A network of one hidden layer over the codes, with an embedding for each term, and a linear path."""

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
from goowe.native.simd import load_wide, maximum, multiply_add, square_root, store, total, where
from goowe.native.structs import Floats, Struct, inlined, linked
from goowe.storage.arrays import CLASSES, Field, Stateful, counter

UNITS = 32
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
    weights: Floats  # (1 + CODES + classes, UNITS): the biases, each input's weights, each class's
    average: Floats
    offsets: Floats
    unit_squares: Floats  # (UNITS): running sums of squared gradients, which set the steps
    class_squares: Floats
    embeddings: Floats  # (_EMBEDDINGS, UNITS)
    embedding_squares: Floats

    values: Floats  # (1 + CODES)
    terms: Shorts
    hidden: Floats
    back: Floats
    logits: Floats
    shares: Floats

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def _fields(self) -> dict[str, Field]:
        return {
            "steps": counter(),
            "started": counter(1 + CODES),
            "weights": Field((CLASSES._replace(before=1 + CODES), UNITS)),
            "average": Field((CLASSES._replace(before=1 + CODES), UNITS)),
            "offsets": Field((CLASSES,)),
            "unit_squares": Field((UNITS,), 0),
            "class_squares": Field((CLASSES,), 0),
            "embeddings": Field((_EMBEDDINGS, UNITS)),
            "embedding_squares": Field((_EMBEDDINGS,), 0),
        }

    def _prepare(self) -> None:
        self.values, self.terms = np.zeros(1 + CODES), np.zeros(TERMS, np.uint16)
        self.hidden, self.back = np.zeros((2, UNITS))
        self.logits, self.shares = np.zeros((2, MAX_CLASSES))


@linked
def _forward(net: Network, replay: Replay, weights: Floats, codes: Bytes, terms: Shorts, out: Floats) -> None:
    a, b, c, d = load_wide(weights, 0), load_wide(weights, 8), load_wide(weights, 16), load_wide(weights, 24)
    net.values[0] = 1.0
    for at in range(1, net.started):
        code, row = replay.inputs[at - 1], weights[at * UNITS :]
        value = min(max((codes[code] - replay.mean[code]) * replay.factor[code], -6.0), 6.0) * (
            codes[code] > 0
        )
        net.values[at] = value
        a, b = multiply_add(load_wide(row, 0), value, a), multiply_add(load_wide(row, 8), value, b)
        c, d = multiply_add(load_wide(row, 16), value, c), multiply_add(load_wide(row, 24), value, d)
    for at in range(replay.term_width):
        if terms[at]:
            row = net.embeddings[terms[at] % _EMBEDDINGS * UNITS :]
            a, b, c, d = (
                a + load_wide(row, 0),
                b + load_wide(row, 8),
                c + load_wide(row, 16),
                d + load_wide(row, 24),
            )
    hidden = net.hidden
    store(hidden, 0, a)
    store(hidden, 8, maximum(b, 0.0))
    store(hidden, 16, maximum(c, 0.0))
    store(hidden, 24, maximum(d, 0.0))
    b, c, d = load_wide(hidden, 8), load_wide(hidden, 16), load_wide(hidden, 24)
    for label in range(net.classes):
        row = weights[(1 + CODES + label) * UNITS :]
        sums = a * load_wide(row, 0) + b * load_wide(row, 8) + c * load_wide(row, 16) + d * load_wide(row, 24)
        out[label] = net.offsets[label] + total(sums)
    normalise(out, net.shares, net.classes)


@linked
def score_network(net: Network, replay: Replay, row: Row, out: Floats) -> None:
    for at in range(replay.term_width):
        net.terms[at] = short_term(row.terms[at])
    _forward(net, replay, net.average, row.codes, net.terms, out)


@inlined()
def _add(row: Floats, change: Floats, factor: float) -> None:
    for unit in range(0, UNITS, 8):
        store(row, unit, multiply_add(load_wide(change, unit), factor, load_wide(row, unit)))


@linked
def learn_network(net: Network, replay: Replay, at: int, fresh: int) -> None:
    """One step on the kept row `at`. Embeddings learn only a `fresh` row, or they would know it by heart."""
    weights, back, hidden = net.weights, net.back, net.hidden
    while net.started <= replay.input_count:
        for cell in range(net.started * UNITS, (net.started + 1) * UNITS):
            weights[cell] = net.average[cell] = (uniform(net.seed, cell) - 0.5) * (
                0.15 if net.steps < 500 else 0.02
            )
        net.started += 1
    terms = replay.terms[at * replay.term_width :]
    _forward(net, replay, weights, replay.codes[at * replay.width :], terms, net.logits)
    net.shares[replay.labels[at]] -= 1.0
    for unit in range(UNITS):
        back[unit] = 0.0
    for label in range(net.classes):
        error, row = net.shares[label] * replay.weights[at], weights[(1 + CODES + label) * UNITS :]
        if not net.class_squares[label]:
            for unit in range(UNITS):
                row[unit] = (uniform(net.seed, -label * UNITS - unit - 1) - 0.5) * 0.5
        net.class_squares[label] = squares = net.class_squares[label] * _FORGETTING + error * error + TINY
        _add(back, row, error)
        step = -error / np.sqrt(squares + 1.0)
        _add(row, hidden, step * _RATE)
        net.offsets[label] += step * _OFFSET_RATE
    size = 0.0
    for unit in range(0, UNITS, 8):
        slope = load_wide(back, unit)
        if unit:
            slope = where(load_wide(hidden, unit) > 0.0, slope, 0.0)
        store(back, unit, slope)
        size += total(slope * slope)
        sums = multiply_add(load_wide(net.unit_squares, unit), _FORGETTING, slope * slope + TINY)
        store(net.unit_squares, unit, sums)
        store(hidden, unit, slope * -_RATE / square_root(sums + 0.1))
    for index in range(net.started):
        _add(weights[index * UNITS :], hidden, net.values[index])
    for index in range(replay.term_width if fresh else 0):
        if terms[index]:
            cell = terms[index] % _EMBEDDINGS
            net.embedding_squares[cell] = squares = net.embedding_squares[cell] * _EMBEDDING_FORGETTING + size
            _add(net.embeddings[cell * UNITS :], back, -_EMBEDDING_RATE / np.sqrt(squares + 1.0))
    net.steps += 1
    if net.steps % _AVERAGE_EVERY == 0:
        rate = max(min(8.0 * _AVERAGE_EVERY / net.steps, 1.0), _AVERAGING)
        for first, count in (0, net.started), (1 + CODES, net.classes):
            for cell in range(first * UNITS, (first + count) * UNITS, 8):
                mean, weight = load_wide(net.average, cell), load_wide(weights, cell)
                store(net.average, cell, multiply_add(weight - mean, rate, mean))
                store(weights, cell, weight * (1.0 - _DECAY) + 1e-20)

"""Streams for the learners' tests, and a driver that widens a learner as the worker does."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from goowe.learners import create_learner
from goowe.learners.base import PREDICT, Steps


@dataclass
class Stream:
    """Classes are renumbered in order of first appearance. A feature is born at its first value."""

    x: np.ndarray
    y: np.ndarray
    nominal: np.ndarray | None = None

    def __post_init__(self):
        self.x = np.ascontiguousarray(self.x, np.float64)
        _, first, codes = np.unique(self.y, return_index=True, return_inverse=True)
        self.y = np.argsort(np.argsort(first))[codes].astype(np.int32)
        self.nominal = np.array(np.zeros(self.x.shape[1]) if self.nominal is None else self.nominal, np.bool_)


def drifting_stream(rows, seed=0):
    """Numbers and categories with gaps; a drift; and a class, a category and two features that come late."""
    random = np.random.default_rng(seed)
    time = np.arange(rows) / rows
    numbers = random.normal(size=(rows, 5)) * [1, 10, 0.1, 1, 1] + [0, 1000, 0, 0, 0]
    colour = random.integers(0, np.where(time < 0.4, 3, 5))
    shop = np.minimum(random.geometric(0.15, rows) - 1, np.arange(rows))
    late = np.column_stack([random.normal(size=rows), random.integers(0, 2, rows)])
    signal = np.where(time < 0.5, numbers[:, 0], -numbers[:, 0]) + 6 * numbers[:, 2] + 2 * (shop == 0) - 0.3
    y = np.where(colour == 1, 2, signal + random.normal(size=rows) * 0.3 > 0)
    y[(time > 0.6) & (late[:, 0] > 0.8)] = 3
    y[(time > 0.8) & (late[:, 0] < -1.2)] = 4
    x = np.column_stack([numbers[:, :2], colour, numbers[:, 2:], shop, late])
    x[1:][random.random(x[1:].shape) < 0.02] = np.nan
    x[time < 0.55, -2:] = np.nan
    return Stream(x, y, [0, 0, 1, 0, 0, 0, 1, 0, 1])


def schedule(stream, delay=0):
    """The rows and labels of test-then-train, with each label `delay` rows late."""
    rows = np.arange(len(stream.y), dtype=np.int32)
    order = np.argsort(np.concatenate([2 * rows, 2 * (rows + delay) + 1]), kind="stable")
    return np.tile(rows, 2)[order], np.concatenate([np.full(len(rows), PREDICT, np.int32), stream.y])[order]


@dataclass
class Run:
    learner: object
    probabilities: np.ndarray  # (rows, all classes), 0 for a class that was not yet known
    known_classes: np.ndarray
    reports: list = field(default_factory=list)  # (learned, ids, kinds, ages, weights)

    def accuracy(self, stream, start=0):
        return np.mean((self.probabilities.argmax(axis=1) == stream.y)[start:])


def drive(name, stream, delay=0, cuts=(), between=None, report_every=100, **settings):
    """Run a new learner in calls that end at `cuts`. `between(learner, features)` may replace it at each."""
    row, label = schedule(stream, delay)
    has_value = np.maximum.accumulate(~np.isnan(stream.x), axis=0)
    widths = (has_value * np.arange(1, stream.x.shape[1] + 1)).max(axis=1, initial=0)
    features, classes = np.maximum.accumulate(widths[row]), np.maximum.accumulate(label + 1)
    growth = np.flatnonzero(np.diff(features + classes)) + 1
    rows, shape, cuts = len(stream.y), (0, 0), set(cuts)
    run = Run(create_learner(name, settings), np.zeros((rows, classes[-1])), np.zeros(rows, int))
    for begin, end in pairwise(sorted({0, *cuts, *growth, len(row)})):
        if between and begin in cuts:
            run.learner = between(run.learner, shape[0])
        if shape != (features[begin], classes[begin]):
            shape = int(features[begin]), int(classes[begin])
            run.learner.widen(stream.nominal[: shape[0]], shape[1])
        used, local = np.unique(row[begin:end], return_inverse=True)
        x = np.ascontiguousarray(stream.x[used, : shape[0]])
        steps = Steps(x, used.astype(np.int64), local.astype(np.int32), label[begin:end])
        probabilities, log = run.learner.run(steps, report_every)
        predicted = row[begin:end][label[begin:end] == PREDICT]
        assert probabilities.shape == (len(predicted), shape[1])
        run.probabilities[predicted, : shape[1]], run.known_classes[predicted] = probabilities, shape[1]
        for learned, (first, last) in zip(log.learned, pairwise(log.starts), strict=True):
            run.reports.append((learned, *(column[first:last].tolist() for column in log[2:])))
    return run


def outside_predictions(x):
    count = len(x)
    rows = np.arange(count, dtype=np.int32)
    return Steps(np.ascontiguousarray(x), np.full(count, -1), rows, np.full(count, PREDICT, np.int32))


def assert_same_arrays(one, other):
    assert one.keys() == other.keys()
    for name in one:
        np.testing.assert_array_equal(one[name], other[name], err_msg=name, strict=True)


def assert_sound_probabilities(run):
    answered = run.probabilities[run.known_classes > 0]
    assert np.isfinite(answered).all()
    assert (answered >= 0).all()
    np.testing.assert_allclose(answered.sum(axis=1), 1, atol=1e-9)

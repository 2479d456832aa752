"""How far each column moved a prediction: Shapley values, estimated from a few orders of the columns."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import PREDICT, Steps
from goowe.native.structs import entry

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_LEAST_PROBABILITY = 1e-6  # Some learners answer with an exact 0.
_MOST_CELLS = 1 << 20  # Of the rows that are tried at once.


class Effects:
    """Changes in the log-odds of one class: one for each of the learner's columns, and last for the time."""

    def __init__(self, values: Floats) -> None:
        self.values = values

    def phrase(self, column: int, names: Sequence[str], classes: Sequence[str]) -> str | None:
        """What it was about a column that counted, where that is more than its value."""
        return None


def contrast(answer: Floats, label: int) -> Floats:
    """Weights that turn log-probabilities into the class's log-odds against its likely rivals."""
    rivals = [share + _LEAST_PROBABILITY for share in answer.tolist()]
    total = sum(rivals[:label] + rivals[label + 1 :])
    return np.array([1.0 if other == label else -share / total for other, share in enumerate(rivals)])


def effects_of_knowing(predict: Callable[[Steps], Floats], x: Floats, weights: Floats, orders: int) -> Floats:
    """Reveal the row's values one by one to a learner that starts with all of them missing.

    The effects add up to the row's log-odds, less those of a row of which nothing is known.
    """
    known, effects = np.flatnonzero(x == x), np.zeros(len(x) + 1)
    ranks, trials = _orders(len(known), orders), orders * (len(known) + 1)
    log_odds, most = np.empty(trials), max(_MOST_CELLS // (len(x) + 1), 1)
    for start in range(0, trials, most):
        rows = min(most, trials - start)
        steps = Steps(np.empty((rows, len(x))), *_predictions(rows))
        _reveal(x, known, ranks, start, steps.x)
        _weigh(predict(steps), weights, log_odds[start:])
    _credit(log_odds, known, ranks, effects)
    return effects


def orders_for(columns: int) -> int:
    """An even number: fewer for a wide row, as each order costs a prediction a column."""
    return 2 * min(max(48 // (columns + 1), 1), 4)


@lru_cache(maxsize=32)
def _orders(columns: int, orders: int) -> Ints:
    """Each column's turn in each order.

    Every second order is the one before it backwards, which shares out any effect of two columns evenly.
    """
    ranks = np.random.RandomState(columns).random((orders, columns)).argsort().argsort()
    ranks[1::2] = columns - 1 - ranks[::2]
    return ranks


@lru_cache(maxsize=32)
def _predictions(rows: int) -> tuple[Ints, NDArray[np.int32], NDArray[np.int32]]:
    row = np.arange(rows, dtype=np.int32)
    return np.full(rows, -1), row, np.full_like(row, PREDICT)


@entry()
def _reveal(x: Floats, known: Ints, ranks: Ints, first: int, tried: Floats) -> None:
    """An order has a trial with none of the values, and then one for each value that is added."""
    for row in range(len(tried)):
        order, turn = divmod(first + row, len(known) + 1)
        for column in range(len(x)):
            tried[row, column] = np.nan
        for at in range(len(known)):
            if ranks[order, at] < turn:
                tried[row, known[at]] = x[known[at]]


@entry()
def _weigh(answers: Floats, weights: Floats, log_odds: Floats) -> None:
    for row in range(len(answers)):
        log_odds[row] = 0.0
        for label in range(len(weights)):
            log_odds[row] += weights[label] * np.log(answers[row, label] + _LEAST_PROBABILITY)


@entry()
def _credit(log_odds: Floats, known: Ints, ranks: Ints, effects: Floats) -> None:
    for order in range(len(ranks)):
        for at in range(len(known)):
            before = order * (len(known) + 1) + ranks[order, at]
            effects[known[at]] += (log_odds[before + 1] - log_odds[before]) / len(ranks)

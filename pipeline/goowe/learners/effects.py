"""How far each column moved a prediction: Shapley values, estimated from a few orders of the columns."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from goowe.learners.base import PREDICT, Steps

Floats = NDArray[np.float64]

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
    weights = answer + _LEAST_PROBABILITY
    weights[label] = 0.0
    weights /= -weights.sum()
    weights[label] = 1.0
    return weights


def effects_of_knowing(predict: Callable[[Steps], Floats], x: Floats, weights: Floats, orders: int) -> Floats:
    """Reveal the row's values one by one to a learner that starts with all of them missing.

    The effects add up to the row's log-odds, less those of a row of which nothing is known.
    """
    effects, known = np.zeros(len(x) + 1), np.flatnonzero(x == x)
    ranks, turns, before = _orders(len(known), orders)
    log_odds, most = np.empty(len(turns)), max(_MOST_CELLS // (len(x) + 1), 1)
    for start in range(0, len(turns), most):
        order, turn = turns[start : start + most].T
        rows = np.arange(len(turn), dtype=np.int32)
        tried = np.full((len(rows), len(x)), np.nan)
        tried[:, known] = np.where(ranks[order] < turn[:, None], x[known], np.nan)
        answers = predict(Steps(tried, np.full(len(rows), -1), rows, np.full_like(rows, PREDICT)))
        log_odds[start : start + most] = (np.log(answers + _LEAST_PROBABILITY) * weights).sum(axis=1)
    effects[known] = (log_odds[before + 1] - log_odds[before]).sum(axis=0) / orders
    return effects


@lru_cache(maxsize=32)
def _orders(columns: int, orders: int) -> tuple[NDArray[np.int64], ...]:
    """Each column's turn in each order; each trial's order and turn; and the trial before each column's.

    Every second order is the one before it backwards, which shares out any effect of two columns evenly.
    """
    ranks = np.random.RandomState(columns).random((orders, columns)).argsort().argsort()
    ranks[1::2] = columns - 1 - ranks[::2]
    turns = np.indices((orders, columns + 1)).reshape(2, -1).T
    return ranks, turns, ranks + (columns + 1) * np.arange(orders)[:, None]


def orders_for(columns: int) -> int:
    """An even number: fewer for a wide row, as each order costs a prediction a column."""
    return 2 * min(max(48 // (columns + 1), 1), 4)

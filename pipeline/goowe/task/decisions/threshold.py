"""The score above which a row is an alert. Under a budget it follows the recent scores and what was spent."""

import numpy as np
from numpy.typing import NDArray

from goowe.native.structs import Floats, Ints, Struct, entry, inlined, linked
from goowe.storage.arrays import NO_FEATURES, Field, Stateful, counter

_BINS, _PER_LOG_ODDS = 4096, 64
_SLACK = 0.25  # How far the alerts may run ahead of the budget, or behind, as a share of the horizon.
_MOST_HASTE = 20.0  # The most by which the rate of alerts is raised to catch up.
_LARGEST_UNIT = 1e60


class Threshold(Struct, Stateful):
    """A histogram of the scores' log-odds. Old scores fade, as each new one weighs more than the last."""

    fixed: float  # Negative under a budget.
    horizon: float  # The alerts over which scores fade.

    weights: Floats  # (_BINS)
    unit: float  # The weight of a new score.
    allowed: float  # The rows' allowances, weighted as their scores are.
    debt: float  # Alerts raised, less those allowed.
    edge: int  # The bin that the threshold lies in.
    above: float  # The weight of the bins above it.
    share: float  # Of the rows in that bin, those that are alerts. So equal scores keep to the budget too.
    carry: float

    # The rows in hand.
    allowances: Floats
    flags: Ints
    done: int

    def __init__(self) -> None:
        self.widen(NO_FEATURES, 0)
        self.begin(None, 0)

    def _fields(self) -> dict[str, Field]:
        weight = Field((), -1e99, 1e99)
        return {
            "weights": Field((_BINS,), 0, 1e99),
            "unit": Field((), 1, 1e99, start=1),
            "edge": counter(_BINS - 1, start=_BINS - 1),
            **dict.fromkeys(("allowed", "debt", "above", "share", "carry"), weight),
        }

    @property
    def score(self) -> float:
        """The least that an alert has now."""
        if self.fixed >= 0:
            return self.fixed
        return float(1 / (1 + np.exp((_BINS // 2 - self.edge) / _PER_LOG_ODDS)))

    def begin(self, allowances: NDArray[np.float64] | None, rows: int) -> None:
        """Make ready for the next rows. With no allowances, deciding changes nothing."""
        self.allowances = np.full(rows, -1.0) if allowances is None else allowances
        self.flags, self.done = np.zeros(rows, np.int64), 0


@inlined()
def _bin_of(score: float) -> int:
    log_odds = np.log(max(score, 1e-300) / max(1.0 - score, 1e-300))
    return int(min(max(log_odds * _PER_LOG_ODDS + _BINS // 2, 0.0), _BINS - 1.0))


@inlined()
def _note(threshold: Threshold, place: int, allowance: float, is_alert: bool) -> None:
    weights, slack = threshold.weights, _SLACK * threshold.horizon
    if place == threshold.edge:
        threshold.carry = (threshold.carry + threshold.share) % 1.0
    threshold.debt = max(threshold.debt + is_alert - allowance, -slack)
    # Far from the budget, the scores have probably shifted, and the old ones fade sooner.
    threshold.unit *= 1.0 + allowance / threshold.horizon * (
        1.0 + 10.0 * min(threshold.debt / slack, 1.0) ** 4
    )
    threshold.allowed += allowance * threshold.unit
    weights[place] += threshold.unit
    threshold.above += threshold.unit * (place > threshold.edge)
    if threshold.unit > _LARGEST_UNIT:
        for other in range(_BINS):
            weights[other] = weights[other] / threshold.unit if weights[other] > 1.0 else 0.0
        threshold.allowed /= threshold.unit
        threshold.above /= threshold.unit
        threshold.unit = 1.0

    odds = max(slack - threshold.debt, 0.0) / (slack + threshold.debt + 1e-9)
    wanted = threshold.allowed * min(np.sqrt(odds), _MOST_HASTE)
    edge, above = threshold.edge, threshold.above
    while above > wanted and edge < _BINS - 1:
        edge += 1
        above -= weights[edge]
    while above + weights[edge] < wanted and edge > 0:
        above += weights[edge]
        edge -= 1
    threshold.edge, threshold.above = edge, above
    threshold.share = min(max(wanted - above, 0.0) / (weights[edge] + 1e-300), 1.0)


@linked
def decide(threshold: Threshold, score: float, verdict: Ints) -> None:
    """Flag the next row, by the threshold as it stands before the row. NaN is no score."""
    row, threshold.done = threshold.done, threshold.done + 1
    if threshold.fixed >= 0.0 or score != score:
        is_alert = score >= threshold.fixed
    else:
        place = _bin_of(score)
        has_turn = place == threshold.edge and threshold.carry + threshold.share >= 1.0
        is_alert = (place > threshold.edge or has_turn) and threshold.debt < _SLACK * threshold.horizon
        if threshold.allowances[row] >= 0.0:
            _note(threshold, place, threshold.allowances[row], is_alert)
    threshold.flags[row] = verdict[0] = is_alert


@entry()
def decide_all(threshold: Threshold, scores: NDArray[np.float64]) -> None:
    for score in scores:
        decide(threshold, score, threshold.flags[threshold.done :])

"""From the members' scores to probabilities: GOOWE's weights over several spans of time, then calibration.

Each span keeps its own A and d, in which old rows fade, and gives its own vote. A softmax over the logarithms
of the votes and the scores, trained on the log loss, then chooses among the spans and calibrates them.
"""

import math

import numpy as np

from goowe.learners.plus.arithmetic import PADDED_CLASSES, TINY, softmax
from goowe.learners.weighting.weights import Window, add_row, queue_system, solve_queued, take_solution
from goowe.native.simd import (
    LANES,
    load,
    log2,
    maximum,
    minimum,
    multiply_add,
    padded,
    splat,
    square_root,
    store,
    total,
)
from goowe.native.structs import Floats, Ints, Struct, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Field, Saved, Stateful

# In rows. The spans' votes are the last columns of the scores.
SPANS = (16384.0, 2048.0, 400.0, 100.0)
REPORTED_SPAN = 1
LEAST_PROBABILITY = 1e-7

_SOLVE_EVERY = 8
_RIDGE, _LATE_RIDGE = 3.0, 30.0
_RATE = 0.05
_FORGETTING = 0.999
_FLOOR = 5e-4
# The members' own scores only adjust the votes, so their exponents move more slowly.
_MEMBER_SCALE = 0.3
# The calibration has one set of exponents for all rows, and adds one for each level of confidence.
_CONFIDENCES = (0.55, 0.8, 0.95)
_SETS = 2 + len(_CONFIDENCES)


class Stacker(Struct, Stateful):
    window: Window  # The rows since the weights were last solved.
    width: int  # Of a row of scores: the members' columns in whole vectors, then the votes.
    sums: Floats  # (SPANS, width + 1, width): A and d
    weights: Floats  # (members, SPANS)
    exponents: Floats  # (_SETS, width)
    exponent_errors: Floats
    offsets: Floats  # (classes)
    offset_errors: Floats

    late_shift: Floats  # (members): from equal weights to those that late labels draw toward
    level: int
    logs: Floats  # (classes, width)
    probabilities: Floats

    def __init__(self, members: int, momentary: Ints) -> None:
        lasting = ~np.isin(np.arange(members), momentary)
        self.late_shift = (lasting - lasting.mean()) / max(int(lasting.sum()), 1)
        self.members, self.width = members, padded(members) + len(SPANS)
        self.window = Window(_SOLVE_EVERY, self.width, _RIDGE)
        self.window.members = members

    def _fields(self) -> dict[str, Field]:
        members, width = self.members, self.width
        return {
            "sums": Field((len(SPANS), width + 1, width)),
            "weights": Field((members, len(SPANS)), start=1 / members),
            "exponents": Field((_SETS, width)),
            "exponent_errors": Field((_SETS, width), 0),
            "offsets": Field((PADDED_CLASSES,)),
            "offset_errors": Field((PADDED_CLASSES,), 0),
        }

    def _prepare(self) -> None:
        self.probabilities, self.logs = np.zeros(padded(self.classes)), np.zeros((self.classes, self.width))
        if not self.exponent_errors.any():
            self.exponents[0, -len(SPANS) :] = 0.35, 0.35, 0.2, 0.1

    def parts(self) -> dict[str, Stateful]:
        return {"window": self.window}

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        saved.require(self.window.members == self.members and self.window.rows < _SOLVE_EVERY, "window.rows")


@linked
def vote(stacker: Stacker, scores: Floats) -> None:
    """Fill in the votes' columns, and round all to single precision, in which served scores are kept."""
    width, first_vote = stacker.width, stacker.width - LANES
    for label in range(stacker.classes):
        row, votes = scores[label * width :], splat(0.0)
        for member in range(stacker.window.members):
            votes = multiply_add(load(stacker.weights, member * LANES), row[member], votes)
        store(row, first_vote, minimum(maximum(votes, 0.0), 1.0))
    for cell in range(stacker.classes * width):
        scores[cell] = np.float32(scores[cell])


@linked
def calibrate(stacker: Stacker, scores: Floats, favourite: int, favour: float) -> None:
    """Set `stacker.probabilities`. An exponent of `favour` goes from the votes to the member `favourite`."""
    width, first_vote = stacker.width, stacker.width - LANES
    confidence, level = 0.0, 1
    for label in range(stacker.classes):
        confidence = max(confidence, scores[label * width + first_vote + REPORTED_SPAN])
    for bound in _CONFIDENCES:
        level += confidence > bound
    stacker.level, exponents = level, stacker.exponents
    for label in range(stacker.classes):
        logit = splat(0.0)
        for column in range(0, width, LANES):
            at = label * width + column
            logs = log2(load(scores, at) + _FLOOR) * (_MEMBER_SCALE if column < first_vote else 1.0)
            store(stacker.logs, at, logs)
            logit = multiply_add(
                logs, load(exponents, column) + load(exponents, level * width + column), logit
            )
        own = stacker.logs[label * width :]
        lead = own[favourite] / _MEMBER_SCALE - own[first_vote]
        stacker.probabilities[label] = total(logit) + stacker.offsets[label] + favour * lead
    softmax(stacker.probabilities, stacker.classes)


@inlined()
def _descend(values: Floats, errors: Floats, slope: Floats, rate: float) -> None:
    squares = multiply_add(slope, slope, multiply_add(load(errors, 0), _FORGETTING, TINY))
    store(errors, 0, squares)
    store(values, 0, load(values, 0) - slope * rate / square_root(squares + 1.0))


@inlined()
def _solve_spans(stacker: Stacker, lateness: float) -> None:
    window, width = stacker.window, stacker.width
    window.ridge = _RIDGE + lateness * (_LATE_RIDGE - _RIDGE)
    cells = (width + 1) * width
    for span in range(len(SPANS)):
        sums, kept = stacker.sums[span * cells :], 1.0 - _SOLVE_EVERY / SPANS[span]
        for at in range(0, cells, LANES):
            store(sums, at, multiply_add(load(sums, at), kept, load(window.sums, at) + TINY))
    for span in range(len(SPANS)):
        for at in range(0, cells, LANES):
            store(window.sums, at, load(stacker.sums, span * cells + at))
        for member in range(window.members):
            # The ridge draws a short span toward the weights of the next longer one, not toward equal ones.
            shift = (
                stacker.weights[member * LANES + span - 1] - 1 / window.members
                if span
                else lateness * stacker.late_shift[member]
            )
            window.sums[width * width + member] += window.ridge * shift
        queue_system(window, span)
    solve_queued(window)
    for span in range(len(SPANS)):
        take_solution(window, span)
        for member in range(window.members):
            stacker.weights[member * LANES + span] = window.weights[member]
    window.rows = 0
    for at in range(cells):
        window.sums[at] = 0.0


@linked
def learn_calibration(stacker: Stacker, label: int, weight: float, delay: float, lateness: float) -> None:
    """Learn the scores that were calibrated last."""
    # The later the labels, the less the latest of them say of the rows that are being served now.
    rate = _RATE * max(1.0 / (1.0 + delay / 32), 0.01)
    # After a drift they would teach it to contradict the votes, just as the members recover.
    side_rate = rate * (1.0 - 0.9 * lateness)
    excess, width = stacker.probabilities, stacker.width
    excess[label] -= 1.0
    for column in range(0, width, LANES):
        slope = splat(0.0)
        for other in range(stacker.classes):
            slope = multiply_add(
                load(stacker.logs, other * width + column), excess[other] * weight * math.log(2.0), slope
            )
        own_rate = rate if column == width - LANES else side_rate
        for at in (column, stacker.level * width + column):
            _descend(stacker.exponents[at:], stacker.exponent_errors[at:], slope, own_rate)
    for c in range(0, stacker.classes, LANES):
        _descend(stacker.offsets[c:], stacker.offset_errors[c:], load(excess, c) * weight, side_rate)


@linked
def learn_weights(stacker: Stacker, scores: Floats, label: int, lateness: float) -> None:
    """`lateness` is from 0 to 1."""
    add_row(stacker.window, scores, label)
    if stacker.window.rows == _SOLVE_EVERY:
        _solve_spans(stacker, lateness)

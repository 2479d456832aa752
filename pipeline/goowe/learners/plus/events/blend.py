"""From the members' scores to the answer: GOOWE's A w = d over log-probabilities, fitted to the log loss."""

import numpy as np

from goowe.learners.plus.arithmetic import TINY
from goowe.learners.plus.events.row import MEMBER_COUNT, Row, normalise
from goowe.limits import MAX_CLASSES
from goowe.native.structs import Floats, Struct, entry, linked
from goowe.storage.arrays import CLASSES, Field, Stateful, counter

_SIZE = MEMBER_COUNT
_SOLVE_EVERY = 8
_MEMORY = 20_000  # Labels. While the stream is young, it is the latter half of them.
_RIDGE = 25.0  # Toward the prior weights.
_OFFSET_RIDGE, _OFFSET_FORGETTING = 250.0, 1 - 1e-4


class Blend(Struct, Stateful):
    classes: int
    learned: int
    awake: int  # A bit for each member.
    textless: float  # The share of the recent rows that had no text.
    loss: float  # It fades as A does.
    weights: Floats  # (members)
    prior: Floats
    a: Floats  # (members, members)
    d: Floats
    offsets: Floats  # (classes)
    curvatures: Floats

    logits: Floats
    shares: Floats
    centred: Floats  # (members, MAX_CLASSES)

    def _fields(self) -> dict[str, Field]:
        return {
            "learned": counter(),
            "awake": counter(2**_SIZE - 1),
            "textless": Field(low=0, high=2),
            "loss": Field(low=0),
            "weights": Field((_SIZE,)),
            "prior": Field((_SIZE,)),
            "a": Field((_SIZE, _SIZE)),
            "d": Field((_SIZE,)),
            "offsets": Field((CLASSES,)),
            "curvatures": Field((CLASSES,), 0),
        }

    def _prepare(self) -> None:
        self.centred = np.zeros((_SIZE, MAX_CLASSES))
        self.logits, self.shares = np.zeros((2, MAX_CLASSES))


@linked
def combine(blend: Blend, row: Row) -> None:
    """Set `blend.shares`."""
    for label in range(row.classes):
        blend.logits[label] = blend.offsets[label]
    for member in range(_SIZE):
        if row.voters >> member & 1:
            for label in range(row.classes):
                blend.logits[label] += blend.weights[member] * row.scores[member * MAX_CLASSES + label]
    normalise(blend.logits, blend.shares, row.classes)


@entry()
def solve(blend: Blend) -> None:
    """A few sweeps of Gauss-Seidel from the last solution. No weight is negative, and a sleeper has none."""
    for _ in range(4):
        for one in range(_SIZE):
            rest = blend.d[one] + _RIDGE * blend.prior[one]
            for other in range(_SIZE):
                rest -= blend.a[one * _SIZE + other] * blend.weights[other] * (other != one)
            blend.weights[one] = min(
                max(rest / (abs(blend.a[one * _SIZE + one]) + _RIDGE), 0.0), 4.0 * (blend.awake >> one & 1)
            )


@linked
def learn_blend(blend: Blend, row: Row, label: int, weight: float) -> None:
    combine(blend, row)
    shares, centred = blend.shares, blend.centred
    blend.loss += weight * max(-blend.logits[label], TINY)
    for member in range(_SIZE):
        if row.voters >> member & 1:
            scores, mean = row.scores[member * MAX_CLASSES :], 0.0
            for other in range(row.classes):
                mean += shares[other] * scores[other]
            for other in range(row.classes):
                centred[member * MAX_CLASSES + other] = scores[other] - mean
    for one in range(_SIZE):
        if row.voters >> one & 1:
            blend.d[one] += weight * centred[one * MAX_CLASSES + label]
            for two in range(_SIZE):
                if row.voters >> two & 1:
                    term = 0.0
                    for other in range(row.classes):
                        term += (
                            shares[other]
                            * centred[one * MAX_CLASSES + other]
                            * centred[two * MAX_CLASSES + other]
                        )
                    blend.a[one * _SIZE + two] += weight * term
                    blend.d[one] += weight * term * blend.weights[two]
    for other in range(row.classes):
        curvature = blend.curvatures[other] * _OFFSET_FORGETTING + weight * shares[other] * (
            1.0 - shares[other]
        )
        blend.curvatures[other] = curvature + TINY
        blend.offsets[other] += (
            weight * ((other == label) - shares[other]) / (2.0 * curvature + _OFFSET_RIDGE)
        )
    blend.learned += 1
    blend.textless += ((row.word_count + row.letter_count == 0) + TINY - blend.textless) / min(
        blend.learned, 2000
    )
    if blend.learned % _SOLVE_EVERY == 0:
        kept = 1.0 - _SOLVE_EVERY / min(_MEMORY, 200 + blend.learned // 2)
        blend.loss *= kept
        for cell in range(_SIZE * _SIZE):
            blend.a[cell] = blend.a[cell] * kept + TINY
        for one in range(_SIZE):
            blend.d[one] = blend.d[one] * kept + TINY
        solve(blend)

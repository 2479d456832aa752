"""A linear classifier that knows how sure it is of its weights, and expects them to wander.

The weights have a Gaussian belief, which each label updates by assumed-density filtering (Opper, 1998) with
a probit likelihood between the true class and its best rival. All classes share one covariance. The
likelihood allows for flipped labels, so that a wrong label far from the boundary moves nothing.

With `averages`, the inputs also say how far each number lies from its moving averages over the latest rows.
Those need no labels, so they are up to date however late the labels come.
"""

import math

import numpy as np
from numpy.typing import NDArray

from goowe.learners.plus.inputs import Inputs
from goowe.learners.plus.parts import TINY, Field, Part, counter, softmax, write_column
from goowe.native.simd import LANES, load, multiply_add, padded, splat, store, total
from goowe.native.structs import Floats, Ints, inlined, linked

# The two orders in which rows come, each with its own moving averages.
SERVED, LABELLED = 0, 1

_AVERAGE_RATE = 0.1
_MARGIN_VARIANCE = 0.03
_PROBIT_TO_LOGIT = 1.7 / math.log(2)


class Kalman(Part):
    """Numeric features past the first `most_slots` are added onto the earlier ones, which bounds the work."""

    most_slots: int
    averages: int  # For each slot. Each one smooths the one before, so they reach further and further back.
    wander: float  # The variance that a weight gains with each label.
    flips: float  # The share of labels that is taken to be wrong.

    classes: int
    slots: int
    width: int  # Inputs in use, as whole vectors: the constant, then each slot with its averages.
    stride: int
    numbers: int
    numeric_features: Ints

    weights: Floats  # (classes, stride)
    covariance: Floats  # (stride, stride), less the identity that it starts as
    smoothed: Floats  # (2, most_slots, averages)
    learned: int
    doubt: float  # The running mean of the margin's standard deviation.

    vector: Floats
    gain: Floats
    margins: Floats

    def __init__(self, most_slots: int, averages: int, wander: float, flips: float) -> None:
        self.most_slots, self.averages, self.wander, self.flips = most_slots, averages, wander, flips
        self.stride = padded(1 + most_slots * (1 + averages))

    def _fields(self, features: int, classes: int) -> dict[str, Field]:
        return {
            "weights": Field((classes, self.stride)),
            "covariance": Field((self.stride, self.stride)),
            "smoothed": Field((2, self.most_slots, self.averages)),
            "learned": counter(),
            "doubt": Field(low=TINY, start=1),
        }

    def _prepare(self, nominal: NDArray[np.bool_], classes: int) -> None:
        self.classes, self.numeric_features = classes, np.flatnonzero(~nominal)
        self.numbers = len(self.numeric_features)
        self.slots = min(self.numbers, self.most_slots)
        self.width = padded(1 + self.slots * (1 + self.averages))
        self.vector, self.gain = np.zeros(self.stride), np.zeros(self.stride)
        self.vector[0] = 1.0
        self.margins = np.zeros(padded(classes))


@inlined()
def _dot(first: Floats, second: Floats, width: int) -> float:
    partial = splat(0.0)
    for at in range(0, width, LANES):
        partial = multiply_add(load(first, at), load(second, at), partial)
    return total(partial)


@linked
def _find_margins(model: Kalman, inputs: Inputs, order: int, advance: int) -> None:
    vector, averages, slots, rate = model.vector, model.averages, model.slots, _AVERAGE_RATE * advance
    for slot in range(slots):
        value, index = TINY, slot
        while index < model.numbers:
            value += inputs.values[model.numeric_features[index]]
            index += slots
        own = vector[1 + slot * (1 + averages) :]
        smoothed = model.smoothed[(order * model.most_slots + slot) * averages :]
        own[0] = value
        for stage in range(averages):
            average = smoothed[stage]
            own[1 + stage] = value - average
            smoothed[stage] = average + rate * (value - average)
            value = average
    for label in range(model.classes):
        model.margins[label] = _dot(model.weights[label * model.stride :], vector, model.width)


@linked
def score_kalman(model: Kalman, inputs: Inputs, column: Floats, advance: int) -> None:
    """With `advance`, the row also joins the moving averages of the served rows."""
    _find_margins(model, inputs, SERVED, advance)
    sharpness = _PROBIT_TO_LOGIT / model.doubt
    for label in range(model.classes):
        model.margins[label] *= sharpness
    softmax(model.margins, model.classes)
    write_column(column, model.margins, model.classes)


@inlined()
def pass_over(model: Kalman, inputs: Inputs) -> None:
    """A labelled row that is not learned still joins the moving averages."""
    _find_margins(model, inputs, LABELLED, 1)


@linked
def learn_kalman(model: Kalman, inputs: Inputs, label: int) -> None:
    _find_margins(model, inputs, LABELLED, 1)
    if model.classes < 2:
        return
    vector, gain, width, stride, covariance = (
        model.vector,
        model.gain,
        model.width,
        model.stride,
        model.covariance,
    )
    rival = 1 if label == 0 else 0
    for other in range(model.classes):
        if other != label and model.margins[other] > model.margins[rival]:
            rival = other
    for row in range(width):
        gain[row] = vector[row] + _dot(covariance[row * stride :], vector, width)
    doubt = math.sqrt(2.0 * max(_dot(gain, vector, width), 0.0) + _MARGIN_VARIANCE)
    model.learned += 1
    model.doubt += (doubt - model.doubt) / min(model.learned, 32)

    lead, honest = (model.margins[label] - model.margins[rival]) / doubt, 1.0 - 2.0 * model.flips
    likelihood = model.flips + honest * 0.5 * math.erfc(-lead / math.sqrt(2.0))
    pull = honest * math.exp(-0.5 * min(lead * lead, 100.0)) / (math.sqrt(2.0 * math.pi) * likelihood)
    # A label tells of two classes only, so it narrows the shared covariance by their share.
    narrowing = pull * (pull + lead) * 4.0 / (doubt * doubt * model.classes)

    own, rivals, kept = model.weights[label * stride :], model.weights[rival * stride :], 1.0 - model.wander
    for at in range(0, width, LANES):
        store(own, at, multiply_add(load(gain, at), pull / doubt, load(own, at)))
        store(rivals, at, multiply_add(load(gain, at), -pull / doubt, load(rivals, at)))
    for row in range(width):
        entries, share = covariance[row * stride :], -narrowing * gain[row] * kept
        for at in range(0, width, LANES):
            store(entries, at, multiply_add(load(gain, at), share, load(entries, at) * kept))
    if model.learned % 64 == 0:
        for at in range(model.classes * stride):
            model.weights[at] *= 1.0 - 32 * model.wander

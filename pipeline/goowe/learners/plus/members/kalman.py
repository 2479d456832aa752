"""A linear classifier that knows how sure it is of its weights, and expects them to drift.

The weights have a Gaussian belief, which each label updates by assumed-density filtering (Opper, 1998) with
a probit likelihood between the true class and its best rival. All classes share one covariance. The
likelihood allows for flipped labels, so that a wrong label far from the boundary moves nothing.

With `averages`, the inputs also say how far each number lies from its moving averages over the latest rows.
Those need no labels, so they are up to date however late the labels come.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.learners.plus.arithmetic import TINY, softmax
from goowe.learners.plus.members.base import Member, Row, write_column
from goowe.learners.plus.scaler import Scaler
from goowe.native.simd import LANES, load, multiply_add, padded, splat, store, total
from goowe.native.structs import Floats, Ints, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import CLASSES, NUMERIC, Field, Kept, counter, enlarged

# The two orders in which rows come, each with its own moving averages.
SERVED, LABELLED = 0, 1

_AVERAGE_RATE = 0.1
_MARGIN_VARIANCE = 0.03
_PROBIT_TO_LOGIT = 1.7 / math.log(2)
_NEW = -1


class Kalman(Member):
    """Numeric features past the first `most_slots` are added onto the earlier ones, which bounds the work."""

    most_slots: int
    averages: int  # For each slot. Each one smooths the one before, so they reach further and further back.
    process_noise: float  # The variance that a weight gains with each label.
    label_noise: float  # The share of labels that is taken to be wrong.

    slots: int
    width: int  # Inputs in use, as whole vectors: the constant, then each slot with its averages.
    stride: int
    slot_of: Ints  # For each numeric feature.
    by_slot: Ints  # The numeric features, slot after slot.
    slot_ends: Ints

    weights: Floats  # (classes, stride)
    covariance: Floats  # (stride, stride), less the identity that it starts as
    smoothed: Floats  # (2, most_slots, averages)
    learned: int
    margin_std: float  # The running mean of the margin's standard deviation.

    vector: Floats
    gain: Floats
    margins: Floats

    def __init__(self, most_slots: int, averages: int, process_noise: float, label_noise: float) -> None:
        self.most_slots, self.averages, self.process_noise, self.label_noise = (
            most_slots,
            averages,
            process_noise,
            label_noise,
        )
        self.stride, self.is_momentary = padded(1 + most_slots * (1 + averages)), averages > 0

    def kernels(self) -> tuple[Any, Any]:
        return _score, _learn

    def widen(self, nominal: NDArray[np.bool_], classes: int) -> None:
        if hasattr(self, "nominal") and len(nominal) == self.features:  # The slots stay as they are.
            self.classes, self.margins = classes, np.zeros(padded(classes))
            self.weights = enlarged(self.weights, (classes, self.stride))
        else:
            super().widen(nominal, classes)

    def _fields(self) -> dict[str, Field]:
        return {
            "weights": Field((CLASSES, self.stride)),
            "slot_of": Field((NUMERIC,), 0, self.most_slots - 1, np.int64, _NEW),
            "covariance": Field((self.stride, self.stride)),
            "smoothed": Field((2, self.most_slots, self.averages)),
            "learned": counter(),
            "margin_std": Field(low=TINY, start=1),
        }

    def _keep(self, arrays: Arrays, kept: Kept) -> Arrays:
        """The slots that still have a feature close ranks."""
        arrays, size = super()._keep(arrays, kept), 1 + self.averages
        slots, arrays["slot_of"] = np.unique(arrays["slot_of"], return_inverse=True)
        inputs = np.append(0, 1 + size * slots[:, None] + np.arange(size))
        for name, part in ("weights", np.s_[:, inputs]), ("covariance", np.ix_(inputs, inputs)):
            arrays[name] = enlarged(arrays[name][part], arrays[name].shape)
        arrays["smoothed"] = enlarged(arrays["smoothed"][:, slots], arrays["smoothed"].shape)
        return arrays

    def _prepare(self) -> None:
        sharing = np.bincount(self.slot_of[self.slot_of != _NEW], minlength=self.most_slots)
        for new in np.flatnonzero(self.slot_of == _NEW):
            self.slot_of[new] = slot = sharing.argmin()
            sharing[slot] += 1
        self.by_slot = np.flatnonzero(~self.nominal)[np.argsort(self.slot_of, kind="stable")]
        self.slots, self.slot_ends = int(self.slot_of.max(initial=-1)) + 1, np.cumsum(sharing)
        self.width = padded(1 + self.slots * (1 + self.averages))
        self.vector, self.gain = np.zeros(self.stride), np.zeros(self.stride)
        self.vector[0] = 1.0
        self.margins = np.zeros(padded(self.classes))


def new_linear(settings: Mapping[str, Any]) -> Kalman:
    return Kalman(most_slots=31, averages=0, process_noise=3e-5, label_noise=0.07)


def new_trend(settings: Mapping[str, Any]) -> Kalman:
    return Kalman(most_slots=10, averages=3, process_noise=5e-5, label_noise=0.05)


@inlined()
def _dot(first: Floats, second: Floats, width: int) -> float:
    partial = splat(0.0)
    for at in range(0, width, LANES):
        partial = multiply_add(load(first, at), load(second, at), partial)
    return total(partial)


@linked
def _find_margins(model: Kalman, scaler: Scaler, order: int, advance: int) -> None:
    vector, averages, slots, rate = model.vector, model.averages, model.slots, _AVERAGE_RATE * advance
    index = 0
    for slot in range(slots):
        value = TINY
        while index < model.slot_ends[slot]:
            value += scaler.values[model.by_slot[index]]
            index += 1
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
def _score(model: Kalman, row: Row, column: Floats) -> None:
    _find_margins(model, row.scaler, SERVED, row.in_stream)
    sharpness = _PROBIT_TO_LOGIT / model.margin_std
    for label in range(model.classes):
        model.margins[label] *= sharpness
    softmax(model.margins, model.classes)
    write_column(row, column, model.margins, model.classes)


@linked
def _learn(model: Kalman, row: Row, label: int) -> None:
    # A row outside the sample still joins the moving averages.
    if row.sampled or model.averages:
        _find_margins(model, row.scaler, LABELLED, 1)
    if model.classes < 2 or not row.sampled:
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
    for i in range(width):
        gain[i] = vector[i] + _dot(covariance[i * stride :], vector, width)
    margin_std = math.sqrt(2.0 * max(_dot(gain, vector, width), 0.0) + _MARGIN_VARIANCE)
    model.learned += 1
    model.margin_std += (margin_std - model.margin_std) / min(model.learned, 32)

    lead, honest = (model.margins[label] - model.margins[rival]) / margin_std, 1.0 - 2.0 * model.label_noise
    likelihood = model.label_noise + honest * 0.5 * math.erfc(-lead / math.sqrt(2.0))
    pull = honest * math.exp(-0.5 * min(lead * lead, 100.0)) / (math.sqrt(2.0 * math.pi) * likelihood)
    # A label tells of two classes only, so it narrows the shared covariance by their share.
    narrowing = pull * (pull + lead) * 4.0 / (margin_std * margin_std * model.classes)

    own, rivals, kept = (
        model.weights[label * stride :],
        model.weights[rival * stride :],
        1.0 - model.process_noise,
    )
    for at in range(0, width, LANES):
        store(own, at, multiply_add(load(gain, at), pull / margin_std, load(own, at)))
        store(rivals, at, multiply_add(load(gain, at), -pull / margin_std, load(rivals, at)))
    for i in range(width):
        entries, share = covariance[i * stride :], -narrowing * gain[i] * kept
        for at in range(0, width, LANES):
            store(entries, at, multiply_add(load(gain, at), share, load(entries, at) * kept))
    if model.learned % 64 == 0:
        for at in range(model.classes * stride):
            model.weights[at] *= 1.0 - 32 * model.process_noise

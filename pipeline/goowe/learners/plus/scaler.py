"""A row as the members of goowe-plus see it, with each number scaled by the labelled rows so far."""

import numpy as np

from goowe import limits
from goowe.learners.plus.arithmetic import PADDED_FEATURES, Roomy
from goowe.learners.trees.forest import LARGEST_VALUE
from goowe.native.simd import (
    LANES,
    load,
    log2,
    magnitude,
    maximum,
    minimum,
    padded,
    square_root,
    store,
    where,
)
from goowe.native.structs import Floats, Struct, linked
from goowe.storage.arrays import Field, enlarged

# In standard deviations: the furthest that a member sees a value, and that the scale is pulled by one.
CLIP = 6.0
_PULL = 10.0
_MEMORY = 16384.0
_LEAST_SPREAD = 1e-290
_SETTLED = 16.0


class Scaler(Struct, Roomy):
    """`values` holds a number's standard score, or a category's code plus 1. A missing value is 0."""

    values: Floats
    given: Floats
    raw: Floats  # The numbers as given, with NaN for all else.
    is_nominal: Floats
    count: Floats
    mean: Floats
    spread: Floats
    previous: Floats
    log_step: Floats  # The running mean of log2 |value - previous|, where the two differ.
    steps: Floats

    def _has_room(self, classes: int) -> bool:
        return True

    def _fields(self) -> dict[str, Field]:
        shape, far = (PADDED_FEATURES,), 1e3 * LARGEST_VALUE
        return {
            "count": Field(shape, 0, _MEMORY),
            "mean": Field(shape, -far, far),
            "spread": Field(shape, 0, far),
            "previous": Field(shape, -far, far),
            "log_step": Field(shape, -2000, 2000),
            "steps": Field(shape, 0, _SETTLED),
        }

    def _prepare(self) -> None:
        width = padded(self.features)
        self.is_nominal = enlarged(self.nominal.astype(np.float64), (width,))
        self.values = np.zeros(width)
        self.given, self.raw = np.full((2, width), np.nan)


@linked
def read_row(scaler: Scaler, x: Floats) -> None:
    for f in range(scaler.features):
        scaler.given[f] = x[f]
    for f in range(0, scaler.features, LANES):
        given, nominal, spread = (
            load(scaler.given, f),
            load(scaler.is_nominal, f) > 0.0,
            load(scaler.spread, f),
        )
        number = where(nominal, np.nan, where(magnitude(given) > LARGEST_VALUE, np.nan, given))
        score = minimum(maximum((number - load(scaler.mean, f)) / spread, -CLIP), CLIP)
        score = where((number == number) & (spread > 0.0), score, 0.0)
        code = minimum(maximum(given + 1.0, 0.0), limits.MAX_CATEGORIES)
        store(scaler.values, f, where(nominal, code, score))
        store(scaler.raw, f, number)


@linked
def learn_scale(scaler: Scaler) -> None:
    """Move the means and spreads toward the row that was read last."""
    for f in range(0, scaler.features, LANES):
        number, mean, spread = load(scaler.raw, f), load(scaler.mean, f), load(scaler.spread, f)
        known, count = number == number, load(scaler.count, f)

        step = magnitude(number - load(scaler.previous, f))
        moved = (step > 0.0) & (count > 0.0)
        steps = minimum(load(scaler.steps, f) + where(moved, 1.0, 0.0), _SETTLED)
        log_step = load(scaler.log_step, f)
        log_step = where(moved, log_step + (log2(step) - log_step) / steps, log_step)
        # Even a steady climb spreads less than this, so an early outlier or a change of unit set the scale.
        absurd = (steps >= _SETTLED) & (log2(spread / (4.0 * count + 64.0)) > log_step)
        count = minimum(where(absurd, 0.0, count) + 1.0, _MEMORY)
        spread = where(absurd, 0.0, spread)

        rate, varies = 1.0 / count, spread > 0.0
        score = minimum(maximum((number - mean) / spread, -_PULL), _PULL)
        deviation = where(varies, score * spread, number - mean)
        growth = square_root((1.0 - rate) * where(varies, 1.0 + rate * score * score, rate))
        spread = where(varies, spread, magnitude(deviation)) * growth
        spread = where(spread > _LEAST_SPREAD, spread, 0.0)

        store(scaler.mean, f, where(known, where(count > 1.0, mean + rate * deviation, number), mean))
        store(scaler.spread, f, where(known, spread, load(scaler.spread, f)))
        store(scaler.count, f, where(known, count, load(scaler.count, f)))
        store(scaler.previous, f, where(known, number, load(scaler.previous, f)))
        store(scaler.log_step, f, log_step)
        store(scaler.steps, f, steps)

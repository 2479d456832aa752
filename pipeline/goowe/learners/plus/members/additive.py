"""A softmax regression with a slope for each number, and a term for each of its bins and each category."""

import math

import numpy as np
from numpy.typing import NDArray

from goowe.learners.plus.inputs import CLIP, Inputs
from goowe.learners.plus.parts import Field, Part, softmax, write_column
from goowe.native.simd import LANES, load, multiply_add, padded, splat, store, total
from goowe.native.structs import Floats, Ints, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Saved

# The table's rows: _CELLS for categories and bins, which wide streams share; the intercept; the slopes.
_CELLS = 8192
_FEATURE_STRIDE = 1031
_BINS_A_DEVIATION = 3.0
_FORGETTING = 0.999
_NEGLIGIBLE = 1e-8


class Additive(Part):
    """Each row of the table has its own step size, which falls with its recent squared errors (RMSProp)."""

    rate: float
    classes: int
    width: int
    table: Floats  # (rows, width)
    errors: Floats  # (rows)

    terms: int
    rows: Ints  # (terms): the table's rows for the row that was scored last
    factors: Floats  # (terms)
    probabilities: Floats

    def __init__(self, rate: float) -> None:
        self.rate = rate / math.log(2)

    def _fields(self, features: int, classes: int) -> dict[str, Field]:
        rows = _CELLS + 1 + features
        return {"table": Field((rows, padded(classes))), "errors": Field((rows,), 0)}

    def _prepare(self, nominal: NDArray[np.bool_], classes: int) -> None:
        self.classes, self.width = classes, padded(classes)
        self.rows, self.factors = np.zeros(2 * len(nominal) + 1, np.int64), np.zeros(2 * len(nominal) + 1)
        self.probabilities = np.zeros(self.width)

    def to_arrays(self) -> Arrays:
        used = self.errors > 0
        return {"used": used, "table": self.table[used, : self.classes], "errors": self.errors[used]}

    def load(self, saved: Saved, nominal: NDArray[np.bool_], classes: int) -> None:
        self.widen(nominal, classes)
        used = saved.take("used", np.bool_, self.errors.shape)
        self.errors[used] = saved.take("errors", np.float64, (int(used.sum()),), 0, 1e15)
        self.table[used, :classes] = saved.take("table", np.float64, (int(used.sum()), classes), -1e15, 1e15)


@inlined()
def _find_terms(model: Additive, inputs: Inputs) -> None:
    rows, factors, terms = model.rows, model.factors, 1
    rows[0], factors[0] = _CELLS, 1.0
    for f in range(inputs.features):
        cell = inputs.values[f]
        if not inputs.is_nominal[f]:
            rows[terms], factors[terms] = _CELLS + 1 + f, cell
            cell = 0.0 if np.isnan(inputs.raw[f]) else 1.0 + (cell + CLIP) * _BINS_A_DEVIATION
            terms += 1
        rows[terms], factors[terms] = (f * _FEATURE_STRIDE + int(cell)) & (_CELLS - 1), 1.0
        terms += 1
    model.terms = terms


@linked
def score_additive(model: Additive, inputs: Inputs, column: Floats) -> None:
    _find_terms(model, inputs)
    rows, factors, width = model.rows, model.factors, model.width
    for c in range(0, width, LANES):
        logits, table = splat(0.0), model.table[c:]
        for term in range(model.terms):
            logits = multiply_add(load(table, rows[term] * width), factors[term], logits)
        store(model.probabilities, c, logits)
    softmax(model.probabilities, model.classes)
    write_column(column, model.probabilities, model.classes)


@linked
def learn_additive(model: Additive, label: int) -> None:
    """Learn the row that was scored last."""
    excess, width, errors, table, rate = (
        model.probabilities,
        model.width,
        model.errors,
        model.table,
        model.rate,
    )
    excess[label] -= 1.0
    squares = splat(0.0)
    for c in range(0, width, LANES):
        squares = multiply_add(load(excess, c), load(excess, c), squares)
    error = total(squares)
    if error < _NEGLIGIBLE:
        return
    for term in range(model.terms):
        row = model.rows[term]
        errors[row] = recent = errors[row] * _FORGETTING + error
        step = -rate * model.factors[term] / math.sqrt(recent + 1.0)
        for c in range(0, width, LANES):
            store(table, row * width + c, multiply_add(load(excess, c), step, load(table, row * width + c)))

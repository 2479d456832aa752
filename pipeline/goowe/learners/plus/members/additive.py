"""A softmax regression with a slope for each number, and a term for each of its bins and each category."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from goowe.learners.plus.arithmetic import softmax
from goowe.learners.plus.members.base import Member, Row, write_column
from goowe.learners.plus.scaler import CLIP, Scaler
from goowe.native.simd import LANES, load, multiply_add, padded, splat, store, total
from goowe.native.structs import Floats, Ints, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import CLASSES, FEATURES, Axis, Field, Kept, Saved, counter

# The table's rows: _CELLS for categories and bins, which wide streams share; the intercept; the slopes.
_CELLS = 8192
_FEATURE_STRIDE = 1031
_BINS_A_DEVIATION = 3.0
_FORGETTING = 0.999
_NEGLIGIBLE = 1e-8
_NEW = -1


class Additive(Member):
    """Each row of the table has its own step size, which falls with its recent squared errors (RMSProp)."""

    rate: float
    width: int
    table: Floats  # (rows, width)
    errors: Floats  # (rows)
    feature_ids: Ints  # They place a feature's cells, and stay when features are renumbered.
    features_seen: int

    terms: int
    rows: Ints  # (terms): the table's rows for the row that was scored last
    factors: Floats  # (terms)
    probabilities: Floats

    learns_every_row = True

    def __init__(self, rate: float) -> None:
        self.rate = rate / math.log(2)

    def kernels(self) -> tuple[Any, Any]:
        return _score, _learn

    def _has_room(self, classes: int) -> bool:
        return classes <= self.width

    def _fields(self) -> dict[str, Field]:
        """Only the rows in use are saved."""
        return {
            "used": Field((FEATURES._replace(before=_CELLS + 1),), dtype=np.bool_),
            "table": Field((Axis("used"), CLASSES)),
            "errors": Field((Axis("used"),), 0),
            "feature_ids": Field((FEATURES,), 0, dtype=np.int64, start=_NEW),
            "features_seen": counter(10**14),
        }

    def _pack(self) -> Arrays:
        used = self.errors > 0
        return {
            "used": used,
            "table": self.table[used, : self.classes],
            "errors": self.errors[used],
            "feature_ids": self.feature_ids,
            "features_seen": np.array(self.features_seen, np.int64),
        }

    def _unpack(self, arrays: Arrays) -> None:
        used, self.width = arrays["used"], padded(self.classes)
        self.table, self.errors = np.zeros((len(used), self.width)), np.zeros(len(used))
        self.table[used, : self.classes], self.errors[used] = arrays["table"], arrays["errors"]
        self.feature_ids, self.features_seen = arrays["feature_ids"], int(arrays["features_seen"])

    def _keep(self, arrays: Arrays, kept: Kept) -> Arrays:
        feature = np.flatnonzero(arrays["used"]) - (_CELLS + 1)
        stays = (feature < 0) | np.isin(feature, kept["features"])
        return super()._keep(arrays, kept | {"used": np.flatnonzero(stays)})

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        saved.require(len(arrays["table"]) == arrays["used"].sum(), "table")

    def _prepare(self) -> None:
        new = np.flatnonzero(self.feature_ids == _NEW)
        self.feature_ids[new] = self.features_seen + np.arange(len(new))
        self.features_seen += len(new)
        self.rows, self.factors = np.zeros(2 * self.features + 1, np.int64), np.zeros(2 * self.features + 1)
        self.probabilities = np.zeros(self.width)


def new_slow(settings: Mapping[str, Any]) -> Additive:
    return Additive(rate=0.15)


def new_fast(settings: Mapping[str, Any]) -> Additive:
    return Additive(rate=1.0)


@inlined()
def _find_terms(model: Additive, scaler: Scaler) -> None:
    rows, factors, terms = model.rows, model.factors, 1
    rows[0], factors[0] = _CELLS, 1.0
    for f in range(scaler.features):
        cell = scaler.values[f]
        if not scaler.is_nominal[f]:
            rows[terms], factors[terms] = _CELLS + 1 + f, cell
            cell = 0.0 if np.isnan(scaler.raw[f]) else 1.0 + (cell + CLIP) * _BINS_A_DEVIATION
            terms += 1
        rows[terms], factors[terms] = (model.feature_ids[f] * _FEATURE_STRIDE + int(cell)) & (_CELLS - 1), 1.0
        terms += 1
    model.terms = terms


@linked
def _predict(model: Additive, scaler: Scaler) -> None:
    _find_terms(model, scaler)
    rows, factors, width = model.rows, model.factors, model.width
    for c in range(0, width, LANES):
        logits, table = splat(0.0), model.table[c:]
        for term in range(model.terms):
            logits = multiply_add(load(table, rows[term] * width), factors[term], logits)
        store(model.probabilities, c, logits)
    softmax(model.probabilities, model.classes)


@linked
def _score(model: Additive, row: Row, column: Floats) -> None:
    _predict(model, row.scaler)
    write_column(row, column, model.probabilities, model.classes)


@linked
def _learn(model: Additive, row: Row, label: int) -> None:
    if not row.just_scored:
        _predict(model, row.scaler)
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
        at = model.rows[term]
        errors[at] = recent = errors[at] * _FORGETTING + error
        step = -rate * model.factors[term] / math.sqrt(recent + 1.0)
        for c in range(0, width, LANES):
            store(table, at * width + c, multiply_add(load(excess, c), step, load(table, at * width + c)))

"""A softmax regression over hashed terms, weighted by their rarity (TF-IDF), that may replay earlier rows."""

import numpy as np

from goowe.learners.plus.events.row import MOST_TEXT_TERMS, normalise, rough_log2, uniform
from goowe.limits import MAX_CLASSES
from goowe.native.singles import LANES, add_scaled, load, store, zeros
from goowe.native.structs import Floats, Ints, Singles, SmallInts, Struct, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import MOST_ROWS, Axis, Field, Saved, Stateful, counter, enlarged

_SLOTS = 1 << 18
_KEPT_TERMS, _KEPT_ROWS = 1 << 20, 1 << 14
_FORGETTING = 1 - 1e-4
_EASY = 0.03  # A row with a smaller error is not replayed, and brings no replays.
_FAINT = 0.35  # The worth of a term whose count is 0.


class Sparse(Struct, Stateful):
    """A term's weights, one for each class, lie side by side from its hash on, and may overlap another's.

    The low three bits of a term are its count. Until the first lesson, nothing large is stored.
    """

    seed: int
    mask: int
    rate: float
    offset_rate: float
    count_gain: float
    least_error: float  # A class with a smaller one is left as it is.
    replays: int

    learned: int
    weights: Singles  # (mask + 1 + MAX_CLASSES)
    slots: Singles  # (_SLOTS, 2): the rows that had the term, and the sum of its squared gradients
    offsets: Floats
    kept: int  # Rows so far.
    kept_count: int  # Terms so far.
    kept_terms: SmallInts
    kept_rows: Ints  # (_KEPT_ROWS, 3): first term, count of terms, label

    values: Singles
    sums: Singles
    logits: Floats
    shares: Floats
    wrong: Ints

    def __init__(self, seed: int, is_text: bool, count_gain: float = 0.0) -> None:
        self.seed, self.count_gain = seed, count_gain
        self.mask, self.rate, self.offset_rate, self.least_error, self.replays = (
            (2**21 - 1, 2.5, 0.1, 0.005, 2) if is_text else (2**20 - 1, 0.35, 0.01, 0.0, 0)
        )

    def _fields(self) -> dict[str, Field]:
        return {
            "learned": counter(),
            "weights": Field((Axis("weights"),), dtype=np.float32),
            "slots": Field((Axis("slots"), 2), 0, dtype=np.float32),
            "offsets": Field((MAX_CLASSES,)),
            "kept": counter(),
            "kept_count": counter(),
            "kept_terms": Field((Axis("terms"),), dtype=np.int32),
            "kept_rows": Field((Axis("rows"), 3), 0, MOST_ROWS, np.int64),
        }

    def _room(self) -> dict[str, int]:
        kept = bool(self.replays)
        return {
            "weights": self.mask + 1 + MAX_CLASSES,
            "slots": _SLOTS,
            "kept_terms": kept * (_KEPT_TERMS + MOST_TEXT_TERMS),
            "kept_rows": kept * _KEPT_ROWS,
        }

    def _pack(self) -> Arrays:
        return super()._pack() | {name: getattr(self, name)[:0] for name in self._room() if not self.learned}

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        for name, room in self._room().items():
            saved.require(len(arrays[name]) == room * bool(arrays["learned"]), name)
        saved.require(arrays["kept_rows"][:, 1:] <= (MOST_TEXT_TERMS, MAX_CLASSES - 1), "kept_rows")

    def _prepare(self) -> None:
        for name, room in self._room().items():
            if len(array := getattr(self, name)) < room:
                setattr(self, name, enlarged(array, (room, *array.shape[1:])))
        self.wrong = np.zeros(MAX_CLASSES, np.int64)
        self.values, self.sums = np.zeros(MOST_TEXT_TERMS, np.float32), np.zeros(MAX_CLASSES, np.float32)
        self.logits, self.shares = np.zeros((2, MAX_CLASSES))

    @property
    def nbytes(self) -> int:
        return super().nbytes if self.learned else 0


@inlined()
def _slot(model: Sparse, term: int) -> Singles:
    return model.slots[2 * (term >> 3 & _SLOTS - 1) :]


@inlined()
def weights_of(model: Sparse, term: int) -> Singles:
    return model.weights[term >> 3 & model.mask :]


@linked
def score_sparse(model: Sparse, terms: SmallInts, count: int, classes: int, out: Floats) -> None:
    sums, length, most = model.sums, 1e-9, rough_log2(model.learned + 1.0) + 1.4
    for at in range(count):
        rarity, times = max(most - rough_log2(_slot(model, terms[at])[0] + 1.0), 0.5), terms[at] & 7
        model.values[at] = value = rarity * (1.0 + model.count_gain * rough_log2(times) if times else _FAINT)
        length += value * value
    scale = 1.0 / np.sqrt(length)
    for at in range(count):
        model.values[at] *= scale
    if classes == 2:
        first = second = 0.0
        for at in range(count):
            weights = weights_of(model, terms[at])
            first, second = first + weights[0] * model.values[at], second + weights[1] * model.values[at]
        sums[0], sums[1] = first, second
    for label in range(0, classes if classes != 2 else 0, LANES):
        some = zeros()
        for at in range(count):
            some = add_scaled(some, load(weights_of(model, terms[at])[label:]), model.values[at])
        store(sums[label:], some)
    for label in range(classes):
        out[label] = sums[label] + model.offsets[label]
    normalise(out, model.shares, classes)


@linked
def _descend(model: Sparse, terms: SmallInts, count: int, classes: int, label: int) -> None:
    score_sparse(model, terms, count, classes, model.logits)
    errors, wrong, size = model.shares, 0, 0.0
    errors[label] -= 1.0
    for other in range(classes):
        model.offsets[other] -= model.offset_rate * errors[other]
        if abs(errors[other]) > max(model.least_error, 1e-4):
            model.wrong[wrong], wrong, size = other, wrong + 1, size + errors[other] ** 2
    for at in range(count if wrong else 0):
        slot, weights, value = _slot(model, terms[at]), weights_of(model, terms[at]), model.values[at]
        slot[1] = slot[1] * _FORGETTING + size * value * value
        step = model.rate * value / np.sqrt(slot[1] + np.float32(0.2))
        for index in range(wrong):
            weights[model.wrong[index]] -= step * errors[model.wrong[index]]


@linked
def learn_sparse(model: Sparse, terms: SmallInts, count: int, classes: int, label: int) -> None:
    for at in range(count):
        _slot(model, terms[at])[0] += 1.0
    model.learned += 1
    _descend(model, terms, count, classes, label)
    if not model.replays or -model.shares[label] < _EASY:
        return
    start, row = model.kept_count, model.kept_rows[model.kept % _KEPT_ROWS * 3 :]
    for at in range(count):
        model.kept_terms[start % _KEPT_TERMS + at] = terms[at]
    row[0], row[1], row[2], model.kept_count = start, count, label, start + count
    model.kept += 1
    reach = min(model.kept, _KEPT_ROWS, _KEPT_TERMS * model.kept // max(model.kept_count, 1))
    for replay in range(model.replays):
        back = int(uniform(model.seed + replay, model.learned) * reach)
        row = model.kept_rows[(model.kept - 1 - back) % _KEPT_ROWS * 3 :]
        if row[0] > model.kept_count + MOST_TEXT_TERMS - _KEPT_TERMS:
            _descend(model, model.kept_terms[row[0] % _KEPT_TERMS :], row[1], classes, row[2])

"""A Bayesian logistic regression over each column's value and each pair of values.

A weight has a mean and a precision, so a value that was seen once moves the answer as far as it should. Each
column and each pair of columns has its own prior variance, which grows while its weights prove too timid.
"""

import numpy as np

from goowe.learners.plus.events.fields import Fields, is_discrete
from goowe.learners.plus.events.row import FIRST_KEY_TERM, FIRST_PLACE_TERM, PLACES, Row, normalise
from goowe.limits import MAX_CLASSES
from goowe.native.structs import Floats, Ints, Singles, Struct, inlined, linked
from goowe.storage.arrays import Field, Stateful

_CELLS, _GROUPS = 1 << 19, 1 << 12
_PAIRED = 12  # Columns. Of more, those with the most values are paired.
_SINGLE_VARIANCE, _PAIRS_VARIANCE = 0.25, 2.5  # The second is shared among all pairs.
_PRIOR_RATE, _FORGETTING = 0.15, 1 - 5e-4
_MOST_TERMS = 1 + FIRST_KEY_TERM + PLACES + _PAIRED * (_PAIRED - 1) // 2


class Pairs(Struct, Stateful):
    """Each class has a regression against the rest. With two classes, the first has none."""

    weights: Singles  # (_CELLS + MAX_CLASSES, 2): the mean, and the precision that labels have added
    groups: Floats  # (_GROUPS, 2): a factor on the prior variance, and the sum of its squared gradients

    count: int  # Of the row's terms, like the next three.
    cells: Ints
    group_of: Ints
    priors: Floats
    variances: Floats
    paired: Ints
    spreads: Floats  # (MAX_CLASSES): the variance of each class's logit
    logits: Floats
    shares: Floats

    def _fields(self) -> dict[str, Field]:
        return {
            "weights": Field((_CELLS + MAX_CLASSES, 2), dtype=np.float32),
            "groups": Field((_GROUPS, 2), 0, start=(1.0, 0.0)),
        }

    def _prepare(self) -> None:
        self.cells, self.group_of, self.paired = np.zeros((3, _MOST_TERMS), np.int64)
        self.priors, self.variances = np.zeros((2, _MOST_TERMS))
        self.spreads, self.logits, self.shares = np.zeros((3, MAX_CLASSES))


@inlined()
def _add(model: Pairs, bits: int, group: int, variance: float) -> None:
    at, group = model.count, group * 0x9E3779B1 >> 16 & _GROUPS - 1
    model.cells[at], model.group_of[at] = bits * 0x2545F4914F6CDD1D >> 40 & _CELLS - 1, group
    model.priors[at], model.count = variance * model.groups[2 * group], at + 1


@linked
def _gather(model: Pairs, fields: Fields, row: Row) -> None:
    terms, least, count = row.terms[FIRST_PLACE_TERM:], 1, PLACES
    while count > _PAIRED and least < 256:
        least, count = least + 1 + least // 4, 0
        for place in range(row.places):
            model.paired[count] = place
            count += fields.distinct[place] >= least and terms[place] != 0 and is_discrete(fields, place)
    model.count, count = 0, min(count, _PAIRED)
    _add(model, 1, 0, 4.0)
    for at in range(FIRST_PLACE_TERM + row.places):
        if row.terms[at] and not FIRST_KEY_TERM <= at < FIRST_PLACE_TERM:
            _add(model, row.terms[at], 1 + at, _SINGLE_VARIANCE)
    variance = _PAIRS_VARIANCE / (count * count / 2 + 5)
    for second in range(count):
        for first in range(second):
            one, other = model.paired[first], model.paired[second]
            _add(model, terms[one] * 0x40000001 + terms[other], (2 + other) * PLACES + one, variance)


@inlined()
def _variance(model: Pairs, at: int, label: int) -> float:
    return model.priors[at] / (1.0 + model.priors[at] * abs(model.weights[2 * (model.cells[at] + label) + 1]))


@linked
def score_pairs(model: Pairs, fields: Fields, row: Row, classes: int, out: Floats) -> None:
    _gather(model, fields, row)
    out[0] = 0.0
    for label in range(int(classes == 2), classes):
        mean = spread = 0.0
        for at in range(model.count):
            mean += model.weights[2 * (model.cells[at] + label)]
            spread += _variance(model, at, label)
        out[label], model.spreads[label] = mean / np.sqrt(1.0 + np.pi / 8 * spread), spread
    normalise(out, model.shares, classes)


@linked
def learn_pairs(model: Pairs, fields: Fields, row: Row, classes: int, truth: int) -> None:
    score_pairs(model, fields, row, classes, model.logits)
    for label in range(int(classes == 2), classes):
        share, spread = model.shares[label], model.spreads[label]
        error, scale = (label == truth) - share, 1.0 / np.sqrt(1.0 + np.pi / 8 * spread)
        if classes > 2 and abs(error) < 0.01:
            continue
        curvature = share * (1.0 - share) * scale * scale
        damping = 1.0 / (1.0 + curvature * spread)
        for at in range(model.count):
            weight, group = (
                model.weights[2 * (model.cells[at] + label) :],
                model.groups[2 * model.group_of[at] :],
            )
            variance = _variance(model, at, label)
            # How the weight's mean would differ under a wider prior, and whether that would have helped.
            slope = error * weight[0] * variance / max(model.priors[at], 1e-9)
            group[1] = group[1] * 0.9999 + slope * slope + 1e-30
            step = _PRIOR_RATE * slope / np.sqrt(np.float32(group[1] + 0.02))
            group[0] = min(max(group[0] * (1.0 + step + step * step / 2), 0.01), 100.0)
            weight[0] += variance * error * scale * damping
            weight[1] = weight[1] * _FORGETTING + curvature + 1e-20

"""Boosted trees that never stop growing: every so many labels, a new tree takes the place of the oldest.

It is fitted to what the others get wrong on the kept rows. Leaves are whole numbers, so each kept row's sum
over the trees stays exact as trees come and go, and need not be stored.
"""

import numpy as np

from goowe.learners.plus.arithmetic import TINY
from goowe.learners.plus.events.replay import ROOM, Replay
from goowe.learners.plus.events.row import CODES, Bytes, Row, Shorts, mix, normalise, uniform
from goowe.limits import MAX_CLASSES
from goowe.native.structs import Floats, Ints, Singles, SmallInts, Struct, entry, inlined, linked
from goowe.storage.arrays import CLASSES, Field, Stateful, counter

TREES, DEPTH = 96, 5
LEAVES = 1 << DEPTH
_UNIT = 65536.0
_BINS = 34  # Missing; then eight codes a bin, from an offset that differs from tree to tree.
_MOST_INPUTS = 64
_INPUTS = 26  # That a tree may split on, on average. Those that have served well are drawn more often.
_SAMPLED = 8192
_MOST_SUMS = 1 << 18
_RATE = 0.1
_RIDGE, _LEAST_GAIN = 10.0, 3.0  # The ridge is in units of the sample's noise.
_RAREST = 800  # Labels between two trees, once the stream is long.


class Boosting(Struct, Stateful):
    """Node 1 is a tree's root, and node n leads to 2n, or to 2n + 1 if its code is above its threshold."""

    seed: int
    classes: int
    span: int  # The latest kept rows that it learns from: fewer where classes are many.
    grown: int
    last_grown: int  # The count of labels then.
    splits: Shorts  # (TREES, LEAVES, 2): code and threshold
    leaves: SmallInts  # (TREES, LEAVES, classes). With two classes, the first has none.
    offsets: Floats  # (classes): the log-odds of `counts`, from which the trees start
    counts: Floats
    merit: Floats  # (CODES): the recent gain of splits on each

    sums: SmallInts  # (span, classes)
    need: Singles  # (ROOM)
    sample: SmallInts  # Kept rows, in order of node.
    spare: SmallInts
    slopes: Floats  # (ROOM, 2): gradient and curvature
    weights: Singles  # (ROOM)
    bounds: Ints  # (2 * LEAVES, 2): each node's part of `sample`
    chosen: Ints
    bins: Floats  # (LEAVES, _MOST_INPUTS, _BINS, 2)
    totals: Floats  # (classes, 2)
    ridge: float
    logits: Floats
    shares: Floats
    scratch: SmallInts

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def _fields(self) -> dict[str, Field]:
        return {
            "grown": counter(),
            "last_grown": counter(),
            "splits": Field((TREES, LEAVES, 2), 0, CODES - 1, np.uint16),
            "leaves": Field((TREES, LEAVES, CLASSES), -8 * _UNIT, 8 * _UNIT, np.int32),
            "offsets": Field((CLASSES,)),
            "counts": Field((CLASSES,), 0),
            "merit": Field((CODES,), 0),
        }

    def _prepare(self) -> None:
        classes = self.classes
        self.span = min(ROOM, max(_MOST_SUMS >> (classes - 1).bit_length(), 2048))
        self.sums, self.scratch = np.zeros((self.span, classes), np.int32), np.zeros(classes, np.int32)
        self.need, self.weights = np.zeros((2, ROOM), np.float32)
        self.sample, self.spare = np.zeros((2, ROOM), np.int32)
        self.slopes, self.bounds = np.zeros((ROOM, 2)), np.zeros((2 * LEAVES, 2), np.int64)
        self.chosen, self.bins = np.zeros(_MOST_INPUTS, np.int64), np.zeros((LEAVES, _MOST_INPUTS, _BINS, 2))
        self.totals = np.zeros((classes, 2))
        self.logits, self.shares = np.zeros((2, MAX_CLASSES))


@inlined()
def _leaf(splits: Shorts, codes: Bytes) -> int:
    node = 1
    for _ in range(DEPTH):
        node = 2 * node + (codes[splits[2 * node]] > splits[2 * node + 1])
    return node - LEAVES


@linked
def _add_up(trees: Boosting, codes: Bytes, sums: SmallInts) -> None:
    classes = trees.classes
    for label in range(classes):
        sums[label] = 0
    if classes == 2:
        second = 0
        for tree in range(min(trees.grown, TREES)):
            second += trees.leaves[(tree * LEAVES + _leaf(trees.splits[tree * LEAVES * 2 :], codes)) * 2 + 1]
        sums[1] = second
        return
    for tree in range(min(trees.grown, TREES)):
        leaf = trees.leaves[(tree * LEAVES + _leaf(trees.splits[tree * LEAVES * 2 :], codes)) * classes :]
        for label in range(classes):
            sums[label] += leaf[label]


@inlined()
def _sums(trees: Boosting, at: int) -> SmallInts:
    return trees.sums[(at & trees.span - 1) * trees.classes :]


@entry()
def add_up_all(trees: Boosting, replay: Replay) -> None:
    for number in range(max(replay.count - trees.span, 0), replay.count):
        _add_up(trees, replay.codes[(number & ROOM - 1) * replay.width :], _sums(trees, number))


@inlined()
def _read(trees: Boosting, sums: SmallInts, out: Floats) -> None:
    for label in range(trees.classes):
        out[label] = sums[label] / _UNIT + trees.offsets[label]
    normalise(out, trees.shares, trees.classes)


@inlined()
def score_boosting(trees: Boosting, row: Row, out: Floats) -> None:
    _add_up(trees, row.codes, trees.scratch)
    _read(trees, trees.scratch, out)


@linked
def _apply(trees: Boosting, replay: Replay, tree: int, sign: int) -> None:
    splits, leaves = trees.splits[tree * LEAVES * 2 :], trees.leaves[tree * LEAVES * trees.classes :]
    classes, width = trees.classes, replay.width
    for number in range(max(replay.count - trees.span, 0), replay.count):
        leaf, sums = _leaf(splits, replay.codes[(number & ROOM - 1) * width :]), _sums(trees, number)
        if classes == 2:
            sums[1] += sign * leaves[2 * leaf + 1]
        else:
            for label in range(classes):
                sums[label] += sign * leaves[leaf * classes + label]


@linked
def _draw_sample(trees: Boosting, replay: Replay, target: int) -> int:
    """Rows are drawn by the size of their gradient for the class `target`, and weighted to make up for it."""
    rows, mass = min(replay.count, trees.span), TINY
    for number in range(replay.count - rows, replay.count):
        at = number & ROOM - 1
        if trees.classes == 2:
            share = 1.0 / (1.0 + np.exp(np.float32(-_sums(trees, at)[1] / _UNIT - trees.offsets[1])))
        else:
            _read(trees, _sums(trees, at), trees.logits)
            share = trees.shares[target]
        weight = replay.weights[at]
        slope, curvature = (share - (replay.labels[at] == target)) * weight, share * (1.0 - share) * weight
        trees.slopes[2 * at], trees.slopes[2 * at + 1], trees.weights[at] = slope, curvature, weight
        trees.need[at] = abs(slope) + curvature + 0.002 * weight
        mass += trees.need[at]
    noise = signal = 1.0
    count, scale, random = 0, min(_SAMPLED, 0.6 * rows) / mass, mix(trees.seed, trees.grown)
    for number in range(replay.count - rows, replay.count):
        at = number & ROOM - 1
        chance = min(trees.need[at] * scale, 1.0)
        random = random * 6364136223846793005 + 1442695040888963407
        if random >> 40 & 0xFFFFFF < chance * 2**24:
            trees.sample[count], count = at, count + 1
            trees.slopes[2 * at] /= chance
            trees.slopes[2 * at + 1] /= chance
            trees.weights[at] /= chance
            noise, signal = noise + trees.slopes[2 * at] ** 2, signal + trees.slopes[2 * at + 1]
    trees.ridge = _RIDGE * noise / signal
    return count


@linked
def _fill(trees: Boosting, replay: Replay, node: int, inputs: int, offset: int) -> None:
    bins, chosen = trees.bins[node * _MOST_INPUTS * _BINS * 2 :], trees.chosen
    for cell in range(inputs * _BINS * 2):
        bins[cell] = 0.0
    for index in range(trees.bounds[2 * node], trees.bounds[2 * node + 1]):
        at = trees.sample[index]
        codes, slope, curvature = (
            replay.codes[at * replay.width :],
            trees.slopes[2 * at],
            trees.slopes[2 * at + 1],
        )
        for one in range(inputs):
            code = codes[chosen[one]]
            cell = bins[2 * (one * _BINS + (code + offset >> 3) + (code > 0)) :]
            cell[0], cell[1] = cell[0] + slope, cell[1] + curvature


@linked
def _split(trees: Boosting, replay: Replay, splits: Shorts, node: int, inputs: int, offset: int) -> None:
    bins, ridge = trees.bins[node * _MOST_INPUTS * _BINS * 2 :], trees.ridge
    slope = curvature = 0.0
    for cell in range(_BINS):
        slope, curvature = slope + bins[2 * cell], curvature + bins[2 * cell + 1]
    unsplit = slope * slope / (curvature + ridge)
    best, code, threshold = unsplit + _LEAST_GAIN, 0, 255
    for one in range(inputs):
        left, left_curvature = 0.0, ridge
        for cell in range(_BINS - 1):
            left += bins[2 * (one * _BINS + cell)]
            left_curvature += bins[2 * (one * _BINS + cell) + 1]
            right, right_curvature = slope - left, curvature + 2.0 * ridge - left_curvature
            gain = left * left * right_curvature + right * right * left_curvature
            if gain > best * left_curvature * right_curvature:
                best, code = gain / (left_curvature * right_curvature), trees.chosen[one]
                threshold = max(8 * cell - 1 - offset, 0)
    splits[2 * node], splits[2 * node + 1] = code, threshold
    if threshold < 255:
        trees.merit[code] += best - unsplit
    begin, end = trees.bounds[2 * node], trees.bounds[2 * node + 1]
    middle, moved = begin, 0
    for index in range(begin, end):
        at = trees.sample[index]
        above = replay.codes[at * replay.width + code] > threshold
        trees.sample[middle] = trees.spare[moved] = at
        middle, moved = middle + 1 - above, moved + above
    for index in range(moved):
        trees.sample[middle + index] = trees.spare[index]
    bounds = trees.bounds[4 * node :]
    bounds[0], bounds[1], bounds[2], bounds[3] = begin, middle, middle, end
    if 2 * node < LEAVES:
        smaller = 2 * node + (2 * moved < end - begin)
        _fill(trees, replay, smaller, inputs, offset)
        filled, other = (
            trees.bins[smaller * _MOST_INPUTS * _BINS * 2 :],
            trees.bins[(smaller ^ 1) * _MOST_INPUTS * _BINS * 2 :],
        )
        for cell in range(inputs * _BINS * 2):
            other[cell] = bins[cell] - filled[cell]


@linked
def _fit_leaf(trees: Boosting, replay: Replay, node: int, leaf: SmallInts) -> None:
    totals = trees.totals
    for cell in range(2 * trees.classes):
        totals[cell] = 0.0
    for index in range(trees.bounds[2 * node], trees.bounds[2 * node + 1]):
        at = trees.sample[index]
        if trees.classes == 2:
            totals[2], totals[3] = totals[2] + trees.slopes[2 * at], totals[3] + trees.slopes[2 * at + 1]
            continue
        _read(trees, _sums(trees, at), trees.logits)
        for label in range(trees.classes):
            share = trees.shares[label]
            totals[2 * label] += (share - (label == replay.labels[at])) * trees.weights[at]
            totals[2 * label + 1] += share * (1.0 - share) * trees.weights[at]
    rate = max(_RATE, 1.0 / (2.0 + trees.grown / 2))
    for label in range(trees.classes):
        step = -totals[2 * label] / (totals[2 * label + 1] + trees.ridge)
        leaf[label] = int(rate * min(max(step, -4.0), 4.0) * _UNIT)


@linked
def learn_boosting(trees: Boosting, replay: Replay, at: int, learned: int) -> None:
    """Take in the newly kept row, and grow a tree if one is due. Its splits serve that row's class."""
    _add_up(trees, replay.codes[at * replay.width :], _sums(trees, at))
    trees.counts[replay.labels[at]] += replay.weights[at]
    if learned - trees.last_grown < min(8 + learned // 256, _RAREST) or trees.classes < 2:
        return
    tree, trees.last_grown = trees.grown % TREES, learned
    if trees.grown >= TREES:
        _apply(trees, replay, tree, -1)
    for label in range(trees.classes):
        trees.counts[label] *= 0.995
        trees.offsets[label] = np.log((trees.counts[label] + 1.0) / (trees.counts[0] + 1.0))
    inputs, mass = 0, 1e-9
    for index in range(replay.input_count):
        trees.merit[replay.inputs[index]] = merit = 0.97 * trees.merit[replay.inputs[index]] + TINY
        mass += np.sqrt(merit)
    start = int(uniform(trees.seed + 1, trees.grown) * replay.input_count)
    for index in range(replay.input_count):
        code = replay.inputs[(start + index) % replay.input_count]
        chance = _INPUTS * (0.5 / replay.input_count + 0.5 * np.sqrt(trees.merit[code]) / mass)
        if inputs < _MOST_INPUTS and uniform(trees.seed + trees.grown, code) < min(chance, 0.8):
            trees.chosen[inputs], inputs = code, inputs + 1
    if not inputs:
        trees.chosen[0], inputs = 0, 1
    target = 1 if trees.classes == 2 else replay.labels[at]
    trees.bounds[2], trees.bounds[3], offset = 0, _draw_sample(trees, replay, target), trees.grown * 3 % 8
    _fill(trees, replay, 1, inputs, offset)
    for node in range(1, LEAVES):
        _split(trees, replay, trees.splits[tree * LEAVES * 2 :], node, inputs, offset)
    for leaf in range(LEAVES):
        _fit_leaf(trees, replay, LEAVES + leaf, trees.leaves[(tree * LEAVES + leaf) * trees.classes :])
    _apply(trees, replay, tree, 1)
    trees.grown += 1

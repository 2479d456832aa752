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
_MOST_INPUTS = 32
_INPUTS = 26  # That a tree may split on, on average. Those that have served well are drawn more often.
_SAMPLED = 5000
_MOST_SUMS = 1 << 18
_RATE = 0.09
_RIDGE, _LEAST_GAIN = 10.0, 3.0  # The ridge is in units of the sample's noise.
_RAREST = 1600  # Labels between two trees, once the stream is long.
_LOGISTIC = 1.0 / (1.0 + np.exp(-(np.arange(-384, 384) + 0.5) / 32))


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
    columns: Bytes  # (CODES, ROOM)
    copied: Ints  # (CODES): the count of kept rows when each column was brought up to date
    nodes: Bytes  # (span)
    need: Singles

    drawn: SmallInts  # The rows that a tree is fitted to. The next four are in their order.
    slopes: Floats  # (drawn, 2): gradient and curvature
    packed: Ints  # The same in grains, 32 bits each, so that one addition sums both.
    weights: Singles
    binned: Bytes  # (drawn, _MOST_INPUTS)
    grain: float
    sample: SmallInts  # Places in `drawn`, in order of node.
    spare: SmallInts
    bounds: Ints  # (2 * LEAVES, 2): each node's part of `sample`
    chosen: Ints
    bins: Ints  # (LEAVES, _MOST_INPUTS, _BINS): packed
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
        self.drawn, self.sample, self.spare = np.zeros((3, ROOM), np.int32)
        self.columns, self.copied = np.zeros((CODES, ROOM), np.uint8), np.zeros(CODES, np.int64)
        self.nodes, self.packed = np.zeros(ROOM, np.uint8), np.zeros(ROOM, np.int64)
        self.binned = np.zeros((ROOM, _MOST_INPUTS), np.uint8)
        self.slopes, self.bounds = np.zeros((ROOM, 2)), np.zeros((2 * LEAVES, 2), np.int64)
        self.chosen, self.bins = (
            np.zeros(_MOST_INPUTS, np.int64),
            np.zeros((LEAVES, _MOST_INPUTS, _BINS), np.int64),
        )
        self.totals = np.zeros((classes, 2))
        self.logits, self.shares = np.zeros((2, MAX_CLASSES))

    @property
    def nbytes(self) -> int:
        return super().nbytes - self.columns.nbytes + int(self.copied.clip(max=self.span).sum())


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


@inlined()
def _column(trees: Boosting, replay: Replay, code: int) -> Bytes:
    """One code of all the kept rows, side by side. It is brought up to date only when it is needed."""
    column, width = trees.columns[code * ROOM :], replay.width
    for number in range(max(trees.copied[code], replay.count - trees.span), replay.count):
        column[number & trees.span - 1] = replay.codes[(number & ROOM - 1) * width + code]
    trees.copied[code] = replay.count
    return column


@linked
def _apply(trees: Boosting, replay: Replay, tree: int, sign: int) -> None:
    """Node by node and not row by row, so that the processor takes many rows at once."""
    splits, leaves = trees.splits[tree * LEAVES * 2 :], trees.leaves[tree * LEAVES * trees.classes :]
    classes, rows, nodes = trees.classes, min(replay.count, trees.span), trees.nodes
    for at in range(rows):
        nodes[at] = 1
    for node in range(1, LEAVES):
        column, threshold = _column(trees, replay, splits[2 * node]), np.uint8(splits[2 * node + 1])
        own, left, right = np.uint8(node), np.uint8(2 * node), np.uint8(2 * node + 1)
        for at in range(rows):
            here, there = nodes[at], right if column[at] > threshold else left
            nodes[at] = there if here == own else here
    for label in range(int(classes == 2), classes):
        for at in range(rows):
            trees.sums[at * classes + label] += sign * leaves[(nodes[at] - LEAVES) * classes + label]


@inlined()
def _share(trees: Boosting, at: int, target: int) -> float:
    if trees.classes == 2:
        step = (trees.sums[2 * at + 1] + int(trees.offsets[1] * _UNIT) >> 11) + len(_LOGISTIC) // 2
        return _LOGISTIC[min(max(step, 0), len(_LOGISTIC) - 1)]
    _read(trees, _sums(trees, at), trees.logits)
    return trees.shares[target]


@inlined()
def _kept_at(trees: Boosting, replay: Replay, at: int) -> int:
    """From a row's place among the latest `span` to its place among all that are kept."""
    return replay.count - 1 - (replay.count - 1 - at & trees.span - 1) & ROOM - 1


@linked
def _draw_sample(trees: Boosting, replay: Replay, target: int) -> int:
    """Rows are drawn by the size of their gradient for the class `target`, and weighted to make up for it."""
    rows, mass = min(replay.count, trees.span), TINY
    for at in range(rows):
        share, kept = _share(trees, at, target), _kept_at(trees, replay, at)
        need = (
            abs(share - (replay.labels[kept] == target)) + share * (1.0 - share) + 0.002
        ) * replay.weights[kept]
        trees.need[at], mass = need, mass + need
    count, scale, random = 0, min(_SAMPLED, 0.6 * rows) / mass, mix(trees.seed, trees.grown)
    for at in range(rows):
        random = random * 6364136223846793005 + 1442695040888963407
        trees.drawn[count] = at
        count += random >> 40 & 0xFFFFFF < trees.need[at] * scale * 2**24
    noise = signal = size = 1.0
    for index in range(count):
        at = trees.drawn[index]
        share, kept = _share(trees, at, target), _kept_at(trees, replay, at)
        trees.weights[index] = weight = replay.weights[kept] / min(trees.need[at] * scale, 1.0)
        slope, curvature = (share - (replay.labels[kept] == target)) * weight, share * (1.0 - share) * weight
        trees.slopes[2 * index], trees.slopes[2 * index + 1] = slope, curvature
        noise, signal, size = noise + slope * slope, signal + curvature, size + abs(slope) + curvature
    trees.ridge, trees.grain = _RIDGE * noise / signal, size / 2**30
    for index in range(count):
        slopes, trees.sample[index] = trees.slopes[2 * index :], index
        trees.packed[index] = (int(slopes[0] * (2**30 / size)) << 32) + int(slopes[1] * (2**30 / size))
    return count


@linked
def _bin_sample(trees: Boosting, replay: Replay, count: int, inputs: int, offset: int) -> None:
    for one in range(inputs):
        column = _column(trees, replay, trees.chosen[one])
        for index in range(count):
            code = column[trees.drawn[index]]
            trees.binned[index * _MOST_INPUTS + one] = (code + offset >> 3) + (code > 0)


@inlined()
def _bins(trees: Boosting, node: int) -> Ints:
    return trees.bins[node * _MOST_INPUTS * _BINS :]


@linked
def _fill(trees: Boosting, node: int, inputs: int) -> None:
    bins = _bins(trees, node)
    for cell in range(inputs * _BINS):
        bins[cell] = 0
    for place in range(trees.bounds[2 * node], trees.bounds[2 * node + 1]):
        binned, packed = trees.binned[trees.sample[place] * _MOST_INPUTS :], trees.packed[trees.sample[place]]
        for one in range(inputs):
            bins[one * _BINS + binned[one]] += packed


@linked
def _split(trees: Boosting, splits: Shorts, node: int, inputs: int, offset: int) -> None:
    bins, ridge, whole = _bins(trees, node), trees.ridge / trees.grain, 0
    begin, end = trees.bounds[2 * node], trees.bounds[2 * node + 1]
    for cell in range(_BINS):
        whole += bins[cell]
    slope, curvature = float(whole >> 32), float(whole & 0xFFFFFFFF)
    unsplit = slope * slope / (curvature + ridge)
    best, best_input, best_bin = unsplit + _LEAST_GAIN / trees.grain, 0, _BINS
    for one in range(inputs if end - begin > 4 else 0):
        below = 0
        for cell in range(_BINS - 1):
            below += bins[one * _BINS + cell]
            left, left_curvature = float(below >> 32), (below & 0xFFFFFFFF) + ridge
            right, right_curvature = slope - left, curvature + 2.0 * ridge - left_curvature
            gain = left * left * right_curvature + right * right * left_curvature
            if gain > best * left_curvature * right_curvature:
                best, best_input, best_bin = gain / (left_curvature * right_curvature), one, cell
    splits[2 * node], splits[2 * node + 1] = (
        trees.chosen[best_input],
        min(max(8 * best_bin - 1 - offset, 0), 255),
    )
    if best_bin < _BINS:
        trees.merit[trees.chosen[best_input]] += (best - unsplit) * trees.grain
    middle, moved = begin, 0
    for place in range(begin, end):
        index = trees.sample[place]
        above = trees.binned[index * _MOST_INPUTS + best_input] > best_bin
        trees.sample[middle] = trees.spare[moved] = index
        middle, moved = middle + 1 - above, moved + above
    for place in range(moved):
        trees.sample[middle + place] = trees.spare[place]
    bounds = trees.bounds[4 * node :]
    bounds[0], bounds[1], bounds[2], bounds[3] = begin, middle, middle, end
    if 2 * node < LEAVES:
        smaller = 2 * node + (2 * moved < end - begin)
        _fill(trees, smaller, inputs)
        filled, other = _bins(trees, smaller), _bins(trees, smaller ^ 1)
        for cell in range(inputs * _BINS):
            other[cell] = bins[cell] - filled[cell]


@linked
def _fit_leaf(trees: Boosting, replay: Replay, node: int, leaf: SmallInts) -> None:
    totals = trees.totals
    for cell in range(2 * trees.classes):
        totals[cell] = 0.0
    for place in range(trees.bounds[2 * node], trees.bounds[2 * node + 1]):
        index = trees.sample[place]
        if trees.classes == 2:
            totals[2], totals[3] = (
                totals[2] + trees.slopes[2 * index],
                totals[3] + trees.slopes[2 * index + 1],
            )
            continue
        _read(trees, _sums(trees, trees.drawn[index]), trees.logits)
        truth, weight = replay.labels[_kept_at(trees, replay, trees.drawn[index])], trees.weights[index]
        for label in range(trees.classes):
            share = trees.shares[label]
            totals[2 * label] += (share - (label == truth)) * weight
            totals[2 * label + 1] += share * (1.0 - share) * weight
    rate = max(_RATE, 1.0 / (2.0 + trees.grown / 2))
    for label in range(trees.classes):
        step = -totals[2 * label] / (totals[2 * label + 1] + trees.ridge)
        leaf[label] = int(rate * min(max(step, -4.0), 4.0) * _UNIT)


@linked
def _choose_inputs(trees: Boosting, replay: Replay) -> int:
    inputs, mass = 0, 1e-9
    for index in range(replay.input_count):
        trees.merit[replay.inputs[index]] = merit = 0.97 * trees.merit[replay.inputs[index]] + TINY
        mass += np.sqrt(merit)
    start, trees.chosen[0] = int(uniform(trees.seed + 1, trees.grown) * replay.input_count), 0
    for index in range(replay.input_count):
        code = replay.inputs[(start + index) % replay.input_count]
        chance = _INPUTS * (0.5 / replay.input_count + 0.5 * np.sqrt(trees.merit[code]) / mass)
        if inputs < _MOST_INPUTS and uniform(trees.seed + trees.grown, code) < min(chance, 0.8):
            trees.chosen[inputs], inputs = code, inputs + 1
    return max(inputs, 1)


@linked
def learn_boosting(trees: Boosting, replay: Replay, at: int, learned: int) -> None:
    """Take in the newly kept row, and grow a tree if one is due. Its splits serve that row's class."""
    _add_up(trees, replay.codes[at * replay.width :], _sums(trees, at))
    trees.counts[replay.labels[at]] += replay.weights[at]
    if learned - trees.last_grown < min(16 + learned // 160, _RAREST) or trees.classes < 2:
        return
    tree, trees.last_grown = trees.grown % TREES, learned
    if trees.grown >= TREES:
        _apply(trees, replay, tree, -1)
    for label in range(trees.classes):
        trees.counts[label] *= 0.995
        trees.offsets[label] = np.log((trees.counts[label] + 1.0) / (trees.counts[0] + 1.0))
    inputs, offset = _choose_inputs(trees, replay), trees.grown * 3 % 8
    count = _draw_sample(trees, replay, 1 if trees.classes == 2 else replay.labels[at])
    _bin_sample(trees, replay, count, inputs, offset)
    trees.bounds[2], trees.bounds[3] = 0, count
    _fill(trees, 1, inputs)
    for node in range(1, LEAVES):
        _split(trees, trees.splits[tree * LEAVES * 2 :], node, inputs, offset)
    for leaf in range(LEAVES):
        _fit_leaf(trees, replay, LEAVES + leaf, trees.leaves[(tree * LEAVES + leaf) * trees.classes :])
    _apply(trees, replay, tree, 1)
    trees.grown += 1

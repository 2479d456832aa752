"""Splitting a leaf by information gain, once the Hoeffding bound allows (Domingos and Hulten, 2000).

Entropies here are in bits times weight: that of weights w with sum W is W log W - sum(w log w).
"""

import math
from typing import NamedTuple

from goowe.learners.trees.bayes import gaussians_of, refresh, weight_of
from goowe.learners.trees.forest import Forest
from goowe.learners.trees.layout import (
    ABOVE,
    BY_CODE,
    EQUALS,
    FRESH,
    GAUSSIAN_PARTS,
    HEADER,
    HIGH,
    LEAF,
    LEAF_HIGH,
    LEAF_LOW,
    LISTED,
    LOW,
    MAX_BRANCHES,
    MEAN,
    NO_BLOCK,
    PRESENT,
    RANGE_PARTS,
    SQUARES,
    STALE,
    THRESHOLDS,
    WEIGHT,
)
from goowe.learners.trees.leaves import block_of, switch_off, votes_of
from goowe.native.simd import (
    LANES,
    Vector,
    load,
    log2,
    magnitude,
    maximum,
    minimum,
    multiply_add,
    splat,
    square_root,
    store,
    total,
    where,
)
from goowe.native.structs import Floats, inlined, inner, linked

# Two branches must each take more than this share of the weight.
LEAST_SHARE = 0.01
# A gain in bits below this is rounding.
LEAST_GAIN = 1e-5


class Split(NamedTuple):
    gain: float
    feature: int
    test: int
    threshold: float
    branches: int


@inlined()
def _w_log_w(weights: Vector) -> Vector:
    return weights * log2(weights)


@inlined()
def _steepness(part: Floats) -> Vector:
    """1 / (standard deviation * sqrt(2)), from the sample variance."""
    return square_root(maximum(load(part, WEIGHT) - 1.0, 1e-9) / maximum(load(part, SQUARES) * 2.0, 1e-250))


@inlined()
def _weight_up_to(part: Floats, steepness: Vector, threshold: Vector) -> Vector:
    """A class's weight at or below a threshold, by its Gaussian within its bounds."""
    z = (threshold - load(part, MEAN)) * steepness
    # erfc(x) = 1 / series(x)**16 to within 3e-7 (Abramowitz and Stegun, 7.1.28).
    x = minimum(magnitude(z), 10.0)
    series = multiply_add(x, 0.0000430638, 0.0002765672)
    series = multiply_add(x, series, 0.0001520143)
    series = multiply_add(x, series, 0.0092705272)
    series = multiply_add(x, series, 0.0422820123)
    series = multiply_add(x, series, 0.0705230784)
    series = multiply_add(x, series, 1.0)
    for _ in range(4):
        series *= series
    tail = 0.5 / series
    share = where(threshold < load(part, LOW), 0.0, where(z > 0.0, 1.0 - tail, tail))
    return where(threshold >= load(part, HIGH), 1.0, share) * load(part, WEIGHT)


@inner()
def _rate_numeric(forest: Forest, block: Floats, f: int, out: Floats) -> None:
    """For the vector of features from f on, write the best gains and then their thresholds to `out`."""
    ranges = block[forest.ranges_at + f * RANGE_PARTS :]
    low = load(ranges, LEAF_LOW)
    step = (load(ranges, LEAF_HIGH) - low) / (THRESHOLDS + 1)
    # For each threshold: the weight that goes left, the sum of w log w over both sides, one class's share.
    lefts, sides, belows = out, out[THRESHOLDS * LANES :], out[2 * THRESHOLDS * LANES :]
    for at in range(0, 2 * THRESHOLDS * LANES, LANES):
        store(out, at, splat(0.0))
    weight, parts = splat(0.0), splat(0.0)
    for listed in range(int(block[PRESENT])):
        part = gaussians_of(forest, block, int(block[HEADER + LISTED * forest.class_width + listed]))
        part = part[f * GAUSSIAN_PARTS :]
        own, steepness = load(part, WEIGHT), _steepness(part)
        weight, parts = weight + own, parts + _w_log_w(own)
        # Two short loops, as the CPU overlaps their turns better than those of one long one.
        for index in range(THRESHOLDS):
            store(belows, index * LANES, _weight_up_to(part, steepness, low + step * (index + 1)))
        for at in range(0, THRESHOLDS * LANES, LANES):
            below = load(belows, at)
            store(lefts, at, load(lefts, at) + below)
            store(sides, at, load(sides, at) + (_w_log_w(below) + _w_log_w(own - below)))
    entropy, best_gain, best_threshold = _w_log_w(weight) - parts, splat(0.0), splat(0.0)
    for index in range(THRESHOLDS):
        left = load(lefts, index * LANES)
        right = maximum(weight - left, 0.0)
        gain = entropy + load(sides, index * LANES) - _w_log_w(left) - _w_log_w(right)
        better = (gain > best_gain) & (minimum(left, right) > weight * LEAST_SHARE)
        best_gain = where(better, gain, best_gain)
        best_threshold = where(better, low + step * (index + 1), best_threshold)
    store(out, 0, best_gain)
    store(out, LANES, best_threshold)


@inlined()
def _counts_of(forest: Forest, block: Floats, index: int) -> Floats:
    return block[forest.table_at + forest.first_code[index] * forest.class_width :]


@inlined()
def _entropy(weights: Floats, width: int, weight: float) -> float:
    parts = _w_log_w(splat(weight)) / LANES
    for c in range(0, width, LANES):
        parts -= _w_log_w(load(weights, c))
    return total(parts)


@inner()
def _rate_nominal(forest: Forest, block: Floats, index: int, scratch: Floats) -> Split:
    """A branch for each value if they are few, and else the best value against the rest."""
    width, counts = forest.class_width, _counts_of(forest, block, index)
    totals, rest = scratch, scratch[width:]
    for c in range(0, width, LANES):
        partial = splat(0.0)
        for code in range(forest.code_room[index]):
            partial += load(counts, code * width + c)
        store(totals, c, partial)
    weight, feature = weight_of(totals, width), forest.nominal_features[index]
    by_code = forest.code_room[index] <= MAX_BRANCHES
    best, remainder, branches, large = Split(0.0, feature, EQUALS, 0.0, 2), 0.0, 0, 0
    entropy = _entropy(totals, width, weight)
    for code in range(forest.code_room[index]):
        own = counts[code * width :]
        share = weight_of(own, width)
        if by_code and 0 < share < weight:
            remainder += _entropy(own, width, share)
            branches, large = code + 1, large + (share > LEAST_SHARE * weight)
        elif not by_code and min(share, weight - share) > LEAST_SHARE * weight:
            for c in range(0, width, LANES):
                store(rest, c, maximum(load(totals, c) - load(own, c), 0.0))
            gain = entropy - _entropy(own, width, share) - _entropy(rest, width, weight - share)
            if gain > best.gain:
                best = Split(gain, feature, EQUALS, float(code), 2)
    return Split(entropy - remainder, feature, BY_CODE, 0.0, branches) if large >= 2 else best


@inlined()
def _share_out(forest: Forest, block: Floats, split: Split, votes: Floats) -> None:
    """Write the weight by class that each branch would have had to `votes` (branches, class_width)."""
    width, position = forest.class_width, forest.position[split.feature]
    for at in range(split.branches * width):
        votes[at] = 0.0
    if split.test == ABOVE:
        lane = position % LANES
        for label in range(forest.classes):
            if block[HEADER + label] > 0:
                part = gaussians_of(forest, block, label)[(position - lane) * GAUSSIAN_PARTS :]
                store(forest.scratch, 0, _weight_up_to(part, _steepness(part), splat(split.threshold)))
                votes[label] = forest.scratch[lane]
                votes[width + label] = part[WEIGHT + lane] - forest.scratch[lane]
    else:
        index = position - forest.numeric_width
        counts = _counts_of(forest, block, index)
        for code in range(split.branches if split.test == BY_CODE else forest.code_room[index]):
            branch = code if split.test == BY_CODE else int(code == split.threshold)
            for label in range(forest.classes):
                votes[branch * width + label] += counts[code * width + label]


@inlined()
def make_leaf(forest: Forest, tree: int, node: int) -> None:
    """Make a node a leaf with no statistics. Its votes must be in place."""
    leaf, votes = forest.nodes[tree * forest.node_room + node], votes_of(forest, tree, node)
    leaf.threshold = leaf.waited = 0.0
    leaf.feature = leaf.child = leaf.branches = leaf.fallback = leaf.majority = 0
    leaf.test, leaf.block = LEAF, NO_BLOCK
    for label in range(1, forest.classes):
        if votes[label] > votes[leaf.majority]:
            leaf.majority = label


@inner()
def _split(forest: Forest, tree: int, node: int, split: Split, weight: float) -> None:
    parent, first = forest.nodes[tree * forest.node_room + node], forest.trees[tree].nodes
    _share_out(forest, block_of(forest, tree, parent.block), split, votes_of(forest, tree, first))
    heaviest = 0.0
    for branch in range(split.branches):
        votes = votes_of(forest, tree, first + branch)
        share = weight_of(votes, forest.class_width)
        if share > heaviest:
            heaviest, parent.fallback = share, branch
        if share == 0:
            for label in range(forest.classes):
                votes[label] = votes_of(forest, tree, node)[label] / weight
        make_leaf(forest, tree, first + branch)
    switch_off(forest, tree, node)
    parent.test, parent.feature, parent.threshold = split.test, split.feature, split.threshold
    parent.child, parent.branches = first, split.branches
    forest.trees[tree].nodes += split.branches


@linked
def attempt_split(forest: Forest, tree: int, node: int) -> None:
    """Split if the best feature beats the next by the Hoeffding bound, or that is too small to matter."""
    settings, votes = forest.trees[tree], votes_of(forest, tree, node)
    block, width = (
        block_of(forest, tree, forest.nodes[tree * forest.node_room + node].block),
        forest.class_width,
    )
    present = 0
    for label in range(forest.classes):
        present += block[HEADER + label] > 0
    if present < 2 or settings.nodes + 2 > forest.node_room:
        return
    weight, seen = weight_of(votes, width), weight_of(block[HEADER:], width)
    bound = math.log2(present) * math.sqrt(-math.log(settings.confidence) / (2 * weight))
    tied = bound < settings.tie_threshold
    if not tied and _entropy(block[HEADER:], width, seen) <= bound * seen:
        return  # No gain is larger than the entropy.

    if block[STALE] != FRESH:
        refresh(forest, block, votes)
    best, second = Split(0.0, 0, LEAF, 0.0, 0), 0.0
    rated = forest.scratch
    for position in range(forest.numeric_width + forest.nominals):
        if position >= forest.numeric_width:
            split = _rate_nominal(forest, block, position - forest.numeric_width, rated)
        elif position < forest.features - forest.nominals:
            lane = position % LANES
            if lane == 0:
                _rate_numeric(forest, block, position, rated)
            split = Split(rated[lane], forest.numeric_features[position], ABOVE, rated[LANES + lane], 2)
        else:
            continue
        second = max(second, min(split.gain, best.gain))
        if split.gain > best.gain:
            best = split
    clear = tied or best.gain - second > bound * seen
    if clear and best.gain > LEAST_GAIN * seen and settings.nodes + best.branches <= forest.node_room:
        _split(forest, tree, node, best, weight)

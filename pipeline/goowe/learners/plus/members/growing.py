"""Growing a whole decision tree from kept rows, by Gini's index over histograms (Breiman and others, 1984).

A node's bins span the values of a few of its rows. That takes no sorting, follows a feature to any scale,
shrugs off outliers, and makes each tree differ from the last. Purity is the chance that two rows of one
branch have one class.
"""

import numpy as np

from goowe.learners.plus.arithmetic import TINY, scramble
from goowe.learners.plus.members.grove import (
    BEYOND,
    BIN,
    FILLED_BINS,
    LAST_BIN,
    LEAF,
    LOW,
    MOST_BINS,
    PURITY,
    PURITY_BY_CODE,
    SCALE,
    Grove,
    branch_of,
)
from goowe.native.simd import LANES, load, multiply_add, splat, store, where
from goowe.native.structs import inlined, linked

_LEAST_BINS = 8
_PROBES = 12
_LEAST_ROWS = 6
_DEEPEST = 48
# A node looks at no more rows and vectors of features than these.
_SAMPLE, _VECTORS = 1024, 4
# What a split must gain, in units of what one degree of freedom gains by luck: with two branches, where it
# is the best of many; and for each further branch by code.
_TOLL, _TOLL_BY_CODE = 2.5, 1.2
# The rows that a parent's shares count for in its child, which steadies a small leaf.
_INHERITED = 2.0


@inlined()
def _place_bins(grove: Grove, first: int, start: int, end: int, bins: int) -> None:
    for lane in range(LANES):
        low, high, values = np.float32(BEYOND), np.float32(-BEYOND), grove.rows[first + lane :]
        for probe in range(_PROBES):
            value = values[grove.order[start + probe * (end - start) // _PROBES] * grove.stride]
            low, high = value if value < low else low, value if value > high else high
        span = high - low if high > low else abs(low) * 1e-4 + 1e-30
        numeric = grove.is_numeric[first + lane]
        grove.findings[LOW + lane] = low * numeric
        grove.findings[SCALE + lane] = (bins - 2) / span if numeric else 1.0


@inlined()
def _fill_histogram(grove: Grove, first: int, start: int, end: int, bins: int, size: int) -> float:
    """Bin 0 has what is missing or lowest. Returns the count of rows."""
    histogram, sides, findings, order = grove.histogram, grove.sides, grove.findings, grove.order
    for at in range(bins * size):
        histogram[at] = 0.0
    for at in range(2 * size):
        sides[at] = 0.0
    count, step, top = 0.0, 1 + (end - start) // _SAMPLE, bins - 1.0
    low, scale = findings[LOW:], findings[SCALE:]
    while start < end:
        row = grove.rows[order[start] * grove.stride + first :]
        own = grove.rank[grove.labels[order[start]]] * LANES
        for lane in range(LANES):
            place = (row[lane] - low[lane]) * scale[lane] + 1.0
            place = place if place > 0.0 else 0.0
            histogram[int(place if place < top else top) * size + own + lane] += 1.0
        store(sides, 2 * own, load(sides, 2 * own) + 1.0)
        count, start = count + 1.0, start + step
    return count


@linked
def _rate_features(grove: Grove, first: int, start: int, end: int, bins: int, classes: int) -> None:
    """Fill in `findings` for the vector of features from `first` on."""
    histogram, sides, findings, size = grove.histogram, grove.sides, grove.findings, classes * LANES
    _place_bins(grove, first, start, end, bins)
    count = _fill_histogram(grove, first, start, end, bins, size)
    # A number's bins add up from the left; a category stands alone against the rest.
    carried = load(grove.is_numeric, first)
    best = best_bin = by_code = filled = last = splat(0.0)
    for bin in range(bins):
        weight = squares = other_squares = splat(0.0)
        at = 0
        while at < size:
            side = multiply_add(load(sides, 2 * at + LANES), carried, load(histogram, bin * size + at))
            store(sides, 2 * at + LANES, side)
            other = load(sides, 2 * at) - side
            weight, squares = weight + side, multiply_add(side, side, squares)
            other_squares, at = multiply_add(other, other, other_squares), at + LANES
        # With an empty side this is NaN, and never the best.
        purity = (squares * (count - weight) + other_squares * weight) / (weight * (count - weight) * count)
        better = (purity > best) & (carried + bin * (bin < bins - 1) > 0.0)
        best, best_bin = where(better, purity, best), where(better, bin, best_bin)
        by_code += where(weight > 0.0, squares / (weight * count), 0.0)
        filled, last = filled + where(weight > 0.0, 1.0, 0.0), where(weight > 0.0, bin, last)
    store(findings, PURITY, best)
    store(findings, BIN, best_bin)
    store(findings, PURITY_BY_CODE, by_code)
    store(findings, FILLED_BINS, filled)
    store(findings, LAST_BIN, last)


@inlined()
def _choose_split(grove: Grove, node: int, start: int, end: int, chance: int) -> int:
    """Set the test of a node whose `counts` are in hand. Returns its branches, or 0."""
    rows, present, best = end - start, 0, 0.0
    for label in range(grove.classes):
        grove.rank[label], present = present, present + (grove.counts[label] > 0)
        best += grove.counts[label] * grove.counts[label]
    if present < 2:
        return 0
    best /= rows * rows
    luck, branches = (1.0 - best) * (1 + rows // _SAMPLE) / rows, 0
    bins, vectors = min(max(rows // 4, _LEAST_BINS), MOST_BINS), grove.stride // LANES
    tried = min(vectors, _VECTORS)
    for turn in range(tried):
        first = (chance + turn * vectors // tried) % vectors * LANES
        _rate_features(grove, first, start, end, bins, present)
        for lane in range(LANES):
            numeric, own = grove.is_numeric[first + lane], grove.findings[lane:]
            merit = own[PURITY] - luck * _TOLL
            if merit > best:
                best, branches, grove.feature[node] = merit, 2, first + lane
                grove.lower[node] = own[LOW] + own[BIN] / own[SCALE] if numeric else own[BIN] - 1
                grove.upper[node] = BEYOND if numeric else own[BIN]
            merit = own[PURITY_BY_CODE] - luck * _TOLL_BY_CODE * (own[FILLED_BINS] - 1)
            if merit > best and not numeric and own[FILLED_BINS] > 2 and own[LAST_BIN] < bins - 1:
                best, branches, grove.feature[node] = merit, int(own[LAST_BIN]) + 1, first + lane
                grove.lower[node], grove.upper[node] = 0.0, own[LAST_BIN]
    return branches


@inlined()
def _bring_forward(grove: Grove, node: int, branch: int, start: int, end: int) -> int:
    """Put the rows of a branch first, and return where they end."""
    order, values, middle = grove.order, grove.rows[grove.feature[node] :], start
    for at in range(start, end):
        place = order[at]
        order[at], order[middle] = order[middle], place
        middle += branch_of(grove, node, values[place * grove.stride]) == branch
    return middle


@linked
def grow(grove: Grove, tree: int, seed: int) -> None:
    """Replace a tree by one for the kept rows. It grows level by level, so a lack of room cuts its depth."""
    classes, root, extents, counts = grove.classes, tree * grove.node_room, grove.extents, grove.counts
    place = grove.learned % grove.row_room
    for at in range(grove.kept):
        place = (place if place else grove.row_room) - 1
        grove.order[at] = place
    extents[0], extents[1], extents[2] = 0, grove.kept, 0
    for label in range(classes):
        grove.votes[root * classes + label] = 0.0
    node, size = root, 1
    while node < root + size:
        extent, votes, mass = extents[3 * (node - root) :], grove.votes[node * classes :], 0.0
        start, end, depth = int(extent[0]), int(extent[1]), extent[2]
        for label in range(classes):
            counts[label] = 0.0
        for at in range(start, end):
            counts[grove.labels[grove.order[at]]] += 1.0
        for label in range(classes):
            votes[label] += counts[label]
            mass += votes[label]
        branches, grove.feature[node], grove.lower[node], grove.upper[node] = 0, 0, 0.0, 0.0
        if end - start >= _LEAST_ROWS and depth < _DEEPEST and size + MOST_BINS <= grove.node_limit:
            branches = _choose_split(grove, node, start, end, scramble(seed + node - root))
        grove.child[node] = size if branches else LEAF
        for branch in range(branches):
            middle = end if branch == branches - 1 else _bring_forward(grove, node, branch, start, end)
            extents[3 * size], extents[3 * size + 1], extents[3 * size + 2] = start, middle, depth + 1
            for label in range(classes):
                grove.votes[(root + size) * classes + label] = votes[label] * (_INHERITED / mass) + TINY
            size, start = size + 1, middle
        node += 1
    grove.sizes[tree] = size

"""Naive Bayes at a leaf: a Gaussian for each class and numeric feature, and counts for nominal values.

Scores are logarithms to base 2. layout.py describes a leaf's `block`.
"""

import numpy as np

from goowe.learners.trees.forest import Forest
from goowe.learners.trees.layout import (
    ALL_STALE,
    COUNT_WORTH,
    FRESH,
    GAUSSIAN_PARTS,
    HEADER,
    HIGH,
    LEAF_HIGH,
    LEAF_LOW,
    LISTED,
    LOG_NORM,
    LOG_PRIOR,
    LOW,
    MEAN,
    NO_HIGH,
    NO_LOW,
    PRECISION,
    PRESENT,
    RANGE_PARTS,
    SCALE,
    SQUARES,
    STALE,
    WEIGHT,
)
from goowe.native.simd import (
    LANES,
    WIDE_LANES,
    Vector,
    load,
    load_like,
    load_wide,
    log2,
    maximum,
    minimum,
    multiply_add,
    power_of_two_below,
    splat,
    store,
    total,
    where,
)
from goowe.native.structs import Floats, inlined, inner, linked

# The floor under a variance: this share of the feature's scale is added to its sum of squared deviations.
VARIANCE_FLOOR = 0.01
# The log score of a class that the leaf has not seen.
IMPOSSIBLE = -1e300
# A feature whose values lie closer than this is constant.
_LEAST_RANGE = 1e-100
# A product of this many factors, each under a leaf's weight, stays within a double for 10**12 rows.
_FACTORS = 24
_HALF_LOG2_E = 0.5 / np.log(2.0)


@inlined()
def gaussians_of(forest: Forest, block: Floats, label: int) -> Floats:
    """The vector of features from f on has its parts at `f * GAUSSIAN_PARTS + part`."""
    return block[forest.gaussians_at + label * GAUSSIAN_PARTS * forest.numeric_width :]


@inlined()
def weight_of(weights: Floats, width: int) -> float:
    """The sum over the classes."""
    partial = splat(0.0)
    for c in range(0, width, LANES):
        partial += load(weights, c)
    return total(partial)


@inner()
def clear_block(forest: Forest, block: Floats) -> None:
    for at in range(forest.gaussians_at):
        block[at] = 0.0
    ranges = block[forest.ranges_at :]
    for f in range(0, forest.numeric_width, LANES):
        store(ranges, f * RANGE_PARTS + LEAF_LOW, splat(NO_LOW))
        store(ranges, f * RANGE_PARTS + LEAF_HIGH, splat(NO_HIGH))
    for at in range(forest.table_at, forest.block_size):
        block[at] = 0.0


@inner()
def _clear_gaussians(forest: Forest, gaussians: Floats) -> None:
    for at in range(0, forest.numeric_width * GAUSSIAN_PARTS, LANES * GAUSSIAN_PARTS):
        store(gaussians, at + MEAN, splat(0.0))
        store(gaussians, at + WEIGHT, splat(0.0))
        store(gaussians, at + SQUARES, splat(0.0))
        store(gaussians, at + LOW, splat(NO_LOW))
        store(gaussians, at + HIGH, splat(NO_HIGH))


@inlined()
def observe(forest: Forest, tree: int, block: Floats, slot: int, label: int, weight: float) -> None:
    """Add a row to the statistics, by Welford's method."""
    width, nominals = forest.numeric_width, forest.nominals
    row, ignored = forest.rows[slot * forest.row_size :], forest.ignored[tree * (width + nominals) :]
    gaussians = gaussians_of(forest, block, label)
    block[STALE] = label if block[STALE] == FRESH else ALL_STALE
    if block[HEADER + label] == 0:
        _clear_gaussians(forest, gaussians)
        block[STALE] = ALL_STALE
    block[HEADER + label] += weight
    for f in range(0, width, LANES):
        part = gaussians[f * GAUSSIAN_PARTS :]
        x = load(row, f) + load(ignored, f)
        known = x == x
        mean, count = load(part, MEAN), load(part, WEIGHT) + where(known, weight, 0.0)
        deviation = where(known, x - mean, 0.0)
        shift = deviation * where(known, weight / count, 0.0)
        store(part, MEAN, mean + shift)
        store(part, WEIGHT, count)
        store(part, SQUARES, multiply_add(deviation * weight, deviation - shift, load(part, SQUARES)))
        store(part, LOW, minimum(x, load(part, LOW)))
        store(part, HIGH, maximum(x, load(part, HIGH)))
    if nominals:
        counts, cells = block[label:], forest.cells[slot * nominals :]
        for index in range(nominals):
            counts[cells[index]] += weight if ignored[width + index] == 0 else 0.0
        counts[forest.table_at] = 0.0


@inlined()
def _stretch_ranges(forest: Forest, block: Floats, gaussians: Floats) -> bool:
    """Let the leaf's bounds cover those of a class, and tell whether a feature's scale changed."""
    changes = splat(0.0)
    for f in range(0, forest.numeric_width, LANES):
        ranges, part = block[forest.ranges_at + f * RANGE_PARTS :], gaussians[f * GAUSSIAN_PARTS :]
        low = minimum(load(part, LOW), load(ranges, LEAF_LOW))
        high = maximum(load(part, HIGH), load(ranges, LEAF_HIGH))
        # In powers of two the scale seldom changes, so most rows leave the other classes as they are.
        unit = where(high - low > _LEAST_RANGE, power_of_two_below(high - low), 0.0)
        changes += where(unit * unit == load(ranges, SCALE), 0.0, 1.0)
        store(ranges, LEAF_LOW, low)
        store(ranges, LEAF_HIGH, high)
        store(ranges, SCALE, unit * unit)
    return total(changes) > 0


@inlined()
def _density_factor(precision: Vector, scale: Vector) -> Vector:
    """The square of a Gaussian's height, in units of the feature's scale; 1 where there is no Gaussian."""
    return where(precision > 0.0, precision * (scale * (0.5 / np.pi)), 1.0)


@inlined()
def _set_precisions(forest: Forest, block: Floats, gaussians: Floats) -> float:
    """Returns the log of the densities' constant factors, in units of each feature's scale.

    A constant feature says nothing. One that this class never had is flat over the feature's scale.
    """
    logs = splat(0.0)
    for first in range(0, forest.numeric_width, LANES * _FACTORS):
        product = splat(1.0)
        for f in range(first, min(first + LANES * _FACTORS, forest.numeric_width), LANES):
            part = gaussians[f * GAUSSIAN_PARTS :]
            scale, count = load(block, forest.ranges_at + f * RANGE_PARTS + SCALE), load(part, WEIGHT)
            precision = where(
                scale > 0.0, count / multiply_add(scale, VARIANCE_FLOOR, load(part, SQUARES)), 0.0
            )
            store(part, PRECISION, precision)
            product *= _density_factor(precision, scale)
        logs += log2(product)
    return 0.5 * total(logs)


@linked
def refresh(forest: Forest, block: Floats, votes: Floats) -> None:
    """Bring what is derived up to date. It depends on the statistics alone, not on when this is called."""
    width, label = forest.class_width, int(block[STALE])
    seen, listed = block[HEADER:], block[HEADER + LISTED * width :]
    log_norms = block[HEADER + LOG_NORM * width :]
    if label != ALL_STALE and not _stretch_ranges(forest, block, gaussians_of(forest, block, label)):
        log_norms[label] = _set_precisions(forest, block, gaussians_of(forest, block, label))
    else:
        present = 0
        for label in range(forest.classes):
            listed[present] = label
            present += seen[label] > 0
        block[PRESENT] = present
        for index in range(present):
            _stretch_ranges(forest, block, gaussians_of(forest, block, int(listed[index])))
        for index in range(present):
            label = int(listed[index])
            log_norms[label] = _set_precisions(forest, block, gaussians_of(forest, block, label))
    for c in range(0, width, LANES):
        store(block, HEADER + LOG_PRIOR * width + c, log2(load(votes, c)))
    if forest.nominals:
        mean_weight = weight_of(seen, width) / block[PRESENT]
        for c in range(0, width, LANES):
            worth = where(load(seen, c) > 0.0, mean_weight / load(seen, c), 0.0)
            store(block, HEADER + COUNT_WORTH * width + c, worth)
    block[STALE] = FRESH


@inlined()
def _within_leaf(x: Vector, ranges: Floats) -> Vector:
    """Beyond what the leaf has seen, the widest Gaussian would win whatever the other features say."""
    return minimum(maximum(x, load(ranges, LEAF_LOW)), load(ranges, LEAF_HIGH))


@inlined()
def _add_distance(x: Vector, part: Floats, distance: Vector) -> Vector:
    deviation = x - load(part, MEAN)
    return multiply_add(deviation * deviation, load(part, PRECISION), distance)


@linked
def _penalty_with_gaps(forest: Forest, block: Floats, label: int, row: Floats) -> float:
    """What a class loses on a row with missing numbers, whose constant factors are taken out again."""
    distance, logs, gaussians = splat(0.0), splat(0.0), gaussians_of(forest, block, label)
    for first in range(0, forest.numeric_width, LANES * _FACTORS):
        product = splat(1.0)
        for f in range(first, min(first + LANES * _FACTORS, forest.numeric_width), LANES):
            ranges, part = block[forest.ranges_at + f * RANGE_PARTS :], gaussians[f * GAUSSIAN_PARTS :]
            x = load(row, f)
            distance = where(x == x, _add_distance(_within_leaf(x, ranges), part, distance), distance)
            product *= where(x == x, 1.0, _density_factor(load(part, PRECISION), load(ranges, SCALE)))
        logs += log2(product)
    return _HALF_LOG2_E * total(distance) + 0.5 * total(logs)


@inlined()
def _add_nominals(forest: Forest, counts: Floats, slot: int, logs: Vector, worth: Vector) -> Vector:
    """A value's starting weight is shared out as the classes are, so a new value favours no class."""
    nominals, index = forest.nominals, 0
    cells, smoothing = forest.cells[slot * nominals :], forest.smoothing
    while index < nominals:
        end = min(index + _FACTORS, nominals)
        product = multiply_add(load_like(logs, counts, cells[index]), worth, smoothing[index])
        index += 1
        while index < end:
            product *= multiply_add(load_like(logs, counts, cells[index]), worth, smoothing[index])
            index += 1
        logs += log2(product)
    return logs


@inlined()
def _with_nominals(forest: Forest, block: Floats, slot: int) -> Floats:
    """The classes' log priors plus the log likelihoods of the row's nominal values, in scratch."""
    width, out, c = forest.class_width, forest.scratch, 0
    priors, worths = block[HEADER + LOG_PRIOR * width :], block[HEADER + COUNT_WORTH * width :]
    while c + WIDE_LANES <= width:
        store(out, c, _add_nominals(forest, block[c:], slot, load_wide(priors, c), load_wide(worths, c)))
        c += WIDE_LANES
    if c < width:
        store(out, c, _add_nominals(forest, block[c:], slot, load(priors, c), load(worths, c)))
    return out


@inlined()
def log_scores(forest: Forest, block: Floats, slot: int, out: Floats, stride: int) -> None:
    """Write the log score, up to a constant, of each class seen to `out[class * stride]`.

    The block must not be stale. This is the hottest code, and takes two classes at a time.
    """
    width, row = forest.numeric_width, forest.rows[slot * forest.row_size :]
    bias = (
        _with_nominals(forest, block, slot)
        if forest.nominals
        else block[HEADER + LOG_PRIOR * forest.class_width :]
    )
    listed, last = block[HEADER + LISTED * forest.class_width :], int(block[PRESENT]) - 1
    norms = block[HEADER + LOG_NORM * forest.class_width :]
    if row[width] != 0:
        for index in range(last + 1):
            label = int(listed[index])
            out[label * stride] = bias[label] + norms[label] - _penalty_with_gaps(forest, block, label, row)
        return
    index = 0
    while index <= last:
        one, other = int(listed[index]), int(listed[min(index + 1, last)])
        ones, others = gaussians_of(forest, block, one), gaussians_of(forest, block, other)
        from_one, from_other, f = splat(0.0), splat(0.0), 0
        while f < width:
            x = _within_leaf(load(row, f), block[forest.ranges_at + f * RANGE_PARTS :])
            from_one = _add_distance(x, ones[f * GAUSSIAN_PARTS :], from_one)
            from_other = _add_distance(x, others[f * GAUSSIAN_PARTS :], from_other)
            f += LANES
        out[one * stride] = bias[one] + norms[one] - _HALF_LOG2_E * total(from_one)
        out[other * stride] = bias[other] + norms[other] - _HALF_LOG2_E * total(from_other)
        index += 2

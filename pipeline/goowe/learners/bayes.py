"""Naive Bayes at a leaf: a Gaussian for each class and numeric feature, and counts for nominal values.

Scores are logarithms to base 2. layout.py describes a leaf's `block`.
"""

import numpy as np

from goowe.learners.forest import Forest
from goowe.learners.layout import (
    BIAS,
    COUNT_WORTH,
    GAUSSIAN_PARTS,
    HEADER,
    HIGH,
    LEAF_HIGH,
    LEAF_LOW,
    LOG_NORM,
    LOW,
    MEAN,
    NO_HIGH,
    NO_LOW,
    PRECISION,
    RANGE_PARTS,
    SCALE,
    SQUARES,
    STALE,
    WEIGHT,
)
from goowe.learners.simd import (
    LANES,
    load,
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
from goowe.learners.structs import Floats, inlined, inner, linked

# The floor under a variance: this share of the feature's scale is added to its sum of squared deviations.
VARIANCE_FLOOR = 0.01
# Each nominal value starts with this weight for each class at the leaf, shared out as the classes are.
SMOOTHING = 1.0
# The log score of a class that the leaf has not seen.
IMPOSSIBLE = -1e300
# A feature whose values lie closer than this is constant.
_LEAST_RANGE = 1e-100
# A product of this many factors stays within a double.
_FACTORS = 16
_HALF_LOG2_E = 0.5 / np.log(2.0)


@inlined()
def gaussians_of(forest: Forest, block: Floats, label: int) -> Floats:
    """The vector of features from f on has its parts at `f * GAUSSIAN_PARTS + part`."""
    return block[forest.gaussians_at + label * GAUSSIAN_PARTS * forest.numeric_width :]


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
    if block[HEADER + label] == 0:
        _clear_gaussians(forest, gaussians)
    block[HEADER + label] += weight
    block[HEADER + LOG_NORM * forest.class_width + label] = np.nan
    block[STALE] = 1.0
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
            product *= where(precision > 0.0, precision * scale * (0.5 / np.pi), 1.0)
        logs += log2(product)
    return 0.5 * total(logs)


@linked
def refresh(forest: Forest, block: Floats, votes: Floats) -> None:
    """Bring what is derived up to date. It depends on the statistics alone, not on when this is called."""
    width = forest.class_width
    seen, log_norms = block[HEADER:], block[HEADER + LOG_NORM * width :]
    rescaled, weight, present = False, 0.0, 0
    for label in range(forest.classes):
        weight += seen[label]
        present += seen[label] > 0
        if np.isnan(log_norms[label]) and seen[label] > 0:
            rescaled |= _stretch_ranges(forest, block, gaussians_of(forest, block, label))
    for label in range(forest.classes):
        if (rescaled or np.isnan(log_norms[label])) and seen[label] > 0:
            log_norms[label] = _set_precisions(forest, block, gaussians_of(forest, block, label))
    for c in range(0, width, LANES):
        known = load(seen, c) > 0.0
        store(
            block,
            HEADER + BIAS * width + c,
            where(known, log2(load(votes, c)) + load(log_norms, c), IMPOSSIBLE),
        )
        if forest.nominals:
            worth = weight / (load(seen, c) * (SMOOTHING * present))
            store(block, HEADER + COUNT_WORTH * width + c, where(known, worth, 0.0))
    block[STALE] = 0.0


@inner()
def _penalty_with_gaps(forest: Forest, block: Floats, gaussians: Floats, row: Floats) -> float:
    """What a class loses on a row with missing numbers, whose constant factors are taken out again."""
    distance, logs = splat(0.0), splat(0.0)
    for first in range(0, forest.numeric_width, LANES * _FACTORS):
        product = splat(1.0)
        for f in range(first, min(first + LANES * _FACTORS, forest.numeric_width), LANES):
            ranges, part = block[forest.ranges_at + f * RANGE_PARTS :], gaussians[f * GAUSSIAN_PARTS :]
            x, precision = load(row, f), load(part, PRECISION)
            deviation = minimum(maximum(x, load(ranges, LEAF_LOW)), load(ranges, LEAF_HIGH)) - load(
                part, MEAN
            )
            distance += where(x == x, deviation * deviation * precision, 0.0)
            factor = where(precision > 0.0, precision * load(ranges, SCALE) * (0.5 / np.pi), 1.0)
            product *= where(x == x, 1.0, factor)
        logs += log2(product)
    return _HALF_LOG2_E * total(distance) + 0.5 * total(logs)


@inlined()
def log_scores(forest: Forest, block: Floats, slot: int, out: Floats, stride: int) -> None:
    """Write each class's log score, up to a constant, to `out[class * stride]`. The block must be fresh."""
    width, class_width, nominals = forest.numeric_width, forest.class_width, forest.nominals
    row, clamped = forest.rows[slot * forest.row_size :], forest.scratch
    bias = block[HEADER + BIAS * class_width :]
    if nominals:
        cells, with_counts = forest.cells[slot * nominals :], forest.scratch[width:]
        for c in range(0, class_width, LANES):
            logs, worth = load(bias, c), load(block, HEADER + COUNT_WORTH * class_width + c)
            for first in range(0, nominals, _FACTORS):
                product = splat(1.0)
                for index in range(first, min(first + _FACTORS, nominals)):
                    product *= multiply_add(load(block, cells[index] + c), worth, 1.0)
                logs += log2(product)
            store(with_counts, c, logs)
        bias = with_counts
    # Beyond what the leaf has seen, the widest Gaussian would win whatever the other features say.
    for f in range(0, width, LANES):
        ranges = block[forest.ranges_at + f * RANGE_PARTS :]
        store(clamped, f, minimum(maximum(load(row, f), load(ranges, LEAF_LOW)), load(ranges, LEAF_HIGH)))
    has_gaps = row[width] != 0
    for label in range(forest.classes):
        score = bias[label]
        if block[HEADER + label] > 0:
            gaussians = gaussians_of(forest, block, label)
            if has_gaps:
                score -= _penalty_with_gaps(forest, block, gaussians, row)
            else:
                distance = splat(0.0)
                for f in range(0, width, LANES):
                    deviation = load(clamped, f) - load(gaussians, f * GAUSSIAN_PARTS + MEAN)
                    distance = multiply_add(
                        deviation * deviation, load(gaussians, f * GAUSSIAN_PARTS + PRECISION), distance
                    )
                score -= _HALF_LOG2_E * total(distance)
        out[label * stride] = score

"""The Hoeffding tree, with adaptive Naive Bayes leaves: the kernels that learners call.

`stage` puts a row in one of the forest's slots. Any trees can then `score` it and `learn` it. Arrays may be
given as C-contiguous arrays or as spans. Scoring changes no state but what the slot remembers.
"""

import numpy as np

from goowe.learners.trees.bayes import IMPOSSIBLE, log_scores, observe, refresh
from goowe.learners.trees.forest import Forest, stage_span, staged_values
from goowe.learners.trees.layout import ABOVE, BY_CODE, EQUALS, FRESH, LEAD, LEAF, NO_BLOCK, NO_VERDICT, STALE
from goowe.learners.trees.leaves import block_of, switch_on, votes_of
from goowe.learners.trees.splits import attempt_split, make_leaf
from goowe.native.simd import LANES, Vector, exp2, lanes_from, load, maximum, splat, store, where
from goowe.native.structs import Floats, flat, inlined, linked


@inlined()
def _spare_columns(forest: Forest) -> Floats:
    """(classes, LANES) of scratch, past what `log_scores` uses."""
    return forest.scratch[forest.class_width :]


@inlined()
def _descend(forest: Forest, tree: int, node: int, values: Floats) -> int:
    nodes = forest.nodes[tree * forest.node_room :]
    while nodes[node].test != LEAF:
        split = nodes[node]
        value = values[split.feature]
        if split.test == ABOVE and not np.isnan(value):
            node = split.child + (value > split.threshold)
        elif split.test == BY_CODE and value < split.branches:
            node = split.child + int(value)
        elif split.test == EQUALS and not np.isnan(value):
            node = split.child + (value == split.threshold)
        else:
            node = split.child + split.fallback
    return node


@inlined()
def _fresh_block(forest: Forest, tree: int, node: int) -> Floats:
    block = block_of(forest, tree, forest.nodes[tree * forest.node_room + node].block)
    if block[STALE] != FRESH:
        refresh(forest, block, votes_of(forest, tree, node))
    return block


@inlined()
def _write_shares(forest: Forest, votes: Floats, out: Floats, stride: int) -> None:
    weight = 0.0
    for label in range(forest.classes):
        weight += votes[label]
    scale, even = (1 / weight, 0.0) if weight > 0 else (0.0, 1 / forest.classes)
    for label in range(forest.classes):
        out[label * stride] = votes[label] * scale + even


@inlined()
def _normalise(scores: Floats, end: int, width: int, columns: int) -> Vector:
    """Turn up to LANES columns of log scores into probabilities, and return each one's first maximum."""
    top, winner, label, at = load(scores, 0), splat(0.0), splat(1.0), width
    while at < end:
        column = load(scores, at)
        winner, top = where(column > top, label, winner), maximum(column, top)
        label, at = label + 1.0, at + width
    mass, at = splat(0.0), 0
    while at < end:
        odds = exp2(load(scores, at) - top)
        store(scores, at, odds)
        mass, at = mass + odds, at + width
    scale, at = where(lanes_from(0.0) < columns, 1.0 / mass, 0.0), 0
    while at < end:
        store(scores, at, load(scores, at) * scale)
        at += width
    return winner


@linked
def _score(forest: Forest, slot: int, first: int, count: int, scores: Floats, width: int) -> None:
    reached, verdicts = forest.reached[slot * forest.size :], forest.verdicts[slot * forest.size :]
    end = forest.classes * width
    for tree in range(first, first + count):
        reached[tree] = _descend(forest, tree, reached[tree], staged_values(forest, slot))
    for label in range(forest.classes):
        for column in range(0, count, LANES):
            store(scores, label * width + column, splat(IMPOSSIBLE))
    by_majority, listed = forest.by_majority, 0
    for tree in range(first, first + count):
        by_majority[listed] = tree
        if forest.nodes[tree * forest.node_room + reached[tree]].block == NO_BLOCK:
            listed += 1
        else:
            block = _fresh_block(forest, tree, reached[tree])
            log_scores(forest, block, slot, scores[tree - first :], width)
            listed += block[LEAD] < 0
    for column in range(0, count, LANES):
        store(forest.winners, column, _normalise(scores[column:], end, width, count - column))
    for column in range(count):
        verdicts[first + column] = forest.winners[column]
    for index in range(listed):
        tree = by_majority[index]
        if forest.nodes[tree * forest.node_room + reached[tree]].block == NO_BLOCK:
            verdicts[tree] = NO_VERDICT
        _write_shares(forest, votes_of(forest, tree, reached[tree]), scores[tree - first :], width)


@linked
def _verdict(forest: Forest, tree: int, node: int, slot: int) -> int:
    """The class that Naive Bayes chooses at a leaf that is switched on."""
    logs, winner, top = _spare_columns(forest), 0, IMPOSSIBLE
    for label in range(forest.classes):
        logs[label] = IMPOSSIBLE
    log_scores(forest, _fresh_block(forest, tree, node), slot, logs, 1)
    for label in range(forest.classes):
        winner, top = label if logs[label] > top else winner, max(top, logs[label])
    return winner


@inlined()
def _learn_row(forest: Forest, tree: int, slot: int, label: int, weight: float) -> None:
    settings, memo = forest.trees[tree], slot * forest.size + tree
    node = _descend(forest, tree, forest.reached[memo], staged_values(forest, slot))
    leaf, votes = forest.nodes[tree * forest.node_room + node], votes_of(forest, tree, node)
    if leaf.block != NO_BLOCK and settings.adaptive:
        verdict = forest.verdicts[memo]
        if verdict == NO_VERDICT or node != forest.reached[memo]:
            verdict = _verdict(forest, tree, node, slot)
        block_of(forest, tree, leaf.block)[LEAD] += weight * (
            int(verdict == label) - int(leaf.majority == label)
        )

    votes[label] += weight
    most = votes[leaf.majority]
    # In arithmetic, as a jump on the label would often be guessed wrong.
    overtakes = (votes[label] > most) | ((votes[label] == most) & (label < leaf.majority))
    leaf.majority += overtakes * (label - leaf.majority)
    leaf.waited += weight
    due = leaf.waited >= settings.grace_period
    if leaf.block == NO_BLOCK and (due or settings.blocks < forest.block_room):
        switch_on(forest, tree, node)
    if due:
        leaf.waited = 0.0
    if leaf.block != NO_BLOCK:
        observe(forest, tree, block_of(forest, tree, leaf.block), slot, label, weight)
        if due:
            attempt_split(forest, tree, node)


@linked
def _learn(forest: Forest, slot: int, first: int, count: int, label: int, weight: float) -> None:
    for tree in range(first, first + count):
        _learn_row(forest, tree, slot, label, weight)


@inlined()
def stage(forest: Forest, slot: int, x: Floats) -> None:
    """Put the row `x` (features) in a slot."""
    stage_span(forest, slot, flat(x))


@inlined()
def score_trees(forest: Forest, slot: int, count: int, scores: Floats, width: int) -> None:
    """Write the first `count` trees' probabilities to the columns of `scores` (classes, width).

    The width is a multiple of LANES. The columns from `count` to the next multiple become 0.
    """
    _score(forest, slot, 0, count, flat(scores), width)


@inlined()
def score(forest: Forest, tree: int, slot: int, probabilities: Floats) -> None:
    """Write one tree's probabilities (classes). A tree that has learned nothing gives equal ones."""
    column = _spare_columns(forest)
    _score(forest, slot, tree, 1, column, LANES)
    for label in range(forest.classes):
        probabilities[label] = column[label * LANES]


@inlined()
def learn(forest: Forest, tree: int, slot: int, label: int, weight: float) -> None:
    """Teach a tree the row in a slot. With a weight of 0, nothing happens.

    The leaf chooses between Naive Bayes and its majority class by their records. If the tree has scored
    this slot since it was staged, Naive Bayes is judged by what it said then, which saves scoring it again.
    """
    if weight > 0:
        _learn(forest, slot, tree, 1, label, weight)


@inlined()
def learn_trees(forest: Forest, slot: int, count: int, label: int) -> None:
    """As `learn` with a weight of 1, for each of the first `count` trees."""
    _learn(forest, slot, 0, count, label, 1.0)


@linked
def reset_tree(forest: Forest, tree: int) -> None:
    """Forget all that a tree has learned. Its settings and its choice of features stay."""
    forest.trees[tree].nodes, forest.trees[tree].blocks = 1, 0
    for label in range(forest.class_width):
        votes_of(forest, tree, 0)[label] = 0.0
    make_leaf(forest, tree, 0)
    for slot in range(forest.slots):
        forest.reached[slot * forest.size + tree] = 0
        forest.verdicts[slot * forest.size + tree] = NO_VERDICT


@inlined()
def use_feature(forest: Forest, tree: int, feature: int, used: bool) -> None:
    """Choose whether a tree learns a feature, for its splits and its leaves, from now on."""
    at = tree * (forest.numeric_width + forest.nominals) + forest.position[feature]
    forest.ignored[at] = 0.0 if used else np.nan

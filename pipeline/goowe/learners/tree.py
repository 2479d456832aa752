"""The Hoeffding tree, with adaptive Naive Bayes leaves: the kernels that learners call.

`stage` puts a row in one of the forest's slots. Any trees can then `score` it and `learn` it. Arrays may be
given as C-contiguous arrays or as spans. Scoring changes no state but what the slot remembers.
"""

import numpy as np

from goowe.learners.bayes import log_scores, observe, refresh
from goowe.learners.forest import Forest, stage_span, staged_values
from goowe.learners.layout import ABOVE, EQUALS, LEAD, LEAF, NO_BLOCK, NO_VERDICT, STALE
from goowe.learners.leaves import block_of, switch_on, votes_of
from goowe.learners.simd import LANES, exp2, load, maximum, splat, store, where
from goowe.learners.splits import attempt_split, make_leaf
from goowe.learners.structs import Floats, flat, inlined, linked


@inlined()
def _spare_columns(forest: Forest) -> Floats:
    """(classes, LANES) of scratch, past what `log_scores` uses."""
    return forest.scratch[forest.numeric_width + forest.class_width :]


@inlined()
def _descend(forest: Forest, tree: int, node: int, values: Floats) -> int:
    nodes = forest.nodes[tree * forest.node_room :]
    while nodes[node].test != LEAF:
        split = nodes[node]
        value = values[split.feature]
        if np.isnan(value):
            branch = int(split.fallback)
        elif split.test == ABOVE:
            branch = int(value > split.threshold)
        elif split.test == EQUALS:
            branch = int(value == split.threshold)
        else:
            branch = int(value) if value < split.branches else int(split.fallback)
        node = split.child + branch
    return node


@inlined()
def _write_shares(forest: Forest, votes: Floats, out: Floats, stride: int) -> None:
    weight = 0.0
    for label in range(forest.classes):
        weight += votes[label]
    scale, even = (1 / weight, 0.0) if weight > 0 else (0.0, 1 / forest.classes)
    for label in range(forest.classes):
        out[label * stride] = votes[label] * scale + even


@inlined()
def _normalise(scores: Floats, classes: int, width: int, winners: Floats) -> None:
    """Turn LANES columns of log scores into probabilities, and note each one's first maximum."""
    top, winner = load(scores, 0), splat(0.0)
    for label in range(1, classes):
        column = load(scores, label * width)
        winner, top = where(column > top, label, winner), maximum(column, top)
    store(winners, 0, winner)
    mass = splat(0.0)
    for label in range(classes):
        odds = exp2(load(scores, label * width) - top)
        store(scores, label * width, odds)
        mass += odds
    scale = 1.0 / mass
    for label in range(classes):
        store(scores, label * width, load(scores, label * width) * scale)


@linked
def _score(forest: Forest, slot: int, first: int, count: int, scores: Floats, width: int) -> None:
    values, classes = staged_values(forest, slot), forest.classes
    reached, verdicts = forest.reached[slot * forest.size :], forest.verdicts[slot * forest.size :]
    for tree in range(first, first + count):
        reached[tree] = _descend(forest, tree, reached[tree], values)
    for tree in range(first, first + count):
        leaf = forest.nodes[tree * forest.node_room + reached[tree]]
        if leaf.block != NO_BLOCK:
            block = block_of(forest, tree, leaf.block)
            if block[STALE]:
                refresh(forest, block, votes_of(forest, tree, reached[tree]))
            log_scores(forest, block, slot, scores[tree - first :], width)
    for column in range(0, count, LANES):
        _normalise(scores[column:], classes, width, forest.scratch)
        for tree in range(first + column, first + column + LANES):
            out = scores[tree - first :]
            if tree >= first + count:
                for label in range(classes):
                    out[label * width] = 0.0
                continue
            block_index = int(forest.nodes[tree * forest.node_room + reached[tree]].block)
            verdicts[tree] = NO_VERDICT if block_index == NO_BLOCK else forest.scratch[tree - first - column]
            if block_index == NO_BLOCK or block_of(forest, tree, block_index)[LEAD] < 0:
                _write_shares(forest, votes_of(forest, tree, reached[tree]), out, width)


@linked
def _learn(forest: Forest, tree: int, slot: int, label: int, weight: float) -> None:
    settings, memo = forest.trees[tree], slot * forest.size + tree
    node = _descend(forest, tree, forest.reached[memo], staged_values(forest, slot))
    leaf, votes = forest.nodes[tree * forest.node_room + node], votes_of(forest, tree, node)
    if leaf.block != NO_BLOCK and settings.adaptive:
        if node != forest.reached[memo] or forest.verdicts[memo] == NO_VERDICT:
            _score(forest, slot, tree, 1, _spare_columns(forest), LANES)
        lead = int(forest.verdicts[memo] == label) - int(leaf.majority == label)
        block_of(forest, tree, leaf.block)[LEAD] += weight * lead

    votes[label] += weight
    most = votes[leaf.majority]
    if (votes[label] > most) | ((votes[label] == most) & (label < leaf.majority)):
        leaf.majority = label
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
        _learn(forest, tree, slot, label, weight)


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

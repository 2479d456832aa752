"""The memory limit: a tree has only so many blocks of statistics, and its most promising leaves hold them.

A leaf without a block is switched off. It counts classes and predicts by them, but cannot split.
"""

from goowe.learners.trees.bayes import clear_block
from goowe.learners.trees.forest import Forest
from goowe.learners.trees.layout import NO_BLOCK, OWNER
from goowe.native.structs import Floats, inlined, inner, linked


@inlined()
def block_of(forest: Forest, tree: int, block: int) -> Floats:
    return forest.blocks[(tree * forest.block_room + block) * forest.block_size :]


@inlined()
def votes_of(forest: Forest, tree: int, node: int) -> Floats:
    return forest.votes[(tree * forest.node_room + node) * forest.class_width :]


@inlined()
def _promise(forest: Forest, tree: int, node: int) -> float:
    """The weight that a leaf's majority class gets wrong, which is the most that splitting it could mend."""
    votes, weight = votes_of(forest, tree, node), 0.0
    for label in range(forest.classes):
        weight += votes[label]
    return weight - votes[forest.nodes[tree * forest.node_room + node].majority]


@linked
def switch_on(forest: Forest, tree: int, node: int) -> None:
    """Give a leaf a free block or else that of the least promising leaf, if this one promises more."""
    nodes, block = forest.nodes[tree * forest.node_room :], forest.trees[tree].blocks
    if block < forest.block_room:
        forest.trees[tree].blocks += 1
    else:
        # Twice as much, or two leaves would take a block from each other before either could split.
        loser, least = -1, _promise(forest, tree, node) / 2
        for candidate in range(forest.block_room):
            owner = int(block_of(forest, tree, candidate)[OWNER])
            promise = _promise(forest, tree, owner)
            if promise < least or (promise == least and owner < loser):
                loser, least = owner, promise
        if loser < 0:
            return
        block, nodes[loser].block = nodes[loser].block, NO_BLOCK
    clear_block(forest, block_of(forest, tree, block))
    block_of(forest, tree, block)[OWNER] = node
    nodes[node].block = block


@inner()
def switch_off(forest: Forest, tree: int, node: int) -> None:
    """Free a leaf's block. The tree's last block moves into the gap."""
    nodes = forest.nodes[tree * forest.node_room :]
    forest.trees[tree].blocks -= 1
    gap, last = block_of(forest, tree, nodes[node].block), block_of(forest, tree, forest.trees[tree].blocks)
    nodes[int(last[OWNER])].block = nodes[node].block
    nodes[node].block = NO_BLOCK
    for at in range(forest.block_size):
        gap[at] = last[at]

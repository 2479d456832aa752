"""A forest's arrays in memory, and the way to and from the compact ones of saved_forest.py."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from goowe.learners.trees import layout
from goowe.learners.trees.saved_forest import EMPTY_GAUSSIAN, places
from goowe.native.simd import LANES
from goowe.native.structs import Floats, Ints, SmallInts, Struct
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Stateful

_SETTINGS = "grace_period", "confidence", "tie_threshold", "adaptive"
_NODE_FIELDS = "threshold", "waited", "feature", "child", "test", "branches", "fallback"


class ForestArrays(Struct, Stateful):
    """The fields of a Forest."""

    size: int  # Trees.
    slots: int
    kept_slots: int
    class_width: int  # Classes, rounded up to whole vectors.
    numeric_width: int  # Numeric features, likewise.
    nominals: int
    node_room: int  # For each tree.
    block_room: int  # For each tree.
    block_size: int
    ranges_at: int  # Where the parts of a block start: see layout.py.
    gaussians_at: int
    table_at: int
    row_size: int

    trees: Annotated[NDArray[Any], layout.TREE]
    nodes: Annotated[NDArray[Any], layout.NODE]  # (size, node_room)
    votes: Floats  # (size, node_room, class_width): a leaf's weight by class, with what it inherited
    blocks: Floats  # (size, block_room, block_size): the statistics of the leaves that are switched on
    ignored: Floats  # (size, numeric_width + nominals): NaN for a feature that the tree does without, or 0

    numeric_features: Ints
    nominal_features: Ints
    position: Ints  # Of each feature in a row of `ignored`.
    code_bound: Ints  # For each nominal feature, a power of two above the codes learned so far.
    code_room: Ints  # The codes that a leaf's table has rows for: as many, if memory allows.
    smoothing: Floats  # The weight that each of its values starts with, for each class at a leaf.
    first_code: Ints  # The table's row for its code 0. Row 0 stands for no value, and is all zeros.

    rows: Floats  # (slots, row_size): the numeric values, whether one is missing, then all values as given
    cells: SmallInts  # (slots, nominals): where each nominal value's counts are in a block
    reached: SmallInts  # (slots, size): the node that the row is known to reach
    verdicts: SmallInts  # (slots, size): the class that Naive Bayes chose there, or NO_VERDICT
    scratch: Floats
    winners: Floats  # (size), scratch
    by_majority: Ints  # (size), scratch


def _gaussians(forest: ForestArrays) -> NDArray[np.float64]:
    """A view: (trees, blocks, classes, vectors, LANES, the parts from MEAN on)."""
    shape = forest.size, forest.block_room, forest.classes, forest.numeric_width // LANES
    size = forest.classes * layout.GAUSSIAN_PARTS * forest.numeric_width
    parts = forest.blocks[..., forest.gaussians_at : forest.gaussians_at + size]
    return parts.reshape(*shape, layout.GAUSSIAN_PARTS, LANES)[..., 1:, :].swapaxes(-1, -2)


def pack(forest: ForestArrays) -> Arrays:
    tree, node = places(forest.trees["nodes"])
    nodes = forest.nodes[tree, node]
    is_leaf, active = nodes["test"] == layout.LEAF, nodes["block"] != layout.NO_BLOCK
    owner, block = tree[active], nodes["block"][active]
    seen = forest.blocks[owner, block, layout.HEADER : layout.HEADER + forest.classes]
    leaf, label = np.nonzero(seen)
    gaussians = _gaussians(forest)[owner[leaf], block[leaf], label]
    tables = forest.blocks[owner, block, forest.table_at :]
    table, cell = np.nonzero(tables)
    feature, code = places(forest.code_room)
    row_by_bound = (np.cumsum(forest.code_bound) - forest.code_bound)[feature] + code
    kept, values_at = forest.kept_slots, forest.numeric_width + 1
    return {
        "code_room": forest.code_bound.copy(),
        "nodes": forest.trees["nodes"].copy(),
        **{name: forest.trees[name].copy() for name in _SETTINGS},
        "uses": forest.ignored[:, forest.position] == 0,
        **{name: nodes[name].copy() for name in _NODE_FIELDS},
        "active": active,
        "votes": forest.votes[tree[is_leaf], node[is_leaf], : forest.classes],
        "lead": forest.blocks[owner, block, layout.LEAD],
        "seen": seen,
        "gaussians": gaussians.reshape(len(leaf), forest.numeric_width, 5)[
            :, : len(forest.numeric_features)
        ].copy(),
        "counts": tables[table, cell],
        "count_leaf": table.astype(np.int32),
        "count_row": row_by_bound[cell // max(forest.class_width, 1) - 1].astype(np.int32),
        "count_class": (cell % max(forest.class_width, 1)).astype(np.uint8),
        "rows": forest.rows[:kept, values_at : values_at + forest.features].copy(),
        "reached": forest.reached[:kept].copy(),
        "verdicts": forest.verdicts[:kept].copy(),
    }


def unpack_trees(forest: ForestArrays, arrays: Arrays) -> None:
    """Fill a forest that is newly laid out. What no longer fits the memory limit is pruned."""
    if "nodes" not in arrays:
        return
    trees, features = arrays["uses"].shape
    classes = forest.classes
    for name in _SETTINGS:
        forest.trees[name][:trees] = arrays[name]
    forest.ignored[:trees, forest.position[:features]] = np.where(arrays["uses"], 0, np.nan)

    tree, node = places(arrays["nodes"])
    nodes = np.full(len(node), layout.NEW_LEAF)
    for name in _NODE_FIELDS:
        nodes[name] = arrays[name]
    votes = np.zeros((len(node), classes))
    votes[nodes["test"] == layout.LEAF] = arrays["votes"]
    fits = _undo_latest_splits(nodes, votes, node, forest.node_room)
    nodes["majority"] = np.where(nodes["test"] == layout.LEAF, votes.argmax(axis=1), 0) if classes else 0

    # The most promising leaves of each tree get its blocks.
    active = np.flatnonzero(arrays["active"])
    promise = np.where(fits, votes.sum(axis=1) - votes.max(axis=1, initial=0), -1)[active]
    block = np.empty(len(active), np.int64)
    block[np.lexsort((-promise, tree[active]))] = places(np.bincount(tree[active]))[1]
    block[(block >= forest.block_room) | ~fits[active]] = layout.NO_BLOCK
    nodes["block"][active] = block

    forest.nodes[tree[fits], node[fits]] = nodes[fits]
    forest.votes[tree[fits], node[fits], :classes] = votes[fits]
    forest.trees["nodes"][:trees] = np.bincount(tree[fits], minlength=trees)
    forest.trees["blocks"][:trees] = np.bincount(tree[active][block >= 0], minlength=trees)
    _unpack_blocks(forest, arrays, tree[active], node[active], block)
    if fits.all():
        forest.reached[: forest.kept_slots, :trees] = arrays["reached"]
        forest.verdicts[: forest.kept_slots, :trees] = arrays["verdicts"]


def _undo_latest_splits(
    nodes: NDArray[Any], votes: NDArray[np.float64], node: NDArray[np.int64], room: int
) -> NDArray[np.bool_]:
    """Make leaves of the nodes whose children lie past `room`, and tell which nodes remain."""
    fits = np.ones(len(node), np.bool_)
    for parent in np.flatnonzero(nodes["child"] + nodes["branches"] > room)[::-1]:
        children = parent - node[parent] + nodes["child"][parent] + np.arange(nodes["branches"][parent])
        votes[parent], nodes[parent], fits[children] = votes[children].sum(axis=0), layout.NEW_LEAF, False
    return fits


def _unpack_blocks(
    forest: ForestArrays,
    arrays: Arrays,
    tree: NDArray[np.int64],
    node: NDArray[np.int64],
    block: NDArray[np.int64],
) -> None:
    stays = block != layout.NO_BLOCK
    head = np.zeros((len(block), forest.gaussians_at))
    head[:, layout.OWNER], head[:, layout.LEAD], head[:, layout.STALE] = (
        node,
        arrays["lead"],
        layout.ALL_STALE,
    )
    head[:, layout.HEADER : layout.HEADER + forest.classes] = arrays["seen"]
    head[:, forest.ranges_at :] = np.tile(
        np.repeat([layout.NO_LOW, layout.NO_HIGH, 0], LANES), forest.numeric_width // LANES
    )
    forest.blocks[tree[stays], block[stays], : forest.gaussians_at] = head[stays]

    leaf, label = np.nonzero(arrays["seen"])
    gaussians = np.tile(EMPTY_GAUSSIAN, (len(leaf), forest.numeric_width, 1))
    gaussians[:, : arrays["gaussians"].shape[1]] = arrays["gaussians"]
    gaussians = gaussians.reshape(len(leaf), forest.numeric_width // LANES, LANES, 5)
    kept = stays[leaf]
    _gaussians(forest)[tree[leaf[kept]], block[leaf[kept]], label[kept]] = gaussians[kept]

    feature, code = (column[arrays["count_row"]] for column in places(arrays["code_room"]))
    kept = stays[arrays["count_leaf"]] & (code < forest.code_room[feature])
    leaf, label = arrays["count_leaf"][kept], arrays["count_class"][kept]
    row = (forest.first_code[feature] + code)[kept]
    forest.blocks[tree[leaf], block[leaf], forest.table_at + row * forest.class_width + label] = arrays[
        "counts"
    ][kept]

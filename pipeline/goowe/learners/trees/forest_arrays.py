"""A forest as compact named arrays, which hold nothing derived and no trace of where things lay in memory."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from goowe import limits
from goowe.learners.trees import layout
from goowe.native.simd import LANES
from goowe.storage.archive import Arrays
from goowe.storage.arrays import Saved, enlarged

if TYPE_CHECKING:
    from goowe.learners.trees.forest import Forest

_SETTINGS = "grace_period", "confidence", "tie_threshold", "adaptive"
_NODE_FIELDS = "threshold", "waited", "feature", "child", "test", "branches", "fallback"
_EMPTY_GAUSSIAN = np.array([0, 0, 0, layout.NO_LOW, layout.NO_HIGH])
_HEAVIEST = 1e18


def _gaussians(forest: "Forest") -> NDArray[np.float64]:
    """A view: (trees, blocks, classes, vectors, LANES, the parts from MEAN on)."""
    shape = forest.size, forest.block_room, forest.classes, forest.numeric_width // LANES
    size = forest.classes * layout.GAUSSIAN_PARTS * forest.numeric_width
    parts = forest.blocks[..., forest.gaussians_at : forest.gaussians_at + size]
    return parts.reshape(*shape, layout.GAUSSIAN_PARTS, LANES)[..., 1:, :].swapaxes(-1, -2)


def _places(counts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For the items of all groups in a row: each one's group, and its place in that group."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


def nothing(forest: "Forest") -> Arrays:
    return {"rows": np.zeros((forest.kept_slots, 0))}


def pack(forest: "Forest") -> Arrays:
    tree, node = _places(forest.trees["nodes"])
    nodes = forest.nodes[tree, node]
    is_leaf, active = nodes["test"] == layout.LEAF, nodes["block"] != layout.NO_BLOCK
    owner, block = tree[active], nodes["block"][active]
    seen = forest.blocks[owner, block, layout.HEADER : layout.HEADER + forest.classes]
    leaf, label = np.nonzero(seen)
    gaussians = _gaussians(forest)[owner[leaf], block[leaf], label]
    tables = forest.blocks[owner, block, forest.table_at :]
    table, cell = np.nonzero(tables)
    feature, code = _places(forest.code_room)
    row_by_bound = (np.cumsum(forest.code_bound) - forest.code_bound)[feature] + code
    kept, values_at = forest.kept_slots, forest.numeric_width + 1
    return {
        "nominal": forest.nominal.copy(),
        "classes": np.array(forest.classes, np.int64),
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


def unpack_rows(forest: "Forest", arrays: Arrays) -> NDArray[np.float64]:
    return enlarged(arrays["rows"], (forest.kept_slots, forest.features), np.nan)


def unpack_trees(forest: "Forest", arrays: Arrays) -> None:
    """Fill a forest that is newly laid out. What no longer fits the memory limit is pruned."""
    if "nodes" not in arrays:
        return
    trees, features = arrays["uses"].shape
    classes = int(arrays["classes"])
    for name in _SETTINGS:
        forest.trees[name][:trees] = arrays[name]
    forest.ignored[:trees, forest.position[:features]] = np.where(arrays["uses"], 0, np.nan)

    tree, node = _places(arrays["nodes"])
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
    block[np.lexsort((-promise, tree[active]))] = _places(np.bincount(tree[active]))[1]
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
    forest: "Forest",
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
    head[:, layout.HEADER : layout.HEADER + int(arrays["classes"])] = arrays["seen"]
    head[:, forest.ranges_at :] = np.tile(
        np.repeat([layout.NO_LOW, layout.NO_HIGH, 0], LANES), forest.numeric_width // LANES
    )
    forest.blocks[tree[stays], block[stays], : forest.gaussians_at] = head[stays]

    leaf, label = np.nonzero(arrays["seen"])
    gaussians = np.tile(_EMPTY_GAUSSIAN, (len(leaf), forest.numeric_width, 1))
    gaussians[:, : arrays["gaussians"].shape[1]] = arrays["gaussians"]
    gaussians = gaussians.reshape(len(leaf), forest.numeric_width // LANES, LANES, 5)
    kept = stays[leaf]
    _gaussians(forest)[tree[leaf[kept]], block[leaf[kept]], label[kept]] = gaussians[kept]

    feature, code = (column[arrays["count_row"]] for column in _places(arrays["code_room"]))
    kept = stays[arrays["count_leaf"]] & (code < forest.code_room[feature])
    leaf, label = arrays["count_leaf"][kept], arrays["count_class"][kept]
    row = (forest.first_code[feature] + code)[kept]
    forest.blocks[tree[leaf], block[leaf], forest.table_at + row * forest.class_width + label] = arrays[
        "counts"
    ][kept]


def check(saved: Saved, kept_slots: int) -> Arrays:
    """The arrays of `pack`, once it is certain that no kernel can loop or leave its memory over them."""
    arrays: Arrays = {}

    def take(name: str, *checks: Any, **options: Any) -> NDArray[Any]:
        arrays[name] = saved.take(name, *checks, **options)
        return arrays[name]

    nominal = take("nominal", np.bool_, (None,))
    features, nominals = len(nominal), int(nominal.sum())
    saved.require(features <= limits.MAX_FEATURES, "nominal")
    classes = int(take("classes", np.int64, (), 0, limits.MAX_CLASSES))
    codes = int(take("code_room", np.int64, (nominals,), 2, layout.MAX_CODE_ROOM).sum())
    sizes = take("nodes", np.int64, (None,), 1, 2**31 - 1)
    trees, total = len(sizes), int(sizes.sum())
    take("grace_period", np.float64, (trees,), 1, np.inf)
    take("confidence", np.float64, (trees,), 0, 1)
    take("tie_threshold", np.float64, (trees,), 0, 1)
    take("adaptive", np.int64, (trees,), 0, 1)
    take("uses", np.bool_, (trees, features))

    is_leaf = take("test", np.uint8, (total,), layout.LEAF, layout.BY_CODE) == layout.LEAF
    take("threshold", np.float64, (total,))
    take("waited", np.float64, (total,), 0, _HEAVIEST)
    feature = take("feature", np.int32, (total,), 0)
    child = take("child", np.int32, (total,), 0, total)
    branches = take("branches", np.uint8, (total,), 0, layout.MAX_BRANCHES)
    fallback = take("fallback", np.uint8, (total,))
    tree, node = _places(sizes)
    saved.require(np.where(is_leaf, feature == 0, feature < features), "feature")
    saved.require(np.where(is_leaf, branches == 0, (branches >= 2) & (fallback < branches)), "branches")
    saved.require(np.where(is_leaf, child == 0, (child > node) & (child + branches <= sizes[tree])), "child")
    parent, branch = _places(branches.astype(np.int64))
    parents = np.bincount(parent - node[parent] + child[parent] + branch, minlength=total)
    saved.require(parents == (node > 0), "child")

    active = take("active", np.bool_, (total,))
    saved.require(is_leaf[active], "active")
    votes = take("votes", np.float64, (int(is_leaf.sum()), classes), 0, _HEAVIEST)
    leaves = len(take("lead", np.float64, (int(active.sum()),)))
    seen = take("seen", np.float64, (leaves, classes), 0, _HEAVIEST)
    saved.require((seen <= votes[active[is_leaf]]).all() and seen.any(axis=1).all(), "seen")
    gaussians = take("gaussians", np.float64, (np.count_nonzero(seen), features - nominals, 5), -1e80, 1e80)
    saved.require(
        (gaussians[..., 1:3] >= 0).all() and (abs(gaussians[..., [0, 1, 3, 4]]) <= 1e31).all(), "gaussians"
    )
    counts = len(take("counts", np.float64, (None,), 0, _HEAVIEST))
    take("count_leaf", np.int32, (counts,), 0, leaves - 1)
    take("count_row", np.int32, (counts,), 0, codes - 1)
    take("count_class", np.uint8, (counts,), 0, classes - 1)

    take("rows", np.float64, (kept_slots, features), missing=True)
    saved.require(take("reached", np.int32, (kept_slots, trees), 0) < sizes, "reached")
    take("verdicts", np.int32, (kept_slots, trees), layout.NO_VERDICT, classes - 1)
    return arrays

"""A forest as compact named arrays, which hold nothing derived and no trace of where things lay in memory."""

import numpy as np
from numpy.typing import NDArray

from goowe.learners.trees import layout
from goowe.storage.archive import Arrays
from goowe.storage.arrays import CLASSES, FEATURES, LARGEST, NOMINAL, NUMERIC, Axis, Field, Kept, Saved

EMPTY_GAUSSIAN = np.array([0, 0, 0, layout.NO_LOW, layout.NO_HIGH])
_HEAVIEST = 1e18
# Tree after tree: all nodes; the leaves; those with statistics; the classes that these have seen; and the
# cells of their nominal tables that are not 0.
_NODES, _LEAVES, _ACTIVE, _SEEN, _COUNTS = map(Axis, ("nodes", "leaves", "active", "seen", "counts"))


def fields(trees: int, kept_slots: int) -> dict[str, Field]:
    return {
        "code_room": Field((NOMINAL,), 2, layout.MAX_CODE_ROOM, np.int64, start=2),
        "nodes": Field((trees,), 1, 2**31 - 1, np.int64),
        "grace_period": Field((trees,), 1, np.inf),
        "confidence": Field((trees,), 0, 1),
        "tie_threshold": Field((trees,), 0, 1),
        "adaptive": Field((trees,), 0, 1, np.int64),
        "uses": Field((trees, FEATURES), dtype=np.bool_, start=True),
        "test": Field((_NODES,), layout.LEAF, layout.BY_CODE, np.uint8),
        "threshold": Field((_NODES,), -LARGEST, LARGEST),
        "waited": Field((_NODES,), 0, _HEAVIEST),
        "feature": Field((_NODES,), 0, dtype=np.int32, index_of=FEATURES),
        "child": Field((_NODES,), 0, 2**30, np.int32),
        "branches": Field((_NODES,), 0, layout.MAX_BRANCHES, np.uint8),
        "fallback": Field((_NODES,), dtype=np.uint8),
        "active": Field((_NODES,), dtype=np.bool_),
        "votes": Field((_LEAVES, CLASSES), 0, _HEAVIEST),
        "lead": Field((_ACTIVE,), -LARGEST, LARGEST),
        "seen": Field((_ACTIVE, CLASSES), 0, _HEAVIEST),
        "gaussians": Field((_SEEN, NUMERIC, 5), -1e80, 1e80, start=EMPTY_GAUSSIAN),
        "counts": Field((_COUNTS,), 0, _HEAVIEST),
        "count_leaf": Field((_COUNTS,), 0, dtype=np.int32, index_of=_ACTIVE),
        "count_row": Field((_COUNTS,), 0, dtype=np.int32),
        "count_class": Field((_COUNTS,), 0, dtype=np.uint8, index_of=CLASSES),
        "rows": Field((kept_slots, FEATURES), -LARGEST, LARGEST, start=np.nan, missing=True),
        "reached": Field((kept_slots, trees), 0, dtype=np.int32),
        "verdicts": Field((kept_slots, trees), layout.NO_VERDICT, dtype=np.int32, index_of=CLASSES),
    }


def places(counts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For the items of all groups in a row: each one's group, and its place in that group."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (np.cumsum(counts) - counts)[group]


def check(arrays: Arrays, saved: Saved) -> None:
    """Make certain that no kernel can loop or leave its memory over these arrays."""
    sizes, child, branches, feature = (arrays[name] for name in ("nodes", "child", "branches", "feature"))
    is_leaf, total = arrays["test"] == layout.LEAF, len(child)
    saved.require(sizes.sum() == total, "nodes")
    tree, node = places(sizes)
    saved.require(np.where(is_leaf, feature == 0, feature < arrays["uses"].shape[1]), "feature")
    forks = (branches >= 2) & (arrays["fallback"] < branches)
    saved.require(np.where(is_leaf, branches == 0, forks), "branches")
    saved.require(np.where(is_leaf, child == 0, (child > node) & (child + branches <= sizes[tree])), "child")
    parent, branch = places(branches.astype(np.int64))
    parents = np.bincount(parent - node[parent] + child[parent] + branch, minlength=total)
    saved.require(parents == (node > 0), "child")

    active, votes, seen, gaussians = (arrays[name] for name in ("active", "votes", "seen", "gaussians"))
    saved.require(is_leaf[active], "active")
    saved.require(len(votes) == is_leaf.sum(), "votes")
    saved.require(len(seen) == active.sum(), "seen")
    saved.require((seen <= votes[active[is_leaf]]).all() and seen.any(axis=1).all(), "seen")
    saved.require(len(gaussians) == np.count_nonzero(seen), "gaussians")
    saved.require(gaussians[..., 1:3] >= 0, "gaussians")
    saved.require(abs(gaussians[..., [0, 1, 3, 4]]) <= 1e31, "gaussians")
    saved.require(arrays["count_leaf"] < len(seen), "count_leaf")
    saved.require(arrays["count_row"] < arrays["code_room"].sum(), "count_row")
    saved.require(arrays["reached"] < sizes, "reached")


def prune(arrays: Arrays, kept: Kept) -> tuple[Arrays, Kept]:
    """What stays along the forest's own axes, and the arrays mended for it.

    A split on a dropped feature gives way to its fallback branch, and a leaf that has seen only dropped
    classes loses its statistics.
    """
    arrays = {name: array.copy() for name, array in arrays.items()}
    is_leaf, active, seen = arrays["test"] == layout.LEAF, arrays["active"], arrays["seen"] > 0
    nodes = _bypass_splits(arrays, ~is_leaf & ~np.isin(arrays["feature"], kept["features"]))
    leaf_of, block_of = np.cumsum(is_leaf) - 1, np.cumsum(active) - 1
    active[np.flatnonzero(active)] = seen[:, kept["classes"]].any(axis=1)
    blocks = block_of[nodes[active[nodes]]]
    cells = np.ix_(blocks, kept["classes"])
    gaussians = (np.cumsum(seen).reshape(seen.shape) - 1)[cells][seen[cells]]

    row_stays = np.isin(places(arrays["code_room"])[0], kept["nominal"])
    counts = row_stays[arrays["count_row"]] & np.isin(arrays["count_leaf"], blocks)
    counts &= np.isin(arrays["count_class"], kept["classes"])
    arrays["count_row"][:] = (np.cumsum(row_stays) - 1)[arrays["count_row"]]
    return arrays, kept | {
        _NODES.name: nodes,
        _LEAVES.name: leaf_of[nodes[is_leaf[nodes]]],
        _ACTIVE.name: blocks,
        _SEEN.name: gaussians,
        _COUNTS.name: np.flatnonzero(counts),
    }


def _bypass_splits(arrays: Arrays, dropped: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The nodes that stay, in their new order, for which `nodes`, `child` and `reached` are mended."""
    sizes, child, orders = arrays["nodes"], arrays["child"], []
    for tree, (root, size) in enumerate(zip(np.cumsum(sizes) - sizes, sizes.tolist(), strict=True)):
        order = list(range(root, root + size))
        if dropped[order].any():
            order = [root]
            for place, node in enumerate(order):  # Breadth first: the list grows on the way.
                while dropped[node]:
                    order[place] = node = root + child[node] + arrays["fallback"][node]
                if branches := int(arrays["branches"][node]):
                    first, child[node] = root + child[node], len(order)
                    order.extend(range(first, first + branches))
            sizes[tree] = len(order)
            arrays["reached"][:, tree], arrays["verdicts"][:, tree] = 0, layout.NO_VERDICT
        orders.append(order)
    return np.concatenate(orders)

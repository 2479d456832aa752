"""The rows and the trees of `trees-refit`: how they lie in memory, and how they are saved."""

import numpy as np

from goowe.learners.trees.forest import reserved
from goowe.learners.trees.saved_forest import places
from goowe.native.simd import LANES, padded
from goowe.native.structs import Floats, Ints, Singles, SmallInts, Struct, inlined
from goowe.storage.archive import Arrays
from goowe.storage.arrays import CLASSES, FEATURES, Axis, Field, Kept, Saved, Stateful, counter, enlarged

TREES = 4
MOST_BINS = 32
MOST_NODES = 32768
LEAF = 0  # As a node's first child: the root is nobody's child.
BEYOND = 1e31  # Than any value.
# What is found out about a vector of features: the parts of `Grove.findings`.
LOW, SCALE, PURITY, BIN, PURITY_BY_CODE, FILLED_BINS, LAST_BIN, _FINDINGS = range(0, 8 * LANES, LANES)

_MOST_ROWS = 65536
_NODE_ARRAYS = "child", "feature", "lower", "upper", "votes"


class Grove(Struct, Stateful, short_loops=True):
    """A missing value takes a node's first child. A number takes the second from `lower` on, and its `upper`
    is BEYOND. The categories from `lower` to below `upper` have a child each, and the rest take the first."""

    learned: int
    kept: int  # Rows, which end at `learned`. Row i is at i % row_room.
    row_room: int
    stride: int  # The features, as whole vectors.
    rows: Singles  # (row_room, stride)
    labels: SmallInts

    node_room: int
    node_limit: int  # For a new tree. One from before the last class came may be larger.
    sizes: Ints  # (TREES)
    child: SmallInts  # (TREES, node_room), like those below
    feature: SmallInts
    lower: Singles
    upper: Singles
    votes: Singles  # (TREES, node_room, classes)

    is_numeric: Floats  # (stride)
    order: SmallInts  # (row_room): the places of the rows, node by node
    extents: SmallInts  # (node_limit, 3): a node's start and end in `order`, and its depth
    counts: Floats  # (classes), in the node in hand
    rank: Ints  # (classes): each one's place among the classes in that node
    histogram: Floats  # (bins, classes in the node, LANES)
    sides: Floats  # (classes in the node, 2, LANES): the weight in all, and on one side
    findings: Floats

    def __init__(self, memory_mb: float) -> None:
        """Half of the memory is for rows, and half for nodes."""
        self.cells = int(memory_mb * 2**20) // 8

    def _fields(self) -> dict[str, Field]:
        rows, nodes = Axis("rows"), Axis("nodes")
        return {
            "learned": counter(),
            "rows": Field((rows, FEATURES), -BEYOND, BEYOND, np.float32, np.nan, missing=True),
            "labels": Field((rows,), 0, dtype=np.int32, index_of=CLASSES),
            "sizes": Field((TREES,), 0, MOST_NODES, np.int64),
            "child": Field((nodes,), 0, MOST_NODES, np.int32),
            "feature": Field((nodes,), 0, dtype=np.int32, index_of=FEATURES),
            "lower": Field((nodes,), -2 * BEYOND, 2 * BEYOND, np.float32),
            "upper": Field((nodes,), 0, 2 * BEYOND, np.float32),
            "votes": Field((nodes, CLASSES), 0, dtype=np.float32),
        }

    def _kept_places(self) -> Ints:
        return np.arange(self.learned - self.kept, self.learned) % self.row_room

    def _pack(self) -> Arrays:
        rows, nodes = self._kept_places(), places(self.sizes)
        arrays = super()._pack() | {name: getattr(self, name)[nodes] for name in _NODE_ARRAYS}
        return arrays | {"rows": self.rows[rows, : self.features], "labels": self.labels[rows]}

    def _unpack(self, arrays: Arrays) -> None:
        self.learned, self.sizes = int(arrays["learned"]), arrays["sizes"]
        self.stride = padded(max(self.features, 1))
        self.row_room = min(max(self.cells // self.stride, 1), _MOST_ROWS)
        self.kept = min(len(arrays["labels"]), self.row_room)
        rows, first = self._kept_places(), len(arrays["labels"]) - self.kept
        self.rows = reserved((self.row_room, self.stride), np.float32)
        self.labels = reserved((self.row_room,), np.int32)
        self.rows[rows, : self.features], self.labels[rows] = arrays["rows"][first:], arrays["labels"][first:]

        self.node_limit = min(max(self.cells // (TREES * (4 + self.classes)), 1), MOST_NODES)
        self.node_room, nodes = max(self.node_limit, int(self.sizes.max())), places(self.sizes)
        for name in _NODE_ARRAYS:
            array = reserved((TREES, self.node_room, *arrays[name].shape[1:]), arrays[name].dtype)
            array[nodes] = arrays[name]
            setattr(self, name, array)

    def _keep(self, arrays: Arrays, kept: Kept) -> Arrays:
        """A split on a dropped feature sends every row the way of a missing value."""
        for bound in "lower", "upper":
            arrays[bound][~np.isin(arrays["feature"], kept["features"])] = 0
        rows = np.flatnonzero(np.isin(arrays["labels"], kept["classes"]))
        return super()._keep(arrays, kept | {"rows": rows})

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        child, lower, upper = arrays["child"], arrays["lower"], arrays["upper"]
        saved.require(arrays["sizes"].sum() == len(child), "sizes")
        is_number, (tree, node) = upper > MOST_BINS, places(arrays["sizes"])
        saved.require(is_number | ((lower >= 0) & (lower <= upper)), "lower")
        last_child = child + np.where(is_number, 1, np.ceil(upper) - np.floor(lower))
        saved.require((child == LEAF) | ((node < child) & (last_child < arrays["sizes"][tree])), "child")

    def _prepare(self) -> None:
        self.is_numeric = enlarged((~self.nominal).astype(np.float64), (self.stride,))
        self.order, self.extents = (
            reserved((self.row_room,), np.int32),
            reserved((self.node_limit, 3), np.int32),
        )
        self.counts, self.rank = np.zeros(self.classes), np.zeros(self.classes, np.int64)
        self.histogram = np.zeros((MOST_BINS, self.classes, LANES))
        self.sides, self.findings = np.zeros((self.classes, 2, LANES)), np.zeros(_FINDINGS)

    @property
    def nbytes(self) -> int:
        """The arrays take real memory only as they fill."""
        rows, nodes = min(self.learned, self.row_room), int(self.sizes.sum())
        return 4 * (rows * (self.stride + 2) + nodes * (self.classes + 5)) + self.histogram.nbytes


@inlined()
def branch_of(grove: Grove, node: int, value: np.float32) -> int:
    lower, upper = grove.lower[node], grove.upper[node]
    if upper > MOST_BINS:
        return int(value >= lower)
    return 1 + int(value) - int(lower) if lower <= value < upper else 0

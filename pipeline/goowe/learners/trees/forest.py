"""Where Hoeffding trees live: flat arrays that the kernels of `tree.py` work on.

    forest = Forest(trees=10, slots=1)
    forest.widen(nominal, classes)                  # from Learner.widen
    for begin, end in forest.stretches(steps):      # from Learner.run
        your_kernel(forest, ..., begin, end)        # calls stage, score_trees, learn, reset_tree

Each tree has an equal share of the memory limit. Its arrays are reserved at that size and take real memory
only as they fill, so nothing grows during a kernel.
"""

import math
import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from goowe.errors import GooweError
from goowe.learners.base import PREDICT, Steps
from goowe.learners.trees import forest_arrays, layout, saved_forest
from goowe.learners.trees.forest_arrays import ForestArrays
from goowe.native.simd import LANES, padded
from goowe.native.structs import Floats, Ints, entry, flat, inlined, linked
from goowe.storage.archive import Arrays
from goowe.storage.arrays import NO_FEATURES, Field, Kept, Saved, Stateful

MAX_MEMORY_MB = 16384
# Larger numbers are stand-ins for "none" in practice, and one of them would swamp a leaf's statistics.
LARGEST_VALUE = 1e30
# A feature with many values has few rows for each, which Naive Bayes should not trust: it may be an id.
MANY_VALUED_SMOOTHING = 16.0


def reserved(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros whose pages take no memory until they are written."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY))


def _class_room(classes: int) -> int:
    """The classes that a leaf has Gaussians for. Some to spare make most new classes cheap to take in."""
    return classes + classes % 2 if classes < LANES else padded(classes)


def _code_room(bound: Ints, rows: int) -> Ints:
    """Where a leaf's table would pass `rows` rows, the features with most values leave out their latest."""
    most = layout.MAX_CODE_ROOM
    while most > 2 * layout.MAX_BRANCHES and np.minimum(bound, most).sum() > rows:
        most //= 2
    return np.minimum(bound, most)


class Forest(ForestArrays, short_loops=True):
    """`trees` trees, and `slots` places for the rows that they score and learn.

    The first `kept_slots` slots are state: they are saved and widened with the trees, which suits a chunk.
    The others are scratch, and are lost whenever a method of this class is called.
    With an infinite `grace_period` a tree never splits, and if it is not `adaptive` it is plain Naive Bayes.
    These four settings can also be set for one tree, as in `forest.trees[3]["grace_period"]`.
    """

    def __init__(
        self,
        trees: int,
        slots: int = 1,
        kept_slots: int = 0,
        grace_period: float = 100,
        confidence: float = 0.01,
        tie_threshold: float = 0.05,
        adaptive: bool = True,
        memory_mb: float = 32,
    ) -> None:
        if not (grace_period >= 1 and 0 < confidence < 1 and 0 <= tie_threshold <= 1):
            raise GooweError(
                "A tree needs grace_period >= 1, 0 < confidence < 1 and 0 <= tie_threshold <= 1."
            )
        if not 0 < memory_mb <= MAX_MEMORY_MB:
            raise GooweError(f"memory_mb must be above 0 and at most {MAX_MEMORY_MB}, not {memory_mb}.")
        self.size, self.slots, self.kept_slots, self.memory_mb = trees, slots, kept_slots, memory_mb
        self.new_tree = np.array((1, 0, grace_period, confidence, tie_threshold, adaptive), layout.TREE)
        self._become({"rows": np.zeros((kept_slots, 0)), "code_room": np.zeros(0, np.int64)}, NO_FEATURES, 0)

    def widen(self, nominal: NDArray[np.bool_], classes: int) -> None:
        """Take in new features, which every tree uses until `use_feature` says otherwise, and classes."""
        if len(nominal) == self.features and _class_room(classes) == _class_room(self.classes):
            self.classes = classes
        else:
            super().widen(nominal, classes)

    def stretches(self, steps: Steps) -> Iterator[tuple[int, int]]:
        """Cut the steps where a lesson brings a category that needs more room, and make that room."""
        begin, count = 0, len(steps.row)
        if (
            steps.x.shape[1] != self.features
            or len(steps.label) != count
            or len(steps.serial) != len(steps.x)
        ):
            raise ValueError("The steps do not have the shape that the learner was widened to.")
        while (end := _steps_that_fit(self, steps.x, steps.row, steps.label, begin)) < count:
            if not 0 <= steps.row[end] < len(steps.x):
                raise ValueError(f"Step {end} has a row that is out of range.")
            yield begin, end
            codes = np.nan_to_num(steps.x[steps.row[end], self.nominal_features])
            bound = np.maximum(self.code_bound, 2 ** np.frexp(codes)[1].astype(np.int64))
            if (bound == self.code_bound).all() or bound.max() > layout.MAX_CODE_ROOM:
                raise ValueError(f"Step {end} has a class or a category's code that is out of range.")
            self._lay_out(self._pack(), bound)
            begin = end
        yield begin, count

    def _fields(self) -> dict[str, Field]:
        return saved_forest.fields(self.size, self.kept_slots)

    def _pack(self) -> Arrays:
        return forest_arrays.pack(self)

    def _unpack(self, arrays: Arrays) -> None:
        self._lay_out(arrays, arrays["code_room"])

    def _keep(self, arrays: Arrays, kept: Kept) -> Arrays:
        return super()._keep(*saved_forest.prune(arrays, kept))

    def _check(self, arrays: Arrays, saved: Saved) -> None:
        saved_forest.check(arrays, saved)

    @property
    def nbytes(self) -> int:
        nodes = int(self.trees["nodes"].sum()) * (layout.NODE.itemsize + 8 * self.class_width)
        blocks = int(self.trees["blocks"].sum()) * 8 * self.block_size
        return nodes + blocks + self.rows.nbytes + self.cells.nbytes + 2 * self.reached.nbytes

    def __getstate__(self) -> dict[str, Any]:
        names = "size", "nominal", "classes", "slots", "kept_slots", "memory_mb", "new_tree"
        return {name: getattr(self, name) for name in names} | {"arrays": self.to_arrays()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "arrays"})
        self._become(state["arrays"], self.nominal, self.classes)

    def _lay_out(self, arrays: Arrays, bound: Ints) -> None:
        """Make room for codes below `bound`, and fill in the packed arrays."""
        size, nominal, classes = self.size, self.nominal, self.classes
        self.class_width = padded(classes)
        self.numeric_features, self.nominal_features = np.flatnonzero(~self.nominal), np.flatnonzero(nominal)
        self.numeric_width, self.nominals = padded(len(self.numeric_features)), len(self.nominal_features)
        self.position = (
            np.where(nominal, self.numeric_width + np.cumsum(nominal), np.cumsum(~self.nominal)) - 1
        )
        share = int(self.memory_mb * 2**20) // max(size, 1)
        room = _code_room(bound, share // 4 // (8 * max(self.class_width, 1)))
        self.code_bound, self.code_room, self.first_code = bound, room, 1 + np.cumsum(room) - room
        self.smoothing = np.where(room > layout.MAX_BRANCHES, MANY_VALUED_SMOOTHING, 1.0)

        self.ranges_at = layout.HEADER + layout.CLASS_PARTS * self.class_width
        self.gaussians_at = self.ranges_at + layout.RANGE_PARTS * self.numeric_width
        self.table_at = self.gaussians_at + _class_room(classes) * layout.GAUSSIAN_PARTS * self.numeric_width
        self.block_size = self.table_at + (1 + int(room.sum())) * self.class_width
        self.node_room = max(share // 4 // (layout.NODE.itemsize + 8 * self.class_width), 1)
        self.block_room = max(share * 3 // 4 // (8 * self.block_size), 1)

        self.trees = np.full(size, self.new_tree)
        self.nodes = reserved((size, self.node_room), layout.NODE)
        self.nodes[:, 0] = layout.NEW_LEAF
        self.votes = reserved((size, self.node_room, self.class_width), np.float64)
        self.blocks = reserved((size, self.block_room, self.block_size), np.float64)
        self.ignored = np.zeros((size, self.numeric_width + self.nominals))

        self.row_size = self.numeric_width + padded(1 + self.features)
        self.rows = reserved((self.slots, self.row_size), np.float64)
        self.cells = np.zeros((self.slots, self.nominals), np.int32)
        self.reached = np.zeros((self.slots, size), np.int32)
        self.verdicts = np.full((self.slots, size), layout.NO_VERDICT, np.int32)
        self.scratch = np.zeros(max((LANES + 1) * self.class_width, 3 * layout.THRESHOLDS * LANES))
        self.winners = np.zeros(padded(size))
        self.by_majority = np.zeros(size, np.int64)
        _stage_all(self, arrays["rows"])
        forest_arrays.unpack_trees(self, arrays)


def forests_in(state: Stateful) -> Iterator[Forest]:
    for part in state.parts().values():
        yield from [part] if isinstance(part, Forest) else forests_in(part)


@inlined()
def staged_values(forest: Forest, slot: int) -> Floats:
    """The row in a slot, feature by feature."""
    return forest.rows[slot * forest.row_size + forest.numeric_width + 1 :]


@linked
def stage_span(forest: Forest, slot: int, x: Floats) -> None:
    row, values = forest.rows[slot * forest.row_size :], staged_values(forest, slot)
    missing = False
    for index in range(forest.features - forest.nominals):
        feature = forest.numeric_features[index]
        usable = abs(x[feature]) <= LARGEST_VALUE
        row[index] = values[feature] = x[feature] if usable else np.nan
        missing |= not usable
    row[forest.numeric_width] = missing
    for index in range(forest.nominals):
        feature = forest.nominal_features[index]
        code = x[feature]
        values[feature] = code if 0 <= code < layout.MAX_CODE_ROOM else np.nan
        table_row = forest.first_code[index] + int(code) if 0 <= code < forest.code_room[index] else 0
        forest.cells[slot * forest.nominals + index] = forest.table_at + table_row * forest.class_width
    for at in range(slot * forest.size, (slot + 1) * forest.size):
        forest.reached[at] = 0
        forest.verdicts[at] = layout.NO_VERDICT


@entry()
def _stage_all(forest: Forest, x: NDArray[np.float64]) -> None:
    for slot in range(len(x)):
        stage_span(forest, slot, flat(x)[slot * forest.features :])


@entry()
def _steps_that_fit(
    forest: Forest, x: NDArray[np.float64], row: NDArray[np.int32], label: NDArray[np.int32], begin: int
) -> int:
    for step in range(begin, len(row)):
        if not (0 <= row[step] < len(x) and PREDICT <= label[step] < forest.classes):
            return step
        if label[step] != PREDICT:
            values = flat(x)[row[step] * forest.features :]
            for index in range(forest.nominals):
                if values[forest.nominal_features[index]] >= forest.code_bound[index]:
                    return step
    return len(row)

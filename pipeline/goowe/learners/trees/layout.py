"""How trees, nodes and the statistics of a leaf lie in memory."""

import numpy as np

from goowe import limits

TREE = np.dtype(
    [
        ("nodes", np.int64),  # In use. Node 0 is the root, and children come after their parent.
        ("blocks", np.int64),  # In use.
        ("grace_period", np.float64),
        ("confidence", np.float64),
        ("tie_threshold", np.float64),
        ("adaptive", np.int64),
    ],
    align=True,
)

NODE = np.dtype(
    [
        ("threshold", np.float64),
        ("waited", np.float64),  # The weight that a leaf has learned since it last tried to split.
        ("feature", np.int32),
        ("child", np.int32),  # The first of `branches` children in a row.
        ("block", np.int32),  # A leaf's statistics, or NO_BLOCK.
        ("test", np.uint8),
        ("branches", np.uint8),
        ("fallback", np.uint8),  # The branch for a missing or a new value: the one that took most weight.
        ("majority", np.uint8),  # A leaf's first class with the most votes.
    ],
    align=True,
)

# A node's test. The branch is `value > threshold`, `value == threshold`, or the value itself.
LEAF, ABOVE, EQUALS, BY_CODE = range(4)
NO_BLOCK = -1
NO_VERDICT = -1
NEW_LEAF = np.array((0, 0, 0, 0, NO_BLOCK, LEAF, 0, 0, 0), NODE)

# The thresholds tried for a numeric feature, evenly spaced between its bounds.
THRESHOLDS = 10
# A nominal feature with more values than this splits one of them from the rest.
MAX_BRANCHES = 16
MAX_CODE_ROOM = limits.MAX_CATEGORIES

# A block is a run of doubles in five parts. What is marked * is derived from the rest when it is needed.
# 1. The header: the leaf's node; the weight that Naive Bayes got right less what the majority class did;
#    the class whose derived parts are out of date, or FRESH or ALL_STALE; *how many classes it has seen.
OWNER, LEAD, STALE, PRESENT = range(4)
HEADER = 4
FRESH, ALL_STALE = -1, -2
# 2. (CLASS_PARTS, class_width): the weight learned; *the Gaussians' share of the log score that does not
#    depend on the row; *the log prior; *what one nominal count is worth; *a list of the classes seen.
SEEN, LOG_NORM, LOG_PRIOR, COUNT_WORTH, LISTED = range(5)
CLASS_PARTS = 5
# 3. *(numeric_width / LANES, RANGE_PARTS, LANES): each numeric feature's bounds over all classes, and the
#    square of the power of two below their distance.
LEAF_LOW, LEAF_HIGH, SCALE = 0, 4, 8
RANGE_PARTS = 3
# 4. (classes, numeric_width / LANES, GAUSSIAN_PARTS, LANES): *1 / variance, the mean, the weight, the sum of
#    squared deviations, and the bounds.
PRECISION, MEAN, WEIGHT, SQUARES, LOW, HIGH = 0, 4, 8, 12, 16, 20
GAUSSIAN_PARTS = 6
# 5. (1 + all code_room, class_width): the weight of each nominal value by class.

# The bounds of no values are the wrong way round.
NO_LOW, NO_HIGH = 1e31, -1e31

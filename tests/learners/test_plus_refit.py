"""The refitted trees of goowe-plus."""

import numpy as np
import pytest

from goowe.errors import GooweError
from goowe.learners import create_learner
from goowe.learners.plus.members.grove import MOST_BINS, TREES
from tests.learners.driving import Stream, drive

ALONE = {"member_kinds": "trees-refit"}


def deep_rules(rows, seed=0):
    """Cells of two numbers and two categories, each with a class of its own. Four columns are noise."""
    random = np.random.default_rng(seed)
    numbers, codes = random.random((rows, 6)), random.integers(0, 4, (rows, 2))
    classes = random.integers(0, 3, (4, 4, 3, 3))[*codes.T, *(numbers[:, :2] * 3).astype(int).T]
    return Stream(np.column_stack([numbers, codes]), classes, np.arange(8) >= 6)


def leaf_of(grove, tree, row):
    node = 0
    while child := grove.child[tree, node]:
        value, lower, upper = row[grove.feature[tree, node]], grove.lower[tree, node], grove.upper[tree, node]
        if upper > MOST_BINS:
            node = child + (value >= lower)
        else:
            node = child + (1 + int(value - lower) if lower <= value < upper else 0)
    return node


def test_deep_rules_are_learned_far_better_with_them():
    stream = deep_rules(12_000)
    without = drive("goowe-plus", stream, mute="trees-refit").accuracy(stream, 8000)
    assert 1 - drive("goowe-plus", stream).accuracy(stream, 8000) < 0.7 * (1 - without)


def test_a_new_tree_counts_each_kept_row_in_the_leaf_that_it_reaches():
    stream = deep_rules(32 * 60)
    stream.x[np.random.default_rng(1).random(stream.x.shape) < 0.05] = np.nan
    stream.x[0] = 0
    checked = []

    def check(learner, _):
        refit = learner.state.members["refit"]
        grove, tree = refit.grove, (refit.turn - 1) % TREES
        if refit.waited == 0 and grove.kept > 200:
            counts = np.zeros((grove.sizes[tree], 3))
            for row in range(grove.learned - grove.kept, grove.learned):
                counts[leaf_of(grove, tree, stream.x[row].astype(np.float32)), stream.y[row]] += 1
            leaves = grove.child[tree, : len(counts)] == 0
            inherited = (grove.votes[tree, : len(counts)] - counts)[leaves]
            assert inherited.min() > -1e-4
            np.testing.assert_allclose(inherited.sum(axis=1), 2, atol=1e-3)
            checked.append(leaves.sum())
        return learner

    drive("goowe-plus", stream, cuts=range(64, 64 * 60, 64), between=check, **ALONE)
    assert len(checked) >= 4
    assert checked[-1] > 50


def test_the_rows_of_an_old_concept_are_dropped():
    old, new = deep_rules(6000), deep_rules(2000, seed=1)
    stream = Stream(np.vstack([old.x, new.x]), np.append(old.y, new.y), old.nominal)
    assert drive("goowe-plus", stream, **ALONE).learner.state.members["refit"].grove.kept < 2200


def test_a_model_goes_on_with_less_memory_and_a_branch_out_of_its_tree_is_refused():
    arrays = drive("goowe-plus", deep_rules(4000), **ALONE).learner.to_arrays()
    smaller = create_learner("goowe-plus", ALONE | {"memory_mb": 0.05})
    smaller.load_arrays(arrays)
    rows = smaller.to_arrays()["members.refit.grove.rows"]
    assert 0 < len(rows) < 1000
    np.testing.assert_array_equal(rows, arrays["members.refit.grove.rows"][-len(rows) :])
    arrays["members.refit.grove.child"][0] = arrays["members.refit.grove.sizes"][0] - 1
    with pytest.raises(GooweError, match="child"):
        smaller.load_arrays(arrays)

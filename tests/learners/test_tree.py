"""The tree's kernels against the plain tree of naive.py, and its memory limit."""

import copy

import numpy as np
import pytest

from goowe.learners.base import Steps
from goowe.learners.trees import layout
from goowe.learners.trees.forest import Forest
from goowe.learners.trees.tree import learn, reset_tree, score, stage, use_feature
from goowe.native.simd import LANES, exp2, load, log2, store
from goowe.native.structs import entry, flat
from goowe.storage.arrays import Saved
from tests.learners import naive
from tests.learners.driving import Stream, assert_same_arrays, drifting_stream

# The kernels' exp2 is good to 3e-6 and their normal distribution to 3e-7.
TOLERANCE = 2e-5


@entry()
def _test_then_train(forest, x, y, weights, begin, end, probabilities):
    for row in range(begin, end):
        stage(forest, 0, flat(x)[row * forest.features :])
        score(forest, 0, 0, flat(probabilities)[row * forest.classes :])
        learn(forest, 0, 0, y[row], weights[row])


@entry()
def _start_again(forest, uses):
    reset_tree(forest, 0)
    for feature in range(len(uses)):
        use_feature(forest, 0, feature, uses[feature])


@entry()
def _apply_exp2_and_log2(x, powers, logs):
    for at in range(0, len(x), LANES):
        store(flat(powers), at, exp2(0.0 - load(flat(x), at)))
        store(flat(logs), at, log2(load(flat(x), at)))


def teach(forest, stream, weights=None):
    rows = len(stream.y)
    forest.widen(stream.nominal, max(forest.classes, stream.y.max() + 1))
    weights, probabilities = np.ones(rows) if weights is None else weights, np.zeros((rows, forest.classes))
    for begin, end in forest.stretches(
        Steps(stream.x, np.arange(rows), np.arange(rows, dtype=np.int32), stream.y)
    ):
        _test_then_train(forest, stream.x, stream.y, weights, begin, end, probabilities)
    return probabilities


def checkerboard(rows, seed=0):
    x = np.random.default_rng(seed).random((rows, 2))
    return Stream(x, (x[:, 0] > 0.3) ^ (x[:, 1] > 0.6) ^ (x.sum(axis=1) > 1.4))


def test_exp2_and_log2_are_as_accurate_as_they_say():
    x = np.concatenate([np.linspace(1e-9, 99, 4000), np.geomspace(1e-300, 1e300, 4000)])
    powers, logs = np.empty_like(x), np.empty_like(x)
    _apply_exp2_and_log2(x, powers, logs)
    np.testing.assert_allclose(powers, np.where(x < 100, np.exp2(-x), 0), rtol=3.5e-6)
    np.testing.assert_allclose(logs, np.log2(x), rtol=0, atol=5e-8)


@pytest.mark.parametrize(("seed", "weighted", "left_out"), [(0, False, []), (1, True, []), (2, True, [2, 3])])
def test_the_tree_scores_and_grows_as_the_plain_one(seed, weighted, left_out):
    stream, settings = drifting_stream(1500, seed), {"grace_period": 50, "tie_threshold": 0.2}
    weights = np.random.default_rng(seed).poisson(2, 1500) * 0.75 if weighted else np.ones(1500)
    uses = ~np.isin(np.arange(len(stream.nominal)), left_out)
    forest, plain = Forest(1, **settings), naive.Tree(stream.nominal, stream.y.max() + 1, uses, **settings)
    forest.widen(stream.nominal, 0)
    _start_again(forest, uses)

    expected, many_valued = [], np.fmax.accumulate(stream.x) >= layout.MAX_BRANCHES
    for row, (x, label) in enumerate(zip(stream.x, stream.y, strict=True)):
        expected.append(plain.score(x, many_valued[row])[0])
        if weights[row]:
            plain.learn(x, label, weights[row], many_valued[row])

    np.testing.assert_allclose(teach(forest, stream, weights), expected, atol=TOLERANCE)
    assert forest.trees["nodes"][0] == plain.nodes > 10
    arrays = forest.to_arrays()
    assert not np.isin(arrays["feature"], left_out).any()


@pytest.mark.parametrize(("values", "test"), [(5, layout.BY_CODE), (40, layout.EQUALS)])
def test_a_nominal_split_has_a_branch_for_each_value_only_if_they_are_few(values, test):
    codes = np.random.default_rng(0).integers(0, values, 2000)
    forest = Forest(1)
    teach(forest, Stream(codes[:, None], codes == 3, [True]))
    root = forest.nodes[0, 0]
    assert (root["test"], root["branches"]) == (test, values if test == layout.BY_CODE else 2)


def test_a_tree_that_never_splits_is_gaussian_naive_bayes():
    random = np.random.default_rng(0)
    y = random.random(20_000) < 0.5
    x = random.normal(size=20_000) + 2 * (y != y[0])
    forest = Forest(1, grace_period=np.inf, adaptive=False)
    probabilities = teach(forest, Stream(x[:, None], y))
    assert forest.trees["nodes"][0] == 1
    np.testing.assert_allclose(probabilities[-1000:, 1], 1 / (1 + np.exp(2 - 2 * x[-1000:])), atol=0.02)


def test_a_reset_tree_is_as_good_as_new():
    used, new = Forest(1), Forest(1)
    teach(used, checkerboard(5000, seed=1))
    _start_again(used, np.ones(2, np.bool_))
    np.testing.assert_array_equal(teach(used, checkerboard(3000)), teach(new, checkerboard(3000)))
    assert_same_arrays(used.to_arrays(), new.to_arrays())


def test_at_the_memory_limit_the_promising_leaves_go_on_learning():
    stream, forest = checkerboard(60_000), Forest(1, memory_mb=0.01)
    probabilities = teach(forest, stream)
    leaves = np.count_nonzero(forest.to_arrays()["test"] == layout.LEAF)
    assert forest.nbytes < 0.0105 * 2**20
    assert leaves > 1.5 * forest.block_room
    assert np.mean((probabilities.argmax(axis=1) == stream.y)[-5000:]) > 0.93


def test_a_tree_at_its_memory_limit_goes_on_alike_after_a_restore():
    forest, restored = Forest(1, memory_mb=0.01), Forest(1, memory_mb=0.01)
    teach(forest, checkerboard(9000))
    restored.load(Saved(forest.to_arrays()), forest.nominal, forest.classes)
    assert forest.trees["blocks"][0] >= forest.block_room - 1
    more = checkerboard(9000, seed=1)
    np.testing.assert_array_equal(teach(forest, more), teach(restored, more))
    assert_same_arrays(forest.to_arrays(), restored.to_arrays())


def test_widening_prunes_a_full_tree_to_stay_within_the_limit():
    forest = Forest(1, memory_mb=0.05, tie_threshold=0.3)
    teach(forest, checkerboard(60_000))
    nodes, weight = forest.trees["nodes"][0], forest.to_arrays()["votes"].sum()
    forest.widen(np.zeros(2, np.bool_), 40)
    assert 1 < forest.trees["nodes"][0] < nodes
    assert forest.nbytes < 0.051 * 2**20
    assert forest.to_arrays()["votes"].sum() == pytest.approx(weight)
    Forest(1, memory_mb=0.05).load(Saved(forest.to_arrays()), forest.nominal, forest.classes)


def test_a_copy_of_a_forest_shares_nothing_with_it():
    forest = Forest(1)
    teach(forest, checkerboard(2000))
    before = forest.to_arrays()
    teach(copy.deepcopy(forest), checkerboard(2000))
    assert_same_arrays(forest.to_arrays(), before)


@pytest.mark.parametrize(
    ("code", "row", "label"), [(1024, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 2), (0, 0, -2)]
)
def test_steps_that_would_leave_the_arrays_are_refused(code, row, label):
    forest = Forest(1)
    forest.widen(np.ones(1, np.bool_), 2)
    steps = Steps(
        np.array([[code]], float), np.zeros(1, int), np.array([row], np.int32), np.array([label], np.int32)
    )
    with pytest.raises(ValueError, match="out of range"):
        list(forest.stretches(steps))


def test_id_columns_with_many_classes_stay_within_the_limit():
    random = np.random.default_rng(0)
    x, y = random.integers(0, 1024, (3000, 21)), np.arange(3000) % 40
    x[:, 20] = y % 8
    forest, restored = Forest(1, memory_mb=2), Forest(1, memory_mb=2)
    teach(forest, Stream(x, y % 8, np.ones(21)))
    room = forest.code_room[0]
    forest.widen(np.ones(21, np.bool_), 40)
    restored.load(Saved(forest.to_arrays()), forest.nominal, forest.classes)
    assert forest.code_room[0] < room < 1024

    stream = Stream(x, y, np.ones(21))
    probabilities = teach(forest, stream)
    assert forest.nbytes < 2 * 2**20
    assert (probabilities.argmax(axis=1) % 8 == y % 8).mean() > 0.95
    np.testing.assert_array_equal(teach(restored, stream), probabilities)

"""What must hold for every learner."""

import copy
from functools import cache

import numpy as np
import pytest

from goowe.errors import GooweError
from goowe.learners import LEARNERS, create_learner
from goowe.learners.base import PREDICT, Steps
from tests.learners.driving import (
    Stream,
    assert_same_arrays,
    assert_sound_probabilities,
    drifting_stream,
    drive,
    outside_predictions,
)

pytestmark = pytest.mark.parametrize("name", LEARNERS)

# Long enough for ten members to be made from chunks of 500, and for some to be replaced.
ROWS = 6600
STREAM = drifting_stream(ROWS)
DELAYS = 0, 70


@cache
def unbroken(name, delay=0):
    return drive(name, STREAM, delay)


def random_cuts(count, seed=0):
    return np.random.default_rng(seed).integers(1, 2 * ROWS, count).tolist()


def assert_same_run(run, expected):
    np.testing.assert_array_equal(run.probabilities, expected.probabilities)
    assert run.reports == expected.reports
    assert_same_arrays(run.learner.to_arrays(), expected.learner.to_arrays())


def restored(name, learner):
    twin = create_learner(name, learner.settings)
    twin.load_arrays(learner.to_arrays())
    return twin


@pytest.mark.parametrize("delay", DELAYS)
def test_probabilities_are_finite_and_sum_to_1(name, delay):
    assert_sound_probabilities(unbroken(name, delay))


def test_it_learns_the_late_feature_and_the_late_class(name):
    if name in ("majority", "last-label"):
        pytest.skip("a baseline reads no features")
    predicted, late_class = unbroken(name).probabilities.argmax(axis=1)[-800:], STREAM.y[-800:] == 3
    assert np.mean(predicted[late_class] == 3) > 0.1 + 4 * np.mean(predicted[~late_class] == 3)


@pytest.mark.parametrize("delay", DELAYS)
def test_how_the_steps_are_cut_changes_nothing(name, delay):
    cuts = [*range(20), *range(980, 1100), *random_cuts(60)]
    assert_same_run(drive(name, STREAM, delay, cuts), unbroken(name, delay))


@pytest.mark.parametrize("delay", DELAYS)
def test_a_restored_learner_goes_on_identically(name, delay):
    cuts = [0, 1, 2, 999, 1000, 1001, *random_cuts(8, seed=1)]
    run = drive(name, STREAM, delay, cuts, lambda learner, _: restored(name, learner))
    assert_same_run(run, unbroken(name, delay))


def test_a_deep_copy_goes_on_identically(name):
    run = drive(name, STREAM, 0, random_cuts(3), lambda learner, _: copy.deepcopy(learner))
    assert_same_run(run, unbroken(name))


def test_saved_arrays_are_numeric_and_share_no_memory_with_a_learner(name):
    def scribble_on_saved(learner, _):
        arrays, twin = learner.to_arrays(), create_learner(name, learner.settings)
        twin.load_arrays(arrays)
        for array in *arrays.values(), *twin.to_arrays().values():
            assert array.dtype.kind in "biuf"
            array[...] = 1
        return twin

    assert_same_run(drive(name, STREAM, 0, [ROWS], scribble_on_saved), unbroken(name))


@pytest.mark.parametrize("delay", DELAYS)
def test_predicting_outside_the_stream_changes_no_state(name, delay):
    def predict_strangers(learner, features):
        before, x = learner.to_arrays(), STREAM.x[-30:, :features].copy()
        x[::2] = 900
        learner.run(outside_predictions(x))
        assert_same_arrays(learner.to_arrays(), before)
        return learner

    assert_same_run(drive(name, STREAM, delay, random_cuts(8), predict_strangers), unbroken(name, delay))


@pytest.mark.parametrize("delay", DELAYS)
def test_no_label_is_read_before_its_time(name, delay):
    first = 5820
    y = np.concatenate([STREAM.y[:first], (STREAM.y[first:] + 1) % 3])
    run, expected = drive(name, Stream(STREAM.x, y, STREAM.nominal), delay), unbroken(name, delay)
    unaware = first + delay + 1
    np.testing.assert_array_equal(run.probabilities[:unaware], expected.probabilities[:unaware])
    assert not np.array_equal(run.probabilities, expected.probabilities)


def test_no_row_is_read_before_its_time(name):
    x = STREAM.x.copy()
    x[5820:] = np.random.default_rng(0).integers(0, 1024, x[5820:].shape)
    run = drive(name, Stream(x, STREAM.y, STREAM.nominal))
    np.testing.assert_array_equal(run.probabilities[:5820], unbroken(name).probabilities[:5820])


@pytest.mark.parametrize("report_every", [0, 1])
def test_logging_weights_changes_no_result(name, report_every):
    run = drive(name, STREAM, report_every=report_every)
    np.testing.assert_array_equal(run.probabilities, unbroken(name).probabilities)
    assert_same_arrays(run.learner.to_arrays(), unbroken(name).learner.to_arrays())
    assert [report[0] for report in run.reports] == list(range(1, ROWS * report_every + 1))


def test_a_member_keeps_its_id_and_kind_and_ages_with_each_label(name):
    run, members = unbroken(name), {}
    for learned, ids, kinds, ages, weights in run.reports:
        assert len(set(ids)) == len(ids)
        assert np.isfinite(weights).all()
        for member, kind, age in zip(ids, kinds, ages, strict=True):
            assert 0 <= kind < len(run.learner.member_kinds)
            assert members.setdefault(member, (kind, learned - age)) == (kind, learned - age)
    assert members


@pytest.mark.parametrize(("features", "classes"), [(0, 1), (0, 3), (2, 1)])
def test_it_runs_with_no_features_or_one_class(name, features, classes):
    random = np.random.default_rng(0)
    stream = Stream(random.normal(size=(1200, features)), random.integers(0, classes, 1200))
    assert_sound_probabilities(
        drive(name, stream, cuts=[1500], between=lambda learner, _: restored(name, learner))
    )


def test_no_steps_give_no_predictions(name):
    learner = restored(name, unbroken(name).learner)
    outcome = learner.run(outside_predictions(STREAM.x[:0]))
    assert outcome.probabilities.shape == (0, STREAM.y.max() + 1)
    assert len(outcome.weights.learned) == 0


def test_memory_levels_off(name):
    random, sizes = np.random.default_rng(0), []
    stream = Stream(random.random((40_000, 2)), random.integers(0, 2, 40_000))
    # Trees that split at every chance meet a small limit soon, and so do ensembles of few members.
    hasty = {"memory_mb": 0.05, "tie_threshold": 1.0, "grace_period": 20, "members": 10}
    settings = {key: value for key, value in hasty.items() if key in create_learner(name).settings}

    def measure(learner, _):
        sizes.append(learner.nbytes)
        return learner

    drive(name, stream, cuts=[40_000, 79_999], between=measure, **settings)
    assert 0 < sizes[1] <= sizes[0] + 0.05 * 2**20


def test_a_missing_or_mistyped_array_is_refused(name):
    learner = unbroken(name).learner
    arrays, twin = learner.to_arrays(), create_learner(name, learner.settings)
    for key, array in arrays.items():
        others = {other: value for other, value in arrays.items() if other != key}
        for damage in {}, {key: array[..., None]}, {key: np.zeros(array.shape, np.float16)}:
            with pytest.raises(GooweError):
                twin.load_arrays(others | damage)


def test_an_array_that_is_longer_or_shorter_along_any_axis_is_refused(name):
    learner = unbroken(name, 70).learner
    arrays, twin = learner.to_arrays(), create_learner(name, learner.settings)
    for key, array in arrays.items():
        for axis, length in enumerate(array.shape):
            for other in {max(length - 1, 0), length + 1} - {length}:
                shape = (*array.shape[:axis], other, *array.shape[axis + 1 :])
                with pytest.raises(GooweError):
                    twin.load_arrays(arrays | {key: np.resize(array, shape)})


def lessons(x, y):
    rows = np.arange(len(y), dtype=np.int32)
    label = np.column_stack([np.full(len(y), PREDICT), y]).astype(np.int32).ravel()
    return Steps(np.ascontiguousarray(x), ROWS + np.arange(len(y)), np.repeat(rows, 2), label)


def test_selecting_everything_changes_nothing(name):
    def select_all(learner, features):
        learner.select(np.arange(features), np.arange(learner.classes))
        return learner

    run = drive(name, STREAM, 70, random_cuts(4), select_all)
    # The places that only pad an array start anew, which can move the last digits.
    np.testing.assert_allclose(run.probabilities, unbroken(name, 70).probabilities, atol=1e-9)


def test_what_was_learned_of_the_selected_features_and_classes_stays(name):
    random = np.random.default_rng(0)
    y = np.append([0, 1, 2], random.choice(3, 3300, p=[0.1, 0.3, 0.6]))
    x = np.column_stack([random.normal(size=len(y)), random.integers(0, 3, len(y)), y, y])
    x[:, 2] += random.normal(size=len(y)) * 0.15
    x[:, 3] = np.where(random.random(len(y)) < 0.5, y, random.integers(0, 3, len(y)))
    learner = drive(name, Stream(x, y, [0, 1, 0, 1])).learner
    rows, before = x[y > 0][-300:], learner.nbytes
    expected = learner.run(outside_predictions(rows)).probabilities[:, 1:].argmax(axis=1)
    learner.select(np.array([2, 3]), np.array([1, 2]))
    said = learner.run(outside_predictions(rows[:, 2:])).probabilities
    assert said.shape == (300, 2)
    assert np.mean(said.argmax(axis=1) == expected) > 0.97
    assert learner.nbytes < before


@pytest.mark.parametrize(
    ("features", "classes"), [([1, 3, 4, 6, 8], [0, 1, 2, 3, 4]), ([0, 2, 7], [1, 3]), ([], [4]), ([2], [])]
)
def test_after_a_selection_it_is_saved_widened_and_taught_as_ever(name, features, classes):
    learner = restored(name, unbroken(name, 70).learner)
    learner.select(np.array(features, np.int64), np.array(classes, np.int64))
    assert (learner.nominal.tolist(), learner.classes) == (STREAM.nominal[features].tolist(), len(classes))
    twin, columns = restored(name, learner), [*features, 0, 2]
    answers = []
    for each in learner, twin:
        each.widen(STREAM.nominal[columns], 5)
        answers.append(each.run(lessons(STREAM.x[-1100:, columns], STREAM.y[-1100:])).probabilities)
    np.testing.assert_array_equal(*answers)
    np.testing.assert_allclose(answers[0].sum(axis=1), 1)
    assert_same_arrays(restored(name, learner).to_arrays(), twin.to_arrays())


@pytest.mark.parametrize("features", [[1, 0], [0, 0], [-1], [9]])
def test_a_selection_out_of_order_or_range_is_refused(name, features):
    with pytest.raises(ValueError, match="ascend"):
        unbroken(name).learner.select(np.array(features), np.array([0]))


def test_a_wild_value_is_refused_or_does_no_harm(name):
    """Kernels check no bounds: where a wild index got through, this would crash or hang."""
    learner, random = unbroken(name).learner, np.random.default_rng(0)
    arrays, refused = learner.to_arrays(), 0
    steps = lessons(STREAM.x[-600:], STREAM.y[-600:])
    for key, array in arrays.items():
        if not array.size or array.dtype == np.bool_:
            continue
        limits = (np.finfo if array.dtype.kind == "f" else np.iinfo)(array.dtype)
        for wild in (limits.min, limits.max) if array.dtype.kind != "f" else (np.nan,):
            damaged, twin = array.copy(), create_learner(name, learner.settings)
            damaged.flat[random.integers(array.size)] = wild
            try:
                twin.load_arrays(arrays | {key: damaged})
            except GooweError:
                refused += 1
            else:
                assert np.isfinite(twin.run(steps).probabilities).all(), key
    assert refused

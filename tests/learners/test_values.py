"""Values and classes that break stream learners."""

import numpy as np
import pytest

from goowe import limits
from goowe.learners import LEARNERS
from tests.learners.driving import Stream, assert_sound_probabilities, drive

pytestmark = pytest.mark.parametrize("name", [name for name in ("goowe", "goowe-plus") if name in LEARNERS])


def plain(rows, seed=0):
    """Four numbers, of which three decide the class; 5% of the labels are wrong."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4))
    return x, (x[:, 0] + x[:, 1] * 0.7 + np.abs(x[:, 2]) > 0.4) ^ (random.random(rows) < 0.05)


def accuracy(name, stream, start=1000):
    run = drive(name, stream)
    assert_sound_probabilities(run)
    return run.accuracy(stream, start)


@pytest.mark.parametrize("place", [0, 2])
def test_a_column_that_is_missing_for_5000_rows_is_then_learned(name, place):
    x = np.random.default_rng(0).normal(size=(8000, 3))
    y = x[:, place] > 0
    x[:5000, place] = np.nan
    assert accuracy(name, Stream(x, y), start=7000) > 0.93


def test_rows_with_gaps_or_no_values_at_all_are_predicted(name):
    x, y = plain(6000)
    x[np.random.default_rng(1).random(x.shape) < 0.1] = np.nan
    x[1::50] = np.nan
    assert accuracy(name, Stream(x, y)) > 0.78


def test_a_category_and_a_class_first_seen_at_row_5000_are_taken_in(name):
    random = np.random.default_rng(0)
    codes = random.integers(0, np.where(np.arange(7000) < 5000, 2, 3))
    assert (
        accuracy(name, Stream(np.column_stack([codes, random.random(7000)]), codes, [1, 0]), start=6000)
        > 0.99
    )


def an_id(rows):
    own = limits.MAX_CATEGORIES - limits.SHARED_CATEGORIES
    shared = np.random.default_rng(2).integers(own, limits.MAX_CATEGORIES, rows)
    return np.where(np.arange(rows) < own, np.arange(rows), shared)


@pytest.mark.parametrize(
    ("column", "nominal"),
    [
        pytest.param(an_id, True, id="an id"),
        pytest.param(lambda rows: 1.7e12 + 1000 * np.arange(rows), False, id="a timestamp"),
        pytest.param(lambda rows: np.full(rows, 0.1), False, id="a constant"),
        pytest.param(np.zeros, True, id="one category"),
    ],
)
def test_a_useless_column_costs_under_a_point_and_little_memory(name, column, nominal):
    x, y = plain(20_000)
    stream = Stream(np.column_stack([x, column(20_000)]), y, [0, 0, 0, 0, nominal])
    run = drive(name, stream)
    assert run.accuracy(stream, 1000) > accuracy(name, Stream(x, y)) - 0.01
    assert run.learner.nbytes < 50 * 2**20


def test_nominal_columns_alone_are_learned(name):
    x = np.random.default_rng(0).integers(0, 4, (8000, 5))
    assert accuracy(name, Stream(x, (x[:, 0] == 1) | (x[:, 3] > 1), np.ones(5)), start=3000) > 0.98


def test_500_columns_with_tiny_variance_are_learned(name):
    random = np.random.default_rng(0)
    y = random.random(2000) < 0.5
    assert accuracy(name, Stream(1 + 1e-12 * (random.normal(size=(2000, 500)) + 0.5 * y[:, None]), y)) > 0.98


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_unit_of_a_column_does_not_matter(name, scale):
    x, y = plain(6000)
    assert accuracy(name, Stream(x * [scale, 1, 1, 1], y)) == pytest.approx(
        accuracy(name, Stream(x, y)), abs=0.01
    )


@pytest.mark.parametrize(
    ("huge", "cost"), [(1e308, 0.01), (-1e308, 0.01), (1e154, 0.01), (3.4e38, 0.01), (1e15, 0.03)]
)
def test_a_huge_value_does_little_harm_to_later_rows(name, huge, cost):
    """Past 1e30 a value counts as missing. Below, it is believed, and blurs the leaves that it reaches."""
    x, y = plain(6000)
    spoiled = x.copy()
    spoiled[[0, 700, 2900], 0] = spoiled[2950] = huge
    assert accuracy(name, Stream(spoiled, y), start=3000) > accuracy(name, Stream(x, y), start=3000) - cost


def test_one_class_after_another_gives_finite_weights(name):
    stream = Stream(np.random.default_rng(0).random((6000, 3)), np.arange(6000) // 2000)
    run = drive(name, stream)
    assert_sound_probabilities(run)
    assert all(np.abs(report[-1]).max(initial=0) < 1e4 for report in run.reports)
    assert run.accuracy(stream, start=5100) == 1


def test_the_most_classes_are_learned(name):
    random = np.random.default_rng(0)
    y = random.integers(0, limits.MAX_CLASSES, 4000)
    stream = Stream(np.column_stack([y % 16, y // 16]) + random.normal(size=(4000, 2)) * 0.05, y)
    assert accuracy(name, stream, start=3000) > 0.8


def test_random_labels_leave_the_model_small(name):
    random = np.random.default_rng(0)
    run = drive(name, Stream(random.random((200_000, 3)), random.integers(0, 2, 200_000)), report_every=0)
    assert run.learner.nbytes < 20 * 2**20


def test_nomao_with_its_118_columns_is_above_92_percent(name, shared):
    from benchmarks.learners import read_stream

    stream = Stream(*read_stream(shared / "data" / "nomao.arff.gz", 40_000))
    assert accuracy(name, stream, start=0) > 0.92

"""GOOWE against the plain version of naive.py."""

import numpy as np
import pytest

from goowe.errors import GooweError
from goowe.learners import create_learner
from tests.learners import naive
from tests.learners.driving import Stream, drifting_stream, drive


@pytest.mark.parametrize(("chunk_size", "window_size"), [(100, 100), (120, 70), (80, 190)])
def test_goowe_is_algorithm_1(chunk_size, window_size):
    whole = drifting_stream(900, seed=chunk_size)
    stream = Stream(whole.x, np.minimum(whole.y, 2), whole.nominal)
    settings = {"members": 3, "chunk_size": chunk_size, "window_size": window_size}
    settings |= {"grace_period": 40, "tie_threshold": 0.25}
    expected, members = naive.goowe(stream, **settings)
    run = drive("goowe", stream, **settings)
    # Least squares magnifies the 3e-6 of the kernels' exp2.
    np.testing.assert_allclose(run.probabilities[chunk_size:], expected, atol=1e-4)
    assert sorted(run.reports[-1][1]) == members


def test_until_the_first_chunk_it_predicts_the_classes_shares():
    run = drive("goowe", Stream(np.zeros((5, 1)), [0, 1, 1, 1, 0]))
    np.testing.assert_allclose(
        run.probabilities[1:], [[1, 0], [1 / 2, 1 / 2], [1 / 3, 2 / 3], [1 / 4, 3 / 4]]
    )


def test_weights_are_reported_on_schedule_and_at_each_change_of_members():
    reports = drive("goowe", drifting_stream(1600), report_every=400).reports
    assert [report[0] for report in reports] == [400, 500, 800, 1000, 1200, 1500, 1600]
    _, members, kinds, ages, weights = reports[-1]
    assert (members, kinds, ages) == ([0, 1, 2], [0, 0, 0], [1100, 600, 100])
    assert sum(weights) == pytest.approx(1, abs=0.2)


def test_the_newest_member_carries_the_vote_after_an_abrupt_drift():
    x = np.random.default_rng(0).normal(size=(8500, 3))
    stream = Stream(x, np.where(np.arange(8500) < 8000, x[:, 0], x[:, 1]) > 0)
    *_, ages, weights = drive("goowe", stream).reports[-1]
    assert ages[np.argmax(weights)] == 0
    assert max(weights) > 0.8


@pytest.mark.parametrize(
    "setting",
    [
        {"members": 0},
        {"chunk_size": 0},
        {"window_size": 10**9},
        {"grace_period": 0},
        {"confidence": 1.0},
        {"tie_threshold": float("nan")},
        {"memory_mb": 0.0},
    ],
)
def test_a_setting_out_of_range_is_refused_by_name(setting):
    with pytest.raises(GooweError, match=next(iter(setting))):
        create_learner("goowe", setting)

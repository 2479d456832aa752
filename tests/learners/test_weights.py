"""The least-squares weights against SciPy and the paper's example."""

import numpy as np
import pytest
import scipy.linalg

from goowe.learners.weighting.weights import Window, add_row, project_onto_simplex, rebuild, solve
from goowe.native.structs import entry, flat
from goowe.storage.arrays import NO_FEATURES, enlarged
from tests.learners import naive


@entry()
def _add_and_solve(window, scores, labels, afresh):
    for row in range(len(labels)):
        add_row(window, flat(scores)[row * window.classes * window.width :], labels[row])
    if afresh:
        rebuild(window, window.length)
    solve(window)


@entry()
def _project(vote):
    project_onto_simplex(flat(vote), len(vote))


def weights_for(scores, labels, length, afresh=False, **settings):
    rows, members, classes = scores.shape
    window = Window(length, members, **settings)
    window.widen(NO_FEATURES, classes)
    _add_and_solve(window, enlarged(scores.swapaxes(1, 2), (rows, classes, window.width)), labels, afresh)
    return window.weights[:members]


def least_squares(scores, labels):
    members, classes = scores.shape[1:]
    return scipy.linalg.lstsq(scores.swapaxes(1, 2).reshape(-1, members), np.eye(classes)[labels].ravel())[0]


def random_scores(rows, members, classes):
    random = np.random.default_rng(members)
    return random.dirichlet(np.ones(classes), (rows, members)), random.integers(0, classes, rows)


@pytest.mark.parametrize("afresh", [False, True])
@pytest.mark.parametrize(("members", "classes", "history"), [(1, 2, 0), (4, 3, 0), (10, 2, 150), (23, 7, 0)])
def test_the_weights_are_the_least_squares_solution_over_the_latest_rows(members, classes, history, afresh):
    scores, labels = random_scores(777, members, classes)
    weights = weights_for(scores, labels, 101, afresh, history=history)
    np.testing.assert_allclose(weights, least_squares(scores[-101:], labels[-101:]), atol=1e-6)


def test_equal_members_share_their_weight():
    scores, labels = random_scores(600, 3, 2)
    weights = weights_for(scores[:, [0, 0, 0, 1, 2, 2]], labels, 500)
    shared = least_squares(scores[-500:], labels[-500:]) / [3, 1, 2]
    np.testing.assert_allclose(weights, shared[[0, 0, 0, 1, 2, 2]], atol=1e-5)


@pytest.mark.parametrize("rows", [0, 2000])
def test_with_no_rows_or_one_class_the_weights_are_equal(rows):
    np.testing.assert_allclose(weights_for(np.ones((rows, 10, 1)), np.zeros(rows, int), 500), 0.1, atol=1e-5)


def test_the_ridge_draws_the_weights_toward_equal_ones():
    scores, labels = random_scores(50, 6, 3)
    np.testing.assert_allclose(
        weights_for(scores, labels, 50, ridge=5), naive.optimum_weights(scores, labels, 5)
    )
    np.testing.assert_allclose(weights_for(scores, labels, 50, ridge=1e12), 1 / 6)


def test_the_system_of_the_papers_figure_4():
    window = Window(2, 2)
    window.widen(NO_FEATURES, 2)
    window.sums[:2, :2], window.sums[-1, :2] = [[1.37, 1.11], [1.11, 1.05]], [1.61, 1.18]
    _add_and_solve(window, np.zeros((0, 2, window.width)), np.zeros(0, int), False)
    # The paper prints (1.88, -0.87), from A and d before they were rounded.
    np.testing.assert_allclose(window.weights[:2], [1.84, -0.83], atol=0.005)


def test_a_vote_becomes_the_nearest_probabilities_and_keeps_its_winner():
    random = np.random.default_rng(0)
    for _ in range(500):
        vote = random.normal(size=random.integers(1, 30)) * 10 ** random.uniform(-3, 3)
        projected = vote.copy()
        _project(projected)
        np.testing.assert_allclose(projected, naive.nearest_probabilities(vote), atol=1e-9)
        assert projected.argmax() == vote.argmax()

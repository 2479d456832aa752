"""The kernels of goowe-plus's members, against plain NumPy."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

from goowe.learners.base import PREDICT, Steps
from goowe.learners.plus.learner import GoowePlus
from goowe.learners.plus.members import KINDS
from goowe.learners.plus.stacker import SPANS

NOMINAL = np.array([False, True, False, False, False])
CLASSES = 3


class Watched:
    """A learner that is stepped row by row, so that its parts can be looked at in between."""

    def __init__(self, rows, **settings):
        random = np.random.default_rng(0)
        self.x = random.normal(size=(rows, 5)) * [1, 1, 50, 1e-3, 1] + [0, 0, 1000, 0, 0]
        self.x[:, 1] = random.integers(0, 4, rows)
        self.y = np.where(self.x[:, 1] == 0, 2, self.x[:, 0] + random.normal(size=rows) * 0.3 > 0)
        self.x[random.random(self.x.shape) < 0.03] = np.nan
        self.learner = GoowePlus(**settings)
        self.learner.widen(NOMINAL, CLASSES)
        self.state = self.learner.state

    def step(self, row, label):
        steps = Steps(self.x[[row]], np.array([row]), np.zeros(1, np.int32), np.array([label], np.int32))
        return self.learner.run(steps).probabilities

    def __iter__(self):
        """Each row but the first, after its prediction and before its label: its inputs and its class."""
        for row, label in enumerate(self.y):
            self.answer = self.step(row, PREDICT)[0]
            if row:
                yield self.state.scaler.values[:5].copy(), label
            self.step(row, label)

    def score(self, member):
        return self.state.row.scores[:, KINDS.index(member)].copy()


def test_numbers_are_scaled_by_the_labelled_rows_before_them():
    watched = Watched(300)
    # Far enough apart that no later value counts as an outlier.
    watched.x[:2] = [-1, 0, 950, -1e-3, -1], [1, 0, 1050, 1e-3, 1]
    for row, (values, _) in enumerate(watched, start=1):
        if row > 10:
            x, past = watched.x[row], watched.x[:row]
            scores = np.clip((x - np.nanmean(past, axis=0)) / np.nanstd(past, axis=0), -6, 6)
            np.testing.assert_allclose(values, np.nan_to_num(np.where(NOMINAL, x + 1, scores)), atol=1e-9)


@pytest.mark.parametrize("outlier", [1e4, 1e12, -1e29])
@pytest.mark.parametrize("row", [0, 1])
def test_an_outlier_among_the_first_rows_does_not_set_the_scale(outlier, row):
    watched = Watched(200)
    watched.x[row, 0] = outlier
    scaled = [values[0] for values, _ in watched]
    assert np.std(scaled[100:]) == pytest.approx(1, abs=0.3)


def test_the_neighbours_vote_is_a_softmax_over_the_nearest_of_each_bucket():
    watched, points, labels = Watched(250, neighbours=96), np.zeros((96, 5)), np.zeros(96, int)
    memory, labels[0], points[0, 1] = (
        watched.state.members["neighbours"],
        watched.y[0],
        np.nan_to_num(watched.x[0, 1] + 1),
    )
    for row, (values, label) in enumerate(watched, start=1):
        squares = (points[:row] - values) ** 2
        distances = 0.03 + np.where(NOMINAL, squares > 0, squares) @ np.exp(memory.log_weights[:5])
        chosen = memory.places[:row]
        for bucket, place in enumerate(chosen):
            assert place % 32 == bucket
            assert distances[place] == pytest.approx(distances[bucket::32].min(), rel=1e-3)
        age = (row - 1 - chosen) % 96
        covariates = np.log(distances[chosen]), np.log(age + 1) / 2, np.log(2) * 3 * age / (age + 1024)
        expected = np.bincount(labels[chosen], softmax(memory.strengths[:3] @ covariates), CLASSES)
        np.testing.assert_allclose(watched.score("neighbours"), expected, atol=3e-3)
        points[row % 96], labels[row % 96] = values, label


def test_the_metric_learns_which_features_matter():
    watched = Watched(1500)
    list(watched)
    for memory in watched.state.members["neighbours"], watched.state.members["prototypes"]:
        assert memory.log_weights[:2].min() > memory.log_weights[2:5].max() + 0.5


def test_prototypes_find_the_centres_of_clusters():
    watched, centres = Watched(600), np.array([[0, 0, 0, 0, 0], [9, 0, 9, 0, 9], [0, 0, 9, 9, 0]])
    watched.x = centres[watched.y] + np.random.default_rng(1).normal(size=(600, 5)) * ~NOMINAL
    list(watched)
    memory, inputs = watched.state.members["prototypes"], watched.state.scaler
    assert memory.filled < 20
    for label, centre in enumerate(centres):
        place = np.argmax(memory.touched * (memory.labels == label))
        assert memory.merged[place] == 64
        found = memory.points[:5, place] * inputs.spread[:5] + inputs.mean[:5]
        np.testing.assert_allclose(found, centre, atol=1.5)


def test_the_additive_model_is_a_softmax_regression_with_a_step_size_for_each_term():
    watched, weights, errors = Watched(300), {}, {}

    def predict_and_learn(values, x, label):
        terms = {"intercept": 1.0}
        for f, value in enumerate(values):
            terms[f, int(value if NOMINAL[f] or np.isnan(x[f]) else 1 + (value + 6) * 3)] = 1.0
            if not NOMINAL[f]:
                terms[f] = value
        chances = softmax(
            sum(weights.get(term, np.zeros(CLASSES)) * factor for term, factor in terms.items())
        )
        excess = chances - np.eye(CLASSES)[label]
        for term, factor in terms.items():
            errors[term] = 0.999 * errors.get(term, 0) + excess @ excess
            weights[term] = weights.get(term, 0) - 0.15 * factor * excess / np.sqrt(errors[term] + 1)
        return chances

    predict_and_learn(np.nan_to_num(NOMINAL * (watched.x[0] + 1)), watched.x[0], watched.y[0])
    for row, (values, label) in enumerate(watched, start=1):
        expected = predict_and_learn(values, watched.x[row], label)
        np.testing.assert_allclose(watched.score("additive-slow"), expected, atol=1e-4)


def test_the_trend_model_filters_its_belief_over_numbers_and_their_moving_averages():
    watched = Watched(200)
    model, averages = watched.state.members["trend"], np.zeros((3, 4))
    weights, covariance = np.zeros((CLASSES, 17)), np.eye(17)

    def learn(numbers, label):
        stages = np.vstack([numbers, averages[:2]]) - averages
        averages[:] += 0.1 * stages
        vector = np.append(1, np.vstack([numbers, stages]).T)
        margins, gain = weights @ vector, covariance @ vector
        rival = np.argmax(np.where(np.arange(CLASSES) == label, -np.inf, margins))
        margin_std = np.sqrt(2 * vector @ gain + 0.03)
        lead = (margins[label] - margins[rival]) / margin_std
        pull = 0.9 * norm.pdf(lead) / (0.05 + 0.9 * norm.cdf(lead))
        weights[[label, rival]] += np.outer([1, -1], gain) * pull / margin_std
        narrowed = covariance - np.outer(gain, gain) * pull * (pull + lead) * 4 / (margin_std**2 * CLASSES)
        covariance[:] = narrowed * (1 - 5e-5) + np.eye(17) * 5e-5
        return margins

    learn(np.zeros(4), watched.y[0])
    for row, (values, label) in enumerate(watched, start=1):
        weights *= 1 - 32 * 5e-5 * (row % 64 == 0)
        expected = softmax(1.7 * learn(values[~NOMINAL], label) / model.margin_std)
        np.testing.assert_allclose(watched.score("trend"), expected, atol=1e-4)


def test_the_last_label_model_learns_the_length_of_runs_and_what_follows_them():
    watched = Watched(400)
    watched.y = np.arange(400) // 5 % CLASSES
    chances = [watched.score("last-label")[label] for _, label in watched]
    assert min(chances[100:]) > 0.9


def test_each_span_has_the_least_squares_weights_of_its_fading_rows():
    watched, members = Watched(401), len(KINDS)
    scores, targets, weights = [], [], np.full((len(SPANS), members), 1 / members)
    for row, (_, label) in enumerate(watched):
        if row and row % 8 == 0:
            priors = [np.full(members, 1 / members), *weights[:-1].copy()]
            age = np.repeat((row - 1 - np.arange(row)) // 8, CLASSES)
            for index, span in enumerate(SPANS):
                root = np.sqrt((1 - 8 / span) ** age)
                system = np.vstack([np.vstack(scores) * root[:, None], np.sqrt(3) * np.eye(members)])
                wanted = np.append(np.hstack(targets) * root, np.sqrt(3) * priors[index])
                weights[index] = np.linalg.lstsq(system, wanted)[0]
        scores.append(watched.state.row.scores[:, :members].copy())
        targets.append(np.eye(CLASSES)[label])
        expected = np.clip(scores[-1] @ weights.T, 0, 1)
        np.testing.assert_allclose(watched.state.row.scores[:, -len(SPANS) :], expected, atol=1e-5)

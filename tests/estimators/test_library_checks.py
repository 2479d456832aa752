"""River's and scikit-learn's own checks, with no expected failure."""

import numpy as np
import pandas as pd
import pytest
from river import checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from goowe.estimators import river, sklearn

# The checks' data sets have a few hundred rows, and `goowe` builds its first tree after a whole chunk.
CHOICES = [("goowe", {"chunk_size": 50, "window_size": 50}), ("goowe-plus", None)]


@pytest.mark.parametrize(("learner", "settings"), CHOICES)
def test_the_river_classifier_passes_rivers_checks(learner, settings):
    checks.check_estimator(river.GOOWEClassifier(learner, settings))


@parametrize_with_checks([sklearn.GOOWEClassifier(*choice) for choice in CHOICES])
def test_the_scikit_learn_estimator_passes_its_checks(estimator, check):
    check(estimator)


def test_scikit_learn_takes_a_frame_with_text_and_then_goes_by_position():
    x = np.random.default_rng(0).random((600, 2))
    frame = pd.DataFrame(x, columns=["b", "a"])
    estimator = sklearn.GOOWEClassifier(*CHOICES[0]).fit(frame, x[:, 0] > 0.5)
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(estimator.predict_proba(x), estimator.predict_proba(frame))
    frame["side"] = np.where(x[:, 0] > 0.5, "high", "low")
    assert estimator.fit(frame[["side"]], x[:, 0] > 0.5).score(frame[["side"]], x[:, 0] > 0.5) == 1


def test_a_river_classifier_goes_on_from_its_file(tmp_path):
    x = np.random.default_rng(0).random((300, 2))
    frame, first = pd.DataFrame(x, index=range(5, 305)), river.GOOWEClassifier(*CHOICES[0])
    first.learn_many(frame, pd.Series(x[:, 0] > 0.5))
    first.save(tmp_path / "model")
    shares = river.GOOWEClassifier.load(tmp_path / "model").predict_proba_many(frame)
    assert shares.loc[7].to_dict() == first.predict_proba_one(dict(enumerate(x[2])))

"""The learners as a scikit-learn estimator. Needs the extra `sklearn`."""

import os
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from goowe.estimators import tables
from goowe.estimators.classifier import Classifier
from goowe.learners import DEFAULT_LEARNER


class GOOWEClassifier(ClassifierMixin, BaseEstimator):
    """Any of goowe's learners, for scikit-learn's pipelines and searches. It learns the rows in order.

    Parameters
    ----------
    learner : str
        The learner's name, such as "goowe" or "goowe-plus".
    settings : dict or None
        The learner's own settings, by name.
    nominal : tuple
        Columns whose numbers are categories: names in a data frame, positions in an array.
    drop : tuple
        Columns to leave out.
    random_state : int, RandomState or None
        The learner's seed; None for its default.
    numeric : tuple
        Columns that are numbers, whatever else they hold.

    Attributes
    ----------
    model_ : goowe.Classifier
    classes_ : ndarray

    Examples
    --------
    >>> X = np.arange(300).reshape(-1, 1) * 37 % 100
    >>> GOOWEClassifier().fit(X, X[:, 0] > 70).predict([[10], [95]]).tolist()
    [False, True]
    """

    def __init__(
        self,
        learner: str = DEFAULT_LEARNER,
        settings: Mapping[str, Any] | None = None,
        nominal: tuple[str | int, ...] = (),
        drop: tuple[str | int, ...] = (),
        random_state: Any = None,
        numeric: tuple[str | int, ...] = (),
    ) -> None:
        self.learner = learner
        self.settings = settings
        self.nominal = nominal
        self.drop = drop
        self.random_state = random_state
        self.numeric = numeric

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        # By default the other learners need more rows than the 300 by which scikit-learn sets this tag.
        tags.classifier_tags.poor_score = self.learner != "goowe-plus" and not self.settings
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self, X: Any, y: Any) -> Self:
        if self.__sklearn_is_fitted__():
            del self.model_
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """`classes` is optional, and a new class may come in any call."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        fitted = self.__sklearn_is_fitted__()
        table, y = self._table(X, reset=not fitted), column_or_1d(y, warn=True)
        if not len(table):
            raise ValueError("X has no rows.")
        check_classification_targets(y)
        self.model_: Classifier = (self.model_ if fitted else self._new_model()).partial_fit(
            table, y, classes
        )
        self.classes_ = self.model_.classes_.astype(object) if y.dtype == object else self.model_.classes_
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self.model_.predict_proba(self._table(X, reset=False))

    def predict(self, X: Any) -> NDArray[Any]:
        shares = self.predict_proba(X)
        return self.classes_[shares.argmax(axis=1)]

    def _new_model(self) -> Classifier:
        settings = dict(self.settings or {})
        if isinstance(self.random_state, Integral):
            settings["seed"] = int(self.random_state)
        elif self.random_state is not None:
            settings["seed"] = int(check_random_state(self.random_state).randint(2**31 - 1))
        return Classifier(
            self.learner, nominal=self.nominal, drop=self.drop, numeric=self.numeric, **settings
        )

    def _table(self, X: Any, reset: bool) -> tables.Table:
        """Frames may hold text; arrays are numeric. As everywhere in scikit-learn, columns go by position."""
        X = validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=tables.is_frame(X),
            accept_sparse=["csr", "csc"],
            ensure_all_finite=False,
        )
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return tables.renamed(tables.to_table(X), [str(name) for name in names])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model in the checkpoint's format, which `goowe.Classifier.load` and a worker read."""
        check_is_fitted(self)
        self.model_.save(path)

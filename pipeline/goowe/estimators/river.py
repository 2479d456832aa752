"""The learners as a River classifier. Needs the extra `river`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from river import base
from river.utils.dataframe import into_frame, to_native_frame, to_native_series

from goowe.estimators.classifier import Classifier
from goowe.learners import DEFAULT_LEARNER


class GOOWEClassifier(base.Classifier):
    """Any of goowe's learners, for River's pipelines, ensembles and evaluation.

    Parameters
    ----------
    learner
        The learner's name, such as "goowe" or "goowe-plus".
    settings
        The learner's own settings, by name.
    nominal
        Features whose numbers are categories.
    drop
        Features to leave out.
    seed
        The learner's seed; None for its default.
    numeric
        Features that are numbers, whatever else they hold.

    Examples
    --------
    >>> model = GOOWEClassifier()
    >>> for row in range(300):
    ...     model.learn_one({"amount": str(row % 100)}, row % 100 > 70)
    >>> model.predict_one({"amount": 95})
    True

    """

    def __init__(
        self,
        learner: str = DEFAULT_LEARNER,
        settings: Mapping[str, Any] | None = None,
        nominal: Sequence[str | int] | None = None,
        drop: Sequence[str | int] | None = None,
        seed: int | None = None,
        numeric: Sequence[str | int] | None = None,
    ) -> None:
        self.learner, self.settings, self.seed = learner, settings, seed
        self.nominal, self.drop = nominal or None, drop or None  # River cannot clone an empty tuple.
        self.numeric = numeric or None
        chosen: dict[str, Any] = dict(settings or {}) | ({} if seed is None else {"seed": seed})
        self.model = Classifier(
            learner, nominal=nominal or (), drop=drop or (), numeric=numeric or (), **chosen
        )

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _raw_memory_usage(self) -> int:
        # River's own walk over Python objects cannot see into compiled state.
        return self.model.nbytes

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        self.model.learn_one(x, y)

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        return self.model.predict_proba_one(x)

    def predict_one(self, x: dict[Any, Any], **_: Any) -> Any:
        return self.model.predict_one(x)

    def learn_many(self, X: Any, y: Any) -> None:
        self.model.partial_fit(X, y)

    def predict_proba_many(self, X: Any) -> Any:
        shares = self.model.predict_proba(X)
        return to_native_frame(shares, like=into_frame(X), columns=self.model.classes_.tolist())

    def predict_many(self, X: Any) -> Any:
        return to_native_series(self.model.predict(X).tolist(), name=None, like=into_frame(X))

    def save(self, path: str | os.PathLike[str]) -> None:
        self.model.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        model = Classifier.load(path)
        classifier = cls(
            model.learner,
            model.settings,
            model.options.nominal,
            model.options.drop,
            numeric=model.options.numeric,
        )
        classifier.model = model
        return classifier

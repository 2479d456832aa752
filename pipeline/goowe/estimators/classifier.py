"""Any learner as an object that takes dicts and tables. It needs neither Kafka, River nor scikit-learn."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.estimators import tables
from goowe.estimators.backlog import Backlog
from goowe.estimators.checks import FitChecker
from goowe.estimators.labels import LabelledModel, classes_of
from goowe.estimators.tables import InputError
from goowe.features.one_row import RowEncoder
from goowe.learners import DEFAULT_LEARNER
from goowe.learners.base import PREDICT, Steps
from goowe.learners.raw import HEAR, LEARN
from goowe.learners.watching import Trigger
from goowe.limits import MAX_CLASSES
from goowe.model.model import TOO_MANY_CLASSES, Model
from goowe.model.reasons import Explainer, Reason, code_among
from goowe.records.options import RecordOptions
from goowe.storage.formats import MODEL
from goowe.values import BadValue, class_name, same_class


class Classifier:
    """A stream classifier. `settings` are the learner's own; the other keywords name columns.

    `time` is the column that holds each row's time. Ids and free text are found without `id` and `text`.

    To learn a row is to take the two steps that `goowe evaluate` takes for it, so both give the same model.
    To predict changes nothing.

    >>> model = Classifier("naive-bayes", drop=["id"])
    >>> for id, (amount, label) in enumerate([(5, "ok"), ("900.50", "fraud"), (7, "ok"), (800, "fraud")]):
    ...     model.learn_one({"id": id, "amount": amount}, label)
    >>> model.features, model.predict_one({"amount": "850"})
    (['amount'], 'fraud')
    """

    def __init__(
        self,
        learner: str = DEFAULT_LEARNER,
        *,
        nominal: Iterable[str | int] = (),
        drop: Iterable[str | int] = (),
        numeric: Iterable[str | int] = (),
        id: Iterable[str | int] = (),
        text: Iterable[str | int] = (),
        time: str | None = None,
        **settings: Any,
    ) -> None:
        options = RecordOptions(
            nominal=_names(nominal),
            drop=_names(drop),
            numeric=_names(numeric),
            id=_names(id),
            text=_names(text),
            time_column=time,
        )
        self._adopt(LabelledModel(learner, settings, options))

    def _adopt(self, model: Model) -> None:
        assert isinstance(model, LabelledModel)
        self._lagging_model = model
        self._rows, self._checker = RowEncoder(model.columns), FitChecker(model.columns)
        self._backlog = Backlog(model, self._rows) if model.is_fully_widened else None
        self._by_code = [model.labels[text] for text in model.classes]
        self._codes: dict[tuple[type, Any], int] = {}

    @property
    def _model(self) -> LabelledModel:
        if self._backlog:
            self._backlog.flush()
        return self._lagging_model

    @property
    def learner(self) -> str:
        return self._model.name

    @property
    def settings(self) -> dict[str, int | float | str | bool]:
        return self._model.learner.settings

    @property
    def options(self) -> RecordOptions:
        return self._model.options

    @property
    def nbytes(self) -> int:
        """The memory that the learner holds."""
        return self._model.learner.nbytes

    @property
    def learned(self) -> int:
        """The count of labels learned."""
        return self._model.learned

    @property
    def features(self) -> list[str]:
        return [field.name for field in self._model.columns.fields]

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes that were learned or declared, sorted: the columns of `predict_proba`."""
        labels = [self._model.labels[text] for text in self._sorted_classes()]
        return np.array(labels, dtype=None if len(set(map(type, labels))) == 1 else object)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.learner}, {self.learned} labels learned>"

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        try:
            code = self._codes[type(y), y]
        except KeyError, TypeError:
            self.partial_fit([x], [y])
            if len(self._codes) < 4 * MAX_CLASSES:
                self._codes[type(y), y] = self._model.code_of(same_class(class_name(y), self._model.labels))
            return
        try:
            is_learned = self._backlog and self._backlog.learn(x, code)
        except BadValue as fault:
            raise InputError(str(fault)) from None
        if not is_learned:
            self.partial_fit([x], [y])

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """Each class's probability; empty before the first label."""
        return dict(zip(self._by_code, self._shares(x), strict=True))

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        """The likeliest class; None before the first label."""
        shares = self._shares(x)
        return self._by_code[shares.index(max(shares))] if shares else None

    def explain_one(self, x: Mapping[Any, Any], label: Any = None) -> list[Reason]:
        """The few fields that most moved the log-odds of a class, by default the likeliest.

        >>> model = Classifier("naive-bayes")
        >>> for row in range(200):
        ...     model.learn_one({"amount": row % 10 * 100, "shop": "abc"[row % 3]}, row % 10 > 7)
        >>> [(why["text"], why["effect"] > 0) for why in model.explain_one({"amount": 900, "shop": "a"})]
        [('amount: 900', True)]
        """
        model, toward = self._model, "" if label is None else class_name(label)
        if toward and code_among(toward, model.classes) < 0:
            raise InputError(f"No row of the class {label!r} has been learned.")
        if not self._by_code:
            return []
        explainer, table = Explainer(model.options, Trigger(always=True), toward), tables.to_table([x])
        self._checker.check_row(x)
        model.score(next(iter(tables.decode(table, model.options))), explainer)
        return explainer.reasons.get(0, [])

    def _shares(self, x: Mapping[Any, Any]) -> list[float]:
        if not self._by_code:
            return []
        try:
            shares = self._backlog.predict(x) if self._backlog else None
        except BadValue as fault:
            raise InputError(str(fault)) from None
        if shares is None:
            return self._all_shares([x])[0].tolist()
        self._checker.check_row(x)
        return shares

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn the rows in order: all of them, or none if one is faulty. `classes` need not be given."""
        model, table, labels = self._model, tables.to_table(X), tables.to_list(y)
        if len(table) != len(labels):
            raise InputError(f"X has {len(table)} rows, but y has {len(labels)} labels.")
        texts, learned = classes_of(labels, "Row", model.labels)
        known = (
            classes_of(
                [] if classes is None else tables.to_list(classes, "classes"), "Class", model.labels | learned
            )[1]
            | learned
        )
        if len(known | model.labels) > MAX_CLASSES:
            raise InputError(f"There are {TOO_MANY_CLASSES}.")
        batches = list(tables.decode(table, model.options))
        if batches and (names := tables.column_names(table)) is not None:
            assert batches[0].cells is not None
            self._checker.require_selected(batches[0].cells)
            self._checker.require_width(names)

        model.labels = known | model.labels
        done = 0
        for features in batches:
            encoded = model.columns.encode(features)
            x, raw = encoded.x, model.raw_rows(features, encoded)
            raw.action = np.tile(np.array([0, HEAR | LEARN], np.uint8), len(x))
            steps = np.full(2 * len(x), PREDICT, np.int32)
            steps[1::2] = [model.code_of(text) for text in texts[done : done + len(x)]]
            rows = np.arange(len(x), dtype=np.int32)
            model.run(Steps(x, model.rows + rows.astype(np.int64), rows.repeat(2), steps), encoded, raw, 0)
            model.rows += len(x)
            done += len(x)
        self._by_code = [model.labels[text] for text in model.classes]
        if done and not (self._backlog and self._backlog.fits_model):
            self._backlog = Backlog(model, self._rows)
        self._checker.check_stream()
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Forget everything, then learn the rows in order."""
        fresh = Classifier.__new__(Classifier)
        fresh._adopt(LabelledModel(self.learner, self.settings, self._model.options))
        self._adopt(fresh.partial_fit(X, y)._model)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """(rows, classes), with the classes in the order of `classes_`."""
        shares, place = self._all_shares(X), {text: at for at, text in enumerate(self._sorted_classes())}
        ordered = np.zeros((len(shares), len(place)))
        ordered[:, [place[text] for text in self._model.classes]] = shares
        return ordered

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class; None before the first label."""
        shares = self._all_shares(X)
        if not self._by_code:
            return np.full(len(shares), None)
        return np.array(self._by_code, self.classes_.dtype)[shares.argmax(axis=1)]

    def _all_shares(self, X: Any) -> NDArray[np.float64]:
        model, table = self._model, tables.to_table(X)
        if not self._by_code:
            return np.empty((len(table), 0))
        if (names := tables.column_names(table)) is None:
            for record in table:
                self._checker.check_row(record)
        elif len(table):
            self._checker.check_table(names)
        parts = [np.empty((0, len(self._by_code)))]
        parts += [model.score(features).probabilities for features in tables.decode(table, model.options)]
        return np.concatenate(parts)

    def _sorted_classes(self) -> list[str]:
        labels = self._model.labels
        if all(isinstance(label, int | float) for label in labels.values()):
            return sorted(labels, key=labels.__getitem__)
        return sorted(labels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model in the checkpoint's format, from which a worker can start."""
        self._model.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model that `save` or `goowe export` wrote."""
        classifier = cls.__new__(cls)
        classifier._adopt(LabelledModel.load(path))
        if isinstance(classifier, _OneLearner) and classifier.learner != classifier.NAME:
            raise GooweError(f"{path} holds the learner {classifier.learner}: use goowe.Classifier.load.")
        return classifier

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        return MODEL.write(self._model.to_arrays()), self._model.labels

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        model = LabelledModel.from_arrays(MODEL.read(state[0]))
        assert isinstance(model, LabelledModel)
        model.labels = dict(state[1])
        self._adopt(model)


class _OneLearner(Classifier):
    NAME: str

    def __init__(self, **keywords: Any) -> None:
        super().__init__(self.NAME, **keywords)


class GOOWE(_OneLearner):
    """The paper's ensemble of Hoeffding trees, weighted by least squares. See `Classifier`.

    >>> hours = [row % 24 for row in range(2000)]
    >>> model = GOOWE().fit({"hour": hours}, ["day" if 6 <= hour < 18 else "night" for hour in hours])
    >>> model.predict({"hour": [2, 12]}).tolist()
    ['night', 'day']
    """

    NAME = "goowe"


class GOOWEPlus(_OneLearner):
    """The same weights over members of several kinds: the most accurate learner. See `Classifier`.

    >>> model = GOOWEPlus()
    >>> for row in range(300):
    ...     model.learn_one({"card": {"country": ["DE", "FR", "XX"][row % 3]}}, row % 3 == 2)
    >>> model.predict_one({"card": {"country": "XX"}})
    True
    """

    NAME = "goowe-plus"


def _names(columns: Iterable[str | int]) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(map(str, columns))

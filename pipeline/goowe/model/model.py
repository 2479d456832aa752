"""A learner with the names of its columns and classes: what is saved, exported and warm-started."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.features.columns import Columns
from goowe.learners import create_learner
from goowe.learners.base import PREDICT, Steps, WeightLog
from goowe.limits import MAX_CLASSES
from goowe.records.options import RecordOptions
from goowe.storage.archive import Arrays, from_json_array, json_array, nest, under
from goowe.storage.envelope import UnreadableError
from goowe.storage.formats import MODEL

TOO_MANY_CLASSES = (
    f"more than {MAX_CLASSES} different labels; the label is probably an id or a measurement, not a class"
)


class ModelOutput(NamedTuple):
    """What some steps gave. Prediction i knew only the first `known_classes[i]` classes; the rest are 0."""

    probabilities: NDArray[np.float64]
    known_classes: NDArray[np.int32]
    weights: list[WeightLog]


class Model:
    def __init__(
        self, name: str, settings: Mapping[str, Any] | None = None, options: RecordOptions | None = None
    ) -> None:
        self.name = name
        self.learner = create_learner(name, settings)
        self.options = options or RecordOptions()
        self.columns = Columns(self.options)
        self.classes: list[str] = []
        self.rows = 0  # The next row's serial; whoever numbers the rows advances it.
        self.learned = 0
        self._codes: dict[str, int] = {}
        self._shape = (0, 0)  # The features and classes that the learner has been told of.

    def known_code(self, label: str) -> int:
        """The class's code, or -1 if it has not been learned."""
        return self._codes.get(label, -1)

    def code_of(self, label: str) -> int:
        """The class's code. Ask for a new class only if the next `run` learns it."""
        if label not in self._codes:
            if len(self.classes) == MAX_CLASSES:
                raise GooweError(f"There are {TOO_MANY_CLASSES}.")
            self._codes[label] = len(self.classes)
            self.classes.append(label)
        return self._codes[label]

    def run(self, steps: Steps, widths: NDArray[np.int32], report_every: int = 100) -> ModelOutput:
        """Take the steps. `widths[r]` is the number of columns in being once row r has been read."""
        predicting = steps.label == PREDICT
        count = int(np.count_nonzero(predicting))
        self.learned += len(predicting) - count
        if self._shape == (steps.x.shape[1], len(self.classes)):
            outcome = self.learner.run(steps, report_every)
            return ModelOutput(
                outcome.probabilities, np.full(count, self._shape[1], np.int32), [outcome.weights]
            )
        served = ModelOutput(np.zeros((count, len(self.classes))), np.empty(count, np.int32), [])
        done = 0
        for part in self._widening(steps, widths):
            outcome = self.learner.run(part, report_every)
            made, classes = outcome.probabilities.shape
            served.probabilities[done : done + made, :classes] = outcome.probabilities
            served.known_classes[done : done + made] = classes
            served.weights.append(outcome.weights)
            done += made
        return served

    def _widening(self, steps: Steps, widths: NDArray[np.int32]) -> Iterator[Steps]:
        """Cut the steps at each new column or class, so that the learner never hears of one early."""
        if not len(steps.row):
            return
        features = np.maximum.accumulate(np.maximum(widths[steps.row], self._shape[0]))
        classes = np.maximum.accumulate(np.maximum(steps.label + 1, self._shape[1]))
        cuts = np.flatnonzero(np.diff(features + classes)) + 1
        for start, stop in pairwise([0, *cuts, len(features)]):
            shape = (int(features[start]), int(classes[start]))
            if shape != self._shape:
                self.learner.widen(np.array(self.columns.nominal[: shape[0]], np.bool_), shape[1])
                self._shape = shape
            used, row = np.unique(steps.row[start:stop], return_inverse=True)
            x = np.ascontiguousarray(steps.x[used, : shape[0]])
            yield Steps(x, steps.serial[used], row.astype(np.int32), steps.label[start:stop])

    def to_arrays(self) -> Arrays:
        about = {
            "learner": self.name,
            "settings": self.learner.settings,
            "options": asdict(self.options),
            "classes": self.classes,
            "rows": self.rows,
            "learned": self.learned,
            "shape": self._shape,
        }
        return {
            "model": json_array(about),
            **nest("learner", self.learner.to_arrays()),
            **nest("columns", self.columns.to_arrays()),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], options: RecordOptions | None = None) -> "Model":
        """The stored model. `options` replaces how it reads records, as a warm start needs."""
        try:
            about = from_json_array(arrays["model"])
            stored: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in about["options"].items()
            }
            model = cls(about["learner"], about["settings"], options or RecordOptions(**stored))
            model.learner.load_arrays(under("learner", arrays))
            model.columns.load_arrays(under("columns", arrays))
            for label in about["classes"]:
                model.code_of(label)
            model.rows, model.learned, model._shape = about["rows"], about["learned"], tuple(about["shape"])
        except (KeyError, TypeError, ValueError, GooweError) as error:
            raise UnreadableError(f"does not hold a sound model: {error}") from error
        return model

    def save(self, path: str | os.PathLike[str], more: Arrays | None = None) -> None:
        """Write the model; a crash part-way leaves any earlier file whole."""
        partial = Path(f"{os.fspath(path)}.{os.getpid()}.partial")
        try:
            partial.write_bytes(MODEL.write(self.to_arrays() | (more or {})))
            partial.replace(path)
        except OSError as error:
            raise GooweError(f"Cannot write {path}: {error.strerror}.") from error
        finally:
            partial.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str], options: RecordOptions | None = None) -> "Model":
        try:
            return cls.from_arrays(MODEL.read(Path(path).read_bytes()), options)
        except OSError as error:
            raise GooweError(f"Cannot read {path}: {error.strerror}.") from error
        except UnreadableError as error:
            raise GooweError(f"The model file {path} {error}.") from error

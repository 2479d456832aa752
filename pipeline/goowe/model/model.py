"""A learner with the names of its columns and classes: what is saved, exported and warm-started."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.features.columns import Columns, Encoded
from goowe.features.raw import raw_rows, role_of
from goowe.learners import create_learner
from goowe.learners.base import PREDICT, Steps, WeightLog
from goowe.learners.raw import TAG, RawRows, learning_steps
from goowe.limits import MAX_CLASSES
from goowe.model.reasons import Explainer
from goowe.quality.baselines import Baselines
from goowe.records.decode import Decoded
from goowe.records.options import RecordOptions
from goowe.storage.archive import Arrays, from_json_array, json_array, nest, under
from goowe.storage.arrays import Interlude
from goowe.storage.envelope import UnreadableError
from goowe.storage.formats import MODEL

if TYPE_CHECKING:
    from goowe.learners.plus.learner import GoowePlus

TOO_MANY_CLASSES = (
    f"more than {MAX_CLASSES} different labels; the label is probably an id or a measurement, not a class"
)


class ModelOutput(NamedTuple):
    """What some steps gave. Prediction i knew only the first `known_classes[i]` classes; the rest are 0."""

    probabilities: NDArray[np.float64]
    known_classes: NDArray[np.int32]
    guesses: NDArray[np.int32]
    learned: NDArray[np.int64]  # The count of labels learned before each prediction.
    weights: list[WeightLog]


class Model:
    def __init__(
        self, name: str, settings: Mapping[str, Any] | None = None, options: RecordOptions | None = None
    ) -> None:
        self.name = name
        self.learner = create_learner(name, settings)
        self.options = options or RecordOptions()
        self.columns = Columns(self.options, hides=self.learner.reads_raw)
        self.classes: list[str] = []
        self.rows = 0  # The next row's serial; whoever numbers the rows advances it.
        self.learned = 0
        self._codes: dict[str, int] = {}
        self.baselines = Baselines()
        # Ids ascend and are never used again, so they name a column or a class for rows that wait.
        self.class_ids, self._next_class_id = np.empty(0, np.int64), 0
        self._column_ids = np.empty(0, np.int64)  # Those that the learner has.
        self._roles: tuple[Any, NDArray[np.int64]] = None, np.empty((0, 2), np.int64)

    @property
    def is_fully_widened(self) -> bool:
        """Whether the learner has been told of every column and class."""
        return self._has_columns(self.columns.ids) and self.learner.classes == len(self.classes)

    def _has_columns(self, ids: NDArray[np.int64]) -> bool:
        return ids.tobytes() == self._column_ids.tobytes()

    def found(self) -> dict[str, str]:
        """The fields that the learner also reads as an "id", as "text" or as items of a "list"."""
        if not self.learner.reads_raw:
            return {}
        names = self.columns.names
        lists = [name for name in names if self.learner.history and role_of(name, self.options)[0] == TAG]
        found = {names[column]: role for column, role in cast("GoowePlus", self.learner).found().items()}
        return dict.fromkeys(lists, "list") | found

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
            self.class_ids = np.append(self.class_ids, self._next_class_id)
            self._next_class_id += 1
        return self._codes[label]

    def forget_classes(self, labels: Collection[str]) -> None:
        """Give back the places of these classes. The others keep their order."""
        keep = np.array([label not in labels for label in self.classes], np.bool_)
        if keep.all():
            return
        self.learner.select(np.arange(len(self._column_ids)), np.flatnonzero(keep))
        self.baselines.renumber(np.where(keep, np.cumsum(keep) - 1, -1).astype(np.int32))
        self.classes = [label for label in self.classes if label not in labels]
        self.class_ids = self.class_ids[keep]
        self._codes = {label: code for code, label in enumerate(self.classes)}

    def remove_dropped_columns(self) -> None:
        self.columns.remove_dropped()
        self._reshape(self.columns.ids, self.columns.nominal, len(self.classes))

    def raw_rows(self, features: Decoded, encoded: Encoded, rows: NDArray[np.int64] | None = None) -> RawRows:
        """What `run` needs of a batch beside its matrix: of these rows, or of all."""
        if self._roles[0] is not encoded.names:
            roles = [role_of(name, self.options) for name in encoded.names]
            self._roles = encoded.names, np.array(roles, np.int64).reshape(-1, 2)
        raw = raw_rows(features, encoded.column_of, self._roles[1], rows)
        raw.hold_memos()
        return raw

    def score(self, features: Decoded, explainer: Explainer | None = None) -> ModelOutput:
        """Predict rows outside the stream, from the model and the history as they stand. Nothing changes."""
        encoded, rows = self.columns.encode(features, grow=False), np.arange(len(features), dtype=np.int32)
        raw = self.raw_rows(features, encoded)
        raw.action = np.zeros(len(rows), np.uint8)
        steps = Steps(encoded.x, np.full(len(rows), -1), rows, np.full_like(rows, PREDICT))
        if explainer:
            explainer.begin(features, encoded)
        return self.run(steps, encoded, raw, 0, explainer)

    def run(
        self,
        steps: Steps,
        encoded: Encoded,
        raw: RawRows,
        report_every: int = 100,
        explainer: Explainer | None = None,
    ) -> ModelOutput:
        """Take the steps, each as `raw.action` says.

        `steps.x` has the columns of `encoded` and the rows of `raw`: those of `encoded` and then older ones.
        """
        take = partial(explainer.run, self.learner, self.classes) if explainer else self.learner.run_raw
        labels = learning_steps(steps, raw.action).label
        predicted = np.flatnonzero(labels == PREDICT)
        learned = self.learned + predicted - np.arange(len(predicted))
        self.learned += len(labels) - len(predicted)
        known = np.full(len(predicted), len(self.classes), np.int32)
        if (
            len(encoded.layouts) == 1
            and self._has_columns(encoded.ids)
            and self.learner.classes == len(self.classes)
        ):
            raw.source, raw.position = np.arange(len(steps.x)), np.arange(len(encoded.ids))
            outcome = take(steps, raw, report_every)
            probabilities, weights = outcome.probabilities, [outcome.weights]
        else:
            probabilities, weights, done = np.zeros((len(predicted), len(self.classes))), [], 0
            for part in self._reshaping(steps, encoded, raw):
                outcome = take(part, raw, report_every)
                made, classes = outcome.probabilities.shape
                probabilities[done : done + made, :classes] = outcome.probabilities
                known[done : done + made] = classes
                weights.append(outcome.weights)
                done += made
        guesses = self.baselines.follow(labels, probabilities)
        return ModelOutput(probabilities, known, guesses, learned, weights)

    def _reshaping(self, steps: Steps, encoded: Encoded, raw: RawRows) -> Iterator[Steps]:
        """Cut the steps where columns or classes change, so that the learner hears of each at its step."""
        if not len(steps.row):
            return
        of_row = np.searchsorted([row for row, _ in encoded.layouts], steps.row, "right")
        layouts = np.maximum.accumulate(np.where(steps.label == PREDICT, of_row, 0))
        classes = np.maximum.accumulate(np.maximum(steps.label + 1, self.learner.classes))
        cuts, action = np.flatnonzero(np.diff(layouts + classes)) + 1, raw.action
        for start, stop in pairwise([0, *cuts, len(layouts)]):
            if layouts[start]:
                positions = encoded.layouts[layouts[start] - 1][1]
            else:
                positions = np.searchsorted(encoded.ids, self._column_ids)
            self._reshape(encoded.ids[positions], encoded.nominal[positions], int(classes[start]))
            used, row = np.unique(steps.row[start:stop], return_inverse=True)
            x = np.ascontiguousarray(steps.x[np.ix_(used, positions)])
            raw.source, raw.action = used.astype(np.int64), action[start:stop]
            raw.position = np.full(len(encoded.ids), -1)
            raw.position[positions] = np.arange(len(positions))
            yield Steps(x, steps.serial[used], row.astype(np.int32), steps.label[start:stop])

    def _reshape(self, ids: NDArray[np.int64], nominal: NDArray[np.bool_], classes: int) -> None:
        kept = np.flatnonzero(np.isin(self._column_ids, ids))
        if len(kept) < len(self._column_ids):
            self.learner.select(kept, np.arange(self.learner.classes))
        if len(kept) < len(ids) or self.learner.classes < classes:
            self.learner.widen(nominal, classes)
        self._column_ids = ids

    def to_arrays(self, make_way: Interlude = lambda: None) -> Arrays:
        """They are copies, which the model's later steps leave alone."""
        about = {
            "learner": self.name,
            "settings": self.learner.settings,
            "options": asdict(self.options),
            "classes": self.classes,
            "rows": self.rows,
            "learned": self.learned,
            "column_ids": self._column_ids.tolist(),
            "class_ids": self.class_ids.tolist(),
            "next_class_id": self._next_class_id,
        }
        return {
            "model": json_array(about),
            **nest("learner", self.learner.to_arrays(make_way)),
            **nest("baselines", self.baselines.to_arrays()),
            **nest("columns", {name: array.copy() for name, array in self.columns.to_arrays().items()}),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], options: RecordOptions | None = None) -> Model:
        """The stored model. `options` are laid over its own, as a warm start needs."""
        try:
            about = from_json_array(arrays["model"])
            stored: dict[str, Any] = {
                k: tuple(v) if isinstance(v, list) else v for k, v in about["options"].items()
            }
            own = RecordOptions(**stored)
            model = cls(about["learner"], about["settings"], options.over(own) if options else own)
            model.learner.load_arrays(under("learner", arrays))
            model.columns.load_arrays(under("columns", arrays))
            for label in about["classes"]:
                model.code_of(label)
            model.baselines.load_arrays(under("baselines", arrays))
            model.rows, model.learned = about["rows"], about["learned"]
            model._column_ids = np.array(about["column_ids"], np.int64)
            model.class_ids, model._next_class_id = (
                np.array(about["class_ids"], np.int64),
                about["next_class_id"],
            )
            if len(model._column_ids) != len(model.learner.nominal) or not (
                model.learner.classes == len(model.classes) == len(model.class_ids)
            ):
                raise ValueError("its columns or classes are not its learner's")
        except (KeyError, TypeError, ValueError, GooweError) as error:
            raise UnreadableError(f"does not hold a sound model: {error}") from error
        return model

    def save(self, path: str | os.PathLike[str], more: Arrays | None = None) -> None:
        """Write the model; a crash part-way leaves any earlier file whole."""
        unfinished = Path(f"{os.fspath(path)}.{os.getpid()}.partial")
        try:
            unfinished.write_bytes(MODEL.write(self.to_arrays() | (more or {})))
            unfinished.replace(path)
        except OSError as error:
            raise GooweError(f"Cannot write {path}: {error.strerror}.") from error
        finally:
            unfinished.unlink(missing_ok=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str], options: RecordOptions | None = None) -> Model:
        with opened(path) as arrays:
            return cls.from_arrays(arrays, options)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Arrays]:
    """A model file's arrays. Whatever finds them unsound, the error names the file."""
    try:
        yield MODEL.read(Path(path).read_bytes())
    except OSError as error:
        raise GooweError(f"Cannot read {path}: {error.strerror}.") from error
    except UnreadableError as error:
        raise GooweError(f"The model file {path} {error}.") from error

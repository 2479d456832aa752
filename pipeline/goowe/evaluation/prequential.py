"""Test-then-train with no Kafka: the worker's own task, fed the records that replay would send."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.evaluation.classes import SourceClasses
from goowe.evaluation.decisions import AlertTally, check_budget
from goowe.model.model import Model
from goowe.model.reasons import code_among
from goowe.quality.measures import Measures
from goowe.quality.quality import Quality
from goowe.quality.tally import Codes
from goowe.records.decode import features_from_arrow, labels_from_arrow
from goowe.task.inputs import FEATURES, MergedBatch, Output, SideRecords
from goowe.task.join.spill import Budget, SpillingTable
from goowe.task.settings import TaskSettings
from goowe.task.task import Task
from goowe.task.warmup import warm_up
from goowe_replay.schedule import Round


@dataclass(frozen=True)
class Progress:
    """One step's results. Its classes are numbered as in `Evaluation.classes`."""

    output: Output
    keys: pa.StringArray | None
    predicted: Codes  # -1 before the first label.
    probabilities: NDArray[np.float64]  # NaN where the model did not know the class yet.
    correct: NDArray[np.bool_]  # For each row that was scored.


class Evaluation:
    """Feed it a schedule's rounds with `run`; the totals are up to date after each step.

    A row is scored against the source's own label, whether or not the model is ever told of it.
    """

    def __init__(self, model: Model, settings: TaskSettings | None = None) -> None:
        warm_up(model.name, model.learner.settings, model.options)
        self.task = Task(model, settings or TaskSettings(weights_every=0), SpillingTable({}, Budget()))
        self.classes = SourceClasses(model.options.target, self.task.settings.classes)
        self.rows = self.labelled = self.correct = self.labels_sent = 0
        self._quality, self._tally = Quality(), AlertTally()

    def run(self, rounds: Iterable[Round]) -> Iterator[Progress]:
        for whole in rounds:
            start = 0
            while True:
                stop = min(len(whole.rows), start + self.task.step_size)
                yield self._step(whole if stop - start == len(whole.rows) else whole.slice(start, stop))
                if (start := stop) == len(whole.rows):
                    break

    def finish(self, rounds: Iterable[Round]) -> None:
        deque(self.run(rounds), maxlen=0)

    def measures(self) -> Measures:
        return self._quality.total(self.classes.names)

    def decisions(self) -> dict[str, Any] | None:
        served = self.task.decisions.measures()
        return self._tally.to_record(served, self.classes.names) if served else None

    def _step(self, part: Round) -> Progress:
        truth = self.classes.of_labels(part.rows.labels)
        if default := self.task.settings.default_label:
            truth[truth < 0] = self.classes.code(default)
        check_budget(self.task.settings, part.rows.times is not None or not len(part.rows))
        output = self.task.step(self._records(part))
        for letter in output.dead_letters:
            if letter.side == FEATURES:
                raise GooweError(f"Row {letter.offset + 1} cannot be used: {letter.cause}")
        self.rows += len(part.rows)
        if output.alerts is not None:
            self._tally.add(
                output.alerts, truth, code_among(self.task.settings.alert_class, self.classes.names)
            )
        return self._score(part, truth, output)

    def _records(self, part: Round) -> MergedBatch:
        """Without a time column, row i comes at millisecond i."""
        rows, options = part.rows, self.task.model.options
        times = part.row_numbers if rows.times is None else rows.times
        label_times = part.label_after if part.label_times is None else part.label_times
        keys = _keys(rows.keys, part.row_numbers)
        features = features_from_arrow(rows.features, keys, times, part.feature_steps, options, rows.due)
        label_keys = _keys(part.label_keys, part.label_row_numbers)
        labels = labels_from_arrow(part.labels, label_keys, label_times, part.label_steps)
        offsets = np.arange(self.labels_sent, self.labels_sent + len(labels))
        order = np.zeros(len(features) + len(labels), np.bool_)
        order[part.label_steps - (self.rows + self.labels_sent)] = True
        self.labels_sent += len(labels)
        return MergedBatch(SideRecords(features, part.row_numbers), SideRecords(labels, offsets), order)

    def _score(self, part: Round, truth: Codes, output: Output) -> Progress:
        parts = [(self.classes.table(names), served) for names, served in output.parts()]
        guesses = np.empty((len(truth), 3), np.int32)
        probabilities, start = np.full((len(truth), len(self.classes.names)), np.nan), 0
        for codes, served in parts:
            rows = slice(start, start := start + len(served.places))
            guesses[rows] = codes[served.guesses]
            width = min(len(codes) - 1, served.probabilities.shape[1])
            probabilities[rows, codes[:width]] = served.probabilities[:, :width]
            for code in range(served.known_classes.min(initial=width), width):
                probabilities[rows][served.known_classes <= code, codes[code]] = np.nan

        labelled = slice(None) if (truth >= 0).all() else truth >= 0
        predicted, majority, last = np.ascontiguousarray(guesses[labelled].T)
        shares = np.fmax(probabilities[labelled], 0, dtype=np.float32)
        self._quality.add(truth[labelled], shares, predicted, majority, last)
        correct = (predicted == truth[labelled])[majority >= 0]
        self.labelled += len(correct)
        self.correct += int(np.count_nonzero(correct))
        return Progress(output, part.rows.keys, guesses[:, 0].copy(), probabilities, correct)


def _keys(given: pa.StringArray | None, numbers: NDArray[np.int64]) -> pa.Array:
    if given is not None:
        return given
    offsets = np.arange(0, 8 * len(numbers) + 1, 8, dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.binary(), len(numbers), buffers)

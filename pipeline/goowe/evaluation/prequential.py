"""Test-then-train with no Kafka: the worker's own task, fed the records that replay would send."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.learners.base import Outcome, Steps
from goowe.model.model import Model
from goowe.records.decode import features_from_arrow, labels_from_arrow
from goowe.task.inputs import FEATURES, LABELS, MergedBatch, Output, SideRecords
from goowe.task.join.join import PAST_CLASS_LIMIT
from goowe.task.join.spill import Budget, SpillingTable
from goowe.task.settings import TaskSettings
from goowe.task.task import Task
from goowe.task.warmup import warm_up
from goowe_replay.schedule import Round


@dataclass(frozen=True)
class Progress:
    """One step's results. `correct` has a value for each row that the source gives a label."""

    output: Output
    correct: NDArray[np.bool_]


class Evaluation:
    """Feed it a schedule's rounds with `run`; the totals are up to date after each step."""

    def __init__(self, model: Model, settings: TaskSettings | None = None) -> None:
        warm_up(model.name, model.learner.settings)
        table = SpillingTable({}, Budget())
        self.task = Task(model, settings or TaskSettings(weights_every=0), table)
        self.rows = self.labelled = self.correct = self.refused_labels = 0
        self.learner_seconds = self.learner_cpu_seconds = 0.0
        self._labels_sent = self._latest_time = 0
        self._written_names: dict[str, str] = {}
        self._untimed_run = model.learner.run
        model.learner.run = self._timed_run  # type: ignore[method-assign]

    def _timed_run(self, steps: Steps, report_every: int = 100) -> Outcome:
        started, cpu = time.perf_counter(), time.thread_time()
        outcome = self._untimed_run(steps, report_every)
        self.learner_seconds += time.perf_counter() - started
        self.learner_cpu_seconds += time.thread_time() - cpu
        return outcome

    def run(self, rounds: Iterable[Round]) -> Iterator[Progress]:
        for whole in rounds:
            self._written_names |= whole.rows.written_names()
            start = 0
            while True:
                stop = min(len(whole.rows), start + self.task.step_size)
                yield self._step(whole if stop - start == len(whole.rows) else whole.slice(start, stop))
                if (start := stop) == len(whole.rows):
                    break

    def save(self, path: Path) -> None:
        """The saved model knows a column both as replay calls it and as its file, and so live records, do."""
        self.task.model.columns.add_aliases(self._written_names)
        self.task.model.save(path)

    def finish(self, rounds: Iterable[Round]) -> None:
        deque(self.run(rounds), maxlen=0)

    def _step(self, part: Round) -> Progress:
        step = self._records(part)
        output = self.task.step(step)
        for letter in output.dead_letters:
            if letter.side == FEATURES:
                raise GooweError(f"Row {letter.offset + 1} cannot be used: {letter.cause}")
            if letter.cause == PAST_CLASS_LIMIT:
                raise GooweError(f"The labels cannot be used: {letter.cause}. See --target.")
        self.refused_labels += sum(letter.side == LABELS for letter in output.dead_letters)
        correct = self._score(part, step, output)
        self.rows += len(part.rows)
        self.labelled += len(correct)
        self.correct += int(np.count_nonzero(correct))
        return Progress(output, correct)

    def _records(self, part: Round) -> MergedBatch:
        rows = part.rows
        keys = _keys(rows.keys, part.row_numbers)
        times, label_times = self._times(part)
        features = features_from_arrow(
            rows.features, keys, times, part.feature_steps, self.task.model.options
        )
        label_keys = _keys(part.label_keys, part.label_row_numbers)
        labels = labels_from_arrow(part.labels, label_keys, label_times, part.label_steps)
        offsets = np.arange(self._labels_sent, self._labels_sent + len(labels))
        order = np.zeros(len(features) + len(labels), np.bool_)
        order[part.label_steps - (self.rows + self._labels_sent)] = True
        self._labels_sent += len(labels)
        return MergedBatch(SideRecords(features, part.row_numbers), SideRecords(labels, offsets), order)

    def _times(self, part: Round) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """As in a replay, times never go back. Without a time column, row i comes at millisecond i."""
        if part.rows.times is None:
            return part.row_numbers, part.label_after
        times = np.maximum.accumulate(np.append(self._latest_time, part.rows.times))
        self._latest_time = int(times[-1])
        return times[1:], times[part.label_after - self.rows + 1]

    def _score(self, part: Round, step: MergedBatch, output: Output) -> NDArray[np.bool_]:
        decoded = step.features.decoded
        truth = labels_from_arrow(part.rows.labels, decoded.keys, decoded.times, decoded.steps).labels
        coded, known = truth.dictionary_encode(), self.task.model.known_code
        codes = np.array([*map(known, coded.dictionary.to_pylist()), -2], np.int32)
        wanted = codes[coded.indices.fill_null(-1).to_numpy()]
        predicted = output.predictions.predicted
        return ((predicted == wanted) & (predicted >= 0))[wanted != -2]

    def summary(self) -> dict[str, Any]:
        task, seconds = self.task, self.learner_seconds
        quality = task.quality.totals(task.model.classes)
        return {
            "learner": task.model.name,
            "settings": task.model.learner.settings,
            "rows": self.rows,
            "learned": task.join.counts["learned"],
            "accuracy": self.correct / self.labelled if self.labelled else None,
            **{name: value for name, value in quality.items() if name not in ("rows", "accuracy")},
            "drifts": task.quality.drifts,
            "refused_labels": self.refused_labels,
            "features": len(task.model.columns.names),
            "classes": len(task.model.classes),
            "model_bytes": task.model.learner.nbytes,
            "learner_seconds": seconds,
            "rows_per_second": self.rows / seconds if seconds else None,
        }


def _keys(given: pa.StringArray | None, numbers: NDArray[np.int64]) -> pa.BinaryArray:
    if given is not None:
        return given.cast(pa.binary())
    offsets = np.arange(0, 8 * len(numbers) + 1, 8, dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.binary(), len(numbers), buffers)

"""Loads or compiles the kernels that a task needs, so that its first real step is not the slow one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from goowe.model.model import Model
from goowe.records.decode import features_from_arrow, labels_from_arrow
from goowe.records.options import DEFAULT_OPTIONS, RecordOptions
from goowe.task.inputs import MergedBatch, SideRecords
from goowe.task.settings import TaskSettings
from goowe.task.task import Task

_ROWS = 1200  # Past the default chunk and the first report of quality.
_EXPLAINED_ROWS = 48


def warm_up(learner: str, settings: Mapping[str, Any], options: RecordOptions = DEFAULT_OPTIONS) -> None:
    """`options` may show that the stream is one of raw events, which take more kernels."""
    of_events = options.time_field or options.time_column or options.id or options.text
    _take_rows(
        Task(Model(learner, settings, RecordOptions(id=("b",) if of_events else ())), TaskSettings(), {}),
        _ROWS,
    )


def warm_up_decisions(model: Model, explains: bool) -> None:
    """With a time and a text, as explaining those has kernels of its own."""
    settings = TaskSettings(alert_class="odd", alert_budget="1/day", explain="all" if explains else "none")
    options = RecordOptions(time_column="time", text=("b",)) if explains else None
    _take_rows(Task(Model(model.name, model.learner.settings, options), settings, {}), _EXPLAINED_ROWS)


def _take_rows(task: Task, rows: int) -> None:
    numbers = np.arange(rows)
    keys = pa.array(numbers).cast(pa.string()).cast(pa.binary())
    parity = pa.array(["even", "odd"]).take(numbers % 2)
    table = pa.record_batch({"a": numbers % 6.0, "b": parity})
    features = features_from_arrow(table, keys, numbers, numbers, task.model.options)
    labels = labels_from_arrow(parity, keys, numbers, numbers)
    order = np.arange(2 * rows) % 2 == 1
    task.step(MergedBatch(SideRecords(features, numbers), SideRecords(labels, numbers), order))
    task.summary()

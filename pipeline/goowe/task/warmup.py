"""Loads or compiles the kernels that a task needs, so that its first real step is not the slow one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from goowe.model.model import Model
from goowe.quality.alerts.fields import FieldWatcher
from goowe.quality.quality import Quality
from goowe.records.decode import features_from_arrow, labels_from_arrow
from goowe.records.options import DEFAULT_OPTIONS, RecordOptions
from goowe.task.inputs import MergedBatch, SideRecords
from goowe.task.settings import TaskSettings
from goowe.task.task import Task

_ROWS = 1200  # Past the default chunk and the first report of quality.
_FEW_ROWS = 48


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
    _take_rows(Task(Model(model.name, model.learner.settings, options), settings, {}), _FEW_ROWS)


def warm_up_around_join(model: Model) -> None:
    """What a step needs after its join, for a process that leaves the join to another."""
    features, numbers = _batch(_FEW_ROWS, model.options).features.decoded, np.arange(_FEW_ROWS)
    column_of, codes = model.columns.encode(features).column_of, np.zeros(len(numbers), np.int32)
    list(FieldWatcher().observe(features, column_of, numbers, numbers, numbers, numbers, model.options))
    Quality(len(codes)).observe(codes, np.ones((len(codes), 1), np.float32), codes, codes, codes, ["even"])
    model.score(features)


def _take_rows(task: Task, rows: int) -> None:
    task.step(_batch(rows, task.model.options))
    task.summary()


def _batch(rows: int, options: RecordOptions) -> MergedBatch:
    numbers = np.arange(rows)
    keys = pa.array(numbers).cast(pa.string()).cast(pa.binary())
    parity = pa.array(["even", "odd"]).take(numbers % 2)
    table = pa.record_batch({"a": numbers % 6.0, "b": parity})
    features = features_from_arrow(table, keys, numbers, numbers, options)
    labels = labels_from_arrow(parity, keys, numbers, numbers)
    order = np.arange(2 * rows) % 2 == 1
    return MergedBatch(SideRecords(features, numbers), SideRecords(labels, numbers), order)

"""Loads or compiles the kernels that a task needs, so that its first real step is not the slow one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from goowe.model.model import Model
from goowe.records.decode import features_from_arrow, labels_from_arrow
from goowe.task.inputs import MergedBatch, SideRecords
from goowe.task.settings import TaskSettings
from goowe.task.task import Task

_ROWS = 1200  # Past the default chunk and the first report of quality.


def warm_up(learner: str, settings: Mapping[str, Any]) -> None:
    numbers = np.arange(_ROWS)
    keys = pa.array(numbers).cast(pa.string()).cast(pa.binary())
    parity = pa.array(numbers % 2).cast(pa.string())
    features = features_from_arrow(pa.record_batch({"a": numbers % 7.0, "b": parity}), keys, numbers, numbers)
    labels = labels_from_arrow(parity, keys, numbers, numbers)
    task = Task(Model(learner, settings), TaskSettings(), {})
    task.step(
        MergedBatch(
            SideRecords(features, numbers), SideRecords(labels, numbers), np.arange(2 * _ROWS) % 2 == 1
        )
    )
    task.summary()

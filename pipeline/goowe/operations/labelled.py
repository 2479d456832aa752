"""Which class each row of a pipeline's inputs was given: its join taken again, without the learning."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.checkpoints.origins import decoders, origins
from goowe.checkpoints.store import Position
from goowe.kafka.ranges import read_range
from goowe.kafka.settings import Cluster
from goowe.model.model import Model
from goowe.records.framing import SchemaLookup
from goowe.task.inputs import MergedBatch, SideRecords
from goowe.task.join import pairing
from goowe.task.join.join import Join
from goowe.task.merge import Merger, Side
from goowe.task.settings import TaskSettings

_STEP_SIZE = 4096
_OFFSET_BITS = 48


class JoinConfig(NamedTuple):
    """How a pipeline reads and joins its inputs."""

    model: Model
    settings: TaskSettings
    inputs: tuple[str, ...]
    repartitioned: bool


class Labelled(NamedTuple):
    """Rows by their place in the user's feature topic, with codes into `names`."""

    partitions: NDArray[np.int64]
    offsets: NDArray[np.int64]
    codes: NDArray[np.int16]
    names: list[str]


def labelled_rows(
    cluster: Cluster,
    schemas: SchemaLookup,
    config: JoinConfig,
    partition: int,
    span: tuple[Position, Position],
    not_before: int,
) -> Iterator[Labelled]:
    """One task's rows in the order of learning, but for those whose Kafka timestamp is too early."""
    join, (start, _) = Join({}), span
    # Where old labels have been deleted, the rows before the first that is left would all seem to have none.
    unsure = bool(config.settings.default_label and start[1])
    for step in _steps(cluster, schemas, config, partition, span):
        features = step.features
        x, _, faults = config.model.columns.encode(features.decoded)
        good = np.delete(np.arange(len(x)), list(faults))
        rows = join.row_entries(features, x[good], good, 0)
        rows["serial"] = _places(features, partition, config.repartitioned)
        if features.raw is not None:
            rows["serial"][features.raw.times < not_before] = -1
        if unsure:
            rows["serial"][: np.argmax(step.order) if len(step.labels) else None] = -1
            unsure = not len(step.labels)
        events, _ = join.pair(config.settings, rows, join.label_entries(step.labels), step.order)
        learned = events[(events["kind"] == pairing.LEARN) & (events["serial"] >= 0)]
        partitions, offsets = np.divmod(learned["serial"], 1 << _OFFSET_BITS)
        yield Labelled(partitions, offsets, learned["label"], join.label_names)


def _places(features: SideRecords, partition: int, repartitioned: bool) -> NDArray[np.int64]:
    if not repartitioned or features.raw is None:
        return features.offsets + (partition << _OFFSET_BITS)
    origin = origins(features.raw.headers)
    return origin["offset"] + (origin["partition"].astype(np.int64) << _OFFSET_BITS)


def _steps(
    cluster: Cluster,
    schemas: SchemaLookup,
    config: JoinConfig,
    partition: int,
    span: tuple[Position, Position],
) -> Iterator[MergedBatch]:
    starts, ends = span
    sides = list(map(Side, decoders(config.model.options, schemas, config.repartitioned), starts))
    readers = [
        read_range(cluster, topic, partition, start, end)
        for topic, start, end in zip(config.inputs, starts, ends, strict=True)
    ]
    merger, held = Merger(*sides), [0, 0]
    while True:
        for index, (side, end) in enumerate(zip(sides, ends, strict=True)):
            side.end = side.trusted_until = end
            while held[index] < _STEP_SIZE and side.position < end:
                if (raw := next(readers[index], None)) is None:
                    side.position = end
                else:
                    side.add(raw, int(raw.offsets[-1]) + 1)
                    held[index] += len(raw)
        step = merger.next_step(_STEP_SIZE)
        if not len(step.order):
            return
        held = [held[0] - len(step.features), held[1] - len(step.labels)]
        yield step

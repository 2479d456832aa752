"""Which class each row of a pipeline's inputs was given: its join taken again, without the learning."""

from array import array
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from goowe.checkpoints.layout import Layout
from goowe.checkpoints.merged import merged_steps
from goowe.checkpoints.origins import origins
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Partition
from goowe.model.model import Model
from goowe.records.framing import SchemaLookup
from goowe.task.inputs import SideRecords
from goowe.task.join.join import Join
from goowe.task.settings import TaskSettings

_OFFSET_BITS = 48


class JoinConfig(NamedTuple):
    """How a pipeline reads and joins its inputs."""

    model: Model
    settings: TaskSettings
    layout: Layout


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
    starts: Mapping[Partition, int],
    ends: Mapping[Partition, int],
    not_before: int,
) -> Iterator[Labelled]:
    """One task's rows in the order of learning, but for those whose Kafka timestamp is too early."""
    join, places, names = Join({}), array("q"), dict[str, int]()  # `places` is by serial.
    # Where old labels have been deleted, the rows before the first that is left would all seem to have none.
    unsure = bool(config.settings.default_label and any(config.layout.position(starts)[1]))
    for step in merged_steps(cluster, config.model.options, schemas, config.layout, starts, ends):
        features = step.features
        found = _places(features, config.layout.copied)
        if features.raw is not None:
            found[features.raw.times < not_before] = -1
        if unsure:
            found[: np.argmax(step.order) if len(step.labels) else None] = -1
            unsure = not len(step.labels)
        good, lessons = join.learned_classes(config.settings, step, len(places))
        places.frombytes(found[good].tobytes())
        pairs = [(places[serial], names.setdefault(name, len(names))) for serial, name in lessons]
        learned = np.array(pairs, np.int64).reshape(-1, 2)
        place, codes = learned[learned[:, 0] >= 0].T
        partitions, offsets = np.divmod(place, 1 << _OFFSET_BITS)
        yield Labelled(partitions, offsets, codes.astype(np.int16), list(names))


def _places(features: SideRecords, copied: bool) -> NDArray[np.int64]:
    assert features.raw is not None
    if not copied:
        return features.offsets + (features.raw.partitions.astype(np.int64) << _OFFSET_BITS)
    origin = origins(features.raw.headers)
    return origin["offset"] + (origin["partition"].astype(np.int64) << _OFFSET_BITS)

"""Where an exported model stood in its inputs, so that a warm start on them learns nothing twice."""

from collections.abc import Iterable
from pathlib import Path

from confluent_kafka.admin import AdminClient

from goowe.checkpoints.origins import origins
from goowe.checkpoints.state import TaskState
from goowe.kafka.groups import topic_ids
from goowe.kafka.ranges import read_range
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Partition, partition_counts, start_offsets
from goowe.storage.archive import Arrays, from_json_array, json_array
from goowe.storage.formats import MODEL

_REACH = 100_000  # Offsets of a copy that are searched for the last record of each source partition.


def source_offsets(state: TaskState, cluster: Cluster, admin: AdminClient) -> dict[Partition, int]:
    """The next offsets that a task would take from the user's topics."""
    if not state.layout.copied:
        return state.offsets
    found: dict[Partition, int] = {}
    for source, (place, end) in zip(state.layout.sources, state.offsets.items(), strict=True):
        found |= last_origins(cluster, admin, source, place, end)
    return found


def last_origins(
    cluster: Cluster, admin: AdminClient, source: str, copy: Partition, end: int
) -> dict[Partition, int]:
    """For each partition of `source`, the offset after its last record that lies below `end` in a copy."""
    found: dict[Partition, int] = {}
    first, count = start_offsets(admin, [copy])[copy], partition_counts(admin, [source]).get(source, 0)
    while end > first and len(found) < count:
        start, piece = max(first, end - _REACH), dict[Partition, int]()
        for raw in read_range(cluster, *copy, start, end):
            piece |= {(source, partition): at + 1 for partition, at, _ in origins(raw.headers).tolist()}
        found, end = piece | found, start
    return found


def export_arrays(state: TaskState, cluster: Cluster, admin: AdminClient) -> Arrays:
    """To be saved with the model."""
    sources = partition_counts(admin, state.layout.sources)
    ids = topic_ids(admin, sources) if state.layout.copied else state.topic_ids
    offsets = source_offsets(state, cluster, admin)
    return {
        "place": json_array([[ids[topic], p, at] for (topic, p), at in offsets.items() if topic in ids]),
        "version": json_array({"family": state.task.control.family}),
    }


def exported_offsets(path: Path, admin: AdminClient, topics: Iterable[str]) -> dict[Partition, int]:
    """Empty unless the model was exported from a pipeline that read these very topics."""
    if (place := MODEL.read(path.read_bytes()).get("place")) is None:
        return {}
    names = {id: topic for topic, id in topic_ids(admin, topics).items()}
    return {(names[id], partition): at for id, partition, at in from_json_array(place) if id in names}

"""Brings a task back from its snapshot and journal."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

from confluent_kafka.admin import AdminClient

from goowe.checkpoints.origins import decoders
from goowe.checkpoints.store import Checkpoint, Checkpoints, Entry, Position
from goowe.errors import GooweError
from goowe.kafka.groups import topic_ids
from goowe.kafka.ranges import read_range
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import end_offsets, start_offsets
from goowe.records.framing import SchemaLookup
from goowe.records.raw import RawRecords
from goowe.storage.archive import from_json_array, json_array
from goowe.storage.envelope import UnreadableError
from goowe.storage.formats import SNAPSHOT
from goowe.task.inputs import MergedBatch, SideRecords
from goowe.task.join.segments import SegmentTable
from goowe.task.merge import NO_RECORDS
from goowe.task.task import Snapshot, Task, segments_of

log = logging.getLogger(__name__)

START_AGAIN = (
    "To go on from what is there, save the model with `goowe export --at-snapshot`, and start workers "
    "from it with --warm-start under another --name."
)


@dataclass
class Life:
    """A task, with where it stands in its inputs and where its stored state begins."""

    task: Task
    partition: int
    inputs: dict[str, str]  # The feature and the label topic, each with its id.
    repartitioned: bool
    position: Position
    snapshot_offset: int = 0
    segment_offsets: dict[str, int] = field(default_factory=dict)

    def pack(self, snapshot: Snapshot) -> bytes:
        place = {
            "inputs": list(self.inputs.items()),
            "repartitioned": self.repartitioned,
            "at": self.position,
        }
        return SNAPSHOT.write(snapshot.arrays | {"place": json_array(place)})


def restore(store: Checkpoints, checkpoint: Checkpoint, partition: int, table: SegmentTable) -> Life:
    """The task as it was at its snapshot."""
    arrays = SNAPSHOT.read(checkpoint.snapshot.sealed)
    offsets = {}
    for stored, segment in store.segments(segments_of(arrays)):
        table[stored.name], offsets[stored.name] = segment, stored.offset
    task, place = Task.restore(arrays, table), from_json_array(arrays["place"])
    inputs, position = dict(place["inputs"]), tuple(place["at"])
    return Life(
        task, partition, inputs, place["repartitioned"], position, checkpoint.snapshot.offset, offsets
    )


def rerun(
    life: Life, journal: list[Entry], cluster: Cluster, admin: AdminClient, schemas: SchemaLookup
) -> int:
    """Take the journalled steps again, with the outputs thrown away. Returns how many outputs differed."""
    end = journal[-1].end if journal else life.position
    _check_inputs(life, admin, end)
    readers = [
        _Rereader(read_range(cluster, topic, life.partition, start, stop))
        for topic, start, stop in zip(life.inputs, life.position, end, strict=True)
    ]
    decode = decoders(life.task.model.options, schemas, life.repartitioned)
    differing = 0
    for entry in journal:
        if entry.start != life.position:
            raise UnreadableError("is damaged: its journal has a gap")
        raws = [reader.take_below(offset) for reader, offset in zip(readers, entry.end, strict=True)]
        labels = int(entry.order.sum())
        if [len(raw) for raw in raws] != [len(entry.order) - labels, labels]:
            raise GooweError(
                f"Records of {' or '.join(life.inputs)} [{life.partition}] that were learned after the last "
                "snapshot have since been compacted away, so the model cannot be rebuilt exactly. "
                + START_AGAIN
            )
        if len(entry.order):
            features, labelled = (
                SideRecords(read(raw), raw.offsets, raw) for read, raw in zip(decode, raws, strict=True)
            )
            differing += life.task.step(MergedBatch(features, labelled, entry.order)).digest != entry.digest
        if life.task.join.counts != entry.summary["join"]:
            raise GooweError(
                f"The records of {' and '.join(life.inputs)} [{life.partition}] do not read as they did when "
                "they were committed. Give the same --registry as then. Nothing was overwritten."
            )
        life.position = entry.end
    if differing:
        log.warning(
            "Partition %d: %d of %d journalled steps gave other probabilities than before. The counts are "
            "exact, but this build or kind of CPU rounds differently.",
            *(life.partition, differing, len(journal)),
        )
    return differing


class _Rereader:
    def __init__(self, batches: Iterable[RawRecords]) -> None:
        self._batches = iter(batches)
        self._rest = NO_RECORDS

    def take_below(self, offset: int) -> RawRecords:
        parts = [self._rest]
        while not len(parts[-1]) or parts[-1].offsets[-1] < offset - 1:
            if (batch := next(self._batches, None)) is None:
                break
            parts.append(batch)
        cut = int(parts[-1].offsets.searchsorted(offset))
        parts[-1], self._rest = parts[-1][:cut], parts[-1][cut:]
        return RawRecords.concatenate(parts)


def records_gone(topic: str, partition: int, offset: int) -> GooweError:
    return GooweError(
        f"The checkpoint goes on from offset {offset} of {topic} [{partition}], which Kafka no longer has: "
        f"the records were deleted, probably by retention. Lengthen the topic's retention. {START_AGAIN}"
    )


def _check_inputs(life: Life, admin: AdminClient, end: Position) -> None:
    ids = topic_ids(admin, life.inputs)
    for topic, known in life.inputs.items():
        if ids.get(topic) != known:
            raise GooweError(
                f"{topic} was deleted or replaced after the checkpoint was written. {START_AGAIN}"
            )
    places = [(topic, life.partition) for topic in life.inputs]
    starts, ends = start_offsets(admin, places), end_offsets(admin, places, committed=False)
    for place, first, last in zip(places, life.position, end, strict=True):
        if first < starts[place] or last > ends[place]:
            raise records_gone(*place, first)

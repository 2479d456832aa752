"""Brings a task back from its snapshot and journal, or starts its first life."""

import logging
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from confluent_kafka.admin import AdminClient

from goowe.errors import GooweError
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import end_offsets, start_offsets
from goowe.learners import DEFAULT_LEARNER, create_learner
from goowe.records.framing import SchemaLookup
from goowe.records.raw import RawRecords
from goowe.task.archive import UnreadableError, from_json_array, json_array, pack, unpack
from goowe.task.inputs import Inputs, Step
from goowe.task.merge import NO_RECORDS
from goowe.task.model import Model
from goowe.task.segments import Table
from goowe.task.settings import TaskSettings
from goowe.task.task import Snapshot, Task, segments_of
from goowe.worker.checkpoints import Checkpoint, Checkpoints, Entry, Position
from goowe.worker.groups import committed_offsets, topic_ids
from goowe.worker.options import WorkerOptions
from goowe.worker.origins import decoders
from goowe.worker.reading import read_range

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
        return pack(snapshot.arrays | {"place": json_array(place)})


def restore(store: Checkpoints, checkpoint: Checkpoint, partition: int, table: Table) -> Life:
    """The task as it was at its snapshot."""
    arrays = unpack(checkpoint.snapshot.sealed)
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
                Inputs(read(raw), raw.offsets, raw) for read, raw in zip(decode, raws, strict=True)
            )
            differing += life.task.step(Step(features, labelled, entry.order)).digest != entry.digest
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


def new_model(options: WorkerOptions) -> Model:
    if options.warm_start is None:
        return Model(options.learner or DEFAULT_LEARNER, options.learner_settings, options.records)
    model = Model.load(options.warm_start, options.records)
    check_learner(model, options, f"The model {options.warm_start}")
    return model


def check_learner(model: Model, options: WorkerOptions, source: str) -> None:
    """Stop if the command line asks for another learner than the stored one."""
    way_out = "Leave out --learner and --set to go on with it, or start afresh under another --name."
    if options.learner not in (None, model.name):
        raise GooweError(f"{source} is of the learner {model.name}, not {options.learner}. {way_out}")
    asked, stored = create_learner(model.name, options.learner_settings).settings, model.learner.settings
    for name in options.learner_settings:
        if asked[name] != stored[name]:
            raise GooweError(f"{source} has the setting {name}={stored[name]}, not {asked[name]}. {way_out}")


def check_options(life: Life, options: WorkerOptions) -> None:
    source = f"The checkpoint of partition {life.partition}"
    check_learner(life.task.model, options, source)
    way_out = "Give the same options as before, or start afresh with `goowe reset` or another --name."
    if tuple(life.inputs) != options.inputs:
        raise GooweError(
            f"{source} reads {' and '.join(life.inputs)}, not {' and '.join(options.inputs)}. {way_out}"
        )
    for name, stored in asdict(life.task.model.options).items():
        if stored != getattr(options.records, name):
            option = "--" + name.replace("_", "-")
            raise GooweError(
                f"{source} was made {f'with {option} {stored}' if stored else f'without {option}'}. {way_out}"
            )


def first_life(options: WorkerOptions, admin: AdminClient, partition: int, table: Table) -> Life:
    places = [(topic, partition) for topic in options.inputs]
    if committed_offsets(options.cluster, options.cluster.name, places):
        raise GooweError(
            f"The consumer group {options.cluster.name} has read partition {partition}, but there is no "
            "checkpoint of it, and to start again would repeat predictions. Use `goowe reset` or "
            "another --name."
        )
    latest = options.start == "latest" and not options.repartition
    offsets = end_offsets(admin, places, committed=True) if latest else start_offsets(admin, places)
    task = Task(new_model(options), TaskSettings(**options.task_settings), table)
    position = (offsets[places[0]], offsets[places[1]])
    return Life(task, partition, topic_ids(admin, options.inputs), bool(options.repartition), position)

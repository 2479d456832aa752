"""A task together with its place in Kafka: what a snapshot holds."""

from dataclasses import dataclass, field
from typing import Any

from goowe.checkpoints.layout import Layout, Position
from goowe.checkpoints.origins import origins
from goowe.checkpoints.store import Checkpoints, Stored
from goowe.kafka.topics import Partition
from goowe.model.model import Model
from goowe.storage.archive import Arrays, from_json_array, json_array
from goowe.storage.formats import SNAPSHOT
from goowe.task.control import Control
from goowe.task.inputs import LABELS, DeadLetter, MergedBatch, Output
from goowe.task.join.segments import SegmentTable
from goowe.task.settings import TaskSettings
from goowe.task.task import Task, segments_of


@dataclass
class TaskState:
    task: Task
    layout: Layout
    number: int  # Of the model, and of its partition of the state topics.
    topic_ids: dict[str, str]  # Of the two topics that it reads.
    position: Position
    snapshot_offset: int = 0
    segment_offsets: dict[str, int] = field(
        default_factory=dict
    )  # Each saved segment lies at or after its own.
    # Labels that wait, although an earlier release has already made them dead letters.
    dead_labels: set[tuple[int, int]] = field(default_factory=set)
    last_summary: dict[str, Any] = field(default_factory=dict)  # Of the latest journal entry taken again.

    @property
    def offsets(self) -> dict[Partition, int]:
        return self.layout.offsets(self.number, self.position)

    def step(self, step: MergedBatch, version: int = 2) -> Output:
        output = self.task.step(step, version)
        if self.dead_labels:
            output.dead_letters[:] = filter(self._is_unreported, output.dead_letters)
        return output

    def _is_unreported(self, letter: DeadLetter) -> bool:
        if letter.side != LABELS or (source := self.source_of(letter)) not in self.dead_labels:
            return True
        self.dead_labels.remove(source)
        return False

    def source_of(self, letter: DeadLetter) -> tuple[int, int]:
        """A dead letter's partition and offset in the user's topic."""
        if self.layout.copied:
            return origins([letter.headers])[0].tolist()[:2]
        return self.number if letter.partition < 0 else letter.partition, letter.offset

    def summary(self, snapshot_time: float, trim_error: str | None = None) -> dict[str, Any]:
        """How things stand, for a journal entry."""
        return self.task.summary().to_record() | {
            "inputs": list(self.layout.inputs),
            "sources": list(self.layout.sources),
            "models_by": self.layout.by,
            "snapshot_time": snapshot_time,
            "trim_error": trim_error,
        }

    def pack(self, arrays: Arrays) -> bytes:
        """A snapshot, given the task's arrays."""
        place = {
            "topic_ids": list(self.topic_ids.items()),
            "position": self.position,
            "segment_offsets": self.segment_offsets,
            "dead_labels": sorted(self.dead_labels),
        }
        return SNAPSHOT.write(arrays | {"place": json_array(place)})

    @classmethod
    def placed(cls, task: Task, arrays: Arrays, layout: Layout, number: int, offset: int) -> TaskState:
        """The task, at the place that a snapshot's arrays give."""
        place = from_json_array(arrays["place"])
        where = dict(place["topic_ids"]), tuple(place["position"]), offset, place["segment_offsets"]
        return cls(task, layout, number, *where, set(map(tuple, place["dead_labels"])))


def restore(
    store: Checkpoints,
    snapshot: Stored,
    layout: Layout,
    table: SegmentTable,
    saved: frozenset[str] = frozenset(),
) -> TaskState:
    """The task as it was at a snapshot. The table's segments that are named in `saved` are not read again."""
    arrays = SNAPSHOT.read(snapshot.sealed)
    names, offsets = segments_of(arrays), from_json_array(arrays["place"])["segment_offsets"]
    for name in table.keys() - (names & saved):
        del table[name]
    missing = names - table.keys()
    for stored, segment in store.segments({name: offsets.get(name, 0) for name in missing}):
        table[stored.name], offsets[stored.name] = segment, stored.offset
    state = TaskState.placed(Task.restore(arrays, table), arrays, layout, store.number, snapshot.offset)
    state.segment_offsets = offsets
    return state


def restore_without_pending(snapshot: Stored, layout: Layout, number: int, table: SegmentTable) -> TaskState:
    """The model and the settings alone, for a snapshot whose segments are lost."""
    arrays = SNAPSHOT.read(snapshot.sealed)
    table.clear()
    task = Task(Model.from_arrays(arrays), TaskSettings(**from_json_array(arrays["settings"])), table)
    task.control = Control(**from_json_array(arrays["control"]))
    state = TaskState.placed(task, arrays, layout, number, snapshot.offset)
    state.segment_offsets = {}
    return state

"""Takes journalled steps again from the inputs, with their outputs thrown away."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from confluent_kafka.admin import AdminClient

from goowe.checkpoints.layout import Position
from goowe.checkpoints.origins import decoders
from goowe.checkpoints.state import TaskState
from goowe.checkpoints.store import Entry, skip_command
from goowe.checkpoints.upgrade import CommittedLetters
from goowe.errors import GooweError
from goowe.kafka.groups import topic_ids
from goowe.kafka.ranges import BufferedReader
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Partition, end_offsets, start_offsets
from goowe.records.blobs import Blobs
from goowe.records.framing import SchemaLookup
from goowe.records.raw import RawRecords
from goowe.storage.envelope import UnreadableError
from goowe.task.inputs import MergedBatch, SideRecords

_REFUSED_THEN = "The record could not be read when it came."


class InputsLost(GooweError):
    """The inputs no longer hold what a checkpoint needs. `goowe skip` gets past this."""

    def __init__(self, cluster: Cluster, cause: str) -> None:
        super().__init__(
            f"{cause} Nothing was overwritten. {skip_command(cluster)} says what is lost, and goes on from "
            "what is there with the model and its pending rows."
        )
        self.cause = cause


def records_gone(cluster: Cluster, topic: str, partition: int, offset: int) -> InputsLost:
    return InputsLost(
        cluster,
        f"The pipeline goes on from offset {offset} of {topic} [{partition}], which Kafka no longer has: the "
        "records were deleted, probably by retention.",
    )


def check_inputs(state: TaskState, cluster: Cluster, admin: AdminClient, end: Position) -> None:
    """Stop unless the inputs still reach from where the task stands up to `end`."""
    ids = topic_ids(admin, state.topic_ids)
    for topic, known in state.topic_ids.items():
        if ids.get(topic) != known:
            raise InputsLost(cluster, f"{topic} was deleted or replaced after the checkpoint was written.")
    firsts, lasts = state.offsets, state.layout.offsets(state.number, end)
    starts, ends = start_offsets(admin, lasts), end_offsets(admin, lasts, committed=False)
    for place, last in lasts.items():
        if firsts.get(place, 0) < starts[place] or last > ends[place]:
            raise records_gone(cluster, *place, firsts.get(place, 0))


class _WatchedLookup:
    """Notes whether a schema was asked for and not found."""

    def __init__(self, schemas: SchemaLookup) -> None:
        self._schemas, self.failed = schemas, False

    def __getattr__(self, method: str) -> Any:
        def look_up(*arguments: Any, **options: Any) -> Any:
            schema = getattr(self._schemas, method)(*arguments, **options)
            self.failed |= schema is None
            return schema

        return look_up


class Rerun:
    """Leads a task through journal entries, each of which starts where it stands. It needs `close`."""

    def __init__(
        self,
        state: TaskState,
        cluster: Cluster,
        schemas: SchemaLookup,
        letters: CommittedLetters | None = None,
    ) -> None:
        """`letters` are needed for migrated entries."""
        self.state = state
        self.differing = 0  # Steps that gave other outputs than before.
        self._cluster, self._letters = cluster, letters
        self._lookup: Any = _WatchedLookup(schemas)
        self._decode = decoders(state.task.model.options, self._lookup, state.layout.copied)
        self._reader: BufferedReader | None = None

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
            self._reader = None

    def take(self, entry: Entry) -> None:
        state = self.state
        if entry.start != state.position:
            raise UnreadableError("is damaged: its journal has a gap")
        if len(entry.order):
            self._step(entry, self._records(entry))
        state.position = entry.end

    def _step(self, entry: Entry, raws: list[RawRecords]) -> None:
        state, letters = self.state, self._letters if entry.migrated else None
        if letters:
            refused = [letters.refused(side, raw) for side, raw in enumerate(raws)]
        else:
            refused = [np.flatnonzero(bits).tolist() for bits in np.split(entry.unread, [len(raws[0])])]
        features, labels = (self._read(side, raws[side], refused[side], entry.migrated) for side in (0, 1))
        output = state.step(MergedBatch(features, labels, entry.order), 1 if entry.migrated else 2)
        if letters:
            letters.note(output.dead_letters)
            return
        self.differing += output.digest != entry.digest
        if state.task.join.counts != entry.summary["join"]:
            side = int(not len(features))
            raise self._misread(side, raws[side], 0, "The records from there on are joined in another way.")

    def _read(self, side: int, raw: RawRecords, refused: list[int], migrated: bool) -> SideRecords:
        """The records, with those refused that were refused when the step was committed, and no others."""
        self._lookup.failed = False
        decoded = self._decode[side](raw)
        if (
            readable_now := set(refused) - decoded.faults.keys()
        ):  # As when their schema has been registered since.
            tombstones = [None if place in readable_now else value for place, value in enumerate(raw.values)]
            decoded = self._decode[side](replace(raw, values=Blobs.of(tombstones)))
            decoded = replace(decoded, faults=decoded.faults | dict.fromkeys(readable_now, _REFUSED_THEN))
        # What only this release refuses is left unlearned, unless a schema is missing.
        if (unread := decoded.faults.keys() - set(refused)) and (self._lookup.failed or not migrated):
            raise self._misread(side, raw, min(unread), decoded.faults[min(unread)])
        return SideRecords(decoded, raw.offsets, raw)

    def _misread(self, side: int, raw: RawRecords, place: int, cause: str) -> InputsLost:
        where = f"offset {raw.offsets[place]} of {self.state.layout.inputs[side]} [{raw.partitions[place]}]"
        same = (
            "the same --registry as then" if self._cluster.registry else "the --registry that they had then"
        )
        advice = f" Give the workers {same}, and nothing is lost." if self._lookup.failed else ""
        return InputsLost(
            self._cluster,
            f"The record at {where} does not read as it did when it was committed. "
            f"{cause.rstrip('.')}.{advice}",
        )

    def _records(self, entry: Entry) -> list[RawRecords]:
        """Each side's, in the order of the step."""
        state = self.state
        starts, ends = state.offsets, state.layout.offsets(state.number, entry.end)
        moved = {place: end for place, end in ends.items() if end > starts.get(place, 0)}
        reader = self._reader = self._reader or BufferedReader(self._cluster, {})
        reader.assign({place: starts.get(place, 0) for place in ends.keys() - reader.positions.keys()})
        reader.fetch_to(moved)
        rows = len(entry.order) - int(entry.order.sum())
        wanted = entry.partitions if len(entry.partitions) else np.full(len(entry.order), state.number)
        raws = []
        for topic, partitions in zip(state.layout.inputs, np.split(wanted, [rows]), strict=True):
            parts = {place: reader.take(place, end) for place, end in moved.items() if place[0] == topic}
            raw, by_partition = (
                RawRecords.concatenate(list(parts.values())),
                partitions.argsort(kind="stable"),
            )
            if not np.array_equal(raw.partitions, partitions[by_partition]):
                raise self._compacted(parts, partitions, starts)
            places = np.empty_like(by_partition)
            places[by_partition] = np.arange(len(places))
            raws.append(raw.take(places))
        return raws

    def _compacted(
        self, parts: Mapping[Partition, RawRecords], partitions: Any, starts: Mapping[Partition, int]
    ) -> InputsLost:
        place = next(place for place, raw in parts.items() if len(raw) != (partitions == place[1]).sum())
        return InputsLost(
            self._cluster,
            f"Records of {place[0]} [{place[1]}] from offset {starts.get(place, 0)} on, which came after the "
            "last snapshot, have since been compacted away, so the model cannot be rebuilt exactly.",
        )

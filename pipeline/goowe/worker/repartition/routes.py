"""Chooses the model of each record that is copied."""

from typing import Any

import numpy as np
import pyarrow.compute as pc
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec
from numpy.typing import NDArray

from goowe.checkpoints.layout import Layout
from goowe.checkpoints.origins import decoders
from goowe.kafka.partitioner import murmur2_partitions
from goowe.kafka.ranges import read_range
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Partition, start_offsets
from goowe.records.decode import Decoder
from goowe.records.framing import SchemaLookup
from goowe.records.options import RecordOptions
from goowe.task.inputs import FEATURES, LABELS, MergedBatch, SideRecords
from goowe.task.settings import TaskSettings

Models = NDArray[np.int64]


def by_key(records: SideRecords, models: int) -> Models:
    return murmur2_partitions(records.decoded.keys, models)


class FieldRoutes:
    """A row goes by its field. A label goes where its row went, so it need not have the field.

    A label without the field that comes before its row goes by its key, and the row then follows it.
    """

    def __init__(
        self, layout: Layout, options: RecordOptions, settings: TaskSettings, schemas: SchemaLookup
    ) -> None:
        self._layout, self._options, self._schemas = layout, options, schemas
        self._window, self._most = settings.join_window, settings.max_pending * layout.models
        self._read_field = Decoder(RecordOptions(key_field=layout.by), schemas).features
        # By the hash of a key, its model, or the complement of that while only its label has come.
        self._recent: dict[int, int] = {}
        self._older: dict[int, int] = {}
        self._turned_at: int | None = None

    def route(self, step: MergedBatch) -> tuple[Models, Models]:
        chosen = [self._by_field(side) for side in (step.features, step.labels)]
        keys = [iter(side.decoded.keys.to_pylist()) for side in (step.features, step.labels)]
        own, routed = [iter(each.tolist()) for each in chosen], (list[int](), list[int]())
        for side in step.order.tolist():
            model, key = next(own[side]), next(keys[side])
            routed[side].append(self._follow(hash(key), side, model) if key else model)
        times = np.concatenate([step.features.decoded.times, step.labels.decoded.times])
        self._forget(int(np.median(times)))
        return np.array(routed[FEATURES], np.int64), np.array(routed[LABELS], np.int64)

    def _by_field(self, records: SideRecords) -> Models:
        assert records.raw is not None
        values = self._read_field(records.raw).keys.fill_null(b"")
        present = np.asarray(pc.binary_length(values)) > 0
        models = self._layout.models
        return np.where(present, murmur2_partitions(values, models), by_key(records, models))

    def _follow(self, key: int, side: int, own: int) -> int:
        known = self._recent.get(key, self._older.get(key))
        if side == LABELS:
            if known is None:
                self._recent[key] = ~own
            return own if known is None else max(known, ~known)
        model = self._recent[key] = own if known is None or known >= 0 else ~known
        return model

    def _forget(self, now: int) -> None:
        """A key is kept for between one and two join windows."""
        self._turned_at = now if self._turned_at is None else min(self._turned_at, now)
        if now - self._turned_at > self._window or len(self._recent) > self._most:
            self._recent, self._older, self._turned_at = {}, self._recent, now

    def recall(self, cluster: Cluster, admin: AdminClient, ends: dict[Partition, int]) -> None:
        """Learn from the copies, which end at `ends`, where the last window's keys went."""
        decode = decoders(self._options, self._schemas, copied=True)
        starts = _offsets_within(admin, ends, 2 * self._window)
        for side in (LABELS, FEATURES):  # Where a key has both, the row counts.
            for place in (place for place in ends if place[0] == self._layout.inputs[side]):
                for raw in read_range(cluster, *place, starts[place], ends[place]):
                    keys = map(hash, decode[side](raw).keys.to_pylist())
                    self._recent |= dict.fromkeys(keys, ~place[1] if side == LABELS else place[1])


def _offsets_within(admin: AdminClient, ends: dict[Partition, int], span: int) -> dict[Partition, int]:
    """Where the records start that are stamped at most `span` before the latest."""

    def ask(which: OffsetSpec) -> dict[Partition, Any]:
        answers = admin.list_offsets({TopicPartition(*place): which for place in ends}, request_timeout=10)
        return {(key.topic, key.partition): answer.result() for key, answer in answers.items()}

    latest = max(answer.timestamp for answer in ask(OffsetSpec.max_timestamp()).values())
    found, starts = ask(OffsetSpec.for_timestamp(max(0, latest - span))), start_offsets(admin, ends)
    return {place: max(starts[place], found[place].offset) for place in ends}

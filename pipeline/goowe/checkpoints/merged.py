"""Reads a model's partitions in merged order, outside the workers' group."""

import time
from collections.abc import Callable, Iterator, Mapping

from confluent_kafka.admin import AdminClient

from goowe.checkpoints.layout import Layout, Position
from goowe.checkpoints.origins import new_merger
from goowe.kafka.ranges import BufferedReader
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import Partition, end_offsets
from goowe.records.framing import SchemaLookup
from goowe.records.options import RecordOptions
from goowe.records.raw import RawRecords
from goowe.task.inputs import MergedBatch
from goowe.task.merge import UNKNOWN_END, Merger

STEP_SECONDS = 0.05  # A replay's next step is waited for this long, before the broker is asked about it.
_SLOW_SECONDS = 3
_SIZE = 8192


def position_of(merger: Merger) -> Position:
    features, labels = merger.sides
    return features.next_offsets, labels.next_offsets


class Waits:
    """Ends those waits of a merge that are in vain. The merge itself has no clock."""

    def __init__(
        self,
        merger: Merger,
        layout: Layout,
        number: int,
        admin: Callable[[], AdminClient],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._merger, self._layout, self._number = merger, layout, number
        self._admin, self._clock = admin, clock
        self._since: float | None = None

    def reset(self) -> None:
        self._since = None

    def end_if_vain(self, join_window: int) -> bool:
        """Call it after each empty step. True if the next step may get further."""
        merger, now = self._merger, self._clock()
        waits = merger.waits_for_step or merger.waits_for_records
        self._since = (now if self._since is None else self._since) if waits else None
        if self._since is None or now - self._since < (
            STEP_SECONDS if merger.waits_for_step else _SLOW_SECONDS
        ):
            return False
        self._since = None
        if merger.waits_for_step:
            places = self._layout.offsets(self._number, position_of(merger))
            merger.note_written(self._layout.position(end_offsets(self._admin(), places, committed=False)))
        else:
            # Further than this, a backlog would close the windows of rows whose labels are held up.
            merger.pass_slow_lanes(join_window // 10)
        return True


class MergedReader(BufferedReader):
    def __init__(
        self,
        cluster: Cluster,
        options: RecordOptions,
        schemas: SchemaLookup,
        layout: Layout,
        starts: Mapping[Partition, int],
    ) -> None:
        super().__init__(cluster, starts)
        self.merger = new_merger(options, schemas, layout, layout.position(starts))
        self._places = [sorted(place for place in starts if place[0] == topic) for topic in layout.inputs]
        self._given = dict.fromkeys(starts, 0)  # How many records each lane was last given.

    def next_step(self, ends: Mapping[Partition, int] | None = None) -> MergedBatch:
        """What can be ordered of the records that have been fetched, up to `ends` if they are given."""
        for side, places in zip(self.merger.sides, self._places, strict=True):
            parts, fetched = [], {}
            pending = side.waiting + UNKNOWN_END * (side.lanes["pooled"] < side.lanes["fetched"])
            for lane, (place, waiting) in enumerate(zip(places, pending.tolist(), strict=True)):
                position = min(self.positions[place], ends[place] if ends else UNKNOWN_END)
                if waiting <= max(1, self._given[place] // 2) and position > side.lanes["fetched"][lane]:
                    parts.append(self.take(place, position))
                    self._given[place], fetched[lane] = len(parts[-1]), position
            side.add(RawRecords.concatenate(parts), fetched)
            side.lanes["end"] = [
                ends[place] if ends else self.positions[place] if place in self.at_end else UNKNOWN_END
                for place in places
            ]
        return self.merger.next_step(_SIZE)

    def steps_to(self, ends: Mapping[Partition, int]) -> Iterator[MergedBatch]:
        """All records below `ends`, which have been committed."""
        for side, places in zip(self.merger.sides, self._places, strict=True):
            side.lanes["seen"] = side.lanes["written"] = [ends[place] for place in places]
        while True:
            if len((step := self.next_step(ends)).order):
                yield step
            elif dry := self._dry(ends):
                self.fetch_to(dry)
            else:
                return

    def _dry(self, ends: Mapping[Partition, int]) -> dict[Partition, int]:
        """The lanes that have run out before their ends, each with an offset that is further on."""
        return {
            place: fetched + 1
            for side, places in zip(self.merger.sides, self._places, strict=True)
            for place, fetched, waiting in zip(
                places, side.lanes["fetched"].tolist(), side.waiting, strict=True
            )
            if waiting < 2 and fetched < ends[place]
        }


def merged_steps(
    cluster: Cluster,
    options: RecordOptions,
    schemas: SchemaLookup,
    layout: Layout,
    starts: Mapping[Partition, int],
    ends: Mapping[Partition, int],
) -> Iterator[MergedBatch]:
    with MergedReader(cluster, options, schemas, layout, starts) as reader:
        yield from reader.steps_to(ends)

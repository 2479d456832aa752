"""Holds the re-run of an earlier release's journal to the dead letters that it committed.

This release may read or join those records in another way. What was refused then is refused again, a label
that was given up then is not reported twice, and one that is given up only now is still reported.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np
from confluent_kafka.admin import AdminClient

from goowe.checkpoints.origins import origins
from goowe.checkpoints.state import TaskState
from goowe.checkpoints.store import Entry
from goowe.kafka.ranges import read_range
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import end_offsets, partition_counts, partitions_of
from goowe.records.raw import RawRecords
from goowe.task.inputs import LABELS, DeadLetter

Origin = tuple[int, int, int]  # A record's side, and its partition and offset in the user's topic.


class CommittedLetters:
    def __init__(self, state: TaskState, journal: list[Entry], cluster: Cluster, admin: AdminClient) -> None:
        self._state = state
        first, last = journal[0].summary["join"], journal[-1].summary["join"]  # The first is the snapshot's.
        count = sum(last[name] - first[name] for name in ("rows_refused", "labels_refused"))
        self._unmatched = set(self._read(cluster, admin, count) if count else ())
        self._committed = frozenset(self._unmatched)
        self.unreported: list[DeadLetter] = []  # For the first commit.

    def _read(self, cluster: Cluster, admin: AdminClient, count: int) -> Iterator[Origin]:
        places = partitions_of(partition_counts(admin, [cluster.topic("dead-letters")]))
        # Where the counts agree, a model's letters are the last of its own partition.
        own = len(places) == self._state.layout.models
        ends = end_offsets(admin, [places[self._state.number]] if own else places, committed=True)
        batches = (raw for place, end in ends.items() for raw in read_range(cluster, *place, 0, end))
        for pairs in deque((pairs for raw in batches for pairs in raw.headers), count if own else None):
            about = {name.removeprefix("__goowe.errors."): value or b"" for name, value in pairs}
            side = about["topic"].decode() == self._state.layout.sources[LABELS]
            yield side, int(about["partition"]), int(about["offset"])

    def refused(self, side: int, raw: RawRecords) -> list[int]:
        """The places of the records that became dead letters."""
        partitions, offsets = raw.partitions, raw.offsets
        if self._state.layout.copied:
            partitions, offsets = (origins(raw.headers)[name] for name in ("partition", "offset"))
        sources = zip([side] * len(raw), partitions.tolist(), offsets.tolist(), strict=True)
        return np.flatnonzero([source in self._committed for source in sources]).tolist()

    def note(self, letters: list[DeadLetter]) -> None:
        """Take the dead letters of a re-run step. A row that is only now refused has had its prediction."""
        for letter in letters:
            source = (letter.side, *self._state.source_of(letter))
            self._unmatched.discard(source)
            if letter.side == LABELS and source not in self._committed:
                self.unreported.append(letter)
        self._state.dead_labels = {(at[1], at[2]) for at in self._unmatched if at[0] == LABELS}

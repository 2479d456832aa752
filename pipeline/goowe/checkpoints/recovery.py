"""Brings a task back from its snapshot and journal, and keeps it up with what its owner commits."""

import time
from collections.abc import Iterable
from typing import Self

import numpy as np

from goowe.checkpoints.layout import Layout
from goowe.checkpoints.rerun import Rerun, check_inputs
from goowe.checkpoints.state import TaskState, restore
from goowe.checkpoints.store import Checkpoint, Checkpoints, Entry, Stored, entry_of, is_snapshot
from goowe.checkpoints.upgrade import CommittedLetters
from goowe.errors import GooweError
from goowe.records.framing import SchemaLookup
from goowe.storage.archive import Arrays
from goowe.storage.formats import SNAPSHOT
from goowe.task.inputs import DeadLetter
from goowe.task.join.segments import SegmentTable

_LONG_JOURNAL = 100_000  # Records. To load the snapshot after so many is quicker than to take them again.


class Recovery:
    """`state` is the task as last committed, once `load` and `finish` have run. It needs `close`."""

    def __init__(
        self, store: Checkpoints, layout: Layout, table: SegmentTable, schemas: SchemaLookup
    ) -> None:
        self.store, self.table = store, table
        self.state: TaskState | None = None
        self.steps = 0  # Of the journal, since the snapshot.
        self.seconds = 0.0  # That they took.
        self.migrated = False
        self._layout, self._schemas = layout, schemas
        self._rerun: Rerun | None = None
        self._letters: CommittedLetters | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.close()
        if self._rerun is not None:
            self._rerun.close()

    @property
    def differing(self) -> int:
        """How many steps gave other probabilities than when they were committed."""
        return self._rerun.differing if self._rerun else 0

    @property
    def unreported(self) -> list[DeadLetter]:
        """Dead letters that an earlier release did not make, and which the next commit must hold."""
        return self._letters.unreported if self._letters else []

    def load(self, checkpoint: Checkpoint) -> TaskState:
        """The task at its snapshot."""
        saved = frozenset(self.state.segment_offsets if self.state else ())
        self.state = self._letters = None
        if self._rerun is not None:
            self._rerun.close()
        state = restore(self.store, checkpoint.snapshot, self._layout, self.table, saved)
        if tuple(state.topic_ids) != self._layout.inputs:
            raise GooweError(
                f"The checkpoint of model {state.number} reads {' and '.join(state.topic_ids)}, not "
                f"{' and '.join(self._layout.inputs)}. Give the same options as before, or another --name."
            )
        self.migrated = any(entry.migrated for entry in checkpoint.journal)
        if self.migrated:
            self._letters = CommittedLetters(state, checkpoint.journal, self.store.cluster, self.store.admin)
        self._rerun = Rerun(state, self.store.cluster, self._schemas, self._letters)
        self.state, self.steps, self.seconds = state, 0, 0.0
        return state

    def finish(self, journal: list[Entry]) -> None:
        """Take the journal that follows the loaded snapshot."""
        self.check(journal)
        self.take(journal)

    def take_if_any(self, journal: list[Entry]) -> None:
        """As `finish`, but a journal that has no steps needs no inputs."""
        if any(len(entry.order) for entry in journal):
            self.check(journal)
        self.take(journal)

    def check(self, journal: list[Entry]) -> None:
        assert self.state is not None
        end = journal[-1].end if journal else self.state.position
        check_inputs(self.state, self.store.cluster, self.store.admin, end)

    def take(self, entries: Iterable[Entry]) -> None:
        assert self._rerun is not None
        started = time.thread_time()
        for entry in entries:
            self._rerun.take(entry)
            self._rerun.state.last_summary = entry.summary
            self.steps += entry.start != entry.end
        self.seconds += time.thread_time() - started

    def follow(self) -> None:
        """Take what has been committed since."""
        news = [each if is_snapshot(each) else entry_of(each) for each in self.store.news()]
        snapshots = [place for place, each in enumerate(news) if isinstance(each, Stored)]
        before = news[: max(snapshots, default=0)]
        far_behind = sum(len(each.order) for each in before if isinstance(each, Entry)) > _LONG_JOURNAL
        for each in news[len(before) :] if far_behind else news:
            if isinstance(each, Entry):
                self.take([each])
            elif far_behind or not self._reaches(each):
                self.load(Checkpoint(each, []))

    def _reaches(self, snapshot: Stored) -> bool:
        """Whether taking the steps again has led to this very snapshot. If so, it counts as loaded."""
        assert self.state is not None and self._rerun is not None
        theirs, task = SNAPSHOT.read(snapshot.sealed), self.state.task
        state = TaskState.placed(task, theirs, self._layout, self.store.number, snapshot.offset)
        if (
            self.differing
            or state.position != self.state.position
            or not _same(task.snapshot().arrays, theirs)
        ):
            return False
        self.state = self._rerun.state = state
        self.steps, self.seconds = 0, 0.0
        return True


def _same(ours: Arrays, theirs: Arrays) -> bool:
    return ours.keys() == theirs.keys() - {"place"} and all(
        np.asarray(array).tobytes() == theirs[name].tobytes() for name, array in ours.items()
    )

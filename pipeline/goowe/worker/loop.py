"""The work of one recovered task: merge what has been fetched, step, and commit."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from goowe.checkpoints.controller import Controller
from goowe.checkpoints.layout import Position
from goowe.checkpoints.merged import STEP_SECONDS, Waits, position_of
from goowe.checkpoints.origins import new_merger
from goowe.checkpoints.snapshots import Snapshots, outgoing
from goowe.checkpoints.state import TaskState
from goowe.checkpoints.store import Entry, skip_command
from goowe.errors import GooweError
from goowe.kafka.groups import GroupMetadata
from goowe.kafka.topics import Partition
from goowe.kafka.transactions import Committer, Outgoing, Work
from goowe.model.changes import changeable
from goowe.task.hints import hints
from goowe.task.inputs import DeadLetter, MergedBatch, Output
from goowe.task.summary import Summary
from goowe.worker.alerts import WorkerAlerts, log_alerts
from goowe.worker.context import Context
from goowe.worker.copartition import Placement
from goowe.worker.inbox import Inbox
from goowe.worker.predict.desk import Desk, Wake

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.25
_QUICK_STEP = 1000  # Records. A transaction is not held open for a longer one.


class TaskLoop:
    """With `must_save` a snapshot comes before the first step, and is committed with `unreported`."""

    def __init__(
        self,
        context: Context,
        state: TaskState,
        committer: Committer,
        wake: Wake,
        must_save: bool,
        unreported: Sequence[DeadLetter] = (),
    ) -> None:
        self.state, self.committer = state, committer
        self._context, self._must_save, self._unreported = context, must_save, unreported
        cluster, layout = context.options.cluster, state.layout
        self.snapshots = Snapshots(cluster, context.admin, state, context.batch_bytes, context.retention)
        self._controller = Controller(cluster, context.admin, state, context.batch_bytes)
        self._versions, self._wake = self._controller.versions, wake
        given = changeable(context.options.records, context.options.learner_settings)
        self._must_save |= self._controller.start(given)
        self._open_inbox()
        self.desk = Desk(state, context.schemas, wake)
        self._placement = Placement(layout)
        self._is_new = not state.task.join.counts["rows"]
        self._snapshot_time = time.time()
        self._submitted: dict[Partition, int] = {}
        self._logged: set[str] = set()
        self._alerts = WorkerAlerts(state.task, state.last_summary)
        self.snapshots.trim_error = state.last_summary.get("trim_error")
        log_alerts(state.number, (alert._asdict() for alert in self._alerts.open))
        context.watch.committed(state.number, self._summary(), None, state.task.model.learner.member_kinds)

    def _open_inbox(self) -> None:
        """A new inbox is fed from where the task stands, and reads its records by the model's options."""
        state, context, self._options = self.state, self._context, self.state.task.model.options
        self.inbox = Inbox(
            new_merger(self._options, context.schemas, state.layout, state.position), self._wake
        )
        self._waits = Waits(self.inbox.merger, state.layout, state.number, lambda: context.admin)

    def turn(self, group: GroupMetadata) -> float:
        """Do what can be done now. Returns for how long to wait for more, unless woken."""
        if self._controller.take_orders() or self._must_save or self.snapshots.is_due(self.desk.is_in_use):
            self._snapshot(group)
            if self._options != self.state.task.model.options:
                self._open_inbox()
        self.inbox.pause = self.desk.pause
        self._versions.keep_if_due(self.desk.is_in_use)
        if self._versions.has_records:
            self._submit([], self.state.position, group)
        if self._step(group) or self._waits.end_if_vain(self.state.task.settings.join_window):
            return 0
        if self._alerts.review(self.snapshots.trim_error):
            self._submit([], self.state.position, group)
        if self.committer.is_idle:
            self.inbox.on_done()
        return STEP_SECONDS if self.inbox.merger.waits_for_step else _IDLE_SECONDS

    def settle(self, group: GroupMetadata) -> None:
        """Leave nothing uncommitted, and no journal to take again."""
        if self._context.ending.is_set() and self.state.task.model.learned:
            self._versions.keep("stop")
        if self.snapshots.behind or self._must_save or self._versions.has_records:
            self._snapshot(group)
        self.committer.flush()
        self.desk.settle()
        self._waits.reset()

    def _step(self, group: GroupMetadata) -> bool:
        state, inbox, started = self.state, self.inbox, time.monotonic()
        inbox.collect()
        step = inbox.merger.next_step(
            self.desk.step_size(min(state.task.step_size, self._versions.step_size))
        )
        self.desk.interlude()
        start, state.position = state.position, position_of(inbox.merger)
        if start == state.position:
            return False
        inbox.release(state.position)
        if not len(step.order):  # Only transaction markers or aborted records were passed.
            self.snapshots.note_step(0)
            self._submit([], start, group)
            return False
        self._waits.reset()
        if len(step.order) <= _QUICK_STEP:
            self.committer.expect(self._moved(), group)
        self._placement.check_step(step, self._context.input_counts, self._is_new)
        try:
            output = state.step(step)
            records = self._context.outputs.records(state.number, state.task.model, step.features, output)
        except GooweError, MemoryError:
            raise
        except Exception as error:
            raise self._failed_step(start, error) from error
        oldest = min(int(side.raw.times.min()) for side in step[:2] if len(side))  # type: ignore[union-attr]
        self.snapshots.note_step(time.monotonic() - started, oldest)
        self._versions.note_step()
        self.desk.interlude()
        self._submit(records, start, group, step, output)
        return True

    def _failed_step(self, start: Position, error: Exception) -> GooweError:
        log.error("A step failed. Please report this.", exc_info=error)
        starts = self.state.layout.offsets(self.state.number, start)
        moved = {place: end for place, end in self.state.offsets.items() if end > starts.get(place, 0)}
        spans = ", ".join(f"{t} [{p}] from offset {starts.get((t, p), 0)}" for t, p in moved)
        options = (f"--to {topic}:{partition}:{end}" for (topic, partition), end in moved.items())
        return GooweError(
            f"Model {self.state.number} failed on records of {spans}: {error!r}. If it does so again, "
            f"{skip_command(self._context.options.cluster, *options)} passes over them, and keeps the model "
            "and its pending rows."
        )

    def _snapshot(self, group: GroupMetadata) -> None:
        records, trim = self.snapshots.take(self.desk.meanwhile if self.desk.is_in_use else None)
        if self._unreported:
            records.append(self._context.outputs.dead_letters(self.state.number, self._unreported))
        self._snapshot_time, self._must_save, self._unreported = time.time(), False, ()
        self._submitted = {}  # Now and then all offsets are committed, whether or not they have moved.
        trim_orders = self._controller.trimming()
        self._submit(records, self.state.position, group, then=lambda: (trim(), trim_orders()))

    def _moved(self) -> dict[Partition, int]:
        return dict(self.state.offsets.items() - self._submitted.items())

    def _summary(self) -> dict[str, Any]:
        return self._alerts.added_to(self.state.summary(self._snapshot_time, self.snapshots.trim_error))

    def _submit(
        self,
        records: list[Outgoing],
        start: Position,
        group: GroupMetadata,
        step: MergedBatch | None = None,
        output: Output | None = None,
        then: Callable[[], object] = lambda: None,
    ) -> None:
        """Commit the records, and a journal entry that leads from `start` to where the task now stands."""
        self._alerts.review(self.snapshots.trim_error)
        state, context, summary = self.state, self._context, self._summary()
        if news := self._alerts.take_reports():
            records = [*records, context.outputs.metrics(state.number, news)]
        reports = [*(output.metrics if output else ()), *news]
        self._log_news(summary)
        entry = Entry.of(start, state.position, summary, step, 0 if output is None else output.digest)
        topic = context.options.cluster.topic("checkpoints")
        journal = outgoing(topic, state.number, entry.to_records(context.batch_bytes))
        moved, self._submitted = self._moved(), state.offsets
        kinds = state.task.model.learner.member_kinds

        def committed() -> None:
            if not self.committer.has_waiting:
                self.inbox.on_done()
            then()
            context.watch.committed(state.number, summary, output, kinds)
            log_alerts(state.number, filter(None, (report["alert"] for report in reports)))

        if context.failure is None:
            self.committer.submit(
                Work([*records, *self._versions.records(), journal], moved, group, committed)
            )

    def _log_news(self, summary: dict[str, Any]) -> None:
        # No hint reads the profiles, which are most of a summary.
        brief = Summary.from_record(summary | {"profiles": [], "class_profiles": []})
        for hint in set(hints(brief)) - self._logged:
            log.warning("Model %d: %s", self.state.number, hint)
            self._logged.add(hint)

"""One partition's thread: recover the task, step it through what the agents bring, and commit."""

import gc
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from confluent_kafka import KafkaException

from goowe.checkpoints import recovery
from goowe.checkpoints.origins import decoders
from goowe.checkpoints.snapshots import Snapshots, outgoing
from goowe.checkpoints.store import Checkpoints, Entry, Position, naming_checkpoint
from goowe.errors import GooweError
from goowe.kafka.groups import Ticket, owns
from goowe.kafka.topics import end_offsets
from goowe.kafka.transactions import Committer, Outgoing, Work, fence, is_hopeless
from goowe.task.hints import hints
from goowe.task.inputs import MergedBatch, Output
from goowe.task.join.segments import SegmentTable
from goowe.task.join.spill import SpillingTable
from goowe.worker.context import Context
from goowe.worker.copartition import Placement
from goowe.worker.first_start import check_options, first_life
from goowe.worker.inbox import Inbox

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.25
_RETRY_SECONDS = 0.2


class Runner:
    """It works only while it holds a ticket: from each assignment of its partition to the next revocation."""

    def __init__(self, context: Context, partition: int, table: SegmentTable, ticket: Ticket) -> None:
        self.context = context
        self.partition = partition
        self.table = SpillingTable(table, context.budget)
        self.ticket: Ticket | None = ticket
        self.inbox: Inbox | None = None  # None until the task is recovered.
        self.life: recovery.Life | None = None  # For the probes, which watch a recovery make its way.
        self.last_active = time.monotonic()
        self.wake = threading.Event()
        self.settled = threading.Event()  # Set while nothing is uncommitted and nothing will be.
        self.settled.set()
        self._stopped = False
        threading.Thread(target=self._run, name=f"partition-{partition}", daemon=True).start()

    def assign(self, ticket: Ticket | None) -> None:
        """With None the runner saves a snapshot, sets `settled`, and waits."""
        self.ticket = ticket
        self.wake.set()

    def stop(self) -> None:
        self._stopped = True
        self.wake.set()

    @property
    def stopped(self) -> bool:
        return self._stopped or self.context.failure is not None

    def sleep(self, seconds: float) -> None:
        self.wake.wait(seconds)
        self.wake.clear()

    def _run(self) -> None:
        in_doubt = False
        while not self.stopped:
            try:
                # To begin is to fence whoever has the partition, so after trouble the broker is asked first.
                if (ticket := self.ticket) and (
                    not in_doubt or owns(self.context.admin, ticket, self.partition)
                ):
                    self._own()
            except KafkaException as error:
                cause = self.context.options.cluster.redact(error.args[0].str())
                if is_hopeless(error):
                    self.context.fail(
                        GooweError(f"Kafka refuses the work of partition {self.partition}: {cause}")
                    )
                elif not self.stopped:
                    log.warning(
                        "Partition %d will be recovered from its checkpoint: %s", self.partition, cause
                    )
                in_doubt = True
                self.context.renew_admin()
            except BaseException as error:
                if not self.context.ending.is_set() or not isinstance(error, GooweError):
                    self.context.fail(error)
                self.stop()
            finally:
                self.inbox = self.life = None
                self.table.clear()
                self.settled.set()
            self.sleep(_RETRY_SECONDS)
            gc.collect()  # An exception's cycles would keep the old producer alive, with all its threads.

    def _own(self) -> None:
        cluster, started = self.context.options.cluster, time.monotonic()
        committer = Committer(fence(cluster, f"{cluster.name}.{self.partition}"), self.wake)
        try:
            with naming_checkpoint(cluster, self.partition):
                life, unsaved = self._recover()
            learned, seconds = life.task.model.learned, time.monotonic() - started
            log.info(
                "Partition %d is ready after %.1f s, with %d labels learned.",
                self.partition,
                seconds,
                learned,
            )
            _Shift(self, life, committer).work(unsaved)
        finally:
            committer.close()

    def _recover(self) -> tuple[recovery.Life, bool]:
        """The task as last committed, and whether a snapshot must come before its next step."""
        options, admin = self.context.options, self.context.admin
        store = Checkpoints(options.cluster, admin, self.partition, owner=True)
        if (checkpoint := store.latest()) is None:
            return first_life(options, admin, self.partition, self.table), True
        life = self.life = recovery.restore(store, checkpoint, self.partition, self.table)
        check_options(life, options)
        snapshot_position, settings = life.position, life.task.settings
        recovery.rerun(life, checkpoint.journal, options.cluster, admin, self.context.schemas)
        life.task.settings = replace(settings, **options.task_settings)
        return life, life.position != snapshot_position or life.task.settings != settings


class _Shift:
    """The work of one recovered task, until it is stopped or fenced."""

    def __init__(self, runner: Runner, life: recovery.Life, committer: Committer) -> None:
        context = runner.context
        self._runner, self._context, self._life, self._committer = runner, context, life, committer
        self._snapshots = Snapshots(context.options.cluster, context.admin, life)
        self._placement = Placement(context.options, context.tasks, " Run `goowe reset` first.")
        decode = decoders(life.task.model.options, context.schemas, life.repartitioned)
        self._inbox = runner.inbox = Inbox(decode, life.position, runner.wake)
        self._snapshot_time = time.time()
        self._stuck_since: float | None = None
        self._about = {"inputs": list(life.inputs), "sources": list(context.input_counts)}
        self._advised: set[str] = set()
        runner.life = life
        summary = life.task.summary() | {"snapshot_time": self._snapshot_time}
        context.watch.committed(life.partition, summary, None, life.task.model.learner.member_kinds)

    def work(self, unsaved: bool) -> None:
        runner, ticket = self._runner, None
        while not runner.stopped:
            self._committer.check()
            runner.last_active = time.monotonic()
            held, ticket = ticket, runner.ticket
            if ticket is None:
                if held is not None:
                    if self._snapshots.behind:
                        self._snapshot(held)
                    self._committer.flush()
                    runner.settled.set()
                runner.sleep(_IDLE_SECONDS)
                continue
            runner.settled.clear()
            if unsaved or self._snapshots.due:
                self._snapshot(ticket)
                unsaved = False
            if not self._step(ticket):
                runner.sleep(_IDLE_SECONDS)

    def _step(self, ticket: Ticket) -> bool:
        """Take whatever can be taken now; false if there is nothing."""
        life, inbox, started = self._life, self._inbox, time.monotonic()
        inbox.collect()
        step = inbox.merger.next_step(life.task.step_size)
        start, life.position = life.position, inbox.position
        if len(step.order):
            self._stuck_since = None
            self._placement.check(life.partition, step.features.decoded.keys, step.labels.decoded.keys)
            output = life.task.step(step)
            records = self._context.outputs.records(life.partition, life.task.model, step.features, output)
            self._snapshots.note_step(time.monotonic() - started)
            self._submit(records, start, ticket, step, output)
            return True
        if start != life.position:  # Only transaction markers or aborted records were passed.
            self._snapshots.note_step(0)
            self._submit([], start, ticket)
        return self._end_a_vain_wait()

    def _end_a_vain_wait(self) -> bool:
        now = time.monotonic()
        self._stuck_since = (self._stuck_since or now) if self._inbox.stuck else None
        if self._stuck_since is None or now - self._stuck_since < _IDLE_SECONDS:
            return False
        self._stuck_since = None
        self._inbox.stop_waiting_for_missing_steps(self._true_ends)
        return True

    def _true_ends(self) -> Position:
        features, labels = places = [(topic, self._life.partition) for topic in self._life.inputs]
        ends = end_offsets(self._context.admin, places, committed=False)
        return ends[features], ends[labels]

    def _snapshot(self, ticket: Ticket) -> None:
        records, trim = self._snapshots.take()
        self._snapshot_time = time.time()
        self._submit(records, self._life.position, ticket, then=trim)

    def _submit(
        self,
        records: list[Outgoing],
        start: Position,
        ticket: Ticket,
        step: MergedBatch | None = None,
        output: Output | None = None,
        then: Callable[[], None] = lambda: None,
    ) -> None:
        """Commit the records, and a journal entry that leads from `start` to where the task now stands."""
        life, context = self._life, self._context
        summary = life.task.summary() | self._about | {"snapshot_time": self._snapshot_time}
        for hint in set(hints(summary)) - self._advised:
            log.warning("Partition %d: %s", life.partition, hint)
            self._advised.add(hint)
        order = np.empty(0, np.bool_) if step is None else step.order
        entry = Entry(start, life.position, order, 0 if output is None else output.digest, summary)
        journal = outgoing(context.options.cluster.topic("checkpoints"), life.partition, [entry.to_record()])
        offsets = {(topic, life.partition): at for topic, at in zip(life.inputs, life.position, strict=True)}

        def committed() -> None:
            then()
            context.watch.committed(life.partition, summary, output, life.task.model.learner.member_kinds)

        if not self._runner.stopped:
            self._committer.submit(Work([*records, journal], offsets, ticket, committed))

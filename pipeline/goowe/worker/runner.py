"""One model's thread: fence whoever had it, recover its task, and work it until that ends."""

import gc
import logging
import threading
import time
from dataclasses import replace

from confluent_kafka import KafkaException

from goowe.checkpoints.recovery import Recovery
from goowe.checkpoints.state import TaskState
from goowe.checkpoints.store import naming_checkpoint
from goowe.errors import GooweError
from goowe.kafka.failures import fatal_error, is_fatal
from goowe.kafka.groups import GroupMetadata, owns
from goowe.kafka.transactions import Committer, fence
from goowe.task.join.segments import SegmentTable
from goowe.task.join.spill import SpillingTable
from goowe.worker.answering import taking_requests
from goowe.worker.context import Context
from goowe.worker.first_start import check_options, first_state
from goowe.worker.inbox import Inbox
from goowe.worker.loop import TaskLoop
from goowe.worker.predict.desk import Wake
from goowe.worker.standby import Standby, new_recovery

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.25
_RETRY_SECONDS = 0.2


class Runner:
    """It works only while it has `group`: from each assignment of its model to the next revocation."""

    def __init__(
        self, context: Context, number: int, source: SegmentTable | Standby, group: GroupMetadata
    ) -> None:
        self.context = context
        self.number = number
        self._standby = source if isinstance(source, Standby) else None
        self.table = source.table if isinstance(source, Standby) else SpillingTable(source, context.budget)
        self.group: GroupMetadata | None = group
        self.inbox: Inbox | None = None  # None until the task is recovered.
        self.state: TaskState | None = None  # For the probes, which watch a recovery make its way.
        self.last_active = time.monotonic()
        self.wake = Wake()
        self.settled = threading.Event()  # Set while nothing is uncommitted and nothing will be.
        self.settled.set()
        self._stopped = False
        threading.Thread(target=self._run, name=f"model-{number}", daemon=True).start()

    def assign(self, group: GroupMetadata | None) -> None:
        """With None the runner saves a snapshot, sets `settled`, and waits."""
        self.group = group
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
        in_doubt, cluster = False, self.context.options.cluster
        while not self.stopped:
            try:
                # To begin is to fence whoever has the model, so after trouble the broker is asked first.
                if (group := self.group) and (not in_doubt or owns(self.context.admin, group, self.number)):
                    self._own()
            except KafkaException as error:
                if is_fatal(error):
                    self.context.fail(fatal_error(cluster, f"the work of model {self.number}", error))
                elif not self.stopped:
                    cause = cluster.redact(error.args[0].str())
                    log.warning("Model %d will be recovered from its checkpoint: %s", self.number, cause)
                in_doubt = True
                self.context.renew_admin()
            except BaseException as error:
                if not self.context.ending.is_set() or not isinstance(error, GooweError):
                    self.context.fail(error)
                self.stop()
            finally:
                self.inbox = self.state = None
                if self._standby is None:
                    self.table.clear()
                self.settled.set()
            self.sleep(_RETRY_SECONDS)
            gc.collect()  # An exception's cycles would keep the old producer alive, with all its threads.
        if self._standby is not None:
            self._standby.stop()

    def _own(self) -> None:
        cluster, started = self.context.options.cluster, time.monotonic()
        producer = fence(cluster, f"{cluster.name}.{self.number}", self.context.batch_bytes)
        committer = Committer(producer, self.wake)
        try:
            with naming_checkpoint(cluster, self.number):
                warm = self._take_over(committer)
                loop = warm or self._recover(committer)
            self.inbox, self.state = loop.inbox, loop.state
            learned, seconds = loop.state.task.model.learned, time.monotonic() - started
            source = " from its stand-by" if warm else ""
            log.info(
                "Model %d is ready after %.1f s%s, with %d labels learned.",
                self.number,
                seconds,
                source,
                learned,
            )
            with taking_requests(self.context, loop.desk, lambda: self.group):
                self._work(loop)
        finally:
            committer.close()

    def _take_over(self, committer: Committer) -> TaskLoop | None:
        """From a warm stand-by, which only has to take the last commits."""
        standby, self._standby = self._standby, None
        if standby is None or (recovery := standby.hand_over()) is None:
            return None
        try:
            recovery.store.admin, recovery.store.fenced = self.context.admin, True
            recovery.follow()
            recovery.check([])
        except GooweError as error:
            log.debug("The stand-by's model %d is of no use: %s", self.number, error)
            self.table.clear()
            return None
        finally:
            # To close a consumer takes a while, and predictions are waiting.
            threading.Thread(target=recovery.close, daemon=True).start()
        assert recovery.state is not None
        check_options(recovery.state, self.context.options)
        return self._go_on(recovery, committer, must_save=False)

    def _recover(self, committer: Committer) -> TaskLoop:
        options = self.context.options
        with new_recovery(self.context, self.number, self.table) as recovery:
            recovery.store.fenced = True
            if (checkpoint := recovery.store.latest()) is None:
                state = first_state(options, self.context.admin, self.number, self.table)
                return TaskLoop(self.context, state, committer, self.wake, must_save=True)
            self.state = recovery.load(checkpoint)
            check_options(self.state, options)
            recovery.finish(checkpoint.journal)
        # Else a worker that keeps dying would have an ever longer journal to take again.
        return self._go_on(recovery, committer, must_save=recovery.migrated or recovery.steps > 0)

    def _go_on(self, recovery: Recovery, committer: Committer, must_save: bool) -> TaskLoop:
        state = recovery.state
        assert state is not None
        if recovery.differing:
            log.warning(
                "Model %d: %d journalled steps gave other probabilities than before. The counts are exact, "
                "but this build or kind of CPU rounds differently.",
                *(self.number, recovery.differing),
            )
        stored = state.task.settings
        state.task.settings = replace(stored, **self.context.options.task_settings)
        must_save |= state.task.settings != stored or recovery.differing > 0
        model, spec = state.task.model, state.task.model.options
        model.options = self.context.options.records.encodings_over(spec)
        must_save |= model.options != spec
        loop = TaskLoop(self.context, state, committer, self.wake, must_save, recovery.unreported)
        if recovery.steps:
            loop.snapshots.note_step(recovery.seconds)
        return loop

    def _work(self, loop: TaskLoop) -> None:
        group = None
        while not self.stopped:
            loop.committer.check()
            self.inbox = loop.inbox
            self.last_active = time.monotonic()
            held, group = group, self.group
            if group is not None:
                self.settled.clear()
                loop.desk.answer_for(loop.turn(group))
                continue
            if held is not None:
                loop.settle(held)
                self.settled.set()
            loop.desk.answer_for(_IDLE_SECONDS)

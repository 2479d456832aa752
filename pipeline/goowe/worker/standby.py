"""Keeps a model that another worker runs up to date, so that this one can take it over at once."""

import logging
import threading

from confluent_kafka import KafkaException

from goowe.checkpoints.recovery import Recovery
from goowe.checkpoints.store import Checkpoints
from goowe.errors import GooweError
from goowe.task.join.segments import SegmentTable
from goowe.task.join.spill import SpillingTable
from goowe.worker.context import Context

log = logging.getLogger(__name__)

_FOLLOW_SECONDS = 0.1
_RETRY_SECONDS = 2


def new_recovery(context: Context, number: int, table: SegmentTable) -> Recovery:
    store = Checkpoints(context.options.cluster, context.admin, number)
    return Recovery(store, context.options.layout, table, context.schemas)


class Standby:
    """It writes nothing, and whatever goes wrong only leaves it cold."""

    def __init__(self, context: Context, number: int, table: SegmentTable) -> None:
        self.table = SpillingTable(table, context.budget)
        self._context, self._number = context, number
        self._recovery: Recovery | None = None
        self._wanted = False
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"standby-{number}", daemon=True)
        self._thread.start()

    @property
    def is_warm(self) -> bool:
        return self._recovery is not None

    def stop(self) -> None:
        self._stopping.set()

    def hand_over(self) -> Recovery | None:
        """Stop following, and give what has been followed, which has its segments in `table`."""
        self._wanted = True
        self.stop()
        self._thread.join()
        return self._recovery

    def _run(self) -> None:
        while not self._stopping.is_set():
            recovery = new_recovery(self._context, self._number, self.table)
            try:
                if self._follow(recovery) and self._wanted:
                    return
            except (KafkaException, GooweError) as error:
                cause = self._context.options.cluster.redact(str(error))
                log.debug("The stand-by for model %d starts again: %s", self._number, cause)
                self._context.renew_admin()
            except Exception:
                log.exception("The stand-by for model %d gives up.", self._number)
                self.stop()
            self._recovery = None
            recovery.close()
            self.table.clear()
            self._stopping.wait(_RETRY_SECONDS)

    def _follow(self, recovery: Recovery) -> bool:
        """True if it has followed until it was stopped."""
        checkpoint = recovery.store.latest()
        # An earlier release may still be writing that journal.
        if checkpoint is None or any(entry.migrated for entry in checkpoint.journal):
            return False
        recovery.load(checkpoint)
        recovery.finish(checkpoint.journal)
        del checkpoint
        recovery.follow()
        self._recovery = recovery
        log.info("This worker stands by for model %d, and is warm.", self._number)
        while not self._stopping.wait(_FOLLOW_SECONDS):
            recovery.follow()
        return True

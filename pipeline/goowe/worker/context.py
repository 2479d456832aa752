"""What all the models of one worker share."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from confluent_kafka.admin import AdminClient

from goowe.errors import GooweError
from goowe.kafka.schemas import Schemas
from goowe.task.join.spill import Budget
from goowe.worker.options import WorkerOptions
from goowe.worker.outputs import Outputs
from goowe.worker.predict.desk import Desk
from goowe.worker.watch import Watch

_RENEWAL_SECONDS = 5


@dataclass
class Context:
    options: WorkerOptions
    admin: AdminClient
    schemas: Schemas
    outputs: Outputs
    budget: Budget
    input_counts: dict[
        str, int
    ]  # The user's input topics, with how many partitions each was last seen to have.
    batch_bytes: int  # What fits into every topic that we write to.
    retention: int  # The inputs' shortest, in milliseconds.
    ending: threading.Event
    watch: Watch = field(default_factory=Watch)
    desks: dict[int, Desk] = field(default_factory=dict)  # Of the models that take requests now.
    partitioner: str = ""  # How the rows of requests are placed on the features topic.
    failure: BaseException | None = None
    on_failure: Callable[[], object] = lambda: None
    _admin_renewed: float = 0

    def renew_admin(self) -> None:
        """After trouble: librdkafka's admin client can cling to an old picture of the cluster."""
        if time.monotonic() - self._admin_renewed > _RENEWAL_SECONDS:
            self._admin_renewed = time.monotonic()
            with suppress(GooweError):
                self.admin = self.options.cluster.admin()

    def fail(self, error: BaseException) -> None:
        """End the worker; nothing more is committed."""
        self.failure = self.failure or error
        self.ending.set()
        self.on_failure()

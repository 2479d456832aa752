"""What all the partitions of one worker share."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from confluent_kafka.admin import AdminClient

from goowe.errors import GooweError
from goowe.kafka.schemas import Schemas
from goowe.kafka.topics import Partition
from goowe.task.join.spill import Budget
from goowe.worker.options import WorkerOptions
from goowe.worker.outputs import Outputs
from goowe.worker.watch import Watch

_RENEWAL_SECONDS = 5


@dataclass
class Context:
    options: WorkerOptions
    admin: AdminClient
    schemas: Schemas
    outputs: Outputs
    budget: Budget
    input_counts: dict[str, int]  # The user's input topics, with their partitions at the start.
    input_ends: dict[Partition, int]  # Where their partitions ended then.
    tasks: int
    ending: threading.Event
    watch: Watch = field(default_factory=Watch)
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

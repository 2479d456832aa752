"""What all the partitions of one worker share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from confluent_kafka.admin import AdminClient

from goowe.kafka.schemas import Schemas
from goowe.task.spill import Budget
from goowe.worker.options import WorkerOptions
from goowe.worker.outputs import Outputs
from goowe.worker.watch import Watch


@dataclass
class Context:
    options: WorkerOptions
    admin: AdminClient
    schemas: Schemas
    outputs: Outputs
    budget: Budget
    input_counts: dict[str, int]  # The user's input topics, with their partitions at the start.
    tasks: int
    ending: threading.Event
    watch: Watch = field(default_factory=Watch)
    failure: BaseException | None = None
    on_failure: Callable[[], object] = lambda: None

    def fail(self, error: BaseException) -> None:
        """End the worker; nothing more is committed."""
        self.failure = self.failure or error
        self.ending.set()
        self.on_failure()

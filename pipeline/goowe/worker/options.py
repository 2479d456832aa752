"""What a worker is told on its command line."""

import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from goowe.checkpoints.layout import Layout
from goowe.kafka.settings import INPUTS, REPARTITIONED, Cluster
from goowe.records.options import RecordOptions
from goowe.task.settings import PENDING_MEMORY


@dataclass(frozen=True)
class WorkerOptions:
    cluster: Cluster
    learner: str | None = None
    learner_settings: Mapping[str, Any] = field(default_factory=dict)
    task_settings: Mapping[str, Any] = field(default_factory=dict)  # Those given; a checkpoint has the rest.
    records: RecordOptions = field(default_factory=RecordOptions)
    warm_start: Path | None = None
    partitions: int | None = None
    models: int | None = None
    models_by: str | None = None
    repartition: int | None = None  # The number of models, where they read copies of the inputs.
    start: str = "earliest"
    until_caught_up: bool = False
    output_format: str = "avro"
    pending_memory: int = PENDING_MEMORY
    state_dir: Path | None = None
    session_timeout: int = 6000  # Milliseconds.
    commit_interval: int = 5  # Milliseconds.
    web_host: str = "127.0.0.1"
    web_port: int = 0
    predict_host: str = "127.0.0.1"
    predict_port: int | None = None
    predict_token: str | None = field(default=None, repr=False)

    @property
    def client_id(self) -> str:
        """The worker's name in its consumer group, from which the others learn where it answers requests."""
        address = "" if self.predict_port is None else f"@{self.predict_host}:{self.predict_port}"
        return f"goowe-{socket.gethostname()}-{os.getpid()}{address}"

    @property
    def inputs(self) -> tuple[str, ...]:
        """The feature and label topics that the tasks read."""
        return tuple(map(self.cluster.topic, REPARTITIONED if self.repartition else INPUTS))

    @property
    def layout(self) -> Layout:
        sources = tuple(map(self.cluster.topic, INPUTS))
        return Layout(sources, self.inputs, self.repartition or self.models or 1, self.models_by)

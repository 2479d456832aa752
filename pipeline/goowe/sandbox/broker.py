"""Real Apache Kafka on loopback, for demos, tests and benchmarks."""

import base64
import json
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from goowe.errors import GooweError
from goowe.sandbox.artifacts import kafka_classpath
from goowe.sandbox.children import LOOPBACK, Children, claim_port, free_ports, java, last_error

_START_SECONDS = 180
_STOP_SECONDS = 30
_READY = b"Kafka Server started"
_LOGGING = [
    f"-Dorg.slf4j.simpleLogger.{setting}"
    for setting in ("defaultLogLevel=warn", "log.kafka.server.KafkaRaftServer=info", "showDateTime=true")
]


class LocalCluster:
    """A context manager that runs `nodes` Kafka nodes, numbered from 0, each a broker and a controller.

    With no `folder` the data is temporary. `config` adds to or replaces each node's settings, and
    `listeners` names more listeners with their security protocols; `address_of` gives their addresses.
    `java_options` go to each node's JVM.
    """

    def __init__(
        self,
        nodes: int = 3,
        *,
        port: int = 0,
        folder: Path | None = None,
        config: Mapping[str, object] | None = None,
        listeners: Mapping[str, str] | None = None,
        java_options: Sequence[str] = (),
        optimise: bool = False,
    ) -> None:
        self.nodes = nodes
        self._kept_folder = folder
        self._config, self._java_options = dict(config or {}), java_options
        # Java's optimising compiler costs more CPU than it saves, unless the run is long or timed.
        self._optimise = optimise
        self._protocols = {"CLIENT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        spare = free_ports(nodes * len(self._protocols))
        self._ports = [{listener: spare.pop() for listener in self._protocols} for _ in range(nodes)]
        if port:
            self._ports[0]["CLIENT"] = claim_port(port, "--port")
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._log_starts: dict[int, int] = {}

    @property
    def address(self) -> str:
        """What `--broker` takes."""
        return self.address_of("CLIENT")

    def address_of(self, listener: str) -> str:
        return ",".join(f"{LOOPBACK}:{ports[listener]}" for ports in self._ports)

    def __enter__(self) -> Self:
        self._classpath = kafka_classpath()
        with ExitStack() as on_failure:
            self._children = on_failure.enter_context(Children())
            self.folder = (self._kept_folder or self._children.folder()).resolve()
            self._format()
            for node in range(self.nodes):
                self.start(node, wait=False)
            for node in range(self.nodes):
                self.wait_until_ready(node)
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._children:
            for node in list(self._processes) if self._kept_folder else ():
                self.stop(node)

    def start(self, node: int = 0, wait: bool = True) -> None:
        """Start a node that is down, with the data and ports that it had."""
        if self.is_running(node):
            return
        log = self.log(node)
        self._log_starts[node] = log.stat().st_size if log.exists() else 0
        command = self._java("kafka.Kafka", self._settings_file(node), brief=not self._optimise)
        self._processes[node] = self._children.start(command, log)
        if wait:
            self.wait_until_ready(node)

    def stop(self, node: int = 0) -> None:
        """Shut a node down cleanly."""
        self._children.end(self._processes[node], _STOP_SECONDS)

    def kill(self, node: int = 0) -> None:
        """End a node as kill -9 does."""
        self._children.end(self._processes[node])

    def is_running(self, node: int = 0) -> bool:
        return node in self._processes and self._processes[node].poll() is None

    def log(self, node: int = 0) -> Path:
        return self.folder / f"node-{node}" / "kafka.log"

    def wait_until_ready(self, node: int = 0) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while _READY not in self.log(node).read_bytes()[self._log_starts[node] :]:
            if not self.is_running(node) or time.monotonic() > deadline:
                raise GooweError(f"The local Kafka broker did not start: {last_error(self.log(node))}")
            time.sleep(0.05)

    def _format(self) -> None:
        # Kafka would take an id that starts with a hyphen for an option.
        cluster_id = base64.b64encode(uuid.uuid4().bytes, b"Az").decode().rstrip("=")
        running = {}
        for node in range(self.nodes):
            file = self._settings_file(node)
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(_java_properties(self._settings(node)), encoding="ascii")
            except OSError as error:
                raise GooweError(f"Cannot keep Kafka's data in {self.folder}: {error.strerror}.") from None
            if not (file.parent / "data" / "meta.properties").exists():
                command = self._java("kafka.tools.StorageTool", "format", "-t", cluster_id, "-c", file)
                running[node] = self._children.start(command, self.log(node))
        for node, process in running.items():
            if process.wait():
                raise GooweError(f"Cannot prepare Kafka's data folder: {last_error(self.log(node))}")

    def _settings(self, node: int) -> dict[str, object]:
        listeners = {name: f"{name}://{LOOPBACK}:{port}" for name, port in self._ports[node].items()}
        voters = [f"{number}@{LOOPBACK}:{ports['CONTROLLER']}" for number, ports in enumerate(self._ports)]
        replicas = min(3, self.nodes)
        in_sync = 2 if replicas == 3 else 1
        return {
            "process.roles": "broker,controller",
            "node.id": node,
            "log.dirs": (self._settings_file(node).parent / "data").as_posix(),
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": ",".join(listeners.values()),
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
            "inter.broker.listener.name": "CLIENT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(voters),
            "default.replication.factor": replicas,
            "min.insync.replicas": in_sync,
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": in_sync,
            "transaction.state.log.num.partitions": replicas,
            "share.coordinator.state.topic.replication.factor": replicas,
            "share.coordinator.state.topic.min.isr": in_sync,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            # A node that was killed cannot come back until its old session has run out.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            "log.cleaner.dedupe.buffer.size": 8 * 1024 * 1024,
            # So that the disk space of trimmed checkpoints and deleted topics comes back soon.
            "log.retention.check.interval.ms": 5000,
            "log.initial.task.delay.ms": 5000,
            "log.segment.delete.delay.ms": 1000,
        } | self._config

    def _settings_file(self, node: int) -> Path:
        return self.folder / f"node-{node}" / "server.properties"

    def _java(self, *arguments: str | Path, brief: bool = True) -> Sequence[str | Path]:
        options = ["-Xmn96m", *_LOGGING, *self._java_options]
        return java(768, *options, "-cp", self._classpath, *arguments, brief=brief)


class LocalBroker(LocalCluster):
    """A cluster of one node."""

    def __init__(self, port: int = 0, folder: Path | None = None, **options: Any) -> None:
        super().__init__(1, port=port, folder=folder, **options)


def _java_properties(settings: Mapping[str, object]) -> str:
    # Java wants what is not Latin-1 in UTF-16 escapes, which JSON has too.
    return "".join(f"{name}={json.dumps(str(value))[1:-1]}\n" for name, value in settings.items())

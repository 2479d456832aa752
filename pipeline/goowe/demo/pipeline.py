"""The demo's running parts. They are the real ones, and meet only through Kafka."""

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from itertools import takewhile
from typing import Any

from goowe.demo.story import Story
from goowe.errors import GooweError
from goowe.kafka.messages import decoded
from goowe.kafka.reading import Reader
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import Cluster
from goowe.operations.replay import Replay
from goowe.operations.status import status
from goowe.sandbox.children import Children, last_error
from goowe_replay.schedule import Round

_FOLLOWED = ("metrics", "weights", "alerts")


class Pipeline:
    """Starts a worker. `cleanup` ends it, and the replay."""

    def __init__(self, cluster: Cluster, worker_options: Sequence[str], cleanup: ExitStack) -> None:
        self._cluster, self._cleanup = cluster, cleanup
        self._replay = Replay(cluster)
        children = cleanup.enter_context(Children())
        folder = children.folder()
        self._log = folder / "worker.log"
        # GOOWE_PROPERTIES and the like are meant for the user's own cluster.
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GOOWE_") or name == "GOOWE_CACHE_DIR"
        }
        command = [sys.executable, "-P", "-m", "goowe", "worker", "--broker", cluster.broker, *worker_options]
        self._worker = children.start(
            [*command, "--state-dir", folder], self._log, env=environment | {"TMPDIR": str(folder)}
        )
        self._stopping = threading.Event()
        self._failure: Exception | None = None

    def wait_for_worker(self, report: Callable[[str], None]) -> None:
        """Passes on what the worker says of its kernels, until it is ready."""
        reported = 0
        while " is ready " not in (log := self._log.read_text(errors="replace")):
            self._check()
            compiling = re.findall("Compiling .*", log)
            for line in compiling[reported:]:
                report(line)
            reported = len(compiling)
            time.sleep(0.2)
        topics = [self._cluster.topic(kind) for kind in _FOLLOWED]
        self._reader = self._cleanup.enter_context(Reader(self._cluster, topics))
        self._schemas = Schemas(self._cluster, keep_waiting=lambda: False)

    def start_replay(self, rounds: Iterable[Round]) -> None:
        def send() -> None:
            try:
                self._replay.send(takewhile(lambda _: not self._stopping.is_set(), rounds))
            except Exception as error:
                self._failure = error

        self._sender = threading.Thread(target=send, name="replay", daemon=True)
        self._sender.start()
        self._cleanup.callback(self.stop_replay)

    def stop_replay(self) -> None:
        self._stopping.set()
        self._sender.join(2)

    def follow(self, story: Story) -> bool:
        """Add what has happened to `story`. Returns whether there is more to come."""
        more = self._sender.is_alive() or not self._has_caught_up()
        self._check()
        story.sent = self._replay.sent.rows
        for records in [self._reader.poll(0)] if more else self._reader.to_end():
            metrics, weights, alerts = (
                [record for record in records if record.topic() == self._cluster.topic(kind)]
                for kind in _FOLLOWED
            )
            for record in decoded(metrics, self._schemas):
                story.add_metrics(record)
            for record in decoded(weights[-1:], self._schemas):
                story.add_weights(record)
            keys = [(alert.key() or b"").decode(errors="replace") for alert in alerts]
            story.alerts.extend(zip(keys, decoded(alerts, self._schemas), strict=True))
        return more

    def totals(self) -> dict[str, Any]:
        return status(self._cluster)["total"]

    def _has_caught_up(self) -> bool:
        return all(partition["lag"] == 0 for partition in status(self._cluster)["partitions"])

    def _check(self) -> None:
        if self._failure:
            raise self._failure
        if self._worker.poll() is not None:
            raise GooweError(f"The worker has stopped: {last_error(self._log).removeprefix('Error: ')}")

"""The Faust app: two agents that bring records, a windowed table of pending rows, and the runners."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import AsyncIterable
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException
from mode import CrashingSupervisor

from goowe.errors import GooweError
from goowe.worker.context import Context
from goowe.worker.copartition import check_counts_unchanged
from goowe.worker.faust.overrides import BatchApp, BatchSchema, QuietTable, QuietTables
from goowe.worker.faust.table import PartitionTable
from goowe.worker.inbox import Batch, Inbox
from goowe.worker.repartition.copier import Repartitioner
from goowe.worker.runner import Runner

log = logging.getLogger(__name__)

_SETTLE_SECONDS = 25  # Well inside the group's rebalance timeout.
_TABLE_WINDOW_SECONDS = 3600


class Worker:
    def __init__(self, context: Context, folder: Path) -> None:
        options = context.options
        self.context = context
        self.runners: dict[int, Runner] = {}
        self.in_group = False
        self._generation = -1
        self._repartitioner: Repartitioner | None = None
        self.app = app = BatchApp(
            options.cluster.name,
            broker_client_id=f"goowe-{socket.gethostname()}-{os.getpid()}",
            broker_session_timeout=2 * _SETTLE_SECONDS,  # Faust only times its callbacks by this.
            datadir=folder,
            store="memory://",
            Table=QuietTable,
            TableManager=QuietTables,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            agent_supervisor=CrashingSupervisor,
            stream_wait_empty=False,
        )
        app.options, app.inbox_of, app.on_failure = options, self._inbox_of, context.fail
        self._pending = app.Table("pending").tumbling(_TABLE_WINDOW_SECONDS, expires=None)
        for name, topic in zip(("features", "labels"), options.inputs, strict=True):
            app.agent(app.topic(topic, schema=BatchSchema()), name=name)(_bring)
        app.on_partitions_revoked.connect(self._revoked)
        app.on_partitions_assigned.connect(self._assigned)

    def _inbox_of(self, partition: int) -> Inbox | None:
        runner = self.runners.get(partition)
        return None if runner is None else runner.inbox

    async def _revoked(self, *_: Any, **__: Any) -> None:
        # Every rebalance revokes everything. The tasks are saved and kept, as most come back.
        self.in_group = False
        await self.settle()

    async def settle(self) -> None:
        """Have every runner commit a snapshot and wait."""
        runners = list(self.runners.values())
        for runner in runners:
            runner.assign(None)
        deadline = time.monotonic() + _SETTLE_SECONDS
        while time.monotonic() < deadline and not all(runner.settled.is_set() for runner in runners):
            await asyncio.sleep(0.005)

    async def _assigned(self, _: Any, /, *assigned: Any, **__: Any) -> None:
        context, ticket = self.context, self.app.ticket
        try:
            await asyncio.to_thread(check_counts_unchanged, context)
        except GooweError as error:
            context.fail(error)
        except KafkaException as error:
            log.debug("The inputs' partitions could not be counted: %s", error)
        if context.ending.is_set():
            return
        partitions = {place.partition for place in assigned[0] if place.partition < context.tasks}
        # After a generation that we missed, another worker may have had any of them.
        kept = partitions if ticket.generation == self._generation + 1 else set()
        self._drop(self.runners.keys() - kept)
        for partition in sorted(partitions):
            if partition in self.runners:
                self.runners[partition].assign(ticket)
            else:
                self.runners[partition] = Runner(
                    context, partition, PartitionTable(self._pending, partition), ticket
                )
        if context.options.repartition and 0 in partitions and self._repartitioner is None:
            self._repartitioner = Repartitioner(context, self.runners[0])
        self._generation, self.in_group = ticket.generation, True
        log.info("This worker has the partitions %s.", sorted(partitions))

    def _drop(self, partitions: set[int]) -> None:
        for partition in partitions:
            self.runners.pop(partition).stop()
            self.context.watch.forget(partition)
        if 0 in partitions:
            self._repartitioner = None  # It ends with partition 0's runner.

    async def stop(self) -> None:
        """Commit, unless the worker has failed, and leave the group."""
        if self.context.failure is None:
            await self.settle()
        self._drop(set(self.runners))
        await self.app.stop()


async def _bring(batches: AsyncIterable[Batch]) -> None:
    async for batch in batches:
        batch.inbox.offer(batch)

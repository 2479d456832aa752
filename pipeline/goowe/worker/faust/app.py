"""The Faust app: an agent that brings records, a windowed table of pending rows, and the runners."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable, Collection
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException
from mode import CrashingSupervisor

from goowe.errors import GooweError
from goowe.kafka.topics import partition_counts
from goowe.worker.context import Context
from goowe.worker.copartition import check_counts
from goowe.worker.faust.overrides import BatchApp, BatchSchema, ModelAssignor, QuietTable, QuietTables
from goowe.worker.faust.table import ModelTable
from goowe.worker.inbox import Batch, Inbox
from goowe.worker.repartition.copier import Copier
from goowe.worker.runner import Runner
from goowe.worker.standby import Standby

log = logging.getLogger(__name__)

_SETTLE_SECONDS = 25  # Well inside the group's rebalance timeout.
_TABLE_WINDOW_SECONDS = 3600
_MOST_FOLLOWED = 4  # A stand-by holds every model that it follows, and takes all their steps.


class Worker:
    def __init__(self, context: Context, folder: Path) -> None:
        options = context.options
        self.context = context
        self.runners: dict[int, Runner] = {}
        self.standbys: dict[int, Standby] = {}
        self.in_group = False
        self._generation = -1
        self._copier: Copier | None = None
        self.app = app = BatchApp(
            options.cluster.name,
            broker_client_id=options.client_id,
            broker_session_timeout=2 * _SETTLE_SECONDS,  # Faust only times its callbacks by this.
            datadir=folder,
            store="memory://",
            PartitionAssignor=ModelAssignor,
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
        app.agent(app.topic(*options.inputs, schema=BatchSchema()), name="inputs")(_bring)
        app.on_partitions_revoked.connect(self._revoked)
        app.on_partitions_assigned.connect(self._assigned)

    def _inbox_of(self, number: int) -> Inbox | None:
        runner = self.runners.get(number)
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
        context, group, layout = self.context, self.app.group_metadata, self.context.options.layout
        if layout.models > 1 and not layout.copied:
            await asyncio.to_thread(self._check_counts)
        if context.ending.is_set():
            return
        numbers = {place.partition % layout.models for place in assigned[0]}
        # After a generation that we missed, another worker may have had any of them.
        kept = numbers if group.generation == self._generation + 1 else set()
        self._drop(self.runners.keys() - kept)
        for number in sorted(numbers):
            if number in self.runners:
                self.runners[number].assign(group)
            else:
                source = self.standbys.pop(number, None) or ModelTable(self._pending, number)
                self.runners[number] = Runner(context, number, source, group)
        self._stand_by(() if numbers or layout.models > _MOST_FOLLOWED else range(layout.models))
        if layout.copied and 0 in numbers and self._copier is None:
            self._copier = Copier(context, self.runners[0])
        self._generation, self.in_group = group.generation, True
        log.info("This worker has the models %s.", sorted(numbers))

    def _check_counts(self) -> None:
        context = self.context
        try:
            counts = partition_counts(context.admin, context.input_counts)
            if counts != context.input_counts and len(counts) == len(context.input_counts):
                check_counts(context.options.layout, counts)
                context.input_counts = counts
        except GooweError as error:
            context.fail(error)
        except KafkaException as error:
            log.debug("The inputs' partitions could not be counted: %s", error)

    def _stand_by(self, numbers: Collection[int]) -> None:
        for number in self.standbys.keys() - set(numbers):
            self.standbys.pop(number).stop()
        for number in set(numbers) - self.standbys.keys():
            self.standbys[number] = Standby(self.context, number, ModelTable(self._pending, number))

    def _drop(self, numbers: set[int]) -> None:
        for number in numbers:
            self.runners.pop(number).stop()
            self.context.watch.forget(number)
        if 0 in numbers:
            self._copier = None  # It ends with model 0's runner.

    async def stop(self) -> None:
        """Commit, unless the worker has failed, and leave the group."""
        if self.context.failure is None:
            await self.settle()
        self._drop(set(self.runners))
        self._stand_by(())
        await self.app.stop()


async def _bring(batches: AsyncIterable[Batch]) -> None:
    async for batch in batches:
        batch.inbox.offer(batch)

"""Every private part of Faust and aiokafka that we replace. Both are pinned, and the tests watch each one.

Faust keeps group membership, assignment, agents, tables and the web server. It is handed one event for each
fetched batch, and it commits, seeks, produces and recovers nothing: those belong to our transactions.
"""

import asyncio
import math
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import aiokafka
import faust
import numpy as np
from aiohttp.web import BaseSite, SockSite
from aiokafka.consumer import fetcher
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from faust.app.base import BootStrategy
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage
from faust.web.drivers import aiohttp as web_driver

from goowe.checkpoints.recovery import records_gone
from goowe.errors import GooweError
from goowe.kafka.groups import Ticket
from goowe.records.raw import RawRecords
from goowe.worker.inbox import Batch, Inbox
from goowe.worker.options import WorkerOptions

LONGEST_IDLE_MS = 300_000
_POLL_SECONDS = 0.05
_LOST_BATCH_SECONDS = 2
_FETCH_BUDGET = 12 << 20  # Bytes of fetched records that may wait, for each input topic.
_SMALLEST_BUDGET = 1 << 20


class BareRecords(fetcher.PartitionRecords):
    """Yields the parser's own records, without a dataclass built for each."""

    def __iter__(self) -> Iterator[Any]:
        return self._records_iterator

    def _consumer_record(self, tp: Any, record: Any) -> Any:
        return record

    def _contains_abort_marker(self, next_batch: Any) -> bool:
        # Compaction leaves empty control batches behind, on which aiokafka would stick for good.
        try:
            return super()._contains_abort_marker(next_batch)
        except KafkaError:
            return False


class PacedFetcher(fetcher.Fetcher):
    """Once caught up, it lets records gather, as a fetch and a step cost as much for one as for many."""

    def __init__(self, *arguments: Any, seconds: float, **options: Any) -> None:
        self._seconds = seconds
        self._answered: dict[int, float] = {}  # When each broker last gave records.
        super().__init__(*arguments, **options)

    async def _proc_fetch_request(self, assignment: Any, node_id: int, request: Any) -> bool:
        with suppress(asyncio.CancelledError):  # aiokafka's `close` breaks off if a cancelled fetch raises.
            if not any(_is_behind(assignment.state_value(place)) for place in assignment.tps):
                await asyncio.sleep(self._answered.get(node_id, -math.inf) + self._seconds - time.monotonic())
            if await super()._proc_fetch_request(assignment, node_id, request):
                self._answered[node_id] = time.monotonic()
                return True
        return False


def _is_behind(state: Any) -> bool:
    if state.lso is None or not state.has_valid_position:
        return not state.paused
    return state.position < state.lso


def _raw(records: list[Any]) -> RawRecords:
    return RawRecords(
        [record.key for record in records],
        [record.value for record in records],
        [record.headers or () for record in records],
        np.array([record.offset for record in records], np.int64),
        np.array([record.timestamp or 0 for record in records], np.int64),
    )


@dataclass
class _Cursor:
    """How far one partition has been fetched for an inbox."""

    inbox: Inbox
    side: int
    position: int
    moved: float


class BatchThread(driver.AIOKafkaConsumerThread):
    """Fetches for the inboxes that have room, each from where that inbox stands."""

    app: "BatchApp"
    _assignment: object = None
    _cursors: dict[Any, _Cursor]

    def _create_worker_consumer(self, transport: Any) -> aiokafka.AIOKafkaConsumer:
        fetcher.PartitionRecords = BareRecords
        options = self.app.options
        aiokafka.consumer.consumer.Fetcher = partial(PacedFetcher, seconds=options.commit_interval / 1000)
        return aiokafka.AIOKafkaConsumer(
            bootstrap_servers=options.cluster.broker.split(","),
            client_id=self.app.conf.broker_client_id,
            group_id=options.cluster.name,
            partition_assignment_strategy=[self.app.assignor],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_wait_ms=int(1000 * _POLL_SECONDS),
            session_timeout_ms=options.session_timeout,
            heartbeat_interval_ms=min(500, options.session_timeout // 4),
            rebalance_timeout_ms=60_000,
            max_poll_interval_ms=LONGEST_IDLE_MS,
            request_timeout_ms=max(65_000, options.session_timeout),
            metadata_max_age_ms=5000,  # Partitions that are added are noticed within this.
            **options.cluster.aiokafka_security(),
        )

    def ticket(self) -> Ticket:
        coordinator = self._ensure_consumer()._coordinator
        return Ticket(coordinator.group_id, coordinator.generation, coordinator.member_id)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        consumer = self._ensure_consumer()
        for place in consumer.assignment():
            consumer.seek(place, 0)  # Any position will do, to keep aiokafka from looking for one.
            consumer.pause(place)
        self._assignment, self._cursors = consumer._subscription.subscription.assignment, {}
        self.app.ticket = self.ticket()
        await super().on_partitions_assigned(assigned, generation_id)

    async def getmany(self, active_partitions: Any, timeout: float) -> Any:
        return await self.call_thread(self._fetch_batches)

    async def _fetch_batches(self) -> dict[TP, list[Batch]]:
        consumer = self._ensure_consumer()
        assignment: Any = self._assignment
        if assignment.active:
            self._steer(consumer, assignment)
        fetched = {}
        # Outside this context aiokafka counts us as idle, and in time leaves the group for good.
        with consumer._subscription.fetch_context():
            try:
                fetched = await consumer._fetcher.fetched_records((), timeout=_POLL_SECONDS)
            except NoOffsetForPartitionError:
                pass
            except OffsetOutOfRangeError as error:
                [(place, offset)] = error.args[0].items()
                self.app.on_failure(records_gone(place.topic, place.partition, offset))
            except KafkaError as error:
                self.app.on_failure(
                    GooweError(f"Cannot read {' and '.join(self.app.options.inputs)}: {error}")
                )
        return self._batches(assignment, fetched) if assignment.active else {}

    def _steer(self, consumer: aiokafka.AIOKafkaConsumer, assignment: Any) -> None:
        now, budget = (
            time.monotonic(),
            max(_SMALLEST_BUDGET, 2 * _FETCH_BUDGET // max(1, len(assignment.tps))),
        )
        for place in assignment.tps:
            state, cursor = assignment.state_value(place), self._cursors.pop(place, None)
            inbox, side = self.app.inbox_of(place.partition), self.app.options.inputs.index(place.topic)
            if inbox is None:
                consumer.pause(place)
                continue
            delivered = inbox.delivered[side]
            lost = cursor and cursor.position != delivered and now - cursor.moved > _LOST_BATCH_SECONDS
            if cursor is None or cursor.inbox is not inbox or lost:
                consumer.seek(place, delivered)
                cursor, state.lso = _Cursor(inbox, side, delivered, now), None
            self._cursors[place] = cursor
            if not inbox.has_room(side, budget):
                consumer.pause(place)
            elif state.paused:
                consumer.resume(place)
                state.lso = None  # What was known before the pause may be far out of date.

    def _batches(self, assignment: Any, fetched: Mapping[Any, list[Any]]) -> dict[TP, list[Batch]]:
        batches = {}
        ends: dict[Inbox, list[int | None]] = {}
        for place, cursor in self._cursors.items():
            state = assignment.state_value(place)
            ends.setdefault(cursor.inbox, [None, None])[cursor.side] = None if state.paused else state.lso
            if state.position != cursor.position:
                batch = Batch(
                    cursor.inbox, cursor.side, cursor.position, state.position, _raw(fetched.get(place, []))
                )
                batches[TP(*place)] = [batch]
                cursor.position, cursor.moved = state.position, time.monotonic()
        # Before the batches travel, so that one side's batch is never taken as if the other side had none.
        for inbox, both in ends.items():
            inbox.announce(both)
        return batches

    async def check_group(self) -> None:
        """After an error aiokafka stops coordinating until it is collected, as its `getmany` would do."""
        try:
            self._ensure_consumer()._coordinator.check_errors()
        except KafkaError as error:
            if not error.retriable:
                self.app.on_failure(
                    GooweError(f"Cannot join the group {self.app.options.cluster.name}: {error}")
                )

    def highwater(self, tp: TP) -> int:
        return 0


class BatchConsumer(driver.Consumer):
    def _new_consumer_thread(self) -> BatchThread:
        return BatchThread(self, loop=self.loop, beacon=self.beacon)

    def _to_message(self, tp: TP, record: Any) -> ConsumerMessage:
        generation = self.app.consumer_generation_id
        return ConsumerMessage(*tp, 0, 0.0, 0, None, None, record, None, 0, 0, tp, generation_id=generation)

    def track_message(self, message: Any) -> None:
        pass

    def ack(self, message: Any) -> bool:
        message.acked = True
        return True

    async def commit(self, topics: Any = None, start_new_transaction: bool = True) -> bool:
        return False

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    def verify_event_path(self, now: float, tp: TP) -> None:
        pass


class BatchTransport(driver.Transport):
    Consumer = BatchConsumer


class BatchSchema(faust.Schema):
    def loads_key(self, app: Any, message: Any, **options: Any) -> None:
        return None

    def loads_value(self, app: Any, message: Any, **options: Any) -> Batch:
        return message.value


class QuietTable(faust.Table):
    """A table with no changelog: its contents are saved in our own transactions."""

    def on_key_get(self, key: Any) -> None:
        pass

    def on_key_set(self, key: Any, value: Any) -> None:
        pass

    def on_key_del(self, key: Any) -> None:
        pass


class QuietTables(TableManager):
    """With no changelogs to recover, the flow of events resumes as soon as partitions are assigned."""

    def add(self, table: Any) -> Any:
        self[table.name] = table
        return table

    async def on_start(self) -> None:
        self._tables_registered.set()

    def on_partitions_revoked(self, revoked: set[TP]) -> None:
        pass

    async def on_rebalance(self, assigned: set[TP], *changes: Any, **options: Any) -> None:
        app: Any = self.app
        app.consumer.resume_partitions(assigned)
        app.flow_control.resume()
        app.consumer.resume_flow()
        await app._fetcher.maybe_start()

    async def wait_until_recovery_completed(self) -> bool:
        return False


class BareWeb(web_driver.Web):
    """Serves on a socket that is bound already, without Faust's own pages, which show tables' contents."""

    listener: socket.socket

    def init_server(self) -> None:
        pass

    def _create_site(self) -> BaseSite:
        return SockSite(self._runner, self.listener)


class _ConsumerOnly(BootStrategy):
    enable_kafka_producer = False


class BatchApp(faust.App):
    BootStrategy = _ConsumerOnly

    options: WorkerOptions
    ticket: Ticket  # Of the latest assignment.
    inbox_of: Callable[[int], Inbox | None]
    on_failure: Callable[[BaseException], None]

    def _new_transport(self) -> BatchTransport:
        return BatchTransport(self.conf.broker_consumer, self)

    def _new_web(self) -> BareWeb:
        return BareWeb(self)

    async def check_group(self) -> None:
        thread = self.consumer._thread  # type: ignore[attr-defined]
        await thread.call_thread(thread.check_group)

    async def _producer_flush(self, logger: Any) -> None:
        pass

    async def _on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await super()._on_partitions_assigned(assigned, generation_id)
        self.rebalancing = False

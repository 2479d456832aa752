"""The private parts of Faust and aiokafka that we replace. Both are pinned, and the tests watch each one.

Faust keeps group membership, assignment, agents, tables and the web server. It is handed one event for each
fetch, and it commits, seeks, produces and recovers nothing: those belong to our transactions.
"""

import asyncio
import math
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import aiokafka
import faust
from aiohttp.web import BaseSite, SockSite
from aiokafka.consumer import fetcher
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from faust.app.base import BootStrategy
from faust.assignor.client_assignment import ClientMetadata
from faust.assignor.partition_assignor import PartitionAssignor
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage
from faust.web.drivers import aiohttp as web_driver

from goowe.checkpoints.rerun import records_gone
from goowe.errors import GooweError
from goowe.kafka.groups import GroupMetadata
from goowe.worker.faust.feeds import Feed, feeds_of
from goowe.worker.faust.unpacking import FetchedBytes, PackedRecords
from goowe.worker.inbox import Batch, Inbox
from goowe.worker.options import WorkerOptions

LONGEST_IDLE_MS = 300_000
_POLL_SECONDS = 0.05
_COMMIT_SECONDS = 0.02  # A fetch waits no longer for a commit, so at high rates the two overlap.
_HEARTBEAT_MS = 100  # A stand-by hears that its turn has come only with a heartbeat's answer.
_FETCH_BYTES, _PARTITION_FETCH_BYTES = 16 << 20, 1 << 20


class PacedFetcher(fetcher.Fetcher):
    """Once caught up, it lets records gather until those before them are committed.

    A fetch and a step cost as much for one record as for many, and one that is fetched sooner would only wait
    for the transaction that is under way.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.pause = 0.0  # The least seconds between two answers of a broker.
        self._answered: dict[int, float] = {}  # When each broker last gave records.
        self._done: asyncio.Future[None] | None = None  # While records that were fetched are uncommitted.
        super().__init__(*arguments, **options)

    def note_done(self) -> None:
        """For any thread."""
        if self._done is not None:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._release)

    def _release(self) -> None:
        done, self._done = self._done, None
        self._notify(done)

    async def _proc_fetch_request(self, assignment: Any, node_id: int, request: Any) -> bool:
        with suppress(asyncio.CancelledError):  # aiokafka's `close` breaks off if a cancelled fetch raises.
            if not any(_is_behind(assignment.state_value(place)) for place in assignment.tps):
                answered = self._answered.get(node_id, -math.inf)
                if self._done and (left := answered + _COMMIT_SECONDS - time.monotonic()) > 0:
                    await asyncio.wait([self._done], timeout=left)
                if (left := answered + self.pause - time.monotonic()) > 0:
                    await asyncio.sleep(left)
            if await super()._proc_fetch_request(assignment, node_id, request):
                self._answered[node_id] = time.monotonic()
                self._done = self._done or self._loop.create_future()
                return True
        return False


def _is_behind(state: Any) -> bool:
    if state.lso is None or not state.has_valid_position:
        return not state.paused
    return state.position < state.lso


class ModelAssignor(PartitionAssignor):
    """Faust's sticky assignment, made over models. Whoever has a model gets all its partitions."""

    app: BatchApp

    def _perform_assignment(self, cluster: Any, member_metadata: Any) -> Any:
        layout = self.app.options.layout
        counts = {topic: len(cluster.partitions_for_topic(topic) or ()) for topic in layout.inputs}
        as_models: Any = SimpleNamespace(partitions_for_topic=lambda topic: set(range(layout.models)))
        assignments: Any = super()._perform_assignment(as_models, member_metadata)
        for each in assignments.values():
            each.assignment = [
                (topic, sorted({p for n in numbers for p in (n, *range(n, counts[topic], layout.models))}))
                for topic, numbers in each.assignment
            ]
        return assignments

    def on_assignment(self, assignment: Any) -> None:
        # Faust checks the partitions against its own record, which has the models.
        own: Any = ClientMetadata.loads(self._decompress(assignment.user_data))
        models = own.assignment.kafka_protocol_assignment(self._table_manager)
        as_models: Any = SimpleNamespace(assignment=models, user_data=assignment.user_data)
        super().on_assignment(as_models)


class BatchThread(driver.AIOKafkaConsumerThread):
    """Fetches for the inboxes that have room, each from where that inbox stands."""

    app: BatchApp
    _assignment: object = None
    _feeds: list[Feed]

    def _create_worker_consumer(self, transport: Any) -> aiokafka.AIOKafkaConsumer:
        fetcher.MemoryRecords, fetcher.PartitionRecords = FetchedBytes, PackedRecords
        options = self.app.options
        aiokafka.consumer.consumer.Fetcher = PacedFetcher
        return aiokafka.AIOKafkaConsumer(
            bootstrap_servers=options.cluster.broker.split(","),
            client_id=self.app.conf.broker_client_id,
            group_id=options.cluster.name,
            partition_assignment_strategy=[self.app.assignor],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_max_bytes=_FETCH_BYTES,
            fetch_max_wait_ms=int(1000 * _POLL_SECONDS),
            session_timeout_ms=options.session_timeout,
            heartbeat_interval_ms=_HEARTBEAT_MS,
            rebalance_timeout_ms=60_000,
            max_poll_interval_ms=LONGEST_IDLE_MS,
            request_timeout_ms=max(65_000, options.session_timeout),
            metadata_max_age_ms=5000,  # Partitions that are added are noticed within this.
            **options.cluster.aiokafka_security(),
        )

    def group_metadata(self) -> GroupMetadata:
        coordinator = self._ensure_consumer()._coordinator
        return GroupMetadata(coordinator.group_id, coordinator.generation, coordinator.member_id)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        consumer = self._ensure_consumer()
        for place in consumer.assignment():
            consumer.seek(place, 0)  # Any position will do, to keep aiokafka from looking for one.
            consumer.pause(place)
        assignment = self._assignment = consumer._subscription.subscription.assignment
        self._feeds = feeds_of(assignment, self.app.options)
        # What has been fetched waits packed, so this bounds the memory of a topic with many partitions.
        share = 4 * _FETCH_BYTES // max(1, len(assignment.tps))
        consumer._fetcher._max_partition_fetch_bytes = min(_PARTITION_FETCH_BYTES, share)
        self.app.group_metadata = self.group_metadata()
        await super().on_partitions_assigned(assigned, generation_id)

    async def getmany(self, active_partitions: Any, timeout: float) -> Any:
        return await self.call_thread(self._fetch_batches)

    async def _fetch_batches(self) -> dict[TP, list[Batch]]:
        consumer, feeds = self._ensure_consumer(), self._feeds
        assignment: Any = self._assignment
        inboxes, on_done = (
            {feed: self.app.inbox_of(feed.number) for feed in feeds},
            consumer._fetcher.note_done,
        )
        pauses = [inbox.pause for inbox in inboxes.values() if inbox]
        consumer._fetcher.pause = max([self.app.options.commit_interval / 1000, *pauses])
        ready = assignment.active and sum(feed.steer(inbox, on_done) for feed, inbox in inboxes.items())
        fetched, cluster = {}, self.app.options.cluster
        # Outside this context aiokafka counts us as idle, and in time leaves the group for good.
        with consumer._subscription.fetch_context():
            try:
                fetched = await consumer._fetcher.fetched_records((), timeout=0 if ready else _POLL_SECONDS)
            except NoOffsetForPartitionError:
                pass
            except OffsetOutOfRangeError as error:
                [(place, offset)] = error.args[0].items()
                self.app.on_failure(records_gone(cluster, place.topic, place.partition, offset))
            except KafkaError as error:
                inputs = " and ".join(self.app.options.inputs)
                self.app.on_failure(
                    GooweError(f"Cannot read {inputs}: {error}. Mend that, then run the same command again.")
                )
        if not assignment.active:
            return {}
        try:
            batches = {TP(self.app.options.inputs[0], feed.number): feed.batch(fetched) for feed in feeds}
        except GooweError as error:
            self.app.on_failure(error)
            return {}
        return {place: [batch] for place, batch in batches.items() if batch is not None}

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
    group_metadata: GroupMetadata  # Of the latest assignment.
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

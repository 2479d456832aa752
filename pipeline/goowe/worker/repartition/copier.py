"""Copies both inputs, exactly once and in order of time, into two topics that are partitioned alike."""

import gc
import logging
import threading
import time
from collections import defaultdict
from contextlib import closing

import numpy as np
import pyarrow as pa
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from numpy.typing import NDArray

from goowe.checkpoints.origins import ORIGIN, ORIGIN_HEADER, decoders
from goowe.checkpoints.recovery import START_AGAIN, records_gone
from goowe.errors import GooweError
from goowe.kafka.groups import Ticket, committed_offsets, owns
from goowe.kafka.partitioner import murmur2_partitions
from goowe.kafka.ranges import raw_records
from goowe.kafka.topics import Partition, end_offsets, partition_counts, partitions_of, start_offsets
from goowe.kafka.transactions import Committer, Outgoing, Work, fence, is_hopeless
from goowe.records.raw import RawRecords
from goowe.task.merge import NO_RECORDS
from goowe.worker.context import Context
from goowe.worker.runner import Runner

log = logging.getLogger(__name__)

_RECORDS_HELD = 200_000
_RECOUNT_SECONDS = 5
_REFRESH_SECONDS = 3600  # Kafka forgets the offsets of a group that has not committed for days.


class _Source:
    """One input partition's records that have been read and not yet copied."""

    def __init__(self, position: int) -> None:
        self.position = position
        self.records = NO_RECORDS
        self.at_end = self.paused = False
        self._last_time = 0

    def times(self) -> NDArray[np.int64]:
        """Times to merge by, for the records whose successor is known: never wild, and never falling."""
        times = self.records.times
        padded = np.concatenate([[self._last_time], times, times[-1:] if self.at_end else times[:0]])
        before, own, after = padded[:-2], padded[1:-1], padded[2:]
        return np.maximum.accumulate(
            np.maximum(np.minimum(before, own), np.minimum(np.maximum(before, own), after))
        )

    def take(self, count: int) -> RawRecords:
        taken, self.records = self.records[:count], self.records[count:]
        if count:
            self._last_time = int(taken.times[-1])
        return taken

    @property
    def next_offset(self) -> int:
        return int(self.records.offsets[0]) if len(self.records) else self.position


class Repartitioner:
    """It runs in the worker that has partition 0, for as long as that partition's runner does."""

    def __init__(self, context: Context, runner: Runner) -> None:
        self._context, self._runner = context, runner
        self._cluster = context.options.cluster
        self._group = self._cluster.groups[1]
        self._decoders = decoders(context.options.records, context.schemas, repartitioned=False)
        threading.Thread(target=self._run, name="repartition", daemon=True).start()

    def _run(self) -> None:
        while not self._runner.stopped:
            try:
                if (ticket := self._runner.ticket) and owns(self._context.admin, ticket, 0):
                    settings = {"enable.partition.eof": True, "auto.offset.reset": "error"}
                    committer = Committer(fence(self._cluster, self._group), threading.Event())
                    with closing(committer), closing(self._cluster.consumer(**settings)) as consumer:
                        self._copy(committer, consumer)
            except KafkaException as error:
                cause = self._cluster.redact(error.args[0].str())
                if is_hopeless(error):
                    self._context.fail(GooweError(f"Kafka refuses the repartitioning: {cause}"))
                log.warning("Repartitioning will go on from its last commit: %s", cause)
                self._context.renew_admin()
            except BaseException as error:
                if not self._context.ending.is_set():
                    self._context.fail(error)
                return
            time.sleep(0.2)
            gc.collect()  # Frees the old producer, as in the runner.

    def _copy(self, committer: Committer, consumer: Consumer) -> None:
        """Returns when the runner stops, or when an input has gained partitions."""
        admin, topics = self._context.admin, self._context.input_counts
        counts = partition_counts(admin, topics)
        steps = self._first_steps()
        sources = {place: _Source(offset) for place, offset in self._starts(partitions_of(counts)).items()}
        consumer.assign([TopicPartition(*place, source.position) for place, source in sources.items()])
        ticket = Ticket(self._group, -1, "")  # The producer's epoch alone fences an earlier copier.
        committed = {place: source.position for place, source in sources.items()}
        committer.submit(Work([], committed, ticket))
        committer.flush()
        counted = refreshed = time.monotonic()
        while not self._runner.stopped:
            committer.check()
            self._read(consumer, sources)
            records = self._copies(sources, steps)
            offsets = {place: source.next_offset for place, source in sources.items()}
            now = time.monotonic()
            if offsets != committed or now - refreshed > _REFRESH_SECONDS:
                committer.submit(Work(records, offsets, ticket))
                committed, refreshed = offsets, now
            if now - counted > _RECOUNT_SECONDS:
                if partition_counts(admin, topics) != counts:
                    committer.flush()
                    return
                counted = now

    def _first_steps(self) -> NDArray[np.int64]:
        """Each copy partition's next step, which lies past all earlier ones."""
        context = self._context
        places = partitions_of(dict.fromkeys(context.options.inputs, context.tasks))
        ends = end_offsets(context.admin, places, committed=False)
        return np.array([ends[place] for place in places]).reshape(2, -1).sum(axis=0)

    def _starts(self, places: list[Partition]) -> dict[Partition, int]:
        context, admin = self._context, self._context.admin
        committed, starts = (
            committed_offsets(self._cluster, self._group, places),
            start_offsets(admin, places),
        )
        ends = end_offsets(admin, places, committed=True)
        for place, offset in committed.items():
            if not starts[place] <= offset <= ends[place]:
                raise records_gone(*place, offset)
        if committed:
            return starts | committed
        # The first commit holds offsets alone, so any copy at all shows that offsets have been lost.
        if self._first_steps().any():
            raise GooweError(
                f"The consumer group {self._group} has lost its offsets, so inputs would be copied twice. "
                + START_AGAIN
            )
        return starts | (context.input_ends if context.options.start == "latest" else {})

    def _read(self, consumer: Consumer, sources: dict[Partition, _Source]) -> None:
        first = consumer.poll(0.1)
        arrived: dict[Partition, list[Message]] = defaultdict(list)
        for message in [first, *consumer.consume(20_000, 0)] if first is not None else []:
            place, error = (message.topic() or "", message.partition() or 0), message.error()
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            source = sources[place]
            source.at_end = error is not None
            source.position = max(source.position, (message.offset() or 0) + (error is None))
            if error is None:
                arrived[place].append(message)
        for place, messages in arrived.items():
            sources[place].records = RawRecords.concatenate([sources[place].records, raw_records(messages)])
        share = max(1000, _RECORDS_HELD // len(sources))
        for place, source in sources.items():
            full = len(source.records) > (share // 2 if source.paused else share)
            if full != source.paused:
                (consumer.pause if full else consumer.resume)([TopicPartition(*place)])
                source.paused = full

    def _copies(self, sources: dict[Partition, _Source], steps: NDArray[np.int64]) -> list[Outgoing]:
        """The records that no unread record can come before, each with its origin and its step."""
        times = {place: source.times() for place, source in sources.items()}
        unread = [times[place] for place, source in sources.items() if not source.at_end]
        horizon = min((known[-1] if len(known) else -1 for known in unread), default=np.iinfo(np.int64).max)
        topics = list(self._context.input_counts)
        parts, columns = [], []
        for place, source in sources.items():
            raw = source.take(int(times[place].searchsorted(horizon, "right")))
            side = topics.index(place[0])
            parts.append(raw)
            facts = (times[place][: len(raw)], side, place[1], self._targets(raw, side))
            columns.append(np.stack(np.broadcast_arrays(*facts)))
        raw = RawRecords.concatenate(parts)
        when, sides, partitions, targets = np.concatenate(columns, axis=1)
        order = np.lexsort((sides, when, targets))
        origin = np.empty(len(raw), ORIGIN)
        origin["partition"], origin["offset"] = partitions, raw.offsets
        copies = []
        for target in np.unique(targets).tolist():
            bound = order[targets[order] == target]
            origin["step"][bound] = steps[target] + np.arange(len(bound))
            steps[target] += len(bound)
            for side, topic in enumerate(self._context.options.inputs):
                chosen = bound[sides[bound] == side].tolist()
                headers = [[*raw.headers[i], (ORIGIN_HEADER, origin[i : i + 1].tobytes())] for i in chosen]
                keys, values = [raw.keys[i] for i in chosen], [raw.values[i] for i in chosen]
                copies.append(
                    Outgoing(topic, target, keys, values, headers, raw.times[chosen].clip(1).tolist())
                )
        return copies

    def _targets(self, raw: RawRecords, side: int) -> NDArray[np.int64]:
        options, tasks = self._context.options.records, self._context.tasks
        if tasks == 1 or not len(raw):
            return np.zeros(len(raw), np.int64)
        by_field = options.key_field or options.label_key_field
        keys = self._decoders[side](raw).keys if by_field else pa.array(raw.keys, pa.binary())
        return murmur2_partitions(keys.fill_null(b""), tasks)

"""Copies both inputs, exactly once and in merged order, into two topics with a partition for each model."""

import gc
import logging
import threading
import time
from collections.abc import Sequence
from contextlib import closing

import numpy as np
from confluent_kafka import KafkaException
from numpy.typing import NDArray

from goowe.checkpoints.merged import MergedReader, Waits, position_of
from goowe.checkpoints.origins import ORIGIN, ORIGIN_HEADER, TIME_HEADER
from goowe.checkpoints.rerun import InputsLost, records_gone
from goowe.kafka.cutting import CUT_HEADER, cut_to_fit, size_of
from goowe.kafka.failures import fatal_error, is_fatal
from goowe.kafka.groups import GroupMetadata, committed_offsets, owns
from goowe.kafka.topics import (
    Partition,
    end_offsets,
    partition_counts,
    partitions_of,
    size_limit,
    start_offsets,
)
from goowe.kafka.transactions import Committer, Outgoing, Work, fence
from goowe.records.options import RecordOptions
from goowe.records.raw import RawRecords, memory_of
from goowe.task.inputs import MergedBatch
from goowe.task.settings import TaskSettings
from goowe.worker.context import Context
from goowe.worker.first_start import first_offsets
from goowe.worker.repartition.routes import FieldRoutes, Models, by_key
from goowe.worker.runner import Runner

log = logging.getLogger(__name__)

_RECOUNT_SECONDS = 5
_REFRESH_SECONDS = 3600  # Kafka forgets the offsets of a group that has not committed for days.
_LARGE_BYTES = 8 << 20
_MARK_BYTES = 128  # For the headers that a copy gains.
_CLOCK_SKEW = 60_000  # A copy is stamped no further ahead of our clock, as its topic may refuse that.


class Copier:
    """It runs in the worker that has model 0, for as long as that model's runner does."""

    def __init__(self, context: Context, runner: Runner) -> None:
        self._context, self._runner = context, runner
        self._cluster, self._layout = context.options.cluster, context.options.layout
        self._group = self._cluster.groups[1]
        self._limits: dict[str, int] = {}  # Of a copy's size, by topic.
        threading.Thread(target=self._run, name="copier", daemon=True).start()

    def _run(self) -> None:
        runner, context = self._runner, self._context
        while not runner.stopped:
            try:
                # The recovered task knows how the pipeline reads and joins records.
                if (
                    runner.inbox
                    and (state := runner.state)
                    and (group := runner.group)
                    and owns(context.admin, group, 0)
                ):
                    producer = fence(self._cluster, self._group, context.batch_bytes)
                    with closing(Committer(producer, threading.Event())) as committer:
                        self._copy(committer, state.task.model.options, state.task.settings)
            except KafkaException as error:
                if is_fatal(error):
                    context.fail(fatal_error(self._cluster, "the copying of the inputs", error))
                log.warning(
                    "Copying will go on from its last commit: %s", self._cluster.redact(error.args[0].str())
                )
                context.renew_admin()
            except BaseException as error:
                if not context.ending.is_set():
                    context.fail(error)
                return
            state = None
            time.sleep(0.2)
            gc.collect()  # Frees the old producer, as in the runner.

    def _copy(self, committer: Committer, options: RecordOptions, settings: TaskSettings) -> None:
        """Returns when the runner stops, or when an input has gained partitions."""
        context, layout, whole = self._context, self._layout, self._layout.uncopied
        counts = partition_counts(context.admin, layout.sources)
        copies = partitions_of(dict.fromkeys(layout.inputs, layout.models))
        self._limits = {topic: size_limit(context.admin, topic) for topic in layout.inputs}
        ends = end_offsets(context.admin, copies, committed=False)
        steps = np.array(list(ends.values())).reshape(2, -1).sum(axis=0)  # These lie past all earlier ones.
        committed = self._starts(partitions_of(counts), has_copied=bool(steps.any()))
        routes = FieldRoutes(layout, options, settings, context.schemas) if layout.by else None
        if routes and steps.any():
            routes.recall(self._cluster, context.admin, ends)
        group = GroupMetadata(self._group, -1, "")  # The producer's epoch alone fences an earlier copier.
        committer.submit(Work([], committed, group))
        committer.flush()
        counted = refreshed = time.monotonic()
        with MergedReader(self._cluster, options, context.schemas, whole, committed) as reader:
            waits, idle = Waits(reader.merger, whole, 0, lambda: context.admin), False
            while not self._runner.stopped:
                committer.check()
                reader.fetch(0.05 if idle else 0)
                step, records = reader.next_step(), []
                if len(step.order):
                    models = (
                        routes.route(step) if routes else [by_key(side, layout.models) for side in step[:2]]
                    )
                    records = self._copies(step, models, steps)
                    waits.reset()
                idle = not records and not waits.end_if_vain(settings.join_window)
                offsets, now = whole.offsets(0, position_of(reader.merger)), time.monotonic()
                if offsets != committed or now - refreshed > _REFRESH_SECONDS:
                    committer.submit(Work(records, offsets, group))
                    committed, refreshed = offsets, now
                    if sum(memory_of(c.keys, c.values, c.headers or ()) for c in records) > _LARGE_BYTES:
                        committer.flush()  # Its queue is bounded in records, not in bytes.
                if now - counted > _RECOUNT_SECONDS:
                    if partition_counts(context.admin, layout.sources) != counts:
                        committer.flush()
                        return
                    counted = now

    def _starts(self, places: list[Partition], has_copied: bool) -> dict[Partition, int]:
        admin = self._context.admin
        committed, starts = (
            committed_offsets(self._cluster, self._group, places),
            start_offsets(admin, places),
        )
        ends = end_offsets(admin, places, committed=True)
        for place, offset in committed.items():
            if not starts[place] <= offset <= ends[place]:
                raise records_gone(self._cluster, *place, offset)
        if committed:
            return starts | committed
        # The first commit holds offsets alone, so any copy at all shows that offsets have been lost.
        if has_copied:
            cause = f"The consumer group {self._group} has lost its offsets, so inputs would be copied twice."
            raise InputsLost(self._cluster, cause)
        return first_offsets(self._context.options, admin, places)

    def _copies(
        self, step: MergedBatch, models: Sequence[Models], steps: NDArray[np.int64]
    ) -> list[Outgoing]:
        """Each record with its origin, and its step in its model's order. Moves `steps` on."""
        targets, numbers = np.empty((2, len(step.order)), np.int64)
        targets[~step.order], targets[step.order] = models
        for target in np.unique(targets).tolist():
            bound = targets == target
            numbers[bound] = steps[target] + np.arange(bound.sum())
            steps[target] += bound.sum()
        copies = []
        for side, (topic, records) in enumerate(zip(self._layout.inputs, step[:2], strict=True)):
            for target in np.unique(models[side]).tolist():
                assert records.raw is not None
                chosen = np.flatnonzero(models[side] == target)
                raw = _fitted(records.raw.take(chosen), self._limits[topic] - _MARK_BYTES)
                copies.append(_copy_of(raw, numbers[step.order == side][chosen], topic, target))
        return copies


def _fitted(raw: RawRecords, room: int) -> RawRecords:
    sizes = raw.keys.sizes + raw.values.sizes + (list(map(size_of, raw.headers)) if any(raw.headers) else 0)
    if not len(large := np.flatnonzero(sizes > room)):
        return raw
    keys, values, headers = list(raw.keys), list(raw.values), list(raw.headers)
    for at in large.tolist():
        keys[at], values[at], kept, cut = cut_to_fit(keys[at], values[at], headers[at], room)
        headers[at] = [*kept, (CUT_HEADER, ",".join(cut).encode())]
    return RawRecords(keys, values, headers, raw.offsets, raw.times, raw.partitions)


def _copy_of(raw: RawRecords, steps: NDArray[np.int64], topic: str, partition: int) -> Outgoing:
    origin = np.empty(len(raw), ORIGIN)
    origin["partition"], origin["offset"], origin["step"] = raw.partitions, raw.offsets, steps
    packed = origin.view(f"V{ORIGIN.itemsize}").tolist()
    headers = [[*pairs, (ORIGIN_HEADER, each)] for pairs, each in zip(raw.headers, packed, strict=True)]
    now = time.time_ns() // 1_000_000
    ahead = raw.times > now + _CLOCK_SKEW
    for place in np.flatnonzero(ahead).tolist():
        headers[place].insert(-1, (TIME_HEADER, b"%d" % raw.times[place]))
    # To Kafka's client a timestamp of 0 means now.
    return Outgoing(
        topic, partition, raw.keys, raw.values, headers, np.where(ahead, now, raw.times).clip(1).tolist()
    )

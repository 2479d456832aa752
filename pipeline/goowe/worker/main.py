"""Starts a worker, and ends it on a signal, on a failure, or when it has caught up."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

from confluent_kafka import KafkaException

from goowe.checkpoints.snapshots import shortest_retention
from goowe.checkpoints.store import last_entries
from goowe.kafka.groups import GroupOffsets, check_metadata_format
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import CONTROL, OUTPUTS, REPARTITIONED, STATE, Unanswered
from goowe.kafka.topics import (
    ensure_inputs,
    ensure_topics,
    partition_counts,
    partitions_of,
    settled_ends,
    size_limits,
)
from goowe.model.model import Model
from goowe.task.join.spill import Budget
from goowe.task.warmup import warm_up_decisions
from goowe.worker.answering import new_service
from goowe.worker.context import Context
from goowe.worker.copartition import check_inputs
from goowe.worker.early_probes import early_probes
from goowe.worker.faust.app import Worker
from goowe.worker.first_start import new_model, with_stored_layout
from goowe.worker.options import WorkerOptions
from goowe.worker.outputs import Outputs
from goowe.worker.predict.server import PredictServer
from goowe.worker.warmup import warm_up_worker
from goowe.worker.web.server import add_pages, listen

log = logging.getLogger(__name__)

_LEAVE_SECONDS = 40
_START_RETRIES = 3
_COLLECT_SECONDS, _FULL_COLLECT_SECONDS = 1, 20


def run_worker(options: WorkerOptions) -> None:
    # Their lines repeat for every retry. What matters of them comes to us as an exception.
    for library in ("faust", "mode", "aiokafka", "goowe.worker.faust.overrides"):
        logging.getLogger(library).setLevel(
            logging.INFO if log.isEnabledFor(logging.DEBUG) else logging.CRITICAL
        )
    if options.predict_port is None:
        return _run(options, None)
    with PredictServer(options.predict_host, options.predict_port, options.predict_token) as server:
        _run(replace(options, predict_host=server.address[0], predict_port=server.address[1]), server)


def _run(options: WorkerOptions, predict_server: PredictServer | None) -> None:
    listener = listen(options.web_host, options.web_port)
    with early_probes(listener):
        context = _prepare_patiently(options)
        if predict_server is not None:
            predict_server.service = new_service(context)
    # Millions of short-lived records would have the collector scan every loaded module again and again.
    gc.freeze()
    gc.set_threshold(200_000, 20, 100)
    # Our threads take the GIL back after each kernel; the default makes them wait 5 ms for it.
    sys.setswitchinterval(0.0005)
    with tempfile.TemporaryDirectory(prefix="goowe-faust-") as folder:
        asyncio.run(_serve(context, Path(folder), listener))
    if context.failure is not None:
        raise context.failure


def _prepare_patiently(options: WorkerOptions) -> Context:
    for _ in range(_START_RETRIES):
        try:
            return _prepare(options)
        except Unanswered as error:
            log.warning("%s. Trying again.", str(error).rstrip("."))
    return _prepare(options)


def _prepare(options: WorkerOptions) -> Context:
    """All that is slow or can be refused, before the worker joins the group and holds up a model."""
    cluster = options.cluster
    cluster.check_properties()
    admin = cluster.admin()
    check_metadata_format(cluster)
    model = new_model(options) if options.learner or options.warm_start else None
    with cluster.doing(f"read the topics of {cluster.name}"):
        entry = next(filter(None, last_entries(cluster, admin)), None)
        for models in partition_counts(admin, [cluster.topic("checkpoints")]).values():
            options = with_stored_layout(options, models, entry)
        layout = options.layout
        if options.task_settings.get("alert_budget"):
            options = replace(options, task_settings={**options.task_settings, "models": layout.models})
        is_new = not partition_counts(admin, layout.sources)
        partitions = options.partitions or (layout.models if is_new and not layout.copied else None)
        counts = dict(zip(layout.sources, ensure_inputs(cluster, partitions), strict=True))
        check_inputs(options, admin, counts, is_new=entry is None)
        kinds = STATE + CONTROL + OUTPUTS + (REPARTITIONED if layout.copied else ())
        made = ensure_topics(cluster, kinds, layout.models)
        batch_bytes = min(size_limits(cluster, admin, kinds).values())
        retention = shortest_retention(admin, layout.inputs)
    if model is None:
        options = replace(options, learner=entry.summary["learner"] if entry else None)
        model = new_model(options)
    elif options.warm_start and entry is None:
        for difference in options.records.differences(Model.load(options.warm_start).options):
            log.warning("%s", difference)
    ending = threading.Event()
    schemas = Schemas(cluster, keep_waiting=lambda: not ending.is_set())
    outputs = Outputs(options, schemas, layout.models, made)
    warm_up_worker(model, outputs)
    asked, stored = options.task_settings, entry.summary.get("decisions") if entry else None
    if stored or asked.get("alert_class") or asked.get("explain"):
        warm_up_decisions(
            model, asked.get("explain", "none") != "none" or bool(stored and stored["importance"])
        )
    budget = Budget(options.pending_memory, options.state_dir)
    return Context(options, admin, schemas, outputs, budget, counts, batch_bytes, retention, ending)


async def _serve(context: Context, folder: Path, listener: socket.socket) -> None:
    loop, told_to_stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, told_to_stop.set)
    context.on_failure = lambda: loop.is_closed() or loop.call_soon_threadsafe(told_to_stop.set)
    worker = Worker(context, folder)
    add_pages(worker, listener)
    endings = [told_to_stop.wait(), _run_app(worker)]
    if context.options.until_caught_up:
        endings.append(asyncio.to_thread(_wait_until_caught_up, worker))
    done, _ = await asyncio.wait(map(asyncio.create_task, endings), return_when=asyncio.FIRST_COMPLETED)
    for ending in done:
        if (error := ending.exception()) is not None:
            context.fail(error)
    context.ending.set()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(worker.stop(), _LEAVE_SECONDS)


async def _run_app(worker: Worker) -> None:
    app, collected = worker.app, time.monotonic()
    fully_collected = collected
    await app.start()
    while app.crash_reason is None and not app.should_stop and not worker.context.ending.is_set():
        await app.check_group()
        await asyncio.sleep(0.2)
        if time.monotonic() - collected > _COLLECT_SECONDS:
            # The collector counts objects, and a cycle may hold a whole batch.
            # To scan the old objects too holds up predictions for milliseconds, so that is done seldom.
            young_only = collected - fully_collected < _FULL_COLLECT_SECONDS
            gc.collect(1 if young_only else 2)
            collected = time.monotonic()
            fully_collected = fully_collected if young_only else collected
    if not worker.context.ending.is_set():
        raise app.crash_reason or RuntimeError("Faust stopped by itself")


def _wait_until_caught_up(worker: Worker) -> None:
    """Returns once the group has committed all that the inputs held at the start."""
    context, options = worker.context, worker.context.options
    # Even with nothing to do, a checkpoint that cannot be used must not pass for success.
    while not (worker.in_group and all(runner.inbox for runner in list(worker.runners.values()))):
        if context.ending.wait(0.1):
            return
    workers, repartitioner = options.cluster.groups
    stages = [(repartitioner, options.layout.sources)] if options.repartition else []
    for group, topics in [*stages, (workers, options.inputs)]:
        ends = None
        with GroupOffsets(options.cluster, group) as offsets:
            while not context.ending.wait(0.1):
                with contextlib.suppress(KafkaException):
                    ends = ends or settled_ends(
                        context.admin, partitions_of(partition_counts(context.admin, topics))
                    )
                    committed = offsets.of(ends)
                    if all(committed.get(place, -1) >= end for place, end in ends.items()):
                        break

"""A worker's part in carrying out orders, for a command to play while no worker runs."""

import threading
import time
from contextlib import closing
from dataclasses import replace

from confluent_kafka.admin import AdminClient

from goowe.checkpoints.controller import Controller
from goowe.checkpoints.recovery import Recovery
from goowe.checkpoints.snapshots import Snapshots, outgoing
from goowe.checkpoints.state import TaskState
from goowe.checkpoints.store import Checkpoints, Entry, naming_checkpoint
from goowe.kafka.groups import GroupMetadata
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import CONTROL, OUTPUTS, STATE, Cluster
from goowe.kafka.topics import partition_counts, size_limits
from goowe.kafka.transactions import Committer, Outgoing, Work, fence
from goowe.task.inputs import DeadLetter
from goowe.task.join.spill import Budget, SpillingTable
from goowe.worker.options import WorkerOptions
from goowe.worker.outputs import Outputs


def take_orders(cluster: Cluster, admin: AdminClient, number: int, models: int) -> None:
    limit = min(size_limits(cluster, admin, STATE + CONTROL).values())
    with closing(
        Committer(fence(cluster, f"{cluster.name}.{number}", limit), threading.Event())
    ) as committer:
        store = Checkpoints(cluster, admin, number)
        store.fenced = True
        with naming_checkpoint(cluster, number):
            checkpoint = store.latest()
            assert checkpoint is not None
            layout = checkpoint.journal[-1].layout(models)
            cluster = replace(cluster, features_topic=layout.sources[0], labels_topic=layout.sources[1])
            schemas = Schemas(cluster, keep_waiting=lambda: False)
            with Recovery(store, layout, SpillingTable({}, Budget()), schemas) as recovery:
                state = recovery.load(checkpoint)
                recovery.take_if_any(checkpoint.journal)
            controller = Controller(cluster, admin, state, limit)
            if not controller.start():
                return
        records, trim = Snapshots(cluster, admin, state, limit).take()
        records += controller.versions.records()
        if recovery.unreported:
            records.append(_dead_letters(cluster, admin, schemas, state, recovery.unreported))
        entry = Entry.of(state.position, state.position, state.summary(time.time()))
        records.append(outgoing(cluster.topic("checkpoints"), number, entry.to_records(limit)))
        # Kafka refuses these offsets, and so the whole transaction, once a worker has joined the group.
        committer.submit(Work(records, state.offsets, GroupMetadata(cluster.name, -1, "")))
        committer.flush()
    trim()
    controller.trimming()()


def _dead_letters(
    cluster: Cluster, admin: AdminClient, schemas: Schemas, state: TaskState, letters: list[DeadLetter]
) -> Outgoing:
    layout, found = state.layout, partition_counts(admin, map(cluster.topic, OUTPUTS))
    options = WorkerOptions(
        cluster, repartition=layout.models if layout.copied else None, output_format="json"
    )
    counts = {kind: found.get(cluster.topic(kind), 0) for kind in OUTPUTS}
    return Outputs(options, schemas, layout.models, counts).dead_letters(state.number, letters)

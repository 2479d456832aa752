"""Rebuilds a live model from Kafka, without disturbing the worker that owns it."""

from dataclasses import replace
from pathlib import Path

from goowe.checkpoints.exported import export_arrays
from goowe.checkpoints.recovery import Recovery
from goowe.checkpoints.state import TaskState
from goowe.checkpoints.store import Checkpoints, naming_checkpoint
from goowe.errors import GooweError
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import Cluster
from goowe.operations.status import task_count
from goowe.task.join.spill import Budget, SpillingTable


def live_state(cluster: Cluster, partition: int | None = None, at_snapshot: bool = False) -> TaskState:
    """The task as of the last commit, or as of the last snapshot, which needs no inputs."""
    admin = cluster.admin()
    with cluster.doing(f"read the checkpoint of {cluster.name}"):
        count = task_count(cluster, admin)
        if partition is None and count == 1:
            partition = 0
        if partition is None or partition >= count:
            raise GooweError(
                f"{cluster.name} has {count} model(s): choose one with --partition, from 0 to {count - 1}."
            )
        store = Checkpoints(cluster, admin, partition)
        with naming_checkpoint(cluster, partition):
            if (checkpoint := store.latest()) is None:
                raise GooweError(f"Model {partition} of {cluster.name} has no checkpoint yet.")
            layout = checkpoint.journal[-1].layout(count)
            features, labels = layout.sources
            schemas = Schemas(replace(cluster, features_topic=features, labels_topic=labels), lambda: False)
            with Recovery(store, layout, SpillingTable({}, Budget()), schemas) as recovery:
                state = recovery.load(checkpoint)
                if not at_snapshot and any(len(entry.order) for entry in checkpoint.journal):
                    recovery.finish(checkpoint.journal)
                return state


def save(state: TaskState, cluster: Cluster, path: Path) -> None:
    """With its place in the inputs, from which a warm start on them goes on."""
    with cluster.doing(f"read the offsets of {cluster.name}"):
        place = export_arrays(state, cluster, cluster.admin())
    state.task.save(path, place)

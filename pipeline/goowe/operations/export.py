"""Rebuilds a partition's live model from Kafka, without disturbing the worker that owns it."""

from dataclasses import replace

from goowe.checkpoints.recovery import rerun, restore
from goowe.checkpoints.store import Checkpoints, naming_checkpoint
from goowe.errors import GooweError
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import Cluster
from goowe.model.model import Model
from goowe.operations.status import task_count
from goowe.storage.formats import SNAPSHOT
from goowe.task.join.spill import Budget, SpillingTable


def live_model(cluster: Cluster, partition: int | None = None, at_snapshot: bool = False) -> Model:
    """The model as of the last commit, or as of the last snapshot, which needs no inputs."""
    admin = cluster.admin()
    with cluster.doing(f"read the checkpoint of {cluster.name}"):
        count = task_count(cluster, admin)
        if partition is None and count == 1:
            partition = 0
        if partition is None or partition >= count:
            raise GooweError(
                f"Each partition has its own model: choose one with --partition, from 0 to {count - 1}."
            )
        store = Checkpoints(cluster, admin, partition)
        with naming_checkpoint(cluster, partition):
            if (checkpoint := store.latest()) is None:
                raise GooweError(f"Partition {partition} of {cluster.name} has no checkpoint yet.")
            if at_snapshot or not any(len(entry.order) for entry in checkpoint.journal):
                return Model.from_arrays(SNAPSHOT.read(checkpoint.snapshot.sealed))
            table = SpillingTable({}, Budget())
            life = restore(store, checkpoint, partition, table)
            summary = checkpoint.journal[-1].summary
            features, labels = summary["sources"]
            cluster = replace(cluster, features_topic=features, labels_topic=labels)
            rerun(life, checkpoint.journal, cluster, admin, Schemas(cluster, keep_waiting=lambda: False))
            return life.task.model

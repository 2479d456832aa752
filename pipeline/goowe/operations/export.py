"""Models between Kafka and files. To rebuild a live one does not disturb the worker that owns it."""

from dataclasses import replace
from pathlib import Path

from goowe.checkpoints.exported import export_arrays
from goowe.checkpoints.recovery import Recovery
from goowe.checkpoints.state import TaskState
from goowe.checkpoints.store import Checkpoints, naming_checkpoint
from goowe.checkpoints.versions import read_version
from goowe.errors import GooweError
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import Cluster
from goowe.model.model import Model, opened
from goowe.operations.orders import Models
from goowe.operations.status import task_count
from goowe.operations.versions import Point, find_versions
from goowe.storage.archive import from_json_array
from goowe.storage.envelope import UnreadableError
from goowe.storage.formats import MODEL
from goowe.task.join.spill import Budget, SpillingTable
from goowe.task.settings import TaskSettings
from goowe.task.task import Task


def live_state(cluster: Cluster, partition: int | None = None, at_snapshot: bool = False) -> TaskState:
    """The task as of the last commit, or as of the last snapshot, which needs no inputs."""
    admin = cluster.admin()
    with cluster.doing(f"read the checkpoint of {cluster.name}"):
        count = task_count(cluster, admin)
        partition = _one_of(cluster, count, partition)
        store = Checkpoints(cluster, admin, partition)
        with naming_checkpoint(cluster, partition):
            if (checkpoint := store.latest()) is None:
                raise GooweError(f"Model {partition} of {cluster.name} has no checkpoint yet.")
            layout = checkpoint.journal[-1].layout(count)
            features, labels = layout.sources
            schemas = Schemas(replace(cluster, features_topic=features, labels_topic=labels), lambda: False)
            with Recovery(store, layout, SpillingTable({}, Budget()), schemas) as recovery:
                state = recovery.load(checkpoint)
                if not at_snapshot:
                    recovery.take_if_any(checkpoint.journal)
                return state


def past_state(cluster: Cluster, partition: int | None, point: Point) -> TaskState:
    """A version's model, at the place where it stood in the inputs. It has no pending rows."""
    with cluster.doing(f"read the versions of {cluster.name}"):
        number = _one_of(cluster, task_count(cluster, cluster.admin()), partition)
        models = Models.choose(cluster, number)
        version = find_versions(cluster, models.admin, point, models.learned)[number]
        arrays = read_version(Checkpoints(cluster, models.admin, number), version)
    try:
        task, about = Task(Model.from_arrays(arrays), TaskSettings(), {}), from_json_array(arrays["version"])
    except UnreadableError as error:
        raise GooweError(f"Version {version.id} {error}.") from error
    task.control.family, layout = about["family"], models.entries[number].layout(models.count)
    return TaskState(task, layout, number, about["inputs"], tuple(about["position"]))


def _one_of(cluster: Cluster, count: int, partition: int | None) -> int:
    if (partition is None and count > 1) or (partition or 0) >= count:
        raise GooweError(
            f"{cluster.name} has {count} model(s): choose one with --partition, from 0 to {count - 1}."
        )
    return partition or 0


def model_to_load(path: Path) -> bytes:
    """A file's model, once it is found sound, without the pending rows that the file may have."""
    with opened(path) as arrays:
        return MODEL.write(
            Model.from_arrays(arrays).to_arrays()
            | {name: arrays[name] for name in arrays.keys() & {"version"}}
        )


def save(state: TaskState, cluster: Cluster, path: Path) -> None:
    """With its place in the inputs, from which a warm start on them goes on."""
    with cluster.doing(f"read the offsets of {cluster.name}"):
        place = export_arrays(state, cluster, cluster.admin())
    state.task.save(path, place)

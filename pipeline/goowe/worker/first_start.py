"""A task that has no checkpoint yet, and whether one that has fits the command line."""

from dataclasses import asdict

from confluent_kafka.admin import AdminClient

from goowe.checkpoints.recovery import Life
from goowe.errors import GooweError
from goowe.kafka.groups import committed_offsets, topic_ids
from goowe.kafka.topics import end_offsets, start_offsets
from goowe.learners import DEFAULT_LEARNER, create_learner
from goowe.model.model import Model
from goowe.task.join.segments import SegmentTable
from goowe.task.settings import TaskSettings
from goowe.task.task import Task
from goowe.worker.options import WorkerOptions


def new_model(options: WorkerOptions) -> Model:
    if options.warm_start is None:
        return Model(options.learner or DEFAULT_LEARNER, options.learner_settings, options.records)
    model = Model.load(options.warm_start, options.records)
    check_learner(model, options, f"The model {options.warm_start}")
    return model


def check_learner(model: Model, options: WorkerOptions, source: str) -> None:
    """Stop if the command line asks for another learner than the stored one."""
    way_out = "Leave out --learner and --set to go on with it, or start afresh under another --name."
    if options.learner not in (None, model.name):
        raise GooweError(f"{source} is of the learner {model.name}, not {options.learner}. {way_out}")
    asked, stored = create_learner(model.name, options.learner_settings).settings, model.learner.settings
    for name in options.learner_settings:
        if asked[name] != stored[name]:
            raise GooweError(f"{source} has the setting {name}={stored[name]}, not {asked[name]}. {way_out}")


def check_options(life: Life, options: WorkerOptions) -> None:
    source = f"The checkpoint of partition {life.partition}"
    check_learner(life.task.model, options, source)
    way_out = "Give the same options as before, or start afresh with `goowe reset` or another --name."
    if tuple(life.inputs) != options.inputs:
        raise GooweError(
            f"{source} reads {' and '.join(life.inputs)}, not {' and '.join(options.inputs)}. {way_out}"
        )
    for name, stored in asdict(life.task.model.options).items():
        if stored != getattr(options.records, name):
            option = "--" + name.replace("_", "-")
            raise GooweError(
                f"{source} was made {f'with {option} {stored}' if stored else f'without {option}'}. {way_out}"
            )


def first_life(options: WorkerOptions, admin: AdminClient, partition: int, table: SegmentTable) -> Life:
    places = [(topic, partition) for topic in options.inputs]
    if committed_offsets(options.cluster, options.cluster.name, places):
        raise GooweError(
            f"The consumer group {options.cluster.name} has read partition {partition}, but there is no "
            "checkpoint of it, and to start again would repeat predictions. Use `goowe reset` or "
            "another --name."
        )
    latest = options.start == "latest" and not options.repartition
    offsets = end_offsets(admin, places, committed=True) if latest else start_offsets(admin, places)
    task = Task(new_model(options), TaskSettings(**options.task_settings), table)
    position = (offsets[places[0]], offsets[places[1]])
    return Life(task, partition, topic_ids(admin, options.inputs), bool(options.repartition), position)

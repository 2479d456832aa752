"""A task that has no checkpoint yet, and whether one that has fits the command line."""

import logging
from dataclasses import replace
from pathlib import Path

from confluent_kafka.admin import AdminClient

from goowe.checkpoints.exported import exported_offsets
from goowe.checkpoints.layout import Layout
from goowe.checkpoints.state import TaskState
from goowe.checkpoints.store import Entry
from goowe.errors import GooweError
from goowe.kafka.groups import committed_offsets, topic_ids
from goowe.kafka.topics import Partition, end_offsets, partition_counts, start_offsets
from goowe.learners import DEFAULT_LEARNER, create_learner
from goowe.model.changes import CHANGEABLE, without_selectors
from goowe.model.model import Model
from goowe.task.join.segments import SegmentTable
from goowe.task.settings import TaskSettings
from goowe.task.task import Task
from goowe.worker.options import WorkerOptions

log = logging.getLogger(__name__)


def new_model(options: WorkerOptions) -> Model:
    if options.warm_start is None:
        return Model(options.learner or DEFAULT_LEARNER, options.learner_settings, options.records)
    model = Model.load(options.warm_start, options.records)
    check_learner(model, options, f"The model {options.warm_start}")
    return model


def check_learner(model: Model, options: WorkerOptions, source: str) -> None:
    """Stop if the command line asks for another learner than the stored one."""
    way_out = (
        "Leave out --learner and --set to go on with it. `goowe model load` puts another model in its place, "
        "and another --name starts afresh."
    )
    if options.learner not in (None, model.name):
        raise GooweError(f"{source} is of the learner {model.name}, not {options.learner}. {way_out}")
    asked, stored = create_learner(model.name, options.learner_settings).settings, model.learner.settings
    for name in options.learner_settings.keys() - set(CHANGEABLE):
        if asked[name] != stored[name]:
            raise GooweError(f"{source} has the setting {name}={stored[name]}, not {asked[name]}. {way_out}")


def check_options(state: TaskState, options: WorkerOptions) -> None:
    source = f"The checkpoint of model {state.number}"
    if not state.task.control.loaded:  # The options that made the first model may stay on the command line.
        check_learner(state.task.model, options, source)
    if differences := without_selectors(options.records).differences(state.task.model.options):
        raise GooweError(
            f"{source} reads records in another way. {' '.join(differences)} Leave that out to go on as "
            "before, or start from `goowe export` with --warm-start under another --name."
        )


def with_stored_layout(options: WorkerOptions, models: int, entry: Entry | None) -> WorkerOptions:
    """A stored pipeline keeps the models that it has. `entry` is the last of any of them."""
    name, asked = options.cluster.name, options.layout
    stored = entry.layout(models) if entry else replace(asked, models=models)
    copies = stored.models if stored.copied else None
    settled = replace(options, models=models, models_by=stored.by, repartition=copies)
    way_on = "to go on with it, or start from `goowe export` with --warm-start under another --name."
    if stored.sources != asked.sources:
        raise GooweError(
            f"The pipeline {name} reads {' and '.join(stored.sources)}, not {' and '.join(asked.sources)}. "
            f"Give --features-topic {stored.sources[0]} --labels-topic {stored.sources[1]} {way_on}"
        )
    for option in ("models", "models_by", "repartition"):
        if getattr(options, option) not in (None, getattr(settled, option)):
            how = f" by {stored.by}" if stored.by else " over copies of its inputs" if copies else ""
            raise GooweError(
                f"The pipeline {name} has {models} model(s){how}. Leave out --models, --models-by and "
                f"--repartition {way_on}"
            )
    return settled


def first_offsets(
    options: WorkerOptions, admin: AdminClient, places: list[Partition]
) -> dict[Partition, int]:
    """Where a new pipeline begins in these partitions of the user's topics."""
    starts = start_offsets(admin, places)
    if options.start == "latest":
        return end_offsets(admin, places, committed=True)
    learned = (
        exported_offsets(options.warm_start, admin, options.layout.sources) if options.warm_start else {}
    )
    if going_on := {place: learned[place] for place in places if place in learned}:
        log.info("The model was exported from these inputs, so it goes on from where it stood then.")
    for (topic, partition), offset in going_on.items():
        if offset < starts[topic, partition]:
            log.warning("%s [%d] no longer has the records from offset %d on.", topic, partition, offset)
    return {place: max(start, going_on.get(place, 0)) for place, start in starts.items()}


def _gets_their_labels(path: Path, admin: AdminClient, layout: Layout, places: list[Partition]) -> bool:
    """Whether the labels of a file's pending rows will all come to the model that reads these partitions."""
    return layout.models == 1 or exported_offsets(path, admin, layout.inputs).keys() == set(places)


def first_state(options: WorkerOptions, admin: AdminClient, number: int, table: SegmentTable) -> TaskState:
    layout = options.layout
    places = layout.partitions(number, partition_counts(admin, layout.inputs))
    if committed_offsets(options.cluster, options.cluster.name, places):
        raise GooweError(
            f"The consumer group {options.cluster.name} has read {places[0][0]} [{number}], but there is no "
            "checkpoint of it, and to start again would repeat predictions. Use `goowe reset` or "
            "another --name."
        )
    offsets = start_offsets(admin, places) if layout.copied else first_offsets(options, admin, places)
    settings = TaskSettings(**options.task_settings)
    if options.warm_start and _gets_their_labels(options.warm_start, admin, layout, places):
        task = Task.warm_start(options.warm_start, options.records, settings, table)
    else:
        task = Task(new_model(options), settings, table)
    return TaskState(task, layout, number, topic_ids(admin, layout.inputs), layout.position(offsets))

"""Ties POST /predict to a worker and its runners."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from goowe.kafka.groups import GroupMetadata
from goowe.records.decode import Decoder
from goowe.records.options import DEFAULT_OPTIONS
from goowe.records.raw import NO_RECORDS
from goowe.task.join.join import Join
from goowe.task.join.lookup import entries_of_rows
from goowe.worker.context import Context
from goowe.worker.copartition import KEY_HASHES, partitioner_of
from goowe.worker.predict.desk import Desk
from goowe.worker.predict.keyed_rows import KeyedRows
from goowe.worker.predict.service import Service


def new_service(context: Context) -> Service:
    options, topic = context.options, context.options.layout.sources[0]
    with options.cluster.doing("find out how the inputs are partitioned"):
        context.partitioner = partitioner_of(options, context.admin, context.input_counts)
    nothing = Decoder(DEFAULT_OPTIONS, context.schemas).features(NO_RECORDS)
    Join({}).has_seen(entries_of_rows(nothing, "one"))  # So that no request waits for a compilation.

    def partition_of(key: bytes) -> int:
        return KEY_HASHES[context.partitioner](key) % context.input_counts[topic]

    return Service(options, context.desks, context.schemas, lambda: context.admin, partition_of)


def taking_requests(
    context: Context, desk: Desk, group: Callable[[], GroupMetadata | None]
) -> AbstractContextManager[None]:
    if context.options.predict_port is None:
        return nullcontext()
    shared = context.schemas, lambda: context.admin, group, context.partitioner
    return desk.open(KeyedRows(context.options, desk.state, *shared), context.desks)

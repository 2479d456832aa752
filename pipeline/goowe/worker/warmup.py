"""Loads or compiles a worker's kernels before it joins the group, where the wait would hold up models."""

import pyarrow as pa
from aiokafka import TopicPartition

from goowe.checkpoints.origins import ORIGIN, ORIGIN_HEADER
from goowe.features.warmup import warm_up_columns
from goowe.kafka.partitioner import murmur2_partitions
from goowe.model.model import Model
from goowe.records.decode import Decoder
from goowe.records.framing import single_object_prefix
from goowe.records.registered import RegisteredSchema
from goowe.records.write import Writer, schema_of_features
from goowe.task.merge import Merger, Side
from goowe.task.settings import TaskSettings
from goowe.task.task import Task
from goowe.task.warmup import warm_up
from goowe.worker.faust.unpacking import FetchedBytes, PackedRecords, Unpacked, plain_batch
from goowe.worker.outputs import Outputs

_ROW = pa.record_batch({"x": [0.5], "label": ["a"]})
_SCHEMA = schema_of_features(_ROW.schema)


class _OneSchema:
    def by_fingerprint(self, fp: object) -> RegisteredSchema:
        return RegisteredSchema(_SCHEMA)

    def by_id(self, id: int, kind: str | None = None) -> None:
        return None

    def by_guid(self, guid: bytes) -> None:
        return None


def warm_up_worker(model: Model, outputs: Outputs) -> None:
    warm_up(model.name, model.learner.settings, model.options)
    warm_up_columns(_OneSchema())
    task = Task(Model(model.name, model.learner.settings), TaskSettings(weights_every=1), {})
    decoder = Decoder(task.model.options, _OneSchema())
    values = Writer(_SCHEMA, "avro", single_object_prefix(_SCHEMA)).write(_ROW) + Writer(
        _SCHEMA, "json"
    ).write(_ROW)
    headers = [(ORIGIN_HEADER, bytes(ORIGIN.itemsize))]
    batch = plain_batch([(at, at, b"%d" % at, value, headers) for at, value in enumerate(values)])
    PackedRecords(TopicPartition("", 0), FetchedBytes(batch), None, 0).unpack(unpacked := Unpacked(), 1 << 20)
    records = unpacked.by_column()
    merger = Merger(Side(decoder.features, [0, 0]), Side(decoder.labels, [0]))
    for side in merger.sides:
        side.add(records, {0: 2})
        side.lanes["end"] = side.lanes["fetched"]
    step = merger.next_step(4)
    outputs.records(0, task.model, step.features, task.step(step))
    Task.restore(task.snapshot().arrays, {})
    murmur2_partitions(step.features.decoded.keys, 2)

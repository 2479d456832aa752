"""Turns a task's output into the records of the four output topics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from goowe.checkpoints.origins import origins
from goowe.kafka.schemas import Schemas
from goowe.kafka.transactions import BY_KEY, Outgoing
from goowe.model.model import Model
from goowe.records.predictions import write_predictions
from goowe.records.write import Writer, load_schema, write_weights
from goowe.task.inputs import DeadLetter, Output, SideRecords
from goowe.worker.options import WorkerOptions

_SCHEMAS = {"predictions": "prediction", "weights": "weights", "metrics": "metrics"}


class Outputs:
    def __init__(self, options: WorkerOptions, schemas: Schemas, tasks: int, counts: dict[str, int]) -> None:
        """`counts` has the number of partitions of each kind of output."""
        self._options, self._tasks, self._counts = options, tasks, counts
        self._writers = {}
        for kind, name in _SCHEMAS.items():
            schema, as_avro = load_schema(name), options.output_format == "avro"
            prefix = schemas.prefix(options.cluster.topic(kind), schema) if as_avro else b""
            self._writers[kind] = Writer(schema, options.output_format, prefix)

    def records(self, partition: int, model: Model, features: SideRecords, output: Output) -> list[Outgoing]:
        kinds = model.learner.member_kinds
        weights = [
            v
            for log in output.weights
            for v in write_weights(self._writers["weights"], log, kinds, partition)
        ]
        reports = [report | {"partition": partition} for report in output.metrics]
        metrics = self._writers["metrics"].write_dicts(reports) if reports else []
        return [
            self._predictions(partition, model, features, output),
            Outgoing(*self._place("weights", partition), [b"%d" % partition] * len(weights), weights),
            Outgoing(*self._place("metrics", partition), [b"%d" % partition] * len(metrics), metrics),
            Outgoing(
                *self._place("dead-letters", partition),
                [letter.key for letter in output.dead_letters],
                [letter.value for letter in output.dead_letters],
                [self._headers(partition, letter) for letter in output.dead_letters],
            ),
        ]

    def _place(self, kind: str, partition: int) -> tuple[str, int]:
        # Where the counts agree, a task's outputs stay together and in order.
        return self._options.cluster.topic(kind), partition if self._counts[kind] == self._tasks else BY_KEY

    def _predictions(self, partition: int, model: Model, features: SideRecords, output: Output) -> Outgoing:
        places, probabilities, known_classes, predicted, learned = output.predictions
        if not len(places):
            return Outgoing(*self._place("predictions", partition), [], [])
        assert features.raw is not None
        times = features.decoded.times[places]

        def write(chosen: Any, source: int, offsets: NDArray[np.int64]) -> list[bytes]:
            return write_predictions(
                self._writers["predictions"],
                model.classes,
                probabilities[chosen],
                known_classes[chosen],
                predicted[chosen],
                learned=learned[chosen],
                time=times[chosen],
                partition=source,
                offset=offsets,
            )

        if self._options.repartition:
            origin, merged = origins(features.raw.headers)[places], np.empty(len(places), object)
            for source in np.unique(origin["partition"]).tolist():
                chosen = origin["partition"] == source
                merged[chosen] = write(chosen, source, origin["offset"][chosen].astype(np.int64))
            values = merged.tolist()
        else:
            values = write(slice(None), partition, features.offsets[places])
        keys = features.decoded.keys.to_pylist() if model.options.key_field else features.raw.keys
        if len(places) < len(keys):
            keys = [keys[place] for place in places.tolist()]
        return Outgoing(*self._place("predictions", partition), keys, values)

    def _headers(self, partition: int, letter: DeadLetter) -> list[tuple[str, bytes | None]]:
        headers, offset = list(letter.headers), letter.offset
        if self._options.repartition:
            partition, offset, _ = origins([headers])[0].tolist()
            headers.pop()
        topic = self._options.cluster.topic("labels" if letter.side else "features")
        about = {"message": letter.cause, "topic": topic, "partition": partition, "offset": offset}
        return headers + [
            (f"__goowe.errors.{name}", str(fact).encode(errors="replace")) for name, fact in about.items()
        ]

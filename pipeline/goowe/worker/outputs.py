"""Turns a task's output into the records of the output topics."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from goowe.checkpoints.origins import origins, without_marks
from goowe.kafka.cutting import CUT_HEADER, CUT_KEY_BYTES
from goowe.kafka.dead_letters import Refused
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import INPUTS, OUTPUTS
from goowe.kafka.topics import size_limits
from goowe.kafka.transactions import BY_KEY, Outgoing
from goowe.model.model import Model
from goowe.records.blobs import Blobs
from goowe.records.predictions import decision_fields, write_predictions
from goowe.records.raw import Headers
from goowe.records.weights import write_weights
from goowe.records.write import Writer, load_schema
from goowe.task.inputs import FEATURES, DeadLetter, Output, SideRecords
from goowe.worker.options import WorkerOptions

log = logging.getLogger(__name__)

_CUT_KEY = (CUT_HEADER, b"key")
_SCHEMAS = {"predictions": "prediction", "alerts": "prediction", "weights": "weights", "metrics": "metrics"}


class Outputs:
    def __init__(self, options: WorkerOptions, schemas: Schemas, tasks: int, counts: dict[str, int]) -> None:
        """`counts` has the number of partitions of each kind of output."""
        self._options, self._tasks, self._counts = options, tasks, counts
        with options.cluster.doing("read the size limits of the outputs"):
            self._limits = size_limits(options.cluster, options.cluster.admin(), OUTPUTS)
        self._too_small: set[str] = set()
        self._writers = {}
        for kind, name in _SCHEMAS.items():
            schema, as_avro = load_schema(name), options.output_format == "avro"
            prefix = schemas.prefix(options.cluster.topic(kind), schema) if as_avro else b""
            self._writers[kind] = Writer(schema, options.output_format, prefix)

    def records(self, partition: int, model: Model, features: SideRecords, output: Output) -> list[Outgoing]:
        kinds = model.learner.member_kinds
        weights = [
            v
            for reported in output.weights
            for v in write_weights(self._writers["weights"], reported, kinds, partition)
        ]
        whole, letters = self._predictions(partition, model, features, output), list(output.dead_letters)
        flagged = np.flatnonzero(() if output.alerts is None else output.alerts)
        predictions, unsent = self._fit("predictions", whole)
        alerts, unsent_alerts = self._fit("alerts", self._alerts(partition, whole, flagged.tolist()))
        for kind, rows in ("predictions", unsent), ("alerts", flagged[unsent_alerts]):
            letters += [
                self._unsendable(kind, features, at) for at in output.predictions.places[rows].tolist()
            ]
        return [
            predictions,
            alerts,
            self._reports("weights", partition, weights),
            self.metrics(partition, output.metrics),
            self.dead_letters(partition, letters),
        ]

    def _alerts(self, partition: int, predictions: Outgoing, flagged: list[int]) -> Outgoing:
        """A registry may give the one schema another id for this topic."""
        prefix, skip = self._writers["alerts"].prefix, len(self._writers["predictions"].prefix)
        values = [prefix + (predictions.values[at] or b"")[skip:] for at in flagged]
        return Outgoing(*self._place("alerts", partition), [predictions.keys[at] for at in flagged], values)

    def metrics(self, partition: int, reports: list[dict[str, Any]]) -> Outgoing:
        records = [report | {"partition": partition} for report in reports]
        return self._reports("metrics", partition, self._writers["metrics"].write_dicts(records))

    def _fit(self, kind: str, predictions: Outgoing) -> tuple[Outgoing, list[int]]:
        """With keys cut where that makes them fit their topic, and without those that cannot, by index."""
        limit, keys, values = self._limits[kind], predictions.keys, predictions.values
        if _longest(keys) + _longest(values) <= limit:
            return predictions, []
        fitting: list[tuple[bytes | None, bytes | None, Headers]] = []
        unsent = []
        for index, (key, value) in enumerate(zip(keys, values, strict=True)):
            if len(key or b"") + len(value or b"") <= limit:
                fitting.append((key, value, ()))
            elif key and len(value or b"") + 2 * CUT_KEY_BYTES <= limit:
                fitting.append((key[:CUT_KEY_BYTES], value, [_CUT_KEY]))
            else:
                unsent.append(index)
        return _outgoing(predictions.topic, predictions.partition, fitting), unsent

    def _unsendable(self, kind: str, features: SideRecords, place: int) -> DeadLetter:
        topic = self._options.cluster.topic(kind)
        cause = f"Its prediction is larger than max.message.bytes of {topic}."
        return features.dead_letter(FEATURES, place, cause)

    def _reports(self, kind: str, partition: int, values: list[bytes]) -> Outgoing:
        key = b"%d" % partition
        fitting = [value for value in values if len(key) + len(value) <= self._limits[kind]]
        if len(fitting) < len(values) and kind not in self._too_small:
            self._too_small.add(kind)
            topic = self._options.cluster.topic(kind)
            log.warning("Reports larger than max.message.bytes of %s are left out. Raise it.", topic)
        return Outgoing(*self._place(kind, partition), [key] * len(fitting), fitting)

    def _place(self, kind: str, partition: int) -> tuple[str, int]:
        # Where the counts agree, a task's outputs stay together and in order.
        return self._options.cluster.topic(kind), partition if self._counts[kind] == self._tasks else BY_KEY

    def _predictions(self, partition: int, model: Model, features: SideRecords, output: Output) -> Outgoing:
        places = output.predictions.places
        if not len(places):
            return Outgoing(*self._place("predictions", partition), [], [])
        assert features.raw is not None
        partitions, offsets = features.raw.partitions, features.offsets
        if self._options.repartition:
            origin = origins(features.raw.headers)
            partitions, offsets = origin["partition"], origin["offset"]
        values: list[bytes] = []
        for classes, part in output.parts():
            values += write_predictions(
                self._writers["predictions"],
                classes,
                part.probabilities,
                part.known_classes,
                part.predicted,
                learned=part.learned,
                time=features.decoded.times[part.places],
                partition=partitions[part.places].astype(np.int64),
                offset=offsets[part.places].astype(np.int64),
                **decision_fields(output.alerts, output.reasons, len(values), len(part.places)),
            )
        keys = features.decoded.keys.to_pylist() if model.options.key_field else features.raw.keys
        if len(places) < len(keys):
            keys = Blobs.of(keys)[places]
        return Outgoing(*self._place("predictions", partition), keys, values)

    def dead_letters(self, partition: int, letters: Sequence[DeadLetter]) -> Outgoing:
        records = [self._refused(partition, each).to_record(self._limits["dead-letters"]) for each in letters]
        return _outgoing(*self._place("dead-letters", partition), records)

    def _refused(self, partition: int, letter: DeadLetter) -> Refused:
        headers, offset, cut = letter.headers, letter.offset, list[str]()
        partition = partition if letter.partition < 0 else letter.partition
        if self._options.repartition:
            partition, offset, _ = origins([headers])[0].tolist()
            headers, cut = without_marks(headers)
        topic = self._options.cluster.topic(INPUTS[letter.side])
        return Refused(letter.key, letter.value, headers, letter.cause, topic, partition, offset, tuple(cut))


def _longest(parts: Sequence[bytes | None]) -> int:
    if isinstance(parts, Blobs):
        return int(parts.sizes.max(initial=0))
    return max(map(len, filter(None, parts)), default=0)


def _outgoing(
    topic: str, partition: int, records: list[tuple[bytes | None, bytes | None, Headers]]
) -> Outgoing:
    keys, values, headers = zip(*records, strict=True) if records else ((), (), ())
    return Outgoing(topic, partition, keys, values, headers)

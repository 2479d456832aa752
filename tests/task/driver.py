"""Runs the real task on JSON records with no broker, cut into steps as a test likes."""

import json
from collections import namedtuple

import numpy as np

from goowe.model.model import Model
from goowe.records.decode import Decoder
from goowe.records.options import RecordOptions
from goowe.records.raw import RawRecords
from goowe.storage.formats import SNAPSHOT
from goowe.task.inputs import MergedBatch, SideRecords
from goowe.task.settings import TaskSettings
from goowe.task.task import Task, segments_of

NOW = 1_700_000_000_000
HOUR = 3_600_000
Record = namedtuple("Record", "side key value time")


def _bytes(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def _key(key):
    return key if key is None or isinstance(key, bytes) else str(key).encode()


def row(key, time=0, **fields):
    return Record(0, _key(key), _bytes(fields or {"x": 1.0}), NOW + time)


def label(key, value, time=0):
    return Record(1, _key(key), _bytes({"label": value}), NOW + time)


def raw(records, first_offset=0):
    return RawRecords(
        [record.key for record in records],
        [record.value for record in records],
        [()] * len(records),
        np.arange(first_offset, first_offset + len(records)),
        np.array([record.time for record in records], np.int64),
    )


def decoder(options=None):
    return Decoder(options or RecordOptions(), None)


class Driver:
    def __init__(self, learner="goowe", learner_settings=None, table=None, options=None, **settings):
        self.table = {} if table is None else table
        self.task = Task(Model(learner, learner_settings, options), TaskSettings(**settings), self.table)
        self.predictions, self.weights, self.metrics, self.dead_letters = [], [], [], []
        self.stored = {}
        self.offsets = [0, 0]

    @property
    def counts(self):
        return self.task.join.counts

    def send(self, *records):
        decode, sides = decoder(self.task.model.options), []
        for side, read in enumerate((decode.features, decode.labels)):
            records_of_side = raw([record for record in records if record.side == side], self.offsets[side])
            self.offsets[side] += len(records_of_side)
            sides.append(SideRecords(read(records_of_side), records_of_side.offsets, records_of_side))
        output = self.task.step(MergedBatch(*sides, np.array([record.side == 1 for record in records], bool)))
        for classes, part in output.parts():
            for place, probabilities, known, predicted, learned, _ in zip(*part, strict=True):
                said = classes[predicted] if predicted >= 0 else None
                shares = dict(zip(classes[:known], probabilities[:known].tolist(), strict=True))
                self.predictions.append((sides[0].raw.keys[place], said, shares, int(learned)))
        for log in output.weights:
            for i, learned in enumerate(log.learned.tolist()):
                self.weights.append((learned, log.weight[log.starts[i] : log.starts[i + 1]].tolist()))
        self.metrics += output.metrics
        self.dead_letters += output.dead_letters
        return self

    def state(self):
        """The packed snapshot; its new segments join `stored`, where none may be written twice."""
        snapshot = self.task.snapshot()
        assert not snapshot.new_segments.keys() & self.stored.keys()
        self.stored |= snapshot.new_segments
        return SNAPSHOT.write(snapshot.arrays)

    def restart(self):
        arrays = SNAPSHOT.read(self.state())
        self.table = {name: self.stored[name] for name in segments_of(arrays)}
        self.task = Task.restore(arrays, self.table)
        return self

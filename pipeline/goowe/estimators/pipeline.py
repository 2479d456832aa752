"""The worker's own decoder and task with no Kafka, for Python programs that want its very answers."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from goowe.estimators.tables import InputError
from goowe.learners import DEFAULT_LEARNER
from goowe.model.model import Model
from goowe.records.decode import Decoder
from goowe.records.options import RecordOptions
from goowe.records.raw import RawRecords
from goowe.task.inputs import DeadLetter, MergedBatch, SideRecords
from goowe.task.settings import TaskSettings
from goowe.task.task import Task
from goowe.values import BadValue, class_name, plain, time_of
from goowe.values.python import Duration, Time

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Row(NamedTuple):
    """A feature record. `time` stands for Kafka's timestamp, and is by default the last that was given."""

    key: Any
    value: Mapping[Any, Any]
    time: Any = None


class Label(NamedTuple):
    """A label record. `value` is the class, or a dict with the record's fields."""

    key: Any
    value: Any
    time: Any = None


class _NoSchemas:
    def by_fingerprint(self, fp: bytes) -> None: ...

    def by_id(self, id: int, kind: str | None = None) -> None: ...

    def by_guid(self, guid: bytes) -> None: ...


class Pipeline:
    """Rows are predicted as they come, and wait for their labels, as in `goowe worker`.

    `settings` are the learner's. The other keywords are the worker's options for records and for the join,
    such as `time_field`, `id`, `join_window` (a timedelta, or milliseconds) and `default_label`.

    >>> pipeline = Pipeline("naive-bayes", join_window=timedelta(days=7))
    >>> pipeline.run([Row("a", {"amount": 5}), Row("b", {"amount": 900}), Label("a", "ok")])
    [{}, {}]
    >>> pipeline.predict("c", {"amount": 7})
    {'ok': 1.0}
    """

    def __init__(
        self,
        learner: str = DEFAULT_LEARNER,
        settings: Mapping[str, Any] | None = None,
        *,
        warm_start: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        """With `warm_start`, the learner and its settings are the file's."""
        join = {each.name: options.pop(each.name) for each in fields(TaskSettings) if each.name in options}
        records, task_settings = RecordOptions(**options), _task_settings(join)
        if warm_start is None:
            self._task = Task(Model(learner, settings, records), task_settings, {})
        else:
            self._task = Task.warm_start(warm_start, records, task_settings, {})
        self._decoder = Decoder(self._task.model.options, _NoSchemas())
        self._time, self._offsets = 0, [0, 0]
        self.dead_letters: list[DeadLetter] = []  # Those of the latest call.

    def predict(self, key: Any, row: Mapping[Any, Any], time: Any = None) -> dict[str, float]:
        """Serve a row: each class's probability, or nothing before the first label."""
        if (answer := self.run([Row(key, row, time)])[0]) is None:
            raise InputError(self.dead_letters[0].cause)
        return answer

    def label(self, key: Any, label: Any, time: Any = None) -> None:
        self.run([Label(key, label, time)])

    def run(self, records: Iterable[Row | Label]) -> list[dict[str, float] | None]:
        """Take rows and labels in order, which is far quicker than one by one and gives the same answers.

        Returns one for each row: None if it became a dead letter.
        """
        waiting, time = [], self._time
        for record in records:
            time = time if record.time is None else time_of(record.time)  # type: ignore[assignment]
            if time is None:
                raise InputError(f"{record.time!r} is neither a date nor a time since 1970.")
            waiting.append((isinstance(record, Label), _key(record.key), self._value(record), time))
        self._time, self.dead_letters, answers, start = time, [], [], 0
        while part := waiting[start : start + self._task.step_size]:
            answers += self._step(part)
            start += len(part)
        return answers

    def score(self, row: Mapping[Any, Any], time: Any = None) -> dict[str, float]:
        """A row's answer from the model and the history as they stand. Nothing changes."""
        record = None, self._value(Row(None, row)), time_of(time) or self._time
        features, model = self._decoder.features(_raw([record], 0)), self._task.model
        if features.faults:
            raise InputError(features.faults[0])
        return dict(zip(model.classes, model.score(features).probabilities[0].tolist(), strict=True))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model with its history and its waiting rows, for a warm start here or in a worker."""
        self._task.save(path)

    def _value(self, record: Row | Label) -> bytes:
        value = record.value
        if isinstance(record, Label) and not isinstance(value, Mapping):
            value = {self._task.model.options.label_field or "label": value}
        try:
            return json.dumps(_spelled(plain(value))).encode()
        except BadValue as fault:
            raise InputError(str(fault)) from None

    def _step(self, records: list[tuple[bool, bytes | None, bytes, int]]) -> list[dict[str, float] | None]:
        sides = []
        for side, decode in enumerate((self._decoder.features, self._decoder.labels)):
            raw = _raw([record[1:] for record in records if record[0] == side], self._offsets[side])
            self._offsets[side] += len(raw)
            sides.append(SideRecords(decode(raw), raw.offsets, raw))
        output = self._task.step(MergedBatch(sides[0], sides[1], np.array([record[0] for record in records])))
        self.dead_letters += output.dead_letters
        answers: list[dict[str, float] | None] = [None] * len(sides[0])
        for classes, part in output.parts():
            rows = zip(part.places, part.probabilities.tolist(), part.known_classes, strict=True)
            for place, shares, known in rows:
                answers[place] = dict(zip(classes[:known], shares, strict=False))
        return answers


def _task_settings(given: dict[str, Any]) -> TaskSettings:
    if "join_window" in given:
        given["join_window"] = int(plain(given["join_window"]))
    if (default := given.pop("default_label", None)) is not None:
        given["default_label"] = class_name(default)
    given["classes"] = tuple(map(class_name, given.get("classes", ())))
    return TaskSettings(**given)


def _key(key: Any) -> bytes | None:
    return key if key is None or isinstance(key, bytes) else str(key).encode()


def _raw(records: list[tuple[bytes | None, bytes, int]], first: int) -> RawRecords:
    keys, values = [key for key, _, _ in records], [value for _, value, _ in records]
    times = np.array([time for _, _, time in records], np.int64)
    return RawRecords(keys, values, [()] * len(keys), first + np.arange(len(keys)), times)


def _spelled(value: Any) -> Any:
    """With dates and durations as JSON holds them."""
    if isinstance(value, dict):
        return {name: _spelled(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_spelled, value))
    if isinstance(value, Time):
        return (_EPOCH + timedelta(milliseconds=value)).isoformat()
    return f"{'-' * (value < 0)}PT{abs(value) / 1000:.3f}S" if isinstance(value, Duration) else value

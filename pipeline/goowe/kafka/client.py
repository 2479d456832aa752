"""A small client for a program that sends features and labels, and reads predictions."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self, overload

import orjson
from confluent_kafka import Producer

from goowe.errors import GooweError
from goowe.kafka.asking import Answer, Endpoint
from goowe.kafka.reading import Reader
from goowe.kafka.sending import Deliveries
from goowe.kafka.settings import Cluster
from goowe.kafka.topics import ensure_inputs
from goowe.limits import MAX_RECORD_BYTES

__all__ = ["Answer", "Client", "Cluster", "Prediction"]

Features = Mapping[str, Any]
Key = str | int | None


@dataclass(frozen=True)
class Prediction:
    """`label` is None until a label has been learned. `time`, `partition` and `offset` are the input's."""

    key: str | bytes | None  # Bytes only if they are not UTF-8.
    label: str | None
    probabilities: dict[str, float]
    learned: int
    time: int
    partition: int
    offset: int
    alert: bool = False
    reasons: list[dict[str, Any]] = field(default_factory=list)


class Client:
    """Sending is buffered. `flush`, or the end of a `with` block, waits until Kafka has every record."""

    def __init__(
        self, cluster: Cluster | None = None, predict_url: str | None = None, token: str | None = None
    ) -> None:
        """`predict_url` is a worker's --predict-port. The token is GOOWE_PREDICT_TOKEN unless it is given."""
        self.cluster = cluster or Cluster()
        token = token or os.environ.get("GOOWE_PREDICT_TOKEN")
        self._endpoint = Endpoint(predict_url, token) if predict_url else None
        self._deliveries = Deliveries()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def send_features(self, key: str | bytes, features: Mapping[str, Any]) -> None:
        """Ask for a prediction. The label that comes later needs the same `key`."""
        self._send("features", key, dict(features))

    def send_label(self, key: str | bytes, label: str | int | bool) -> None:
        self._send("labels", key, {"label": label})

    @overload
    def predict(self, features: Features, key: Key = None, timeout: float = 10) -> Answer: ...

    @overload
    def predict(
        self, features: Sequence[Features], key: Sequence[Key] | None = None, timeout: float = 10
    ) -> list[Answer]: ...

    def predict(self, features: Any, key: Any = None, timeout: float = 10) -> Answer | list[Answer]:
        """Ask the live model about a row, or a list. A row with a key is also put on the features topic."""
        if self._endpoint is None:
            raise GooweError("predict needs a worker's address: Client(predict_url='http://localhost:8081').")
        is_list = isinstance(features, Sequence)
        rows, keys = (
            (features, [None] * len(features) if key is None else key) if is_list else ([features], [key])
        )
        if not isinstance(keys, list | tuple | range) or len(keys) != len(rows):
            raise GooweError("A list of rows needs a list of as many keys, or none.")
        body = _json([{"features": dict(row), "key": own} for row, own in zip(rows, keys, strict=True)])
        answers = self._endpoint.ask(body, timeout)
        return answers if is_list else answers[0]

    def flush(self) -> None:
        if "_producer" in self.__dict__:
            with self.cluster.doing("send a record"):
                self._deliveries.flush(self._producer)

    def predictions(self, from_beginning: bool = False, timeout: float | None = None) -> Iterator[Prediction]:
        """The committed predictions from this call on. It ends after `timeout` seconds with none."""
        reader = Reader(self.cluster, [self.cluster.topic("predictions")], from_beginning)
        return self._read(reader, float("inf") if timeout is None else timeout)

    @cached_property
    def _producer(self) -> Producer:
        ensure_inputs(self.cluster)
        return self.cluster.producer(on_delivery=self._deliveries, linger_ms=1)

    def _send(self, kind: str, key: str | bytes, record: dict[str, Any]) -> None:
        if not isinstance(key, str | bytes):
            raise GooweError(f"A key is a str or bytes, not {type(key).__name__}.")
        value = _json(record)
        if len(value) > MAX_RECORD_BYTES:
            raise GooweError(f"The record has {len(value):,} bytes, and the limit is {MAX_RECORD_BYTES:,}.")
        with self.cluster.doing("send a record"):
            while True:
                try:
                    self._producer.produce(self.cluster.topic(kind), value, key)
                    break
                except BufferError:
                    self._producer.poll(0.1)
            self._producer.poll(0)
            self._deliveries.check()

    def _read(self, reader: Reader, timeout: float) -> Iterator[Prediction]:
        from goowe.kafka.messages import decoded
        from goowe.kafka.schemas import Schemas

        names = [each.name for each in fields(Prediction)][1:]
        required = set(names) - {"alert", "reasons"}  # The topic may hold predictions from before these.
        deadline = time.monotonic() + timeout
        schemas = Schemas(self.cluster, keep_waiting=lambda: time.monotonic() < deadline)
        with reader:
            while (records := reader.poll(min(timeout, 0.25))) or time.monotonic() < deadline:
                for record, value in zip(records, decoded(records, schemas, "predictions"), strict=True):
                    if not isinstance(value, dict) or not value.keys() >= required:
                        cause = value if isinstance(value, Exception) else "It has other fields."
                        raise GooweError(
                            f"Offset {record.offset()} of {record.topic()} is no prediction. {cause}"
                        )
                    yield Prediction(
                        _key(record.key()), **{name: value[name] for name in names if name in value}
                    )
                if records:
                    deadline = time.monotonic() + timeout
                else:
                    reader.discover()


def _json(record: Any) -> bytes:
    try:
        return orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    except TypeError as error:
        raise GooweError(f"The record cannot be written as JSON: {error}.") from None


def _key(raw: bytes | None) -> str | bytes | None:
    try:
        return None if raw is None else raw.decode()
    except UnicodeDecodeError:
        return raw

"""Send a stream's features and labels, in an order that the worker can follow exactly."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import KafkaError, KafkaException
from numpy.typing import NDArray

from goowe.errors import GooweError
from goowe.kafka import topics
from goowe.kafka.partitioner import murmur2_partitions
from goowe.kafka.reading import Reader
from goowe.kafka.schemas import Schemas
from goowe.kafka.settings import INPUTS, Cluster
from goowe.operations.replay_fields import fields_of
from goowe.records.options import STEP_FIELD
from goowe.records.write import Writer, load_schema, schema_of_features
from goowe_replay.schedule import Round

Longs = NDArray[np.int64]

_TRANSACTION_SECONDS = 30
_HOUR = 3_600_000


@dataclass
class Sent:
    """The counts of committed records."""

    rows: int = 0
    labels: int = 0


class _Records(NamedTuple):
    topic: str
    values: list[bytes]
    keys: list[bytes | None]
    partitions: list[int]
    times: list[int]


class Replay:
    """Sets up the inputs, or refuses if they hold records and `append` is off. Then `send` does the work."""

    def __init__(
        self, cluster: Cluster, format: str = "avro", partitions: int | None = None, append: bool = False
    ) -> None:
        self.sent = Sent()
        self._cluster, self._format = cluster, format
        self._topics = [cluster.topic(kind) for kind in INPUTS]
        self._what = f"write to {' and '.join(self._topics)}"
        self._partitions = dict(zip(self._topics, topics.ensure_inputs(cluster, partitions), strict=True))
        self._admin = cluster.admin()
        self._inputs = topics.partitions_of(self._partitions)
        self._was_empty = not self._holds_records()
        if not (self._was_empty or append):
            raise GooweError(
                f"{' and '.join(self._topics)} already hold records. Choose another --name, add to them "
                "with --append, or clear them with `goowe reset --inputs`."
            )
        self._schemas = Schemas(cluster, keep_waiting=lambda: False)
        self._writers: dict[str, Writer] = {}
        self._latest_time, self._schema = 0, ""
        self._producer = cluster.producer(
            # One id for all runs, so that each aborts what a killed one left open, and no two interleave.
            transactional_id=f"{self._topics[0]}.replay",
            transaction_timeout_ms=_TRANSACTION_SECONDS * 1000,
            queue_buffering_max_messages=0,
            queue_buffering_max_kbytes=2**31 - 1,
            retry_backoff_ms=10,
            linger_ms=20,
        )
        with cluster.doing(self._what):
            self._producer.init_transactions(_TRANSACTION_SECONDS)
            ends = topics.end_offsets(self._admin, self._inputs, committed=False)
        # An earlier run took an offset for each step, so these are past its steps and name no other run.
        self._next_step = sum(ends.values())
        self._key_prefix = f"run{self._next_step}-"

    def send(self, rounds: Iterable[Round], on_commit: Callable[[Sent], object] = lambda _: None) -> Sent:
        """One transaction for each round. After an exception `sent` still counts what was committed."""
        # The next round is read and encoded while the last one commits.
        with self._cluster.doing(self._what), ThreadPoolExecutor(1) as committer:
            committing: Future[None] | None = None
            for round in rounds:
                sides = self._encode(round)
                if committing:
                    committing.result()
                self._produce(sides)
                committing = committer.submit(self._commit, round, on_commit)
            if committing:
                committing.result()
                with suppress(KafkaException):  # All is committed, so an error would invite a second sending.
                    topics.settled_ends(self._admin, self._inputs)
        return self.sent

    def _produce(self, sides: list[_Records]) -> None:
        try:
            self._producer.begin_transaction()
            for topic, values, keys, partitions, times in sides:
                no_callbacks = repeat(None), repeat(None)
                calls = map(
                    self._producer.produce, repeat(topic), values, keys, partitions, *no_callbacks, times
                )
                deque(calls, maxlen=0)
        except BaseException:
            self._abort()
            raise

    def _commit(self, round: Round, on_commit: Callable[[Sent], object]) -> None:
        try:
            self._producer.commit_transaction(_TRANSACTION_SECONDS)
        except KafkaException as error:
            if error.args[0].code() == KafkaError._FENCED:
                raise GooweError(f"Another replay has taken over {self._topics[0]}.") from None
            self._abort()
            raise
        self.sent.rows += len(round.rows)
        self.sent.labels += len(round.labels)
        on_commit(self.sent)

    def _abort(self) -> None:
        # If this fails too, the broker aborts the transaction when it times out.
        with suppress(KafkaException):
            self._producer.abort_transaction(5)

    def _encode(self, round: Round) -> list[_Records]:
        rows, times = len(round.rows), self._times(round)
        order = np.concatenate([round.feature_steps, round.label_steps])
        steps = order - order.min() + self._next_step
        self._next_step += len(steps)
        features = fields_of(round.rows)
        if rows:
            self._schema = schema_of_features(features.schema, self._schema)
        labels = pa.record_batch({"label": round.labels})
        sides = [
            (features, self._schema, self._keys(round.rows.keys, round.row_numbers), slice(rows)),
            (
                labels,
                load_schema("label"),
                self._keys(round.label_keys, round.label_row_numbers),
                slice(rows, None),
            ),
        ]
        return [
            _Records(
                topic,
                self._writer(topic, schema).write(batch.append_column(STEP_FIELD, pa.array(steps[part]))),
                keys.to_numpy(zero_copy_only=False).tolist(),
                murmur2_partitions(keys, self._partitions[topic]).tolist(),
                times[part].tolist(),
            )
            for topic, (batch, schema, keys, part) in zip(self._topics, sides, strict=True)
            if len(keys)
        ]

    def _keys(self, given: pa.Array | None, row_numbers: Longs) -> pa.Array:
        if given is None:
            given = pc.binary_join_element_wise(self._key_prefix, pa.array(row_numbers).cast("string"), "")
        return given.cast(pa.large_binary())

    def _times(self, round: Round) -> Longs:
        """The features' timestamps, then the labels'. In the order of sending they never go back."""
        now, times = time.time_ns() // 1_000_000, round.rows.times
        if times is None or round.label_times is None:
            self._latest_time = max(self._latest_time, now)
            return np.full(len(round.rows) + len(round.labels), self._latest_time)
        if len(times) and times[-1] > now + _HOUR:
            row = round.row_numbers[np.argmax(times > now + _HOUR)] + 1
            raise GooweError(f"The time of row {row} is over an hour in the future, which Kafka refuses.")
        if len(times) and not self._latest_time:
            self._keep_records_from(now - int(times[0]))
        # To Kafka's client a timestamp of 0 means now. Only labels after the last row can lie further ahead.
        times = np.concatenate([times, round.label_times]).clip(max(1, self._latest_time), now + _HOUR)
        self._latest_time = int(times.max())
        return times

    def _keep_records_from(self, age: int) -> None:
        """Retention goes by timestamps, so Kafka would delete old rows as soon as they arrived."""
        for topic in self._topics:
            retention = int(topics.topic_config(self._admin, topic)["retention.ms"])
            if retention < 0 or age < retention // 2:
                continue
            if not self._was_empty:
                raise GooweError(
                    f"The stream's times are so old that {topic} would soon delete its rows "
                    f"(retention.ms={retention}): choose another --name, or leave out --time-column."
                )
            topics.set_topic_config(self._admin, topic, "retention.ms", "-1")

    def _writer(self, topic: str, schema: str) -> Writer:
        if topic not in self._writers or self._writers[topic].schema_json != schema:
            prefix = self._schemas.prefix(topic, schema) if self._format == "avro" else b""
            self._writers[topic] = Writer(schema, self._format, prefix)
        return self._writers[topic]

    def _holds_records(self) -> bool:
        with Reader(self._cluster, self._topics) as reader:
            return any(reader.to_end())

"""A file as a team's own producer would send it: JSON, stamped with each record's time."""

import time
from dataclasses import dataclass

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from goowe.kafka.settings import Cluster
from goowe_replay import open_source

_WEEK = 7 * 86_400_000
_TIME = pa.timestamp("ms")


@dataclass
class Stream:
    keys: list[bytes]
    values: list[bytes]
    labels: list[str]
    times: np.ndarray  # The rows', and then the labels'.
    timed: bool  # Whether each row has its time in the field `time`.

    @classmethod
    def read(cls, path: str, limit: int | None = None, burst: int = 1, random_keys: bool = False) -> Stream:
        """Times are the columns `time` and `label_time`. Without those, `burst` rows share a millisecond."""
        now = time.time_ns() // 1_000_000
        if timed := path.endswith(".parquet") and "label_time" in pq.read_schema(path).names:
            table = pq.read_table(path).slice(0, limit)
            clocks = [table[name].cast(_TIME, safe=False).cast(pa.int64()) for name in ("time", "label_time")]
            labels, times = table["label"], np.concatenate(clocks)
            times += (now - times.max()) // _WEEK * _WEEK  # Hours and weekdays stay as they were.
            table = table.drop_columns(list({"label", "time", "label_time", "due"} & set(table.column_names)))
            table = table.append_column("time", pa.array(times[: len(table)], _TIME))
        else:
            batches = list(open_source(path, limit=limit).batches())
            table = pa.Table.from_batches([rows.features for rows in batches])
            labels = pa.chunked_array([rows.labels for rows in batches])
            times = now + np.tile(np.arange(-len(table), 0) // burst, 2)
        values = [
            bytes(memoryview(orjson.dumps(row)))  # orjson leaves each in a buffer of 4 kB.
            for batch in table.to_batches(10_000)
            for row in batch.to_pylist()
        ]
        tails = np.random.default_rng(0).integers(1 << 32, size=len(values)).tolist()
        keys = [b"%d-%08x" % pair if random_keys else b"%d" % pair[0] for pair in enumerate(tails)]
        return cls(keys, values, labels.cast(pa.string()).to_pylist(), times, timed)

    def send(self, cluster: Cluster, layout: str) -> None:
        """The layout 12/5 has the features on 12 partitions by CRC32, and the labels on 5 by murmur2."""
        counts = [int(part) for part in layout.split("/")]
        topics, admin = [cluster.topic("features"), cluster.topic("labels")], cluster.admin()
        new = [
            NewTopic(t, n, config={"retention.ms": "-1"})
            for t, n in zip(topics, (counts[0], counts[-1]), strict=True)
        ]
        for answer in admin.create_topics(new).values():
            answer.result()
        settings = {
            "bootstrap.servers": cluster.broker,
            "queue.buffering.max.messages": 0,
            "enable.idempotence": True,
            "log_level": 3,
        }
        hashes = ["consistent_random", "murmur2_random" if "/" in layout else "consistent_random"]
        spelled = {label: orjson.dumps({"label": label}) for label in set(self.labels)}
        values = [self.values, [spelled[label] for label in self.labels]]
        for topic, partitioner, side, times in zip(
            topics, hashes, values, self.times.reshape(2, -1), strict=True
        ):
            producer, stamps = Producer(settings | {"partitioner": partitioner}), times.tolist()
            for row in times.argsort(kind="stable").tolist():
                producer.produce(topic, side[row], self.keys[row], timestamp=stamps[row])
            if producer.flush(120):
                raise SystemExit(f"{topic} did not take all records.")

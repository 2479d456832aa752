"""Timing a pipeline from outside, by its topics alone, so that every contender is timed in the same way."""

import threading
import time
from collections.abc import Callable, Sequence

import numpy as np
from confluent_kafka import TopicPartition

from goowe.kafka.settings import Cluster
from goowe.kafka.topics import end_offsets

# Raises if the process that is being timed has failed.
Check = Callable[[], None]

_PATIENCE_SECONDS = 300
_WARM_UP_SHARE = 0.25
_LATENCY_RATE = 1000


def rows_a_second(
    cluster: Cluster, kind: str, rows: int, warm_up: float, seconds: float, check: Check
) -> float:
    """How fast the committed end of a topic grows, from one commit to another.

    The clock starts `warm_up` seconds after the first commit, or at a quarter of the `rows` if that is
    sooner. It stops after `seconds`, or at the last row. A commit's marker counts as a row.
    """
    admin, place = cluster.admin(), (cluster.topic(kind), 0)
    first, start, end, moved = None, None, 0, time.perf_counter()
    while end < rows:
        time.sleep(0.02)
        check()
        previous, end, now = end, end_offsets(admin, [place], committed=True)[place], time.perf_counter()
        if end == previous:
            if now - moved > _PATIENCE_SECONDS:
                raise SystemExit(f"{place[0]} has stopped growing at {end:,} of {rows:,} rows.")
            continue
        first, moved = first or now, now
        if start is None:
            start = (now, end) if now - first >= warm_up or end >= rows * _WARM_UP_SHARE else None
        elif now - start[0] >= seconds:
            break
    if start is None or start[1] == end:
        raise SystemExit(f"{place[0]} was filled before it could be timed: give more --rows.")
    return (end - start[1]) / (now - start[0])


def latencies(
    cluster: Cluster,
    features: Sequence[bytes],
    labels: Sequence[bytes],
    backlog: int,
    untimed: int,
    check: Check,
) -> np.ndarray:
    """Milliseconds from sending each feature record to reading its committed prediction.

    The first `backlog` rows go at once, to warm the pipeline. When it has caught up the rest go at 1,000 a
    second, each with its label, and all but the first `untimed` of those count.
    """
    sent, read = np.zeros(len(features)), np.zeros(len(features))
    producer = cluster.producer(linger_ms=0, queue_buffering_max_messages=0)
    consumer = cluster.consumer()
    consumer.assign([TopicPartition(cluster.topic("predictions"), 0, 0)])
    topics, done = (cluster.topic("features"), cluster.topic("labels")), threading.Event()

    def listen() -> None:
        while not done.is_set():
            if (record := consumer.poll(0.1)) is not None and not record.error():
                read[int(record.key() or b"")] = time.perf_counter()

    def send(row: int) -> None:
        sent[row] = time.perf_counter()
        for topic, values in zip(topics, (features, labels), strict=True):
            producer.produce(topic, values[row], b"%d" % row)
        producer.poll(0)

    def wait_until_read(rows: int) -> None:
        deadline = time.perf_counter() + _PATIENCE_SECONDS
        while not read[:rows].all():
            check()
            if time.perf_counter() > deadline:
                raise SystemExit(f"{np.count_nonzero(read[:rows] == 0):,} predictions never came.")
            time.sleep(0.05)

    listener = threading.Thread(target=listen)
    listener.start()
    try:
        for row in range(backlog):
            send(row)
        wait_until_read(backlog)
        started = time.perf_counter()
        for row in range(backlog, len(features)):
            time.sleep(max(0, started + (row - backlog) / _LATENCY_RATE - time.perf_counter()))
            send(row)
        wait_until_read(len(features))
    finally:
        done.set()
        listener.join()
        consumer.close()
    return 1000 * (read - sent)[backlog + untimed :]

"""What writes a fault run's inputs, and what watches its checkpoints."""

import heapq
import json
import random
import threading
from collections import Counter

from confluent_kafka import Producer, TopicPartition

from goowe.kafka.topics import settled_ends
from tests.worker.harness import Process, wait_for

ROWS_A_SECOND = 300
MOST_ROWS = 2_000_000


class _Background:
    def __enter__(self):
        self.stopping, self._error = threading.Event(), None
        self._thread = threading.Thread(target=self._guarded, daemon=True)
        self._thread.start()
        return self

    def _guarded(self):
        try:
            self.run()
        except Exception as error:
            self._error = error

    def __exit__(self, *_):
        self.stopping.set()
        self._thread.join()
        if self._error is not None:
            raise self._error


class ReplayFeed(_Background):
    """`goowe replay`, started again with --append if a broker's fault ends it."""

    def __init__(self, cluster, seed):
        self._cluster, self._seed = cluster, seed

    def run(self):
        options = [
            "hyperplane-fast",
            "--limit",
            MOST_ROWS,
            "--rate",
            ROWS_A_SECOND,
            "--label-delay",
            2000,
            "--append",
            "--commit-interval",
            "300ms",
        ]
        for attempt in range(100):
            with Process("replay", self._cluster, *options, "--seed", self._seed + attempt) as replay:
                while replay.process.poll() is None:
                    if self.stopping.wait(0.2):
                        replay.end()
                        return


class LiveFeed(_Background):
    """A plain producer of JSON, whose labels are early, late, repeated or absent, with some bad records."""

    def __init__(self, cluster, seed):
        self._cluster, self._chance = cluster, random.Random(seed)

    def run(self):
        chance, due = self._chance, []
        features, labels = self._cluster.topic("features"), self._cluster.topic("labels")
        settings = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "log_level": 0,
            "linger.ms": 200,
        }
        producer = Producer(
            {"bootstrap.servers": self._cluster.broker, "reconnect.backoff.max.ms": 500} | settings
        )
        for row in range(MOST_ROWS):
            x, key = chance.random(), f"row-{row}"
            value = json.dumps({"x": x, "y": chance.random(), "shop": f"shop-{chance.randrange(12)}"})
            heapq.heappush(due, (row + 50, features, key, value[:-3] if chance.random() < 0.002 else value))
            for _ in range(chance.choices([0, 1, 2], [1, 8, 1])[0]):
                delay = chance.choice([0, 51, 300, 5000])
                heapq.heappush(
                    due, (row + delay, labels, key, json.dumps({"label": x > 0.5 + row % 9000 / 3e4}))
                )
            while due and due[0][0] <= row:
                _, topic, key, value = heapq.heappop(due)
                producer.produce(topic, value, key)
            producer.poll(0)
            if row % 30 == 0 and self.stopping.wait(30 / ROWS_A_SECOND):
                break
        assert producer.flush(120) == 0


class Recorder(_Background):
    """Keeps every checkpoint record, as the workers trim them, and sees snapshots before they commit."""

    def __init__(self, cluster, partitions):
        self._cluster = cluster
        self.places = [(cluster.topic("checkpoints"), partition) for partition in range(partitions)]
        self.committed = [[] for _ in self.places]
        self.snapshot_begun = threading.Event()
        self._positions = [0] * partitions
        self._snapshots = Counter()

    @property
    def aborted_snapshots(self):
        return self._snapshots["read_uncommitted"] - self._snapshots["read_committed"]

    def run(self):
        watcher = threading.Thread(target=self._follow, args=["read_uncommitted"], daemon=True)
        watcher.start()
        self._follow("read_committed")
        watcher.join()

    def _follow(self, isolation):
        quick = {
            "topic.metadata.refresh.interval.ms": 500,
            "fetch.error.backoff.ms": 50,
            "fetch.wait.max.ms": 200,
        }
        consumer = self._cluster.consumer(
            **{"isolation.level": isolation, "enable.partition.eof": True} | quick
        )
        consumer.assign([TopicPartition(*place, 0) for place in self.places])
        while not self.stopping.is_set():
            if (message := consumer.poll(0.1)) is None or message.partition() < 0:
                continue
            if not message.error() and message.key().startswith(b"snapshot 1/"):
                self._snapshots[isolation] += 1
                if isolation == "read_uncommitted":
                    self.snapshot_begun.set()
            if isolation == "read_committed":
                self._positions[message.partition()] = message.offset()
                if not message.error():
                    self.committed[message.partition()].append(
                        (message.offset(), message.key(), message.value())
                    )
        consumer.close()

    def catch_up(self):
        ends = settled_ends(self._cluster.admin(), self.places)
        wait_for(lambda: all(self._positions[place[1]] >= end for place, end in ends.items()), "the recorder")

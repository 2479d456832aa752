"""What writes a fault run's inputs, and what watches its checkpoints."""

import threading
from collections import Counter

from confluent_kafka import TopicPartition

from goowe.kafka.topics import settled_ends
from tests.faults.hostile import HostileProducer
from tests.worker.harness import Process, wait_for

ROWS_A_SECOND = 100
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


class HostileFeed(_Background):
    def __init__(self, cluster, seed):
        self._producer = HostileProducer(cluster.broker, cluster.name, seed)

    def run(self):
        for row in range(MOST_ROWS):
            self._producer.tick()
            if row % 20 == 0 and self.stopping.wait(20 / ROWS_A_SECOND):
                break
        self._producer.finish()


class Recorder(_Background):
    """Keeps every checkpoint record, as the workers trim them, and sees snapshots before they commit."""

    def __init__(self, cluster, models):
        self._cluster = cluster
        self.places = [(cluster.topic("checkpoints"), number) for number in range(models)]
        self.committed = [[] for _ in self.places]
        self.snapshot_begun = threading.Event()
        self._positions = [0] * models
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

"""Real worker processes, and plain clients that write their inputs and read their outputs."""

import json
import signal
import subprocess
import sys
import tempfile
import time

from confluent_kafka import TopicPartition

from goowe.kafka.ranges import read_range
from goowe.kafka.schemas import Schemas
from goowe.kafka.topics import end_offsets, partition_counts, partitions_of
from goowe.operations.status import status
from goowe.records.write import read_value
from tests.worker.forking import Forked

PATIENCE = 240  # Seconds; the first worker may have to compile its kernels.
# Under steady traffic a worker otherwise spends a whole core on small steps, and tests run side by side.
FEWER_COMMITS = ("--commit-interval", "50ms")


def command_line(command, cluster, *options):
    topics = {"--features-topic": cluster.features_topic, "--labels-topic": cluster.labels_topic}
    named = [word for option, topic in topics.items() if topic for word in (option, topic)]
    place = ["--broker", cluster.broker, "--name", cluster.name, *named]
    return [sys.executable, "-m", "goowe", *command.split(), *place, *map(str, options)]


def _start(words, output, errors):
    if words[1:3] == ["-m", "goowe"]:
        return Forked(words[3:], output.name, errors.name)
    return subprocess.Popen(words, stdout=output, stderr=errors, start_new_session=True)


def goowe(command, cluster, *options, fails=False):
    return run_to_end(command_line(command, cluster, *options), fails)


def run_to_end(words, fails=False):
    """Returns the command's standard output, or the error if it is meant to fail."""
    with tempfile.NamedTemporaryFile("r") as output, tempfile.NamedTemporaryFile("r") as errors:
        status = _start(words, output, errors).wait(PATIENCE)
        printed, log = output.read(), errors.read()
    assert (status != 0) == fails, log
    assert "Traceback" not in log, log
    return log if fails else printed


def catch_up(cluster, *options, fails=False):
    return goowe("worker", cluster, "--until-caught-up", *options, fails=fails)


class Process:
    """A command in the background; as a context manager it is killed at the end."""

    def __init__(self, command, cluster, *options):
        self._log = tempfile.NamedTemporaryFile("w+")  # noqa: SIM115
        self.process = _start(command_line(command, cluster, *options), self._log, self._log)

    @property
    def log(self):
        with open(self._log.name) as file:
            return file.read()

    def end(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.end(signal.SIGKILL)
        if kind is not None:
            print(self.log)


def wait_for(condition, what, seconds=PATIENCE):
    started = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, f"Waited {seconds} s in vain for {what}."
        time.sleep(min(0.1 + waited / 5, 0.5))  # To ask Kafka takes CPU from the worker that is awaited.
    return result


def counts(cluster):
    """The join's counts over all partitions; empty before a worker has made its topics."""
    if not partition_counts(cluster.admin(), [cluster.topic("checkpoints")]):
        return {}
    return status(cluster)["total"]["join"]


def send(cluster, kind, records, **config):
    """Produce (key, value) pairs, or (key, value, time) triples; dicts become JSON."""
    errors = []
    producer = cluster.producer(on_delivery=lambda error, _: error and errors.append(error), **config)
    for key, value, *when in records:
        value = json.dumps(value) if isinstance(value, dict) else value
        producer.produce(cluster.topic(kind), value, key, timestamp=when[0] if when else 0)
    assert (producer.flush(30), errors) == (0, [])


def records(cluster, kind):
    """Every committed record of a topic, as (partition, offset, key, value, headers)."""
    admin = cluster.admin()
    places = partitions_of(partition_counts(admin, [cluster.topic(kind)]))
    return [
        (place[1], *record)
        for place, end in sorted(end_offsets(admin, places, committed=True).items())
        for raw in read_range(cluster, *place, 0, end)
        for record in zip(raw.offsets.tolist(), raw.keys, raw.values, raw.headers, strict=True)
    ]


def read(cluster, kind):
    """An output topic's values as dicts, with each record's key."""
    schemas = Schemas(cluster)
    return [
        {"key": key} | read_value(value, headers, schemas)
        for *_, key, value, headers in records(cluster, kind)
    ]


def dead_letters(cluster):
    return [
        {"key": key, "value": value} | {name.removeprefix("__goowe.errors."): text for name, text in headers}
        for *_, key, value, headers in records(cluster, "dead-letters")
    ]


def state_ends(cluster):
    admin = cluster.admin()
    topics = [cluster.topic(kind) for kind in ("checkpoints", "pending", "predictions")]
    return end_offsets(admin, partitions_of(partition_counts(admin, topics)), committed=False)


def delete_records(cluster, kind, offset):
    admin = cluster.admin()  # It must outlive its answers.
    for answer in admin.delete_records([TopicPartition(cluster.topic(kind), 0, offset)]).values():
        answer.result()

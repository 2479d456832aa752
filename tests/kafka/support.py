"""What the tests of the Kafka commands share."""

import sys

from click.testing import CliRunner

from goowe.cli import main
from goowe.kafka.reading import Reader
from goowe.kafka.sending import Deliveries

GOOWE = [sys.executable, "-m", "goowe"]


def options(cluster):
    return ["--broker", cluster.broker, "--name", cluster.name]


def run(cluster, *arguments, input=None):
    """A command, in this process."""
    return CliRunner().invoke(main, [*map(str, arguments), *options(cluster)], input, catch_exceptions=False)


def records(cluster, kind):
    with Reader(cluster, [cluster.topic(kind)]) as reader:
        return [record for batch in reader.to_end() for record in batch]


def produce(cluster, kind, *values, **more):
    deliveries = Deliveries()
    producer = cluster.producer(on_delivery=deliveries)
    for value in values:
        producer.produce(cluster.topic(kind), value, **more)
    deliveries.flush(producer)

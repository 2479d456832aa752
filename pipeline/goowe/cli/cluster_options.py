"""The options of every command that talks to Kafka."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from goowe.cli.options import bundle

_options = bundle(
    click.option("--broker", metavar="HOST:PORT", help="Kafka's address.  [default: localhost:9092]"),
    click.option("--name", default="goowe", help="The pipeline's name: the prefix of its topics."),
    click.option(
        "--properties",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A file of librdkafka properties, for TLS and SASL.",
    ),
    click.option("--registry", metavar="URL", help="The address of a Schema Registry."),
    click.option("--features-topic", metavar="TOPIC", help="In place of NAME.features."),
    click.option("--labels-topic", metavar="TOPIC", help="In place of NAME.labels."),
    click.option("--predictions-topic", metavar="TOPIC", help="In place of NAME.predictions."),
)


def cluster_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and pass them to `command` as one keyword, `cluster`."""

    @functools.wraps(command)
    def with_cluster(*arguments: Any, **options: Any) -> Any:
        from goowe.kafka.settings import Cluster

        names = ("broker", "name", "registry", "features_topic", "labels_topic", "predictions_topic")
        given = {name: value for name in names if (value := options.pop(name)) is not None}
        return command(*arguments, cluster=Cluster.from_file(options.pop("properties"), **given), **options)

    return _options(with_cluster)

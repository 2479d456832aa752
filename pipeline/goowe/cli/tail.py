"""goowe tail"""

import sys
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Any

import click

from goowe.cli.cluster_options import cluster_options
from goowe.errors import GooweError
from goowe.stopping import exit_on_interrupt

if TYPE_CHECKING:
    from goowe.kafka.reading import Reader
    from goowe.kafka.settings import Cluster

_QUIET_SECONDS = 1


@click.command("tail")
@click.argument(
    "kind",
    type=click.Choice(["predictions", "alerts", "weights", "metrics", "dead-letters", "features", "labels"]),
)
@cluster_options
@click.option("--from-beginning", is_flag=True, help="Start at the oldest record, not the next one.")
@click.option("--exit-at-end", is_flag=True, help="Print all that the topic holds now, and stop.")
def command(kind: str, cluster: Cluster, from_beginning: bool, exit_at_end: bool) -> None:
    """Print a topic's committed records, one JSON object a line."""
    from goowe.kafka.reading import Reader

    topic = cluster.topic(kind)
    # Ctrl-C is how following ends, but a dump that it cuts short has failed.
    ending = nullcontext() if exit_at_end else exit_on_interrupt()
    with ending, Reader(cluster, [topic], from_beginning or exit_at_end) as reader:
        from goowe.kafka.schemas import Schemas
        from goowe.operations.tail import json_lines

        if exit_at_end and not reader.found:
            raise GooweError(f"There is no topic {topic}: check --name, or start `goowe worker` first.")
        schemas = Schemas(cluster, keep_waiting=lambda: not exit_at_end)
        # When the pipe's reader has gone, as `head` does, we have done what was wanted.
        with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as output:
            for records in reader.to_end() if exit_at_end else _follow(reader, topic, from_beginning):
                output.write(json_lines(kind, records, schemas))
                output.flush()


def _follow(reader: Reader, topic: str, from_beginning: bool) -> Iterator[list[Any]]:
    hint = "" if from_beginning else " --from-beginning shows the earlier records."
    said = None
    while True:
        if records := reader.poll(_QUIET_SECONDS):
            yield records
            continue
        state = f"Waiting at the end of {topic}.{hint}" if reader.found else f"Waiting for {topic} to exist."
        if state != said:
            click.echo(said := state, err=True)
        reader.discover()

"""goowe broker"""

import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from goowe.errors import GooweError


@click.command("broker")
@click.option("--port", type=click.IntRange(0, 65535), default=9092, help="0 takes any free port.")
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the topics in this folder.  [default: they go when the broker stops]",
)
def command(port: int, folder: Path | None) -> None:
    """Run a one-node Apache Kafka on loopback, until Ctrl-C."""
    from goowe.kafka.broker import LocalBroker
    from goowe.kafka.local.children import last_error

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as services:
        broker = services.enter_context(LocalBroker(port, folder, optimise=True))
        click.echo(f"Kafka is ready at {broker.address}")
        click.echo("Ctrl-C stops it" + ("." if folder else " and discards its topics (see --dir)."), err=True)
        while broker.is_running():
            time.sleep(0.2)
        raise GooweError(f"Kafka has stopped: {last_error(broker.log())}")

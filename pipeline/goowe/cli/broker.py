"""goowe broker"""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click

from goowe.errors import GooweError
from goowe.stopping import interrupt_on_sigterm, interrupts_only_in_pauses


class _OwnFlag(click.Option):
    """--registry is a URL to the other commands, which GOOWE_REGISTRY or a --config file may hold."""

    def type_cast_value(self, ctx: click.Context, value: Any) -> Any:
        return False if "://" in str(value) else super().type_cast_value(ctx, value)


@click.command("broker")
@click.option("--port", type=click.IntRange(0, 65535), default=9092, help="0 takes any free port.")
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the topics in this folder.  [default: they go when the broker stops]",
)
@click.option("--registry", "with_registry", cls=_OwnFlag, is_flag=True, help="Run a Schema Registry too.")
@click.option("--registry-port", type=click.IntRange(0, 65535), default=8081, help="0 takes any free port.")
def command(port: int, folder: Path | None, with_registry: bool, registry_port: int) -> None:
    """Run a one-node Apache Kafka on loopback, until Ctrl-C."""
    from goowe.sandbox.broker import LocalBroker
    from goowe.sandbox.children import last_error
    from goowe.sandbox.registry import LocalRegistry

    with interrupt_on_sigterm(), suppress(KeyboardInterrupt), ExitStack() as services:
        broker = LocalBroker(port, folder, optimise=True)
        if with_registry:
            registry = services.enter_context(LocalRegistry(registry_port, folder))
            click.echo(f"The registry is ready at {registry.url}")
        services.enter_context(broker)
        pause = services.enter_context(interrupts_only_in_pauses())
        click.echo(f"Kafka is ready at {broker.address}")
        click.echo("Ctrl-C stops it" + ("." if folder else " and discards its topics (see --dir)."), err=True)
        while broker.is_running():
            pause(0.2)
        raise GooweError(f"Kafka has stopped: {last_error(broker.log())}")

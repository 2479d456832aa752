"""goowe skip"""

from typing import TYPE_CHECKING

import click

from goowe.cli.cluster_options import cluster_options
from goowe.cli.confirmation import confirm

if TYPE_CHECKING:
    from goowe.kafka.settings import Cluster


def _offsets(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[tuple[str, int], int]:
    offsets = {}
    for text in texts:
        topic, *numbers = text.split(":")
        if len(numbers) != 2 or not all(number.isdecimal() for number in numbers):
            raise click.BadParameter(f"{text!r} is not TOPIC:PARTITION:OFFSET.")
        offsets[topic, int(numbers[0])] = int(numbers[1])
    return offsets


@click.command("skip")
@cluster_options
@click.option(
    "--to",
    metavar="TOPIC:PARTITION:OFFSET",
    multiple=True,
    callback=_offsets,
    help="Also pass over the records before this offset.",
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def command(cluster: Cluster, to: dict[tuple[str, int], int], yes: bool) -> None:
    """Get a stopped pipeline past lost inputs or a damaged checkpoint, with its model and pending rows."""
    from goowe.checkpoints.skip import Skip

    skip = Skip.plan(cluster, to)
    if not skip.losses:
        click.echo(f"{cluster.name} can go on as it is, so nothing was changed.")
        return
    click.echo("\n".join(skip.losses), err=True)
    if not yes:
        confirm("Go on without them?", "Nothing was changed.")
    skip.carry_out()
    click.echo(f"The workers of {cluster.name} can be started again.")

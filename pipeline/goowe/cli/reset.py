"""goowe reset"""

from typing import TYPE_CHECKING

import click

from goowe.cli.cluster_options import cluster_options
from goowe.cli.confirmation import confirm

if TYPE_CHECKING:
    from goowe.kafka.settings import Cluster


@click.command("reset")
@cluster_options
@click.option("--inputs", is_flag=True, help="Delete the features and labels too, if replay wrote them all.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def command(cluster: Cluster, inputs: bool, yes: bool) -> None:
    """Delete a pipeline's models and outputs, so that its next worker starts afresh."""
    from goowe.operations.reset import Reset

    reset = Reset.plan(cluster, inputs)
    if reset.topics and not yes:
        listing = "".join(f"\n  {topic}" for topic in reset.topics)
        click.echo(
            f"This deletes all that {cluster.name} has learned, and on {cluster.broker}:{listing}", err=True
        )
        confirm("Delete them?", "Nothing was deleted.")
    reset.carry_out()
    click.echo(
        f"Deleted {', '.join(reset.topics)}." if reset.topics else f"{cluster.name} has nothing to delete."
    )

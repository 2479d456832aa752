from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from goowe.cli.cluster_options import cluster_options

if TYPE_CHECKING:
    from goowe.kafka.settings import Cluster


@click.command("export")
@cluster_options
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Save the model here.")
@click.option("--trees", type=click.File("w", "utf-8"), help="Write the model's trees here, as JSON.")
@click.option("--partition", type=click.IntRange(0), help="Whose model, where there are several.")
@click.option("--at-snapshot", is_flag=True, help="Leave out what was learned after the last snapshot.")
def command(
    cluster: "Cluster", output: Path | None, trees: IO[str] | None, partition: int | None, at_snapshot: bool
) -> None:
    """Save a worker's live model, for Python or for --warm-start."""
    import json

    from goowe.operations.export import live_state, save

    if output is None and trees is None:
        raise click.UsageError("Give --output FILE, --trees FILE or both.")
    state = live_state(cluster, partition, at_snapshot)
    model = state.task.model
    if output is not None:
        save(state, cluster, output)
    if trees is not None:
        from goowe.model.trees import describe_trees

        json.dump(describe_trees(model), trees)
    click.echo(f"Exported {model.name}, with {model.learned:,} labels learned.", err=True)

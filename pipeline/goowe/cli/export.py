from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from goowe.cli.cluster_options import cluster_options
from goowe.cli.version_options import chosen_point, version_options

if TYPE_CHECKING:
    from goowe.kafka.settings import Cluster


@click.command("export")
@cluster_options
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Save the model here.")
@click.option("--trees", type=click.File("w", "utf-8"), help="Write the model's trees here, as JSON.")
@click.option("--partition", type=click.IntRange(0), help="Whose model, where there are several.")
@click.option("--at-snapshot", is_flag=True, help="Leave out what was learned after the last snapshot.")
@version_options
def command(
    cluster: Cluster,
    output: Path | None,
    trees: IO[str] | None,
    partition: int | None,
    at_snapshot: bool,
    **choice: Any,
) -> None:
    """Save a worker's live model or a past version, for Python or for --warm-start."""
    import json

    from goowe.operations.export import live_state, past_state, save

    if output is None and trees is None:
        raise click.UsageError("Give --output FILE, --trees FILE or both.")
    if (point := chosen_point(**choice)) and at_snapshot:
        raise click.UsageError("--at-snapshot is for the live model, not for a version.")
    state = past_state(cluster, partition, point) if point else live_state(cluster, partition, at_snapshot)
    model = state.task.model
    if output is not None:
        save(state, cluster, output)
    if trees is not None:
        from goowe.model.trees import describe_trees

        json.dump(describe_trees(model), trees)
    click.echo(f"Exported {model.name}, with {model.learned:,} labels learned.", err=True)

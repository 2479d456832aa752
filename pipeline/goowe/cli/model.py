"""goowe model"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from goowe.cli.cluster_options import cluster_options
from goowe.cli.confirmation import confirm
from goowe.cli.options import parse_settings
from goowe.cli.record_options import field_list, selector_options
from goowe.cli.version_options import chosen_point, version_options
from goowe.errors import GooweError

if TYPE_CHECKING:
    from goowe.checkpoints.orders import Order
    from goowe.kafka.settings import Cluster
    from goowe.operations.orders import Models

_HEADINGS = ("Partition", "Version", "Time", "Learned", "Accuracy", "Log loss", "PR-AUC", "Size", "Reason")
_MEASURES = {"accuracy": "{:.2%}", "log_loss": "{:.4f}", "pr_auc": "{:.4f}"}

_partition = click.option("--partition", type=click.IntRange(0), help="Only this one of several models.")
_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


@click.group("model")
def command() -> None:
    """List, roll back, pause, replace or change a pipeline's model, whether or not a worker is running."""


@command.command("list")
@cluster_options
@_partition
@click.option("--json", "as_json", is_flag=True, help="Print them as a JSON list.")
def list_(cluster: Cluster, partition: int | None, as_json: bool) -> None:
    """Show the versions that are kept, each with its quality over the 1,000 labels before it."""
    import json

    from goowe.checkpoints.catalogue import list_versions
    from goowe.operations.status import task_count
    from goowe.task.control import local_time

    admin = cluster.admin()
    with cluster.doing(f"read the versions of {cluster.name}"):
        if (count := task_count(cluster, admin)) <= (partition or 0):
            raise GooweError(f"{cluster.name} has {count} model(s), numbered from 0.")
        versions = [each for each in list_versions(cluster, admin) if partition in (None, each["partition"])]
    if as_json or not versions:
        click.echo(json.dumps(versions) if as_json else f"{cluster.name} has no versions yet.")
        return
    lines: list[tuple[str, ...]] = [_HEADINGS]
    for each in versions:
        quality = ((each["quality"].get(name), form) for name, form in _MEASURES.items())
        lines.append(
            (
                *(str(each["partition"]), str(each["id"])),
                local_time(math.ceil(each["time"])),  # Rounded up, so that `--to` finds it.
                f"{each['learned']:,}",
                *("-" if value is None else form.format(value) for value, form in quality),
                f"{math.ceil(each['size'] / 1000):,} kB",
                each["reason"] + (", abandoned" if each["abandoned"] else ""),
            )
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for *cells, reason in lines:
        click.echo("  ".join([*map(str.rjust, cells, widths, strict=False), reason]))


@command.command()
@cluster_options
@version_options
@click.option("--undo", is_flag=True, help="The model as it was before the last rollback, load or change.")
@_partition
@_yes
def rollback(cluster: Cluster, partition: int | None, yes: bool, **choice: Any) -> None:
    """Go back to a past version. Pending rows stay, and nothing is predicted twice."""
    from dataclasses import replace

    from goowe.checkpoints.orders import Order
    from goowe.operations.orders import Models
    from goowe.operations.versions import find_versions
    from goowe.task.control import local_time

    if (point := chosen_point(**choice)) is None:
        raise click.UsageError("Give --to TIME, --learned N, --version ID or --undo.")
    models = Models.choose(cluster, partition)
    with cluster.doing(f"read the versions of {cluster.name}"):
        versions = find_versions(cluster, models.admin, point, models.learned)
    if not yes:
        for number, version in versions.items():
            click.echo(
                f"Model {number} has learned {models.learned[number]:,} labels. Its version {version.id}, of "
                f"{local_time(version.time)}, has learned {version.learned:,}.",
                err=True,
            )
        confirm("Roll back?", "Nothing was changed.")
    order = Order("rollback")
    details = {number: {"version": version.id, "undo": point.undo} for number, version in versions.items()}
    _give(models, {number: replace(order, details=each) for number, each in details.items()})


@command.command()
@cluster_options
@_partition
def pause(cluster: Cluster, partition: int | None) -> None:
    """Stop learning. Rows are still predicted, and labels are still joined and scored."""
    _give_all(cluster, partition, "pause")


@command.command()
@cluster_options
@_partition
def resume(cluster: Cluster, partition: int | None) -> None:
    """Learn again, from the next label on."""
    _give_all(cluster, partition, "resume")


@command.command()
@cluster_options
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_partition
@click.option("--yes", "-y", is_flag=True, help="Load it even if it shares no field with the live model.")
def load(cluster: Cluster, file: Path, partition: int | None, yes: bool) -> None:
    """Put a saved model in the live one's place. Pending rows stay, and the live one becomes a version."""
    from goowe.operations.export import model_to_load

    _give_all(cluster, partition, "load", {"file": file.name, "unchecked": yes}, model_to_load(file))


@command.command("set")
@cluster_options
@selector_options
@field_list("--keep", "Dropped fields that are features again.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=parse_settings,
    help="The learner's mute, memory_mb or history_mb. May be repeated.",
)
@_partition
def set_(cluster: Cluster, partition: int | None, settings: dict[str, Any], **lists: Any) -> None:
    """Drop fields, declare their kinds, mute members or change a memory budget, and keep the model."""
    from goowe.model.changes import CHANGEABLE

    if fixed := settings.keys() - set(CHANGEABLE):
        raise click.UsageError(
            f"A trained model can change {', '.join(CHANGEABLE)}, but not {min(fixed)}. For that, train "
            "another and put it in with `goowe model load`."
        )
    if not (changes := {name: list(items) for name, items in lists.items() if items} | settings):
        raise click.UsageError("Give something to change, such as --drop FIELD.")
    _give_all(cluster, partition, "set", changes)


def _give_all(cluster: Cluster, partition: int | None, *order: Any) -> None:
    from goowe.checkpoints.orders import Order
    from goowe.operations.orders import Models

    models = Models.choose(cluster, partition)
    _give(models, dict.fromkeys(models.entries, Order(*order)))


def _give(models: Models, orders: dict[int, Order]) -> None:
    import logging

    from goowe.worker.unattended import take_orders

    logging.getLogger("goowe.checkpoints.controller").setLevel(logging.WARNING)  # It would say the same.
    actions = models.order(orders, take_orders)
    lines = [(f"Model {n}: " if models.count > 1 else "") + action["text"] for n, action in actions.items()]
    if any(action["refused"] for action in actions.values()):
        raise GooweError("\n".join(lines))
    click.echo("\n".join(lines))

"""The options that choose a past version of a model."""

from typing import TYPE_CHECKING

import click

from goowe.cli.options import Moment, bundle

if TYPE_CHECKING:
    from goowe.operations.versions import Point

version_options = bundle(
    click.option("--to", type=Moment(), help="The latest version at or before this time, or this long ago."),
    click.option(
        "--learned", type=click.IntRange(0), help="The latest version with so many labels learned, or fewer."
    ),
    # The longer name keeps GOOWE_VERSION, which images often set, from being taken for it.
    click.option("--version", "--version-id", "version", type=int, help="The version with this id."),
)


def chosen_point(
    to: float | None, learned: int | None, version: int | None, undo: bool = False
) -> Point | None:
    from goowe.operations.versions import Point

    if (given := undo + sum(each is not None for each in (to, learned, version))) > 1:
        raise click.UsageError("Choose the version in one way only.")
    return Point(to, learned, version, undo) if given else None

"""The options that choose a past version of a model."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any

import click

from goowe.cli.options import Duration, bundle

if TYPE_CHECKING:
    from goowe.operations.versions import Point

_MILLISECONDS_FROM = 1e11


class Moment(click.ParamType):
    """A time, as seconds since 1970. Without a zone it is this machine's."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text, now = str(value).strip(), datetime.now()
        with suppress(ValueError, OverflowError):
            if re.fullmatch(r"\d{9,13}(\.\d+)?", text):
                return float(text) / (1000 if float(text) > _MILLISECONDS_FROM else 1)
            if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", text):
                today = datetime.combine(date.today(), time(*map(int, text.split(":"))))  # type: ignore[arg-type]
                return (today - timedelta(days=today > now)).timestamp()
            return datetime.fromisoformat(text).timestamp()
        with suppress(click.BadParameter):
            return max(0, now.timestamp() - Duration().convert(text.removesuffix("ago"), param, ctx) / 1000)
        self.fail(
            f"{value!r} is not a time such as 14:30 or 2027-01-05T14:30Z, or an age such as 90m.", param, ctx
        )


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

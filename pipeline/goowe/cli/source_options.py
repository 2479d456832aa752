"""The options that say how to read a SOURCE, and when to send its labels."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from goowe.cli.options import Duration, bundle

# Each key is a keyword of goowe_replay.open_source.
_SOURCE_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "seed": (
        "--seed",
        {"type": click.IntRange(min=0), "default": 1, "help": "The seed of a generated stream."},
    ),
    "limit": (
        "--limit",
        {"type": click.IntRange(min=1), "metavar": "ROWS", "help": "Stop after this many rows."},
    ),
    "target": (
        "--target",
        {"metavar": "COLUMN", "help": "The label's column, by name or number. By default the last."},
    ),
    "labels_file": ("--labels-file", {"metavar": "FILE", "help": "A second file with one label a row."}),
    "nominal": (
        "--nominal",
        {
            "multiple": True,
            "metavar": "COLUMNS",
            "help": "Columns whose numbers are categories, such as zip,Soil*,11-54. May be repeated.",
        },
    ),
    "numeric": (
        "--numeric",
        {"multiple": True, "metavar": "COLUMNS", "help": "Columns that are quantities. May be repeated."},
    ),
    "id": (
        "--id",
        {"multiple": True, "metavar": "COLUMNS", "help": "Columns that are ids. By default they are found."},
    ),
    "text": (
        "--text",
        {"multiple": True, "metavar": "COLUMNS", "help": "Columns of free text. By default they are found."},
    ),
    "drop": (
        "--drop",
        {"multiple": True, "metavar": "COLUMNS", "help": "Columns to leave out. May be repeated."},
    ),
    "key_column": ("--key-column", {"metavar": "COLUMN", "help": "The column that holds each row's key."}),
    "time_column": ("--time-column", {"metavar": "COLUMN", "help": "The column that holds each row's time."}),
    "label_time_column": (
        "--label-time-column",
        {"metavar": "COLUMN", "help": "The column that holds the time at which each label became known."},
    ),
    "due_column": (
        "--due-column",
        {"metavar": "COLUMN", "help": "The column that holds the time by which each outcome is settled."},
    ),
    "time_format": (
        "--time-format",
        {"metavar": "FORMAT", "help": "How times are written: s, ms, us, ns, or such as '%d/%m/%Y %H:%M'."},
    ),
    "header": (
        "--header/--no-header",
        {"default": None, "help": "Whether a CSV file names its columns. By default it is worked out."},
    ),
    "separator": ("--separator", {"metavar": "CHARACTER", "help": "A CSV file's separator, or 'tab'."}),
    "decimal": ("--decimal", {"type": click.Choice([".", ","]), "help": "A CSV file's decimal mark."}),
    "encoding": ("--encoding", {"metavar": "NAME", "help": "A text file's encoding, if it is not UTF-8."}),
    "file_format": (
        "--file-format",
        {
            "type": click.Choice(
                ["csv", "tsv", "arff", "jsonl", "parquet", "feather", "avro"], case_sensitive=False
            ),
            "help": "The file's format. By default it is worked out.",
        },
    ),
}


# The shell turns a pattern into several arguments.
source_argument = click.argument("source", nargs=-1, required=True)


def source_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options for reading a SOURCE. The command gets them as one keyword, `source_settings`."""

    @wraps(command)
    def with_settings(*arguments: Any, **options: Any) -> Any:
        settings = {name: options.pop(name) for name in _SOURCE_OPTIONS}
        return command(*arguments, source_settings=settings, **options)

    options = [click.option(flag, name, **settings) for name, (flag, settings) in _SOURCE_OPTIONS.items()]
    return bundle(*options)(with_settings)


class _Delay(click.ParamType):
    """A bare number is rows, and stays an int. A duration becomes a `LabelDelay`."""

    name = "delay"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not str(value).strip()[-1:].isalpha():
            return click.IntRange(0, 2**53).convert(value, param, ctx)
        from goowe_replay.schedule import LabelDelay

        return LabelDelay(Duration().convert(value, param, ctx), is_time=True)


label_delay_option = click.option(
    "--label-delay",
    type=_Delay(),
    default=0,
    metavar="ROWS|DURATION",
    help="Send each label this many rows after its own, or this long after it, such as 7d.",
)

schedule_options = bundle(
    label_delay_option,
    click.option(
        "--label-fraction",
        type=click.FloatRange(0, 1),
        default=1.0,
        metavar="F",
        help="The share of rows whose label is ever sent.",
    ),
)

"""The options that say how to read a team's own records."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from goowe.cli.options import bundle
from goowe.records.options import RecordOptions
from goowe.values import Selector


def _split(_: click.Context, __: click.Parameter, lists: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(Selector(lists).parts)


def field_list(flag: str, purpose: str) -> Callable[..., Any]:
    text = f"{purpose} Separate names or patterns with commas, or repeat the option."
    return click.option(flag, multiple=True, metavar="FIELDS", callback=_split, help=text)


def _message(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    if given is None:
        return None
    from goowe.records.protobuf.descriptors import pack_message

    path, colon, message = given.rpartition(":")
    return (
        pack_message(Path(path), message)
        if colon and not Path(given).exists()
        else pack_message(Path(given), "")
    )


def _proto(kind: str) -> Callable[..., Any]:
    text = f"Read the {kind} as this Protobuf message, from a .proto file or a descriptor set."
    return click.option(f"--{kind}-proto", metavar="FILE[:MESSAGE]", callback=_message, help=text)


selector_options = bundle(
    field_list("--drop", "Fields that are not features."),
    field_list("--nominal", "Fields whose numbers are categories."),
    field_list("--numeric", "Fields that are numbers, whatever else they hold."),
    field_list("--id", "Fields that are ids, each value with its own history. By default they are found."),
    field_list("--text", "Fields that are free text. By default they are found."),
)
_options = bundle(
    click.option("--key-field", metavar="FIELD", help="Join on this field instead of the Kafka key."),
    click.option(
        "--label-key-field", metavar="FIELD", help="The labels' join field, if it has another name."
    ),
    click.option("--label-field", metavar="FIELD", help="The field that holds the class.  [default: label]"),
    click.option("--time-field", metavar="FIELD", help="Take a feature record's time from this field."),
    click.option("--label-time-field", metavar="FIELD", help="Take a label's time from this field."),
    click.option("--due-field", metavar="FIELD", help="The time by which a row's outcome is settled."),
    click.option("--label-as", metavar="CLASS", help="Read every record on the label topic as this class."),
    selector_options,
    _proto("features"),
    _proto("labels"),
    click.option(
        "--envelopes",
        type=click.Choice(["unwrap", "keep"]),
        help="Those of Kafka Connect and Debezium.  [default: unwrap, unless options name fields by them]",
    ),
    click.option(
        "--key-format",
        type=click.Choice(["value", "bytes"]),
        help="Whether Kafka keys join by their decoded value or by their bytes.  [default: value]",
    ),
)


def record_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a command, which gets them as one keyword, `record_options`."""

    @wraps(command)
    def gather(*arguments: Any, **keywords: Any) -> Any:
        chosen = {field.name: keywords.pop(field.name, field.default) for field in fields(RecordOptions)}
        return command(*arguments, record_options=RecordOptions(**chosen), **keywords)

    return _options(gather)

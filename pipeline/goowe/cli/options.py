"""Options that several commands share."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


def bundle(*options: Decorator) -> Decorator:
    """Several click options as one decorator."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_MILLISECONDS_FROM = 1e11


class Duration(click.ParamType):
    """A length of time such as 90s or 24h, as milliseconds."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)", str(value).strip().lower())
        if not match:
            self.fail(f"{value!r} is not a duration such as 500ms, 90s, 15m, 24h or 7d.", param, ctx)
        return round(float(match[1]) * _MILLISECONDS[match[2]])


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


def parse_settings(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, Any]:
    settings = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not of the form NAME=VALUE.")
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        settings[name.replace("-", "_")] = value
    return settings


learner_options = bundle(
    click.option("--learner", help="The learner's name, such as goowe or goowe-plus."),
    click.option(
        "--set",
        "learner_settings",
        multiple=True,
        metavar="NAME=VALUE",
        callback=parse_settings,
        help="A setting of the learner, such as members=20. May be repeated.",
    ),
)

join_options = bundle(
    click.option(
        "--join-window",
        type=Duration(),
        help="How long a row and its label wait for each other, by the records' times.  [default: 24h]",
    ),
    click.option(
        "--match",
        type=click.Choice(["one", "latest", "oldest"]),
        help="Which row a label joins where several share its key; with one, it is refused.  [default: one]",
    ),
    click.option("--default-label", help="The class of a row that has no label when its window closes."),
    click.option(
        "--max-pending",
        type=click.IntRange(16, 1 << 30),
        help="The most rows that wait in a model; past it, a sample does.  [default: 12000000]",
    ),
)

classes_option = click.option(
    "--classes",
    multiple=True,
    metavar="CLASSES",
    help="The only classes that a label may have. Separate them with commas, or repeat the option.",
)


def task_settings(**options: Any) -> dict[str, Any]:
    """Those of the join's options that were given."""
    given = {name: value for name, value in options.items() if value not in (None, ())}
    if given.get("default_label"):
        given["default_label"] = class_in("--default-label", given["default_label"])
    if "classes" in given:
        names = (name for listed in given["classes"] for name in listed.split(",") if name.strip())
        given["classes"] = tuple(dict.fromkeys(class_in("--classes", name) for name in names))
    return given


def class_in(option: str, text: str) -> str:
    from goowe.values import BadValue, class_name

    try:
        return class_name(text)
    except BadValue as error:
        raise click.BadParameter(f"{text!r} names no class. {error}", param_hint=option) from None


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

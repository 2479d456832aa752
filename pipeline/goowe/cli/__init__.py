"""The `goowe` command. Each subcommand is `command` in its own module, and imports its work lazily."""

import errno
import logging
import tomllib
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from goowe.errors import GooweError
from goowe.stopping import plain_interrupts
from goowe_replay.errors import SourceError

COMMANDS = [
    "demo",
    "broker",
    "worker",
    "replay",
    "tail",
    "status",
    "model",
    "redrive",
    "skip",
    "reset",
    "export",
    "evaluate",
    "compare",
    "generate",
    "streams",
]


def _long_name(option: click.Option) -> str:
    return max(option.opts, key=len).lstrip("-")


def _read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Take defaults from a TOML file: top-level keys for every command, and a table for each."""
    if path is None:
        return
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise click.BadParameter(f"{path} is not TOML: {error}") from error
    names = {_long_name(option): option.name for option in _options(context.command)}
    top = context.find_root().invoked_subcommand or ""
    own, its_own = config.get(top, {}), set(map(_long_name, _options(_load(top))))
    everywhere = {_long_name(option) for name in COMMANDS for option in _options(_load(name))}
    if unknown := (config.keys() - everywhere - set(COMMANDS)) | (own.keys() - its_own):
        raise click.BadParameter(f"{path} sets unknown options: {', '.join(sorted(unknown))}")
    shared = {key: value for key, value in config.items() if not isinstance(value, dict)}
    context.default_map = {str(names[key]): value for key, value in (shared | own).items() if key in names}


def _options(command: click.Command) -> list[click.Option]:
    parameters = (parameter for each in _leaves(command) for parameter in each.params)
    return [parameter for parameter in parameters if isinstance(parameter, click.Option)]


def _leaves(command: click.Command) -> list[click.Command]:
    return list(command.commands.values()) if isinstance(command, click.Group) else [command]


def _load(name: str) -> click.Command:
    command: click.Command = import_module(f"{__name__}.{name}").command
    for leaf in _leaves(command):
        if any(option.name == "config" for option in _options(leaf)):
            continue
        leaf.params.append(
            click.Option(
                ["--config"],
                type=click.Path(exists=True, dir_okay=False, path_type=Path),
                callback=_read_config,
                is_eager=True,
                expose_value=False,
                help="A TOML file of options.",
            )
        )
        for option in _options(leaf):
            option.envvar = "GOOWE_" + _long_name(option).upper().replace("-", "_")
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with plain_interrupts():
                return super().invoke(ctx)
        except (GooweError, SourceError) as error:
            raise click.ClickException(str(error)) from error
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise click.ClickException(f"Cannot write: {error.strerror}.") from error
            raise


@click.group(cls=_Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.version_option(package_name="goowe")
@click.option("--verbose", "-v", is_flag=True, envvar="GOOWE_VERBOSE", help="Log what the libraries say too.")
def main(verbose: bool) -> None:
    """Online classification of drifting streams, on Kafka.

    Each option also comes from the environment (--label-delay from GOOWE_LABEL_DELAY) or from --config.
    """
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S", level=logging.WARNING)
    logging.getLogger("goowe").setLevel(logging.DEBUG if verbose else logging.INFO)

"""The question before a command that cannot be undone."""

import click

from goowe.errors import GooweError


def confirm(question: str, otherwise: str) -> None:
    """Return if the user agrees, and else end the command with `otherwise`."""
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        raise GooweError(f"{otherwise} --yes goes on without asking.") from None
    if not agreed:
        raise GooweError(otherwise)

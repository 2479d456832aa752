"""What the user may say about a file. The rest is worked out, or asked for if it is ambiguous."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class FileSettings:
    """A column goes by name or by number from 1.

    `nominal`, `numeric`, `id`, `text` and `drop` also take `a,b`, `3-7` and `Soil*`.
    """

    target: str | None = None
    labels_file: str | None = None
    nominal: Sequence[str] = ()
    numeric: Sequence[str] = ()
    id: Sequence[str] = ()
    text: Sequence[str] = ()
    drop: Sequence[str] = ()
    key_column: str | None = None
    time_column: str | None = None
    label_time_column: str | None = None
    due_column: str | None = None
    time_format: str | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    file_format: str | None = None
    # False if no column is the label.
    labelled: bool = True
    # Whether to copy a pipe to a temporary file, so that its rows can be read more than once.
    rereadable: bool = False

    def about_columns(self) -> str | None:
        """The first option that is set and makes sense only for a file's columns."""
        names: tuple[str, ...] = ("target", "labels_file", "nominal", "numeric", "id", "text", "drop")
        names += ("key_column", "time_column", "label_time_column", "due_column")
        return next((f"--{name.replace('_', '-')}" for name in names if getattr(self, name)), None)

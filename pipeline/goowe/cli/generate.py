"""`goowe generate`: write a stream to a file."""

import gzip
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import click

from goowe.cli.source_options import source_argument, source_options
from goowe.errors import GooweError

_FORMATS = ["arff", "csv", "jsonl", "parquet"]


@contextmanager
def _written_whole(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes its name only once it is complete, so that a failure leaves the old one as it was."""
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _opened(output: str) -> Iterator[IO[bytes]]:
    if output == "-":
        yield sys.stdout.buffer
        return
    try:
        with _written_whole(Path(output)) as file:
            if output.lower().endswith(".gz"):
                with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
                    yield cast(IO[bytes], packed)
            else:
                yield file
    except OSError as error:
        raise GooweError(f"{output} cannot be written: {error.strerror or error}.") from error


@click.command("generate")
@source_argument
@click.option(
    "-o", "--output", default="-", metavar="FILE", help="The file to write, or - for standard output."
)
@click.option(
    "--output-format", type=click.Choice(_FORMATS), help="By default the file's ending says; else csv."
)
@source_options
def command(
    source: tuple[str, ...], output: str, output_format: str | None, source_settings: dict[str, Any]
) -> None:
    """Write a stream as ARFF, CSV, JSON Lines or Parquet.

    SOURCE is a name from `goowe streams`, one of MOA's option strings, or a file to convert. An output whose
    name ends in .gz is compressed.
    """
    from rich.console import Console
    from rich.progress import Progress

    from goowe_replay import open_source
    from goowe_replay.writers import write

    ending = Path(output.lower().removesuffix(".gz")).suffix.lstrip(".")
    output_format = output_format or ending or "csv"
    if output_format not in _FORMATS:
        raise GooweError(f"End the name {output} in .{', .'.join(_FORMATS)}, or give --output-format.")
    stream = open_source(source, **source_settings, rereadable=True)
    console = Console(stderr=True)
    quiet = output == "-" or not console.is_terminal
    with _opened(output) as out, Progress(console=console, transient=True, disable=quiet) as progress:
        bar = progress.add_task("Writing", total=None)
        rows = write(
            stream, out, output_format, lambda done, total: progress.update(bar, completed=done, total=total)
        )
    if output != "-":
        click.echo(f"Wrote {rows:,} rows to {output}.", err=True)

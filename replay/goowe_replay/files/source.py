"""A file as a source of rows."""

import codecs
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import PurePath
from typing import cast

import pyarrow as pa

from goowe_replay.errors import SourceError
from goowe_replay.files.arff import Arff
from goowe_replay.files.binary import Avro, Parquet
from goowe_replay.files.columns import Columns
from goowe_replay.files.delimited import Delimited
from goowe_replay.files.input import Input, excerpt
from goowe_replay.files.json_lines import JsonLines
from goowe_replay.files.settings import FileSettings
from goowe_replay.files.table import Table
from goowe_replay.rows import Cursor, Rows, Source, batch_rows

STANDARD_INPUT = "-"

_READERS: dict[str, Callable[[Input, FileSettings], Table]] = {
    "csv": Delimited,
    "tsv": Delimited,
    "arff": Arff,
    "jsonl": JsonLines,
    "parquet": Parquet,
    "avro": Avro,
}
_STARTS = {
    "parquet": re.compile(rb"PAR1[^ -~]"),
    "avro": re.compile(rb"Obj\x01"),
    "arff": re.compile(rb"(?i)(?:\s|%[^\r\n]*+)*+@(?:relation|attribute)\s"),
    "jsonl": re.compile(rb'\s*+(?:\{\s*["}]|\[\s*\{)'),
}
_SUFFIXES = {
    ".arff": "arff",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".avro": "avro",
}
_PACKED = re.compile(r"(?i)\.(gz|bz2|xz|zst|lz4|zip)$")


class _Named(SourceError):
    """An error whose message already says which file it is about."""


class File(Source):
    """Reads its first batch at once, so that a file that cannot be read is refused before any work starts."""

    def __init__(
        self, path: str, settings: FileSettings, limit: int | None = None, *, only_labels: bool = False
    ) -> None:
        self._path, self._limit, self._only_labels = path, limit, only_labels
        self._settings = replace(settings, labelled=False) if settings.labels_file else settings
        self._title = "standard input" if path == STANDARD_INPUT else path
        self._unpacked = PurePath(_PACKED.sub("", path))
        self.name = "stdin" if path == STANDARD_INPUT else self._unpacked.stem
        self.once = path == STANDARD_INPUT or not os.path.isfile(path)
        with self._errors_named():
            if settings.labels_file and settings.target:
                raise SourceError("--target and --labels-file both say where the labels are; give one.")
            if self.once and settings.rereadable:
                self._keep_a_copy()
        reading = self._read()
        self._started: Iterator[Rows] | None = chain([next(reading)], reading)

    def batches(self) -> Iterator[Rows]:
        started, self._started = self._started, None
        if started is None and self.once:
            raise SourceError(f"{self._title} can be read only once; save it to a file.")
        return started or self._read()

    def _open(self, stack: ExitStack) -> io.BufferedReader:
        if self._path == STANDARD_INPUT:
            return cast(io.BufferedReader, sys.stdin.buffer)
        return stack.enter_context(open(self._path, "rb"))

    def _keep_a_copy(self) -> None:
        self._copy = tempfile.NamedTemporaryFile(prefix="goowe-")  # noqa: SIM115
        weakref.finalize(self, self._copy.close)  # Also where Python exits without its teardown.
        with ExitStack() as stack:
            shutil.copyfileobj(self._open(stack), self._copy)
        self._copy.flush()
        self._path, self.once = self._copy.name, False

    @contextmanager
    def _errors_named(self) -> Iterator[None]:
        try:
            yield
        except _Named:
            raise
        except SourceError as error:
            raise _Named(f"{self._title}: {error}") from error
        except UnicodeError as error:
            raise _Named(
                f"{self._title}: it is not {self._settings.encoding or 'UTF-8'} text; "
                "give --encoding, such as cp1252 or utf-16."
            ) from error
        except (
            OSError,
            EOFError,
            pa.ArrowException,
            lzma.LZMAError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            cause = getattr(error, "strerror", None) or repr(" ".join(str(error).split())[:200])
            raise _Named(f"{self._title}: it cannot be read: {cause}.") from error

    def _table(self, stack: ExitStack) -> Table:
        settings = self._settings
        try:
            codecs.lookup(settings.encoding or "utf-8")
        except LookupError:
            raise SourceError(f"--encoding {excerpt(settings.encoding)} is not a known encoding.") from None
        if settings.file_format and settings.file_format.lower() not in _READERS:
            raise SourceError(f"the format must be one of {', '.join(_READERS)}.")
        file = stack.enter_context(
            Input(self._open(stack), None if self.once else self._path, settings.encoding)
        )
        if not file.head.strip():
            raise SourceError("it is empty.")
        by_content = next((name for name, start in _STARTS.items() if start.match(file.head)), None)
        name = settings.file_format or by_content or _SUFFIXES.get(self._unpacked.suffix.lower(), "csv")
        return _READERS[name.lower()](file, settings)

    def _read(self) -> Iterator[Rows]:
        with self._errors_named(), ExitStack() as stack:
            batches = self._rows(self._table(stack))
            yield from (
                self._with_labels(batches, self._settings.labels_file)
                if self._settings.labels_file
                else batches
            )

    def _rows(self, table: Table) -> Iterator[Rows]:
        batches = filter(len, table.batches())
        if (first := next(batches, None)) is None:
            raise SourceError("it has no rows.")
        columns = Columns(table, first, self._settings)
        if not self._only_labels and not any(map(columns.roles.is_feature, first.schema.names)):
            raise SourceError(
                f"it has no column but {excerpt(', '.join(first.schema.names))} to learn from; "
                "is --separator needed?"
            )
        self.classes = (table.declared or {}).get(columns.roles.target or "", ())
        self.roles = columns.roles.told([name for name, values in (table.declared or {}).items() if values])
        wanted = self._limit or sys.maxsize
        self.rows = table.rows and min(table.rows, wanted)
        for batch in chain([first], batches):
            columns.learn_kinds(batch)
            batch = batch[:wanted]
            parts = max(1, round(len(batch) / batch_rows(len(columns))))
            size = -(-len(batch) // parts)
            yield from (columns.rows(batch[start : start + size]) for start in range(0, len(batch), size))
            wanted -= len(batch)
            if not wanted:
                return

    def _with_labels(self, batches: Iterator[Rows], path: str) -> Iterator[Rows]:
        settings = FileSettings(encoding=self._settings.encoding, header=self._settings.header)
        labels = File(path, settings, self._limit, only_labels=True)
        self.classes = labels.classes
        cursor = Cursor(labels)
        for rows in batches:
            taken = cursor.take(len(rows))
            if taken is None or len(taken) < len(rows):
                raise SourceError(f"it has more rows than {path} has labels.")
            yield replace(rows, labels=taken.labels)
        if cursor.take(1):
            raise SourceError(f"it has fewer rows than {path} has labels.")

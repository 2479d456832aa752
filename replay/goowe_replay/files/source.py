"""A file, or several in turn, as a source of rows."""

import codecs
import io
import logging
import lzma
import os
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import cast

import pyarrow as pa

from goowe_replay.arrays import NOMINAL
from goowe_replay.errors import SourceError
from goowe_replay.files.formats import open_reader, unpacked_name
from goowe_replay.files.input import Input, excerpt
from goowe_replay.files.parts import Part, find_parts
from goowe_replay.files.reader import FormatReader
from goowe_replay.files.row_maker import RowMaker
from goowe_replay.files.settings import FileSettings
from goowe_replay.rows import Cursor, Rows, Source, batch_rows

_log = logging.getLogger(__name__)

STANDARD_INPUT = "-"


class _Named(SourceError):
    """An error whose message already says which file it is about."""


def _is_regular(part: Part) -> bool:
    return part.path != STANDARD_INPUT and os.path.isfile(part.path)


def _open(part: Part, stack: ExitStack) -> io.BufferedReader:
    if part.path == STANDARD_INPUT:
        return cast(io.BufferedReader, sys.stdin.buffer)
    return stack.enter_context(open(part.path, "rb"))


def _with_columns(part: Part, batch: pa.RecordBatch) -> pa.RecordBatch:
    for name, text in reversed(part.columns):
        if name not in batch.schema.names:
            batch = batch.add_column(0, name, pa.repeat(pa.scalar(text, pa.string()), len(batch)))
    return batch


class File(Source):
    """Reads its first batch at once, so that a file that cannot be read is refused before any work starts."""

    def __init__(
        self, paths: list[str], settings: FileSettings, limit: int | None = None, *, only_labels: bool = False
    ) -> None:
        self._parts, self._limit, self._only_labels = find_parts(paths), limit, only_labels
        self._settings = replace(settings, labelled=False) if settings.labels_file else settings
        self._title = "standard input" if paths == [STANDARD_INPUT] else self._parts[0].path
        self.name = "stdin" if paths == [STANDARD_INPUT] else unpacked_name(paths[0]).stem
        self.once = not all(map(_is_regular, self._parts))
        with self._errors_named():
            if settings.labels_file and settings.target:
                raise SourceError("--target and --labels-file both say where the labels are; give one.")
            try:
                codecs.lookup(settings.encoding or "utf-8")
            except LookupError:
                raise SourceError(
                    f"--encoding {excerpt(settings.encoding)} is not a known encoding."
                ) from None
            self._stored = {
                part: self._copy(part)
                for part in self._parts
                if settings.rereadable and not _is_regular(part)
            }
            self.once &= not settings.rereadable
        reading = self._read()
        self._started: Iterator[Rows] | None = chain([next(reading)], reading)

    def batches(self) -> Iterator[Rows]:
        started, self._started = self._started, None
        if started is None and self.once:
            raise SourceError(f"{self._title} can be read only once; save it to a file.")
        return started or self._read()

    def _copy(self, part: Part) -> Part:
        copy = tempfile.NamedTemporaryFile(prefix="goowe-")  # noqa: SIM115
        weakref.finalize(self, copy.close)  # Also where Python exits without its teardown.
        with ExitStack() as stack:
            shutil.copyfileobj(_open(part, stack), copy)
        copy.flush()
        return Part(copy.name)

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

    def _read(self) -> Iterator[Rows]:
        with self._errors_named():
            labels = self._settings.labels_file
            yield from self._with_labels(self._rows(), labels) if labels else self._rows()

    def _opened_parts(self) -> Iterator[tuple[FormatReader, pa.RecordBatch, Iterator[pa.RecordBatch]]]:
        """Each part that has rows, with its first batch and the others."""
        for part in self._parts:
            self._title = self._title if part.path == STANDARD_INPUT else part.path
            stored = self._stored.get(part, part)
            with ExitStack() as stack:
                path = stored.path if _is_regular(stored) else None
                file = stack.enter_context(Input(_open(stored, stack), path, self._settings.encoding))
                if not file.head.strip():
                    if len(self._parts) == 1:
                        raise SourceError("it is empty.")
                    continue
                reader = open_reader(file, part.path, self._settings)
                batches = map(partial(_with_columns, part), filter(len, reader.batches()))
                if (first := next(batches, None)) is not None:
                    yield reader, first, batches

    def _start(self, reader: FormatReader, first: pa.RecordBatch) -> RowMaker:
        maker = RowMaker(reader, first, self._settings)
        if not self._only_labels and not any(map(maker.roles.is_feature, first.schema.names)):
            raise SourceError(
                f"it has no column but {excerpt(', '.join(first.schema.names))} to learn from; "
                "is --separator needed?"
            )
        self.classes = (reader.declared or {}).get(maker.roles.target or "", ())
        self.roles = maker.roles.told([field.name for field in first.schema if field.type == NOMINAL])
        if len(self._parts) == 1:
            self.rows = reader.rows and min(reader.rows, self._limit or sys.maxsize)
        return maker

    def _rows(self) -> Iterator[Rows]:
        maker, wanted = None, self._limit or sys.maxsize
        for reader, first, others in self._opened_parts():
            if maker is None:
                maker, names = self._start(reader, first), set(first.schema.names)
            elif not reader.grows:
                names = self._compared(names, set(first.schema.names))
            reader.read_as_text(maker.needs_text)
            done = 0
            for batch in chain([first], others):
                maker.look_at(batch)
                batch = batch[:wanted]
                size = -(-len(batch) // max(1, round(len(batch) / batch_rows(len(maker)))))
                for start in range(0, len(batch), size):
                    yield maker.rows(batch[start : start + size], done + start)
                done, wanted = done + len(batch), wanted - len(batch)
                if not wanted:
                    return
        if maker is None:
            raise SourceError("it has no rows.")

    def _compared(self, before: set[str], names: set[str]) -> set[str]:
        """A table may gain or lose a column over time, but a part without its label is another table."""
        if self.roles.target is not None and self.roles.target not in names:
            raise SourceError(f"it lacks the column {excerpt(self.roles.target)} of the files before it.")
        if changed := ", ".join(sorted(before ^ names)):
            _log.warning(
                "%s differs from the file before it in the columns %s.", self._title, excerpt(changed)
            )
        return names

    def _with_labels(self, batches: Iterator[Rows], path: str) -> Iterator[Rows]:
        settings = FileSettings(encoding=self._settings.encoding, header=self._settings.header)
        labels = File([path], settings, self._limit, only_labels=True)
        self.classes = labels.classes
        cursor = Cursor(labels)
        for rows in batches:
            taken = cursor.take(len(rows))
            if taken is None or len(taken) < len(rows):
                raise SourceError(f"it has more rows than {path} has labels.")
            yield replace(rows, labels=taken.labels)
        if cursor.take(1):
            raise SourceError(f"it has fewer rows than {path} has labels.")

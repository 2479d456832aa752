"""A file's bytes: decompressed, in UTF-8, and in blocks of whole lines."""

import codecs
import io
import lzma
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import IO, Any

import pyarrow as pa

from goowe_replay.errors import SourceError
from goowe_replay.limits import MAX_ROW_BYTES
from goowe_replay.rows import batch_rows

_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_MIN_BLOCK, _MAX_BLOCK = 1 << 16, 1 << 23


def after_last_line(block: bytes) -> int:
    newline = block.rfind(b"\n")
    return max(newline, block.rfind(b"\r", newline + 1)) + 1


def _only_member(archive: zipfile.ZipFile) -> IO[bytes]:
    names = [
        name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")
    ]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise SourceError("it is a workbook; save the sheet as CSV.")
    if len(names) != 1:
        raise SourceError(f"the archive holds {len(names)} files; unpack the one to read.")
    try:
        return archive.open(names[0])
    except RuntimeError as error:
        raise SourceError(f"the archive cannot be unpacked: {error}.") from error


class Input(ExitStack):
    """An open file. `head` is its first megabyte, from which its format and layout are worked out."""

    def __init__(self, raw: io.BufferedReader, path: str | None, encoding: str | None) -> None:
        """`path` is given if `raw` is a regular file, which Arrow can then read without Python's lock."""
        super().__init__()
        self._plain_path: str | None = None
        self._stream = self._decompressed(raw, path)
        if encoding:
            self._stream = pa.transcoding_input_stream(self._stream, encoding, "utf-8")
        self.head: bytes = self._stream.read(MAX_ROW_BYTES)
        self.is_all_head = len(self.head) < MAX_ROW_BYTES
        self.head = self.head.removeprefix(codecs.BOM_UTF8)
        self._block_bytes = MAX_ROW_BYTES

    def _decompressed(self, raw: io.BufferedReader, path: str | None) -> Any:
        magic = raw.peek(10)
        if magic.startswith(b"\xfd7zXZ\x00"):
            return pa.input_stream(self.enter_context(lzma.open(raw)))
        if magic.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(raw if path else self._spooled(raw))
            return pa.input_stream(self.enter_context(_only_member(archive)))
        codec = next((name for start, name in _CODECS.items() if magic.startswith(start)), None)
        self._plain_path = None if codec else path
        return pa.input_stream(path or raw, compression=codec)

    def _spooled(self, stream: Any, head: bytes = b"") -> IO[bytes]:
        copy = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        copy.write(head)
        shutil.copyfileobj(stream, copy, MAX_ROW_BYTES)
        copy.seek(0)
        return copy

    def seekable(self) -> IO[bytes]:
        """The whole content, for the binary formats."""
        if self._plain_path:
            return self.enter_context(open(self._plain_path, "rb"))
        return self._spooled(self._stream, self.head)

    def size_blocks_like(self, block: bytes, batch: pa.RecordBatch) -> None:
        """Make the coming blocks about one batch long, given that `block` held `batch`."""
        wanted = len(block) * batch_rows(batch.num_columns) // max(1, len(batch))
        self._block_bytes = min(max(wanted, _MIN_BLOCK), _MAX_BLOCK)

    def blocks(
        self, start: int = 0, cut: Callable[[bytes], int] = after_last_line
    ) -> Iterator[tuple[bytes, bool]]:
        """Whole rows from byte `start` on, and whether they are the last. `cut` finds where rows end."""
        pending = self.head[start:]
        while more := self._stream.read(self._block_bytes):
            end = cut(pending)
            if len(pending) - end >= MAX_ROW_BYTES - len(codecs.BOM_UTF8):
                raise SourceError(
                    f"a row is longer than {MAX_ROW_BYTES >> 20} MB, or opens a quote that it never closes: "
                    f"{excerpt(pending[end : end + 200])}."
                )
            block, pending = pending[:end], pending[end:] + more
            if block:
                yield block, False
        pending += b"\n"
        if (end := cut(pending)) < len(pending):
            raise SourceError(
                f"a row opens a quote that it never closes: {excerpt(pending[end : end + 200])}."
            )
        yield pending, True


def excerpt(value: object) -> str:
    """A value as it may stand in a message: short, quoted, and with control characters escaped."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return repr(text if len(text) <= 60 else f"{text[:60]}...")

"""CSV, TSV and their kin, parsed a block at a time by Arrow."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import reduce
from operator import or_

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from goowe_replay.arrays import is_exact
from goowe_replay.errors import SourceError
from goowe_replay.files.input import Input, after_last_line, excerpt
from goowe_replay.files.layout import find_layout
from goowe_replay.files.numbers import NULLS
from goowe_replay.files.reader import FormatReader
from goowe_replay.files.settings import FileSettings

_log = logging.getLogger(__name__)

_CODE = re.compile(rb"[0+]\d")
_PIECE = 1 << 16
_ROW_COUNT = re.compile(rb"(?<![^\r\n])\(\d+ rows?\)\s*\Z")
_TOTAL = re.compile(rb'(?i)"?(?:grand )?(?:totals?|sum|summe|gesamt):?(?:[",;|\t]|$)')


def parse_block(
    block: bytes, names: list[str], parse: csv.ParseOptions, convert: csv.ConvertOptions
) -> pa.RecordBatch:
    """One call into Arrow, which runs on this thread and without Python's lock."""
    read = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1)
    table = csv.read_csv(pa.BufferReader(block), read, parse, convert)
    batches = table.combine_chunks().to_batches()
    return batches[0] if batches else pa.RecordBatch.from_pylist([], table.schema)


class Delimited(FormatReader):
    is_local = True

    def __init__(self, file: Input, settings: FileSettings) -> None:
        self._file = file
        separator = settings.separator or ("tab" if settings.file_format == "tsv" else None)
        self._layout = layout = find_layout(file.head, file.is_all_head, separator, settings.header)
        self.padding = layout.padding
        self.european = layout.separator == ";"
        self._separator = layout.separator.encode()
        self._stays_text: Callable[[str], bool] = lambda _: True
        self._rows_done = 0
        between = re.escape(self._separator)
        # A quote opens a value only at the value's start; elsewhere it is a sign for inches.
        edge = between + (rb" \r\n" if layout.spaced else rb"\r\n")
        self._whole_rows = re.compile(
            rb'(?:(?:[^"\r\n]++|(?<![^%b])"(?:[^"]++|"")*+"|(?<=[^%b])")*+[\r\n])*+' % (edge, edge)
        )
        self._empty_rows = re.compile(rb'(?<![^\r\n])(?:[%b ]|"")++(?=[\r\n])' % between)

    def read_as_text(self, wanted: Callable[[str], bool]) -> None:
        self._stays_text = wanted

    def batches(self) -> Iterator[pa.RecordBatch]:
        for block, is_last in self._file.blocks(self._layout.start, self._after_last_row):
            block = self._tidied(self._without_totals(block) if is_last else block)
            batch = self._parse(block)
            self._file.size_blocks_like(block, batch)
            self._rows_done += len(batch)
            yield batch

    def _after_last_row(self, block: bytes) -> int:
        end = after_last_line(block)
        quote = block.rfind(b'"', 0, end)
        # A lone quote after a value's text leaves no value open, whatever came before it.
        if quote < 0 or block[max(0, quote - 1)] not in b'" \r\n' + self._separator:
            return end
        rows = self._whole_rows.match(block)
        return rows.end() if rows else 0

    def _without_totals(self, block: bytes) -> bytes:
        """A spreadsheet's last row may hold sums, under a word that no other row starts with."""
        if count := _ROW_COUNT.search(block, max(0, len(block) - 100)):  # psql's last line
            block = block[: count.start()] + b"\n"
        filled = block.rstrip(b'\r\n "' + self._separator)
        start = after_last_line(filled)
        total = _TOTAL.match(filled, start)
        if not total or total[0] in block[:start]:
            return block
        _log.warning("The last row holds totals, and is left out: %s.", excerpt(filled[start:]))
        return block[:start] + b"\n"

    def _tidied(self, block: bytes) -> bytes:
        # Files that were joined with cat keep their headers.
        if (header := self._layout.header) and header in block:
            block = re.sub(rb"(?<![^\r\n])(?:\xef\xbb\xbf)?%b(?=[\r\n])" % re.escape(header), b"", block)
        if self._separator == b" ":
            return re.sub(rb"(?m)^ +| +(?=[ \r\n])", b"", block)
        if self._layout.spaced:
            block = block.replace(self._separator + b' "', self._separator + b'"')
        return block

    def _parse(self, block: bytes) -> pa.RecordBatch:
        batch = None
        # Arrow parses in one step the columns that held plain numbers in the last block.
        numbers = {name for name in self._layout.names if not self._stays_text(name)}
        if numbers and not self._may_have_codes(block):
            with suppress(pa.ArrowInvalid):
                batch = self._parse_as(block, numbers)
        if batch is None or not all(is_exact(batch[name]) for name in numbers):
            block.decode()
            batch = self._parse_as(block, set())
        if all(map(_has_a_gap, batch.columns)) and self._empty_rows.search(block):
            return self._parse(self._empty_rows.sub(b"", block))
        return batch

    def _may_have_codes(self, block: bytes) -> bool:
        """Whether a value starts as 02134 or +4930 does, which as a number would lose its first sign."""
        signs = [sign for sign in b"0+" if sign in block]
        ends = [end for end in b'\r\n"' + self._separator + b" " * self._layout.spaced if end in block]
        if _CODE.match(block):
            return True
        whole = np.frombuffer(block, np.uint8)
        # In pieces that stay in the processor's cache.
        for start in range(0, len(whole) if signs else 0, _PIECE):
            raw = whole[start : start + _PIECE + 2]
            found = reduce(or_, (raw[:-2] == end for end in ends))
            found &= reduce(or_, (raw[1:-1] == sign for sign in signs))
            found &= raw[2:] - np.uint8(ord("0")) < 10
            if found.any():
                return True
        return False

    def _parse_as(self, block: bytes, numbers: set[str]) -> pa.RecordBatch:
        names = self._layout.names
        ragged: list[csv.InvalidRow] = []

        def skip_if_empty(row: csv.InvalidRow) -> str:
            if row.text.strip(f' \t"\x1a{self._layout.separator}') in ("", "```"):
                return "skip"
            ragged.append(row)
            return "error"

        parse = csv.ParseOptions(
            delimiter=self._layout.separator, newlines_in_values=True, invalid_row_handler=skip_if_empty
        )
        types = {name: pa.float64() if name in numbers else pa.string() for name in names}
        try:
            return parse_block(block, names, parse, csv.ConvertOptions(column_types=types, null_values=NULLS))
        except pa.ArrowInvalid:
            if not ragged:
                raise
        row = ragged[0]
        raise SourceError(
            f"data row {self._rows_done + row.number:,} has {row.actual_columns} values, not "
            f"{row.expected_columns}: {excerpt(row.text)}."
        )


def _has_a_gap(column: pa.Array) -> bool:
    if column.type != pa.string():
        return bool(column.null_count)
    return bool(pc.index(pc.ascii_trim_whitespace(column), "").as_py() >= 0)

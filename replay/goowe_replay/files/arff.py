"""ARFF, dense and sparse. Arrow parses a block of plain rows; any other block is read here, row by row."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa
from pyarrow import csv

from goowe_replay.arrays import NOMINAL, with_values, without_nan
from goowe_replay.errors import SourceError
from goowe_replay.files.arff_syntax import Attribute, fields, read_header, tokens, unquoted
from goowe_replay.files.delimited import parse_block
from goowe_replay.files.input import Input, excerpt
from goowe_replay.files.reader import FormatReader
from goowe_replay.files.settings import FileSettings
from goowe_replay.files.times import ISO, milliseconds
from goowe_replay.rows import batch_rows

_log = logging.getLogger(__name__)

_DATA = re.compile(rb"(?i)(?<![^\r\n])[ \t]*@data\b")
_MAX_HEADER_BYTES = 1 << 25
_ENDS_IN_A_COMMA = re.compile(rb"\s*[^\r\n]*,[\r\n]")
_SPECIAL = re.compile(r"""['"%{}]""")
# No attribute can have this name, which stands for the nothing after a comma that ends a row.
_AFTER_LAST = "_step"


class Arff(FormatReader):
    def __init__(self, file: Input, settings: FileSettings) -> None:
        self._file = file
        self._blocks = (block for block, _ in file.blocks())
        self._attributes = read_header(self._read_header())
        self.declared = {attribute.name: attribute.values for attribute in self._attributes}
        self._codes = [
            {value: code for code, value in enumerate(attribute.values)} for attribute in self._attributes
        ]
        self._rows_done = 0
        self._warned_of_weights = False

    def _read_header(self) -> str:
        header = b""
        for block in self._blocks:
            if data := _DATA.search(block):
                self._first_block = block[data.end() :]
                # Old files have comments in Latin-1.
                return re.sub(rb"(?<![^\r\n])[ \t]*%[^\r\n]*", b"", header + block[: data.start()]).decode()
            header += block
            if len(header) > _MAX_HEADER_BYTES:
                break
        raise SourceError("it has no @data line, so it is not ARFF.")

    def batches(self) -> Iterator[pa.RecordBatch]:
        for block in chain([self._first_block], self._blocks):
            plain = self._parse_plain(block)
            if plain is not None:
                self._file.size_blocks_like(block, plain)
                self._rows_done += len(plain)
                yield plain
                continue
            lines = [line for line in block.splitlines() if line.lstrip()[:1] not in (b"", b"%")]
            size = batch_rows(len(self._attributes))
            for start in range(0, len(lines), size):
                yield self._parse_lines(lines[start : start + size])

    def _parse_plain(self, block: bytes) -> pa.RecordBatch | None:
        """None unless every value is surely right."""
        quotes = [quote for quote in "'\"" if quote.encode() in block]
        # A wrongly split number or nominal value shows itself, but a string could be anything.
        has_strings = any(attribute.kind == "string" for attribute in self._attributes)
        if has_strings and (len(quotes) > 1 or any(sign in block for sign in b"\\%{")):
            return None
        types = {
            attribute.name: pa.float64() if attribute.kind == "numeric" else NOMINAL
            for attribute in self._attributes
        }
        names = list(types)
        if _ENDS_IN_A_COMMA.match(block):
            types[_AFTER_LAST] = NOMINAL
        parse = csv.ParseOptions(quote_char=quotes[0] if quotes else False, double_quote=False)
        convert = csv.ConvertOptions(
            column_types=types,
            null_values=["?", " ?"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        with suppress(ValueError):
            batch = parse_block(block, list(types), parse, convert)
            if _AFTER_LAST in types and (
                batch[_AFTER_LAST].null_count or batch[_AFTER_LAST].dictionary.to_pylist() != [""]
            ):
                return None
            return pa.record_batch(
                list(map(_checked, self._attributes, batch.columns, self._codes, strict=True)), names=names
            )
        return None

    def _parse_lines(self, lines: list[bytes]) -> pa.RecordBatch:
        # Numbers, milliseconds and codes alike. What a sparse row omits is 0, or the first declared value.
        cells = np.zeros((len(lines), len(self._attributes)))
        cells[:, [attribute.kind == "string" for attribute in self._attributes]] = np.nan
        codes = [
            dict(codes) if attribute.kind == "string" else codes
            for attribute, codes in zip(self._attributes, self._codes, strict=True)
        ]
        readers = list(map(_cell_reader, self._attributes, codes, strict=True))
        for row, line in zip(cells, lines, strict=True):
            self._rows_done += 1
            columns, words = self._split(line.decode())
            try:
                row[columns] = [
                    np.nan if word == "?" else readers[column](word)
                    for column, word in zip(columns, words, strict=True)
                ]
            except KeyError, ValueError:
                raise self._bad_value(columns, words, readers) from None
        arrays = list(map(_column, self._attributes, cells.T, codes, strict=True))
        return pa.record_batch(arrays, names=[attribute.name for attribute in self._attributes])

    def _split(self, line: str) -> tuple[list[int], list[str]]:
        """The columns that a row gives, and their values."""
        width = len(self._attributes)
        if not _SPECIAL.search(line):
            values = [value.strip() for value in line.split(",")]
        else:
            words = self._without_weight(tokens(line))
            if words[:1] == ["{"] and words[-1] == "}":
                return self._split_sparse(line, words[1:-1])
            values = fields(words)
        if len(values) > 1 and not values[-1]:
            values.pop()
        if len(values) != width and len(apart := [word for word in tokens(line) if word != ","]) == width:
            values = apart
        if len(values) != width:
            raise self._error(f"has {len(values)} values for {width} attributes: {excerpt(line)}.")
        return list(range(width)), values

    def _split_sparse(self, line: str, words: list[str]) -> tuple[list[int], list[str]]:
        pairs = [field.partition(" ") for field in fields(words) if field]
        with suppress(ValueError):
            columns = [int(index) for index, _, _ in pairs]
            if all(0 <= column < len(self._attributes) for column in columns):
                return columns, [value for _, _, value in pairs]
        raise self._error(f"has an index that is not from 0 to {len(self._attributes) - 1}: {excerpt(line)}.")

    def _without_weight(self, words: list[str]) -> list[str]:
        if len(words) < 4 or words[-3] != "{" or words[-1] != "}":
            return words
        if not self._warned_of_weights:
            _log.warning("The ARFF file gives its rows weights. They are ignored: each row counts once.")
            self._warned_of_weights = True
        return words[:-4] if words[-4] == "," else words[:-3]

    def _bad_value(
        self, columns: list[int], words: list[str], readers: list[Callable[[str], float]]
    ) -> SourceError:
        for column, word in zip(columns, words, strict=True):
            try:
                _ = word == "?" or readers[column](word)
            except KeyError, ValueError:
                break
        attribute = self._attributes[column]
        expected = {"numeric": "a number", "date": "a date in its format"}.get(
            attribute.kind, "one of its declared values"
        )
        return self._error(f"has {excerpt(word)} for {excerpt(attribute.name)}, which is not {expected}.")

    def _error(self, cause: str) -> SourceError:
        return SourceError(f"data row {self._rows_done:,} {cause}")


def _checked(attribute: Attribute, column: pa.Array, codes: dict[str, int]) -> pa.Array:
    """A column as Arrow has parsed it, in its final form. Raises ValueError if a value is in doubt."""
    if attribute.kind == "numeric":
        return without_nan(column)
    values = column.dictionary.to_pylist()
    if attribute.kind == "date":
        times = [round(_date(attribute, value.strip())) for value in values]
        return pa.array(times, pa.timestamp("ms")).take(column.indices)
    if attribute.kind == "string":
        if any(not value or value != " ".join(value.split()) for value in values):
            raise ValueError("the spaces may have been inside quotes or outside")
        return column.dictionary_decode()
    plain = [value if value in codes else unquoted(value.strip()) for value in values]
    if not all(value in codes for value in plain):
        raise ValueError("a value is not declared")
    return column if plain == values else with_values(column, plain)


def _date(attribute: Attribute, word: str) -> float:
    if np.isnan(time := milliseconds(unquoted(word), attribute.date_format or ISO)):
        raise ValueError(word)
    return time


def _cell_reader(attribute: Attribute, codes: dict[str, int]) -> Callable[[str], float]:
    readers: dict[str, Callable[[str], float]] = {
        "numeric": lambda word: float(word.strip("'\"")),
        "nominal": lambda word: codes[unquoted(word)],
        "string": lambda word: codes.setdefault(unquoted(word), len(codes)),
        "date": lambda word: _date(attribute, word),
    }
    return readers[attribute.kind]


def _column(attribute: Attribute, cells: np.ndarray, codes: dict[str, int]) -> pa.Array:
    missing = np.isnan(cells)
    if attribute.kind == "numeric":
        return pa.array(cells, mask=missing)
    whole = np.where(missing, 0, cells).round()
    if attribute.kind == "date":
        return pa.array(whole.astype(np.int64), pa.timestamp("ms"), mask=missing)
    indices = pa.array(whole.astype(np.int32), mask=missing | (not codes))
    values = pa.array(codes.keys(), pa.string())
    return (
        values.take(indices)
        if attribute.kind == "string"
        else pa.DictionaryArray.from_arrays(indices, values)
    )

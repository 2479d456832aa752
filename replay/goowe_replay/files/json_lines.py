"""JSON Lines. Arrow parses a block whose keys and types are known; Python reads any other."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.json

from goowe.values.envelopes import unwrapped
from goowe_replay.arrays import is_exact
from goowe_replay.errors import SourceError
from goowe_replay.files.input import Input, excerpt
from goowe_replay.files.nested import batches_of, flattened
from goowe_replay.files.reader import FormatReader
from goowe_replay.files.settings import FileSettings
from goowe_replay.limits import MAX_NESTING

_FEW_FIELDS = 16
_BY_ROW_NUMBER = re.compile(rb'\s*\{\s*"[^"]*"\s*:\s*\{\s*"\d+"\s*:')
_NEXT_RECORD = re.compile(rb"\}\s*[\r\n]\s*\{")


def _count_fields(kind: pa.DataType) -> int:
    return sum(1 + _count_fields(kind.field(child).type) for child in range(kind.num_fields))


def _merged(old: pa.DataType, new: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(old) and pa.types.is_struct(new):
        types = {field.name: field.type for field in old}
        return pa.struct(
            types | {field.name: _merged(types.get(field.name, pa.null()), field.type) for field in new}
        )
    return old if new == pa.null() or (old, new) == (pa.float64(), pa.int64()) else new


def _keeps_whole_numbers(column: pa.Array) -> bool:
    if pa.types.is_nested(column.type):
        inner = column.flatten()
        return all(map(_keeps_whole_numbers, inner if isinstance(inner, list) else [inner]))
    return column.type != pa.float64() or is_exact(column)


def _is_a_whole_table(head: bytes) -> bool:
    """Whether the file is one object that holds all columns or all rows, as pandas writes by default."""
    if _BY_ROW_NUMBER.match(head):
        return not _NEXT_RECORD.search(head)
    try:
        whole = json.loads(head)
    except ValueError, RecursionError:
        return False
    return isinstance(whole, dict) and all(isinstance(value, dict | list) for value in whole.values())


class JsonLines(FormatReader):
    grows = True

    def __init__(self, file: Input, settings: FileSettings) -> None:
        if file.head.lstrip().startswith(b"["):
            raise SourceError("it is one JSON array, not an object a line; convert it with: jq -c '.[]'")
        if _is_a_whole_table(file.head):
            raise SourceError(
                "it is one JSON object that holds a whole table, as pandas writes it, not JSON Lines; "
                "save it with to_json(orient='records', lines=True)."
            )
        self._file = file
        self._record = pa.struct([])
        self._fields = 0
        self._first_keys: set[str] = set()
        self._rows_done = 0

    def batches(self) -> Iterator[pa.RecordBatch]:
        for block, _ in self._file.blocks():
            nested = self._parse_known(block) or self._parse_any(block)
            for flat in chain.from_iterable(map(flattened, nested)):
                self.candidates = self.candidates or self._first_keys_last(flat.schema.names)
                self._rows_done += len(flat)
                yield flat

    def _first_keys_last(self, names: list[str]) -> list[str]:
        """So that a key which the first record lacks is not taken for the label."""
        own = self._first_keys
        return sorted(names, key=lambda name: name in own or name.partition(".")[0] in own)

    def _parse_known(self, block: bytes) -> list[pa.RecordBatch]:
        # Arrow fills every known field of every row, however few of them a row has.
        if not self._fields or (
            self._fields > _FEW_FIELDS and self._fields * block.count(b"{") > 8 * len(block)
        ):
            return []
        read = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
        parse = pyarrow.json.ParseOptions(pa.schema(self._record), unexpected_field_behavior="error")
        try:
            table = pyarrow.json.read_json(pa.BufferReader(block), read, parse)
            table.validate(full=True)
        except pa.ArrowException:
            return []
        batches: list[pa.RecordBatch] = table.to_batches()
        if not all(_keeps_whole_numbers(column) for batch in batches for column in batch.columns):
            return []
        if batches:
            self._file.size_blocks_like(block, batches[0])
        return batches

    def _parse_any(self, block: bytes) -> Iterator[pa.RecordBatch]:
        lines = [line for line in block.splitlines() if line.strip()]
        parsed = [self._parse_line(line, row) for row, line in enumerate(lines, self._rows_done + 1)]
        records = [record for record in parsed if record is not None]
        self._rows_done += len(lines) - len(records)
        self._first_keys = self._first_keys or set(next(filter(None, records), ()))
        for batch in batches_of(records) if records else ():
            self._record = _merged(self._record, pa.struct(batch.schema))
            self._fields = _count_fields(self._record)
            yield batch

    @staticmethod
    def _parse_line(line: bytes, row: int) -> dict[str, Any] | None:
        """None for a delete."""
        text = line.decode()
        try:
            record = json.loads(text)
        except RecursionError:
            raise SourceError(f"data row {row:,} is nested over {MAX_NESTING} levels deep.") from None
        except ValueError as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "a number is too long"
            raise SourceError(
                f"data row {row:,} is not one JSON object on one line ({cause}): {excerpt(text)}."
            ) from None
        try:
            if isinstance(record, dict) and (record := unwrapped(record)) is None:
                return None
        except ValueError, OverflowError, RecursionError:
            raise SourceError(f"data row {row:,} does not fit its Kafka Connect schema.") from None
        if not isinstance(record, dict):
            raise SourceError(f"data row {row:,} is not a JSON object: {excerpt(text)}.")
        return record

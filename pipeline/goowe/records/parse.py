"""A batch of values, in any mix of formats and schemas, to cells. A bad record harms no other."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa

from goowe.limits import MAX_FEATURES, MAX_FIELDS, MAX_NAME_BYTES, MAX_NESTING, MAX_RECORD_BYTES
from goowe.native.jit import kernel
from goowe.records import framing
from goowe.records import sink as codes
from goowe.records.avro_program import Program, compile_schema
from goowe.records.avro_reader import read_avro
from goowe.records.cells import (
    EMPTY_HASH,
    HASH,
    LENGTH,
    MISSING,
    NAME_COLUMNS,
    NUMBER,
    ROLE,
    SCATTER,
    SPAN_BITS,
    TEXT,
    Bytes,
    Cells,
    Longs,
    as_texts,
    dotted_name,
    hash_span,
    hash_text,
    int64,
    offsets_and_bytes,
)
from goowe.records.framing import BadRecord, SchemaLookup
from goowe.records.json_reader import read_json
from goowe.records.meaning import Values, interpret
from goowe.records.options import RecordOptions
from goowe.records.raw import Headers
from goowe.records.sink import CELLS, CULPRIT, DROPPED, FAULT, NAMES, RESERVED, ROW, SPECIALS, WORDS, Sink
from goowe.values import Selector, quote
from goowe.values.python import TOO_DEEP

TOMBSTONE = "The record is a tombstone: it has no value."
CAUSES = {
    codes.TOO_LARGE: f"The record is larger than {MAX_RECORD_BYTES} bytes.",
    codes.TOO_DEEP: TOO_DEEP,
    codes.TOO_WIDE: f"The record has more than {MAX_FIELDS} fields and items.",
    codes.REPEATED: codes.REPEATED_CAUSE,
    codes.NOT_A_RECORD: "The value is not a JSON object or an Avro record.",
    codes.BAD_JSON: "The value is not valid JSON, nor Avro with a schema id.",
    codes.BAD_TEXT: "The value holds bytes that are not UTF-8 text.",
    codes.TRUNCATED: "The Avro record is truncated.",
    codes.TRAILING: "The Avro record has trailing bytes.",
    codes.BAD_AVRO: "The Avro record does not fit its schema: a length, count or index is out of range.",
}

# In place of the first row of an Avro program.
JSON, UNREADABLE = -1, -2

_prefix_size = kernel(_nrt=False)(framing.prefix_size)


class Parsed(NamedTuple):
    cells: Cells
    values: Values
    faults: dict[int, str]

    def special(self, role: int) -> slice:
        """The cells of a special field: one for each record."""
        rows = len(self.cells.starts) - 1
        return slice(role * rows, (role + 1) * rows)


class _Batch(NamedTuple):
    starts: Longs  # Where each record's body starts, after any prefix.
    ends: Longs
    group: Longs  # Each record's row of `readers`.
    readers: Longs  # Rows of a program's first row in `table`, and the place of its text.
    table: Longs


class Parser:
    """Reads one topic. `specials` are fields and their roles. Without `options`, no field is a feature."""

    def __init__(self, specials: Sequence[tuple[str | None, int]], options: RecordOptions | None) -> None:
        rules = [(name, 1 << role) for name, role in specials if name is not None]
        if options is not None:
            rules += [(name, RESERVED) for name in options.reserved]
            rules += [(name, DROPPED) for name in Selector(options.drop).parts]
        self._rules = np.array([(hash_text(name), role) for name, role in rules], np.int64).reshape(-1, 2)
        self._root_role = DROPPED | 1 << codes.LABEL_FIELD if options is None else 0
        self._options, self._kind = options, "labels" if options is None else "features"
        self._is_feature: dict[int, bool] = {}
        self._names_needed = 0

    def parse(
        self, records: Sequence[bytes | None], headers: Sequence[Headers], lookup: SchemaLookup | None
    ) -> Parsed:
        array = pa.array(records, pa.large_binary())
        offsets, data = offsets_and_bytes(array)
        offsets += len(WORDS)
        text = np.concatenate([np.frombuffer(WORDS, np.uint8), data])
        starts, group, frames = _find_frames(text, offsets, records, headers)
        readers, table, words, faults = self._link(frames, group, lookup, len(text))
        batch = _Batch(starts, offsets[1:], group, readers, table)

        rows, names = len(records), max(2 * MAX_FEATURES, 1 << self._names_needed.bit_length())
        cell_starts, found = np.empty(rows + 1, np.int64), np.zeros((rows, 2), np.int64)
        stack = np.empty((MAX_NESTING, 4), np.int64)
        while True:
            sink = self._sink(np.concatenate([text, *words]), rows, names)
            if _read_batch(sink, batch, stack, self._root_role != 0, cell_starts, found):
                break
            names *= 4

        cells = _finish(sink, cell_starts)
        self._names_needed = len(cells.names)
        for row in found[:, 0].nonzero()[0].tolist():
            name = dotted_name(cells.names, cells.text, found[row, 1])
            faults[row] = CAUSES[found[row, 0]].format(quote(name))
        if array.null_count:
            faults |= {row: TOMBSTONE for row, record in enumerate(records) if record is None}
        if self._options is not None and self._options.drop:
            self._drop_selected(cells, self._options)
        return Parsed(*interpret(cells), faults)

    def _drop_selected(self, cells: Cells, options: RecordOptions) -> None:
        """The readers skip the fields that are named exactly. This drops those that a pattern selects."""
        names, known = cells.names, self._is_feature
        if len(known) > MAX_FIELDS:
            known.clear()
        dropped = np.zeros(len(names), np.bool_)
        undecided = np.flatnonzero((names[:, ROLE] == 0) & (names[:, LENGTH] <= MAX_NAME_BYTES))[1:]
        for name, name_hash in zip(undecided.tolist(), names[undecided, HASH].tolist(), strict=True):
            if name_hash not in known:
                known[name_hash] = options.is_feature(dotted_name(names, cells.text, name))
            dropped[name] = not known[name_hash]
        if dropped.any():
            first = cells.starts[0]
            cells.kind[first:][dropped[cells.name[first:]]] = MISSING

    def _link(
        self, frames: list[bytes | None], group: Longs, lookup: SchemaLookup | None, text_size: int
    ) -> tuple[Longs, Longs, list[Bytes], dict[int, str]]:
        """Put the programs of the batch's schemas end to end."""
        readers, tables, words, causes = [], [np.empty((0, 3), np.int64)], [], {}
        table_size = 0
        for index, frame in enumerate(frames):
            try:
                program = None if frame is None or lookup is None else self._program(frame, lookup)
            except BadRecord as fault:
                causes[index] = str(fault)
                readers.append((UNREADABLE, 0))
                continue
            readers.append((JSON if program is None else table_size, text_size << SPAN_BITS))
            if program is not None:
                tables.append(program.table)
                words.append(program.text)
                table_size += len(program.table)
                text_size += len(program.text)
        faults = {row: causes[i] for row, i in enumerate(group.tolist()) if i in causes} if causes else {}
        return np.array(readers, np.int64).reshape(-1, 2), np.concatenate(tables), words, faults

    def _program(self, frame: bytes, lookup: SchemaLookup) -> Program | None:
        return compile_schema(framing.schema_of_frame(frame, lookup, self._kind))

    def _sink(self, text: Bytes, rows: int, name_count: int) -> Sink:
        # Every value that is not missing takes a byte of its record or more.
        specials = SPECIALS * rows
        size = specials + (0 if self._root_role else min(len(text), rows * MAX_FIELDS))
        name, kind, value = np.empty(size, np.int32), np.empty(size, np.uint8), np.empty(size, np.int64)
        kind[:specials] = value[:specials] = 0
        names = np.empty((name_count, NAME_COLUMNS), np.int64)
        names[0] = (EMPTY_HASH, 0, 0, 0, self._root_role, -1)
        state = np.array([specials, 1, 0, rows, 0, 0, 0, 0, SCATTER], np.int64)
        return Sink(text, name, kind, value, names, np.zeros(2 * name_count, np.int32), self._rules, state)


def _find_frames(
    text: Bytes, offsets: Longs, records: Sequence[bytes | None], headers: Sequence[Headers]
) -> tuple[Longs, Longs, list[bytes | None]]:
    """Where each body starts, and each record's index in the list of distinct schema ids (None for none)."""
    starts, group = np.empty(len(records), np.int64), np.empty(len(records), np.int64)
    if _hash_prefixes(text, offsets, starts, group) > 1:
        _, firsts, group = np.unique(group, return_index=True, return_inverse=True)
    else:
        group[:] = 0
        firsts = group[:1]
    frames = [text[offsets[row] : starts[row]].tobytes() or None for row in firsts.tolist()]
    if not any(headers):
        return starts, group, frames
    # A header comes first, and then what looks like a prefix is part of the body.
    in_headers = list(map(framing.header_frame, headers))
    distinct: dict[bytes | None, int] = {}
    chosen = (own or frames[index] for own, index in zip(in_headers, group.tolist(), strict=True))
    group = np.array([distinct.setdefault(frame, len(distinct)) for frame in chosen], np.int64)
    return np.where(list(map(bool, in_headers)), offsets[:-1], starts), group, list(distinct)


@kernel(_nrt=False)
def _hash_prefixes(text: Bytes, offsets: Longs, starts: Longs, hashes: Longs) -> int:
    """Returns the count of runs of records with the same prefix."""
    runs = 0
    for row in range(len(starts)):
        at, size = offsets[row], offsets[row + 1] - offsets[row]
        if size:
            size = min(size, _prefix_size(text[at], text[at + min(size - 1, 1)]))
        starts[row] = at + size
        hashes[row] = hash_span(text, at << SPAN_BITS | size, int64(EMPTY_HASH))
        runs += row == 0 or hashes[row] != hashes[row - 1]
    return runs


@kernel(_nrt=False)
def _read_batch(sink: Sink, batch: _Batch, stack: Longs, bare: bool, starts: Longs, faults: Longs) -> bool:
    """Returns False if the table of names is too small."""
    state = sink.state
    for row in range(len(batch.ends)):
        starts[row] = state[CELLS]
        state[ROW] = row
        state[FAULT] = state[CULPRIT] = state[codes.FIELDS] = state[codes.LAST_NAME] = 0
        at, end = batch.starts[row], batch.ends[row]
        first, words = batch.readers[batch.group[row], 0], batch.readers[batch.group[row], 1]
        fault = 0
        if end - at > MAX_RECORD_BYTES:
            fault = codes.TOO_LARGE
        elif first == JSON:
            fault = read_json(sink, at, end, stack, bare)
        elif first != UNREADABLE:
            fault = read_avro(sink, at, end, batch.table[first:], words, stack, bare)
        if fault == codes.NAMES_FULL:
            return False
        if fault:  # Nothing that was read of a broken record can be trusted.
            for special in range(SPECIALS):
                sink.kind[special * len(batch.ends) + row] = 0
        faults[row, 0], faults[row, 1] = fault if fault else state[FAULT], state[CULPRIT]
        if faults[row, 0]:
            state[CELLS] = starts[row]
    starts[len(batch.ends)] = state[CELLS]
    return True


def _finish(sink: Sink, starts: Longs) -> Cells:
    """Turn the passing kinds of cell into lasting ones, and let go of the spare room."""
    size, text = sink.state[CELLS], sink.text
    name, kind, value = sink.name[:size].copy(), sink.kind[:size].copy(), sink.value[:size].copy()
    if size and kind.max() >= codes.DIGITS:
        if len(found := (kind == codes.DIGITS).nonzero()[0]):
            digits = as_texts(np.full(len(found), TEXT, np.uint8), value[found], text)
            value[found] = digits.cast(pa.float64()).to_numpy().view(np.int64)
            kind[found] = NUMBER
        if len(found := (kind == codes.UUID_BYTES).nonzero()[0]):
            spelled = "".join(
                str(UUID(bytes=text[at : at + 16].tobytes())) for at in value[found] >> SPAN_BITS
            )
            value[found] = (len(text) + 36 * np.arange(len(found))) << SPAN_BITS | 36
            kind[found] = TEXT
            text = np.concatenate([text, np.frombuffer(spelled.encode(), np.uint8)])
    return Cells(starts, name, kind, value, sink.names[: sink.state[NAMES]].copy(), text)

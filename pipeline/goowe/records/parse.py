"""A batch of values, in any mix of formats and schemas, to cells. A bad record harms no other."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

import numpy as np
import pyarrow as pa

from goowe.limits import MAX_FEATURES, MAX_FIELDS, MAX_NAME_BYTES, MAX_RECORD_BYTES
from goowe.native.jit import kernel
from goowe.records import envelopes
from goowe.records import sink as codes
from goowe.records.avro_program import ENVELOPE
from goowe.records.avro_reader import read_avro
from goowe.records.blobs import NULL, Blobs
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
    hash_text,
)
from goowe.records.framing import DELETED, SchemaLookup
from goowe.records.json_reader import read_json
from goowe.records.logical import apply_schemas
from goowe.records.meaning import Values, interpret
from goowe.records.options import DEFAULT_OPTIONS, RecordOptions
from goowe.records.protobuf.reader import PROTOBUF, STACK_SHAPE, read_protobuf
from goowe.records.raw import Headers
from goowe.records.readers import JSON, UNREADABLE, Bodies, Linker, Topic
from goowe.records.sink import CELLS, CULPRIT, DROPPED, FAULT, NAMES, RESERVED, ROW, SPECIALS, WORDS, Sink
from goowe.values import Selector, quote
from goowe.values.envelopes import DELETED_FIELD
from goowe.values.python import TOO_DEEP

TOMBSTONE = "The record is a tombstone: it has no value."
CAUSES = {
    codes.TOO_LARGE: f"The record is larger than {MAX_RECORD_BYTES} bytes.",
    codes.TOO_DEEP: TOO_DEEP,
    codes.TOO_WIDE: f"The record has more than {MAX_FIELDS} fields and items.",
    codes.REPEATED: codes.REPEATED_CAUSE,
    codes.NOT_A_RECORD: "The value is not a JSON object, an Avro record or a Protobuf message.",
    codes.BAD_JSON: "The value is not valid JSON, nor Avro or Protobuf with a schema id.",
    codes.BAD_TEXT: "The value holds bytes that are not UTF-8 text.",
    codes.TRUNCATED: "The Avro record is truncated.",
    codes.TRAILING: "The Avro record has trailing bytes.",
    codes.BAD_AVRO: "The Avro record does not fit its schema: a length, count or index is out of range.",
    codes.TOO_SPARSE: "The Protobuf record has far more fields that are left at zero than it has bytes.",
    codes.DELETED: DELETED,
}

_CELLS_FULL = -1
_FIELDS_PER_BYTE = 16  # An absent field of Protobuf takes no bytes, so a small record could fill the memory.


class Parsed(NamedTuple):
    cells: Cells
    values: Values
    faults: dict[int, str]

    def special(self, role: int) -> slice:
        """The cells of a special field: one for each record."""
        rows = len(self.cells.starts) - 1
        return slice(role * rows, (role + 1) * rows)


class Parser:
    """Reads one topic. `specials` are fields and their roles.

    With `bare`, a single value may stand for a record. Without `options`, no field is a feature.
    """

    def __init__(
        self,
        topic: Topic,
        specials: Sequence[tuple[str | None, int]] = (),
        options: RecordOptions | None = DEFAULT_OPTIONS,
        bare: bool = False,
    ) -> None:
        rules = [(name, 1 << role) for name, role in specials if name is not None]
        if topic.unwraps:
            rules += [(ENVELOPE, DROPPED), (DELETED_FIELD, 1 << codes.IS_DELETED)]
        if options is not None:
            rules += [(name, RESERVED) for name in options.reserved]
            rules += [(name, DROPPED) for name in Selector(options.drop).parts]
        self._rules = np.array([(hash_text(name), role) for name, role in rules], np.int64).reshape(-1, 2)
        self._root_role = DROPPED | 1 << codes.LABEL_FIELD if options is None else 0
        self.unwraps = topic.unwraps
        self._topic, self._options, self._bare = topic, options, bare
        self._is_feature: dict[int, bool] = {}
        self._names_needed = 0

    def parse(self, records: Blobs, headers: Sequence[Headers], lookup: SchemaLookup | None) -> Parsed:
        data, offsets = records.packed()
        text = np.concatenate([np.frombuffer(WORDS, np.uint8), data])
        linker = Linker(text, offsets + len(WORDS), self._topic, lookup)
        bodies, faults = linker.link(headers), linker.faults
        schemas = _unwrap(text, bodies) if self._topic.unwraps else None

        # A value that is not missing takes a byte of its record or more, but for the zeros of Protobuf.
        rows, names = len(records), max(2 * MAX_FEATURES, 1 << self._names_needed.bit_length())
        cell_count = MAX_FIELDS + 8 * len(text) if linker.spare_text else min(len(text), rows * MAX_FIELDS)
        cell_starts, found = np.empty(rows + 1, np.int64), np.zeros((rows, 2), np.int64)
        stack = np.empty(STACK_SHAPE, np.int64)
        while True:
            sink = self._sink(linker, bodies, cell_count, names)
            if not (full := _read_batch(sink, bodies, stack, self._bare, cell_starts, found)):
                break
            if full == codes.NAMES_FULL:
                names *= 4
            else:
                cell_count = 4 * cell_count + MAX_FIELDS

        cells = _finish(sink, cell_starts)
        self._names_needed = len(cells.names)
        if schemas is not None:
            faults |= apply_schemas(cells, schemas)
        for row in found[:, 0].nonzero()[0].tolist():
            name = dotted_name(cells.names, cells.text, found[row, 1])
            faults[row] = CAUSES[found[row, 0]].format(quote(name))
        for row in (records.sizes == NULL).nonzero()[0].tolist():
            faults[row] = TOMBSTONE
        if self._options is not None and self._options.drop:
            self._drop_selected(cells, self._options)
        parsed = Parsed(*interpret(cells), faults)
        marks = parsed.special(codes.IS_DELETED)
        if cells.kind[marks].any():
            faults |= dict.fromkeys(np.flatnonzero(parsed.values.number[marks] == 1).tolist(), DELETED)
        return parsed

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

    def _sink(self, linker: Linker, bodies: Bodies, cell_count: int, name_count: int) -> Sink:
        text, rows = np.concatenate([*linker.texts, np.empty(linker.spare_text, np.uint8)]), len(bodies.ends)
        specials = SPECIALS * rows
        size = specials + (0 if self._root_role else cell_count)
        name, kind, value = np.empty(size, np.int32), np.empty(size, np.uint8), np.empty(size, np.int64)
        name[:specials] = kind[:specials] = value[:specials] = 0
        names = np.empty((name_count, NAME_COLUMNS), np.int64)
        names[0] = (EMPTY_HASH, 0, 0, 0, self._root_role, -1)
        state = np.array([specials, 1, 0, rows, 0, 0, 0, 0, SCATTER, len(text) - linker.spare_text], np.int64)
        return Sink(text, name, kind, value, names, np.zeros(2 * name_count, np.int32), self._rules, state)


def _unwrap(text: Bytes, bodies: Bodies) -> Longs | None:
    """Narrows the bodies of JSON to what their envelopes hold. Returns their Connect schemas, if any."""
    schemas, spans = np.zeros(len(bodies.ends), np.int64), np.empty(envelopes.WORD_COUNT, np.int64)
    is_json = (bodies.readers[bodies.group, 0] == JSON).view(np.uint8)
    found = envelopes.unwrap(text, bodies.starts, bodies.ends, is_json, schemas, spans)
    return schemas if found and schemas.any() else None


@kernel(_nrt=False)
def _read_batch(sink: Sink, batch: Bodies, stack: Longs, bare: bool, starts: Longs, faults: Longs) -> int:
    """Returns 0, or which of the sink's tables is too small."""
    state = sink.state
    for row in range(len(batch.ends)):
        starts[row] = state[CELLS]
        state[ROW] = row
        state[FAULT] = state[CULPRIT] = state[codes.FIELDS] = state[codes.LAST_NAME] = 0
        at, end = batch.starts[row], batch.ends[row]
        first, words = batch.readers[batch.group[row], 0], batch.readers[batch.group[row], 1]
        fault = 0
        if at == envelopes.DELETED:
            fault = codes.DELETED
        elif end - at > MAX_RECORD_BYTES:
            fault = codes.TOO_LARGE
        elif first == JSON:
            fault = read_json(sink, at, end, stack, bare)
        elif first != UNREADABLE and batch.table[first, 0] == PROTOBUF:
            most = min(MAX_FIELDS, 2 * MAX_FEATURES + _FIELDS_PER_BYTE * (end - at))
            # Room for this record's cells, and for those of the later records in other formats.
            if not sink.names[0, ROLE] and len(sink.kind) - state[CELLS] < most + len(sink.text):
                return _CELLS_FULL
            state[codes.FIELDS] = MAX_FIELDS - most
            fault = read_protobuf(sink, at, end, batch.table[first:], words, stack, bare)
            fault = codes.TOO_SPARSE if fault == codes.TOO_WIDE and most < MAX_FIELDS else fault
        elif first != UNREADABLE:
            fault = read_avro(sink, at, end, batch.table[first:], words, stack, bare)
        if fault == codes.NAMES_FULL:
            return fault
        if fault:  # Nothing that was read of a broken record can be trusted.
            for special in range(SPECIALS):
                sink.kind[special * len(batch.ends) + row] = 0
        faults[row, 0], faults[row, 1] = fault if fault else state[FAULT], state[CULPRIT]
        if faults[row, 0]:
            state[CELLS] = starts[row]
    starts[len(batch.ends)] = state[CELLS]
    return 0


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
